"""Random sequences of edits, after which a program must still run."""

import tempfile
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule

from tests.pe.inputs import (
    ANSWER,
    pair,
    reopened,
    wine,
)
from tests.toolchain import tool

SIDES = st.sampled_from(["exe", "dll"])
LENGTHS = st.sampled_from([3, 8, 9, 120])
SIZES = st.sampled_from([1, 512, 4096, 9000])


class Edits(RuleBasedStateMachine):
    """A program and its DLL are edited in step, and must give the same answer in the end."""

    def __init__(self):
        super().__init__()
        tool("wine")
        self.files = dict(zip(("exe", "dll"), pair(), strict=True))
        self.library, self.serial, self.added = "Parts.dll", 0, {}

    def name(self, length):
        self.serial += 1
        return f"n{self.serial}".ljust(length, "x")

    @rule(length=LENGTHS)
    def rename_library(self, length):
        old, self.library = self.library, self.name(length) + ".dll"
        self.files["exe"].libraries.replace(old.upper(), self.library)
        self.files["dll"].soname = self.library

    @rule(length=LENGTHS, index=st.integers(0, 9))
    def rename_function(self, length, index):
        named = [each for each in self.files["exe"].imports if each.name]
        chosen, name = named[index % len(named)], self.name(length)
        self.files["dll"].exports[chosen.name].name = name
        chosen.name = name

    @rule(length=LENGTHS)
    def add_function(self, length):
        name, dll = self.name(length), self.files["dll"]
        dll.exports.add(name, dll.sections[".text"].address)
        self.files["exe"].imports.add(name, self.library)

    @rule(side=SIDES, name=st.sampled_from(["version.dll", "psapi.dll"]))
    def toggle_library(self, side, name):
        libraries = self.files[side].libraries
        (libraries.remove if name in libraries else libraries.append)(name)

    @rule(side=SIDES, length=LENGTHS, size=SIZES, kind=st.sampled_from(["data", "code", "other"]))
    def add_section(self, side, length, size, kind):
        name, data = self.name(length), bytes([self.serial % 256]) * size
        section = self.files[side].sections.add(name, data, kind)
        self.added[side, name] = section.address - self.files[side].base_address, data

    @precondition(lambda self: self.added)
    @rule(index=st.integers(0, 9))
    def remove_section(self, index):
        side, name = list(self.added)[index % len(self.added)]
        self.files[side].sections.remove(name)
        del self.added[side, name]

    @rule(side=SIDES, size=SIZES)
    def set_resource(self, side, size):
        self.files[side].native.resources.set(10, size % 3, b"r" * size)

    @rule(side=SIDES, step=st.integers(1, 9))
    def rebase(self, side, step):
        self.files[side].native.rebase(step << 28)

    @rule(side=SIDES, debug_only=st.booleans())
    def strip(self, side, debug_only):
        self.files[side].strip(debug_only)

    @rule(side=SIDES)
    def reopen(self, side):
        self.files[side] = reopened(self.files[side])

    def teardown(self):
        files = {side: reopened(binary) for side, binary in self.files.items()}
        for (side, name), (rva, data) in self.added.items():
            assert files[side].sections[name].address == files[side].base_address + rva
            assert files[side].sections[name].data == data
        with tempfile.TemporaryDirectory() as folder:
            wine(Path(folder), {"a.exe": files["exe"], self.library: files["dll"]}, ANSWER)


TestEdits = Edits.TestCase
TestEdits.settings = settings(max_examples=settings().max_examples // 6, stateful_step_count=25)
