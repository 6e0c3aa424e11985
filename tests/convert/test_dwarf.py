import re

import pytest

import bfdpy
from tests.convert.matrix import DIRECTIONS
from tests.convert.programs import FEATURES, STRONG
from tests.convert.targets import compile_with, convert, link_and_run
from tests.convert.test_objects import QUICK
from tests.toolchain import run

LINE = FEATURES.splitlines().index("NOINLINE unsigned choose(unsigned which, unsigned x) {") + 1


def lines_after_linking(objects, folder):
    """The first object comes second, so that no offset into its DWARF is still right by luck."""
    link_and_run(QUICK[objects[0].format], objects[::-1], folder)
    program = folder / "program.exe"
    name = "_choose" if objects[0].native.symbol_table.name_prefix else "choose"
    address = bfdpy.open(program).symbols[name].address
    if objects[0].format == "macho":
        run("dsymutil", "--flat", program)
        program = folder / "program.exe.dwarf"
    assert "No errors" in run("llvm-dwarfdump", "--verify", "--debug-info", program)
    said = run("llvm-dwarfdump", f"--lookup={address}", program)
    assert '"choose"' in said
    return re.findall(r"Line info: file '.*input\d+\.c', line (\d+)", said)


@pytest.mark.parametrize(
    ("compiler", "version", "arch", "source", "target"),
    [
        *(("clang", 4 + index % 2, *each) for index, each in enumerate(DIRECTIONS)),
        ("clang", 5, "x86_64", "macho", "elf"),
        ("clang", 2, "aarch64", "macho", "elf"),
        ("gcc", 5, "x86_64", "elf", "macho"),
        ("gcc", 5, "x86_64", "elf", "coff"),
    ],
)
def test_lines_are_found_after_linking(compiler, version, arch, source, target, tmp_path):
    flags = ["-O1", "-fPIC", f"-gdwarf-{version}"]
    if compiler == "gcc":  # LLVM 19's verifier never finishes GCC's location lists.
        flags.append("-fno-var-tracking")
    objects = [
        convert(compile_with(compiler, source, arch, text, flags, tmp_path), target)
        for text in (FEATURES, STRONG)
    ]
    assert lines_after_linking(objects, tmp_path) in ([str(LINE)], [str(LINE + 1)])


_IMPLICIT_POINTERS = """
static inline int peek(const int *p, int n) { return outside(*p) + outside(p[1] + n); }
int implicit(int a) { int v[2] = {a, 2}; const int *p = v; outside(*p++); return peek(v, *p); }
__attribute__((cold)) int rare(int a) { int v[2] = {3, a}; return peek(v, a); }
"""


@pytest.mark.parametrize("compiler", ["clang", "gcc"])
@pytest.mark.parametrize("version", [3, 4, 5])
def test_every_offset_gets_its_relocation_back(compiler, version, tmp_path):
    def places(binary):
        found = (each for each in binary.relocations if each.section.kind == "debug")
        return {(each.section.name, each.offset) for each in found}

    flags = ["-O2", "-fPIC", f"-gdwarf-{version}", "-fno-asynchronous-unwind-tables", "-gpubnames"]
    data = compile_with(compiler, "elf", "x86_64", FEATURES + _IMPLICIT_POINTERS, flags, tmp_path)
    if compiler == "gcc":
        assert "implicit_pointer" in run("readelf", "--debug-dump=loc", tmp_path / "input.o")
    before = {place for place in places(bfdpy.open(data)) if place[0] != ".debug_names"}
    assert len(before) > 40
    assert places(convert(data, "macho", "elf")) == before
