"""Any sequence of edits leaves an image that still computes the answer."""

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

import bfdpy
from benchmarks.oracles.macho import differences
from benchmarks.oracles.macho_edits import signature_faults
from tests.macho import images
from tests.macho.images import ANSWER, opened
from tests.macho.tools import call, saved


class Editing(RuleBasedStateMachine):
    names = st.tuples(st.text("abc", min_size=1, max_size=3), st.sampled_from([1, 70])).map(
        lambda pair: "_x" + pair[0] * pair[1]
    )

    @initialize(variant=st.sampled_from(images.MODERN))
    def open(self, variant):
        self.binary, self.library = opened(variant), bfdpy.open_binary(images.library(variant))
        self.answer, self.added = "_answer", {}

    @rule(name=names)
    def toggle_rpath(self, name):
        rpaths = self.binary.rpaths
        (rpaths.remove if name in rpaths else rpaths.append)(name)

    @rule(name=names)
    def toggle_library(self, name):
        libraries = self.binary.libraries
        libraries.remove(name) if name in libraries else libraries.insert(0, name)

    @rule(name=names)
    def rename_library(self, name):
        self.binary.libraries.replace(self.library.soname, f"/{name}")
        self.library.soname = f"/{name}"

    @rule(name=names, index=st.integers(0, 2))
    def rename_import(self, name, index):
        if name not in self.library.exports and name not in self.binary.exports:
            one = [one for one in self.binary.imports if one.library == self.library.soname][index]
            self.library.exports[one.name].name = name
            one.name = name

    @rule(name=names)
    def rename_export(self, name):
        if name not in self.library.exports and name not in self.binary.exports:
            self.binary.exports[self.answer].name = self.answer = name

    @rule(name=st.sampled_from(["_overridable", "_weak_number", "_function"]))
    def hide(self, name):
        self.binary.exports.remove(*self.binary.exports.all(name))

    @rule(
        segment=st.sampled_from(["__TEXT", "__DATA", "__NEW"]),
        name=st.sampled_from(["__a", "__b"]),
        kind=st.sampled_from(["code", "data", "rodata", "bss", "other"]),
        size=st.sampled_from([0, 5, 20_000]),
    )
    def toggle_section(self, segment, name, kind, size):
        if (name := f"{segment},{name}") in self.added:
            self.binary.sections.remove(name)
            del self.added[name]
        else:
            data = b"" if kind == "bss" else b"\x5a" * size
            self.added[name] = self.binary.sections.add(name, data, kind, size=size).address, data

    @rule(debug_only=st.booleans())
    def strip(self, debug_only):
        self.binary.strip(debug_only)

    @rule()
    def sign(self):
        self.binary.native.sign()

    @rule()
    def reopen(self):
        self.binary, self.library = saved(self.binary), saved(self.library)

    def teardown(self):
        if not hasattr(self, "added"):
            return
        self.reopen()
        data = self.binary.to_bytes()
        assert not differences(self.binary, data) and not signature_faults(data)
        for name, expected in self.added.items():
            assert (self.binary.sections[name].address, self.binary.sections[name].data) == expected
        assert call(self.answer, self.binary, self.library) == ANSWER


def test_random_edits_leave_a_working_image():
    for variant in images.MODERN:
        images.user(variant)  # Skips here if a tool is missing.
    run_state_machine_as_test(Editing, settings=settings(stateful_step_count=15))
