"""Long runs of edits, with the file saved and opened again in between."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

import bfdpy
from benchmarks.oracles.elf import differences
from benchmarks.oracles.elf_edits import complaints
from tests.elf.programs import OUTPUT, Build
from tests.toolchain import run

BUILDS = [Build(), Build("lld", "fixed"), Build("lld"), Build("gold", "fixed"), Build("mold")]
lengths = st.sampled_from([1, 20, 200, 3000])
files = st.sampled_from(["program", "library"])


class Edits(RuleBasedStateMachine):
    """A program and its library. Whatever is done to them, the program prints the same."""

    folder = None

    @initialize(build=st.sampled_from(BUILDS))
    def start(self, build):
        self.build, self.folder = build, tempfile.TemporaryDirectory()
        home = Path(self.folder.name, "home")
        home.mkdir()
        self.paths = {"program": build.into(home), "library": home / "libsample.so"}
        self.known = set().union(*map(complaints, self.paths.values()))
        self.open = {file: bfdpy.open_binary(path) for file, path in self.paths.items()}
        self.added = {file: {} for file in self.paths}
        self.function, self.names = "compute", 0

    def name(self, length):
        self.names += 1
        return f"n{self.names}".ljust(length, "x")

    @rule(file=files, length=lengths, inherited=st.booleans())
    def set_rpaths(self, file, length, inherited):
        self.open[file].rpaths = ["$ORIGIN", "/" + self.name(length)]
        self.open[file].rpaths.inherited = inherited

    @rule(file=files)
    def toggle_library(self, file):
        libraries = self.open[file].libraries
        (libraries.remove if "libm.so.6" in libraries else libraries.append)("libm.so.6")

    @rule(length=st.sampled_from([1, 200]))
    def rename_library(self, length):
        old, library = self.paths["library"], self.open["library"]
        library.soname = self.name(length)
        self.paths["library"] = old.rename(old.with_name(library.soname))
        self.open["program"].libraries.replace(old.name, library.soname)

    @rule(length=lengths)
    def set_interpreter(self, length):
        program = self.open["program"]
        program.interpreter = "/" * length + program.interpreter.lstrip("/")

    @rule(length=lengths, as_alias=st.booleans())
    def rename_function(self, length, as_alias):
        exports, old = self.open["library"].exports, self.function
        self.function = self.open["program"].imports[old].name = self.name(length)
        if as_alias:
            exports.add(self.function, exports[old].address)
            exports.remove(old)
        else:
            exports[old].name = self.function

    @precondition(lambda self: "helper" in self.open["library"].exports)
    @rule()
    def hide_helper(self):
        self.open["library"].exports.remove("helper")

    @rule(file=files, kind=st.sampled_from(["code", "rodata", "data", "other"]), length=lengths)
    def add_section(self, file, kind, length):
        name = self.name(length)
        self.added[file][name] = self.open[file].sections.add(name, name.encode(), kind, 8).address

    @rule(file=files, index=st.integers(0, 9))
    def remove_section(self, file, index):
        if names := list(self.added[file]):
            self.open[file].sections.remove(name := names[index % len(names)])
            del self.added[file][name]

    @rule(file=files, length=lengths)
    def toggle_note(self, file, length):
        notes = self.open[file].native.notes
        if mine := [note for note in notes if note.owner == "bfdpy"]:
            notes.remove(*mine)
        else:
            notes.add("bfdpy", 7, bytes(length))

    @rule(file=files, debug_only=st.booleans())
    def strip(self, file, debug_only):
        self.open[file].strip(debug_only)

    @rule(stripper=st.sampled_from([None, None, "strip", "llvm-strip"]))
    def save_and_run(self, stripper):
        for file, path in self.paths.items():
            self.open[file].save(path)
            assert complaints(path) <= self.known
            if stripper:
                run(stripper, "--strip-debug", path)
                self.known |= complaints(path)
            binary = self.open[file] = bfdpy.open_binary(path)
            assert differences(binary, path.read_bytes()) == []
            for name, address in self.added[file].items():
                section = binary.sections[name]
                assert (section.address, section.data) == (address, name.encode())
                assert not address or binary.read(address, section.size) == section.data
        assert self.build.outputs(self.paths["program"]) == {OUTPUT}

    def teardown(self):
        if self.folder:
            with self.folder:
                self.save_and_run(None)


TestEdits = Edits.TestCase
TestEdits.settings = settings(max_examples=settings().max_examples // 5, stateful_step_count=25)


@pytest.mark.parametrize("build", BUILDS[:2], ids=str)
def test_a_hundred_rounds_do_not_keep_growing_the_file(build, tmp_path):
    program, sizes = build.into(tmp_path), []
    for round in range(100):
        binary, name = bfdpy.open_binary(program), f"name{round:03}".ljust(round % 10 * 30, "x")
        binary.rpaths = ["$ORIGIN", f"/{name}"]
        binary.interpreter = "/" * len(name) + binary.interpreter.lstrip("/")
        if round:
            binary.sections.remove(".loaded", ".unloaded")
            binary.imports.remove(
                *(item for item in binary.imports if item.name.startswith("name"))
            )
        binary.imports.add(name, weak=True)
        binary.sections.add(".loaded", name.encode(), "rodata")
        binary.sections.add(".unloaded", name.encode(), "other")
        binary.save(program)
        sizes.append(program.stat().st_size)
    assert max(sizes[20:]) <= max(sizes[:20])
    build.check(program)
