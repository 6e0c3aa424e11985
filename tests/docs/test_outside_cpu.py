"""A CPU that is registered from outside the package is read, written and relocated."""

import runpy
from pathlib import Path

import pytest

import bfdpy
from bfdpy import arch, extend
from bfdpy.backends.elf import machines, relocation_types
from tests.toolchain import compile_object, zig

START, DATA = 0x8000, 0x200
CODE = ".globl _start\n_start: mov #table, r4\n mov table, r5\n jmp far\n .long table + 3\n"


@pytest.fixture(autouse=True)
def msp430(monkeypatch):
    monkeypatch.setattr(arch, "_registered", {})
    monkeypatch.setattr(arch, "_registered_rows", {})
    monkeypatch.setattr(machines, "_NAMES", dict(machines._NAMES))
    monkeypatch.setattr(relocation_types, "registered", {})
    assert {each.kind for each in bfdpy.open_binary(compiled()).relocations} == {"unknown"}
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "msp430.py"))
    yield
    arch.get_arch.cache_clear()


def compiled():
    return compile_object(CODE, "msp430-freestanding", suffix=".s")


def linked_by_lld(data, symbols, folder):
    (folder / "a.o").write_bytes(data)
    definitions = [f"--defsym={name}={address}" for name, address in symbols.items()]
    flags = (f"-Ttext={START:#x}", "--image-base=0", "--oformat=binary", *definitions)
    zig("ld.lld", "a.o", *flags, "-o", "a.bin", cwd=folder)
    return (folder / "a.bin").read_bytes()


@pytest.mark.parametrize("distance", [-1024, 6, 1022])
def test_it_relocates_as_lld_does(distance, tmp_path):
    text = bfdpy.open_binary(compiled()).sections[".text"]
    (jump,) = (each for each in text.relocations if each.kind == "jump")
    symbols = {"table": DATA, "far": START + jump.offset + 2 + distance}
    assert text.relocated({".text": START}, symbols) == linked_by_lld(compiled(), symbols, tmp_path)


def test_lld_links_a_new_object(tmp_path):
    obj = bfdpy.new("elf", "msp430")
    text = obj.sections.add(".text", bytes.fromhex("003c"), "code", 2)
    text.relocations.add(0, obj.symbols.add("far"), "jump")
    assert linked_by_lld(obj.to_bytes(), {"far": START + 12}, tmp_path) == bytes.fromhex("053c")


def test_a_jump_out_of_range_is_refused():
    text = bfdpy.open_binary(compiled()).sections[".text"]
    with pytest.raises(bfdpy.RelocationError, match="R_MSP430_10_PCREL"):
        text.relocated({".text": START}, {"table": DATA, "far": START + 2048})


def test_wrong_registrations_are_refused():
    for arguments in (("amd64", 64, "little"), ("msp430", 32, "little"), ("z80", 8, "little")):
        with pytest.raises(bfdpy.InvalidValueError):
            extend.register_cpu(*arguments)
    other = extend.register_cpu("other", 32, "big")
    with pytest.raises(bfdpy.InvalidValueError, match="x86_64 already"):
        extend.register_elf_machine(62, other, {})
    with pytest.raises(bfdpy.InvalidValueError, match="no relocation kind 'jump'"):
        extend.register_elf_machine(0x7777, other, {1: extend.NativeType("R_JUMP", "jump")})
