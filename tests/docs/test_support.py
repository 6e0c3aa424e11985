"""The table of CPUs in support.md says what the code does."""

import re

import pytest

import bfdpy
from bfdpy.arch import CPUS
from tests.docs.pages import ROOT

FORMATS = {"elf": "ELF", "coff": "COFF", "macho": "Mach-O"}
LINES = (ROOT / "docs/support.md").read_text(encoding="utf-8").partition("## By CPU")[2]
ROWS = {
    cpu: [cell.strip() for cell in line.split("|")[2:-1]]
    for line in re.findall(r"^\| `.*", LINES, re.MULTILINE)
    for cpu in re.findall(r"`(\w+)`", line)
}


def new_object(format, cpu):
    obj = bfdpy.new(format, cpu)
    code = obj.sections.add("__text" if format == "macho" else ".text", bytes(16), "code", 4)
    obj.symbols.add("go", code, kind="function")
    return obj


def works(action, *arguments):
    try:
        action(*arguments)
    except (bfdpy.UnsupportedError, bfdpy.LinkError):
        return False
    return True


def formats_for(use, cpu):
    names = [
        name for each, name in FORMATS.items() if works(lambda f: use(new_object(f, cpu)), each)
    ]
    return "all" if len(names) == len(FORMATS) else ", ".join(names)


def program(obj):
    return bfdpy.link([obj], entry="go")


@pytest.mark.parametrize("cpu", CPUS)
def test_the_row_is_true(cpu):
    new, _, _, programs, libraries, disassembly, emulation = ROWS[cpu]
    assert new == formats_for(bfdpy.Binary.to_bytes, cpu)
    assert programs == formats_for(program, cpu)
    assert libraries == formats_for(lambda obj: bfdpy.link([obj], kind="library"), cpu)
    obj = new_object("elf", cpu)
    assert bool(disassembly) == works(lambda: list(bfdpy.disassemble(obj)))
    assert bool(emulation) == works(lambda: bfdpy.emulate(bfdpy.load(program(obj))))
