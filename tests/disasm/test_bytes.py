"""Data among instructions, unknown instructions, ranges and refusals."""

import random
import tracemalloc

import pytest

import bfdpy
from tests.disasm.inputs import code, compiled, linked

CPUS = ["x86_64", "i386", "arm", "aarch64", "riscv32", "riscv64", "ppc", "ppc64", "mips", "s390x"]


def shapes(what, *range):
    return [(line.mnemonic, line.size) for line in bfdpy.disassemble(what, *range)]


@pytest.mark.parametrize(
    ("arch", "unknown", "known", "mnemonic"),
    [
        ("x86_64", "06", "c3", "ret"),
        ("x86_64", "62f56c48588c2410000000", "c3", "ret"),  # vaddph zmm1, zmm2, [rsp + 16]
        ("x86_64", "62f37c4808ca05", "c3", "ret"),  # vrndscaleph zmm1, zmm2, 5
        ("x86_64", "c4e27b4b0408", "c3", "ret"),  # tileloadd tmm0, [rax + rcx]
        ("aarch64", "ffffffff", "c0035fd6", "ret"),
        ("riscv64", "3345b520", "8280", "c.jr"),  # sh2add a0, a0, a1
        ("s390x", "e60000000000", "07fe", "br"),
        ("ppc64", "00000000", "4e800020", "blr"),
    ],
)
def test_an_unknown_instruction_keeps_its_length(arch, unknown, known, mnemonic):
    expected = [(".byte", len(unknown) // 2), (mnemonic, len(known) // 2)]
    assert shapes(code(arch, unknown + known)) == expected


@pytest.mark.parametrize("arch", CPUS)
def test_any_bytes_are_all_shown(arch):
    data = random.Random(arch).randbytes(20_001)
    address = 0
    for line in bfdpy.disassemble(code(arch, data.hex())):
        assert (line.address, line.bytes) == (address, data[address : address + line.size])
        address += line.size
    assert address == len(data)


@pytest.mark.parametrize("build", [compiled, linked])
@pytest.mark.parametrize(
    ("target", "data"),
    [
        ("elf-aarch64", ".long 0xd503201f"),
        ("elf-arm", ".long 0xe320f000"),
        ("elf-riscv64", ".long 0x13"),
        ("elf-x86_64", ".type t, @object; t: .long 0x90909090; .size t, 4"),
        ("macho-x86_64", ".data_region; .long 0x90909090; .end_data_region"),
        ("macho-aarch64", ".data_region\n.long 0xd503201f\n.end_data_region"),
    ],
)
def test_marked_data_is_not_decoded(target, data, build):
    source = f".text\n.globl f\nf: nop\nnop\nnop\nnop\n{data}\nnop\n"
    lines = bfdpy.disassemble(bfdpy.open_binary(build(target, source, ".s")))
    assert [line.is_data for line in lines[:6]] == [False] * 4 + [True, False]
    assert lines[4].mnemonic == ".long"


def test_arm_and_thumb_in_one_section():
    source = ".arm\nbx lr\n.thumb\nbx lr\nnop\n.arm\nbx lr\n"
    binary = bfdpy.open_binary(compiled("elf-arm", source, ".s"))
    assert shapes(binary) == [("bx", 4), ("bx", 2), ("nop", 2), ("bx", 4)]


def test_an_unmarked_literal_pool_is_data():
    section = code("arm", "00009fe5 1eff2fe1 0000a0e1 1eff2fe1")
    assert shapes(section) == [("ldr", 4), ("bx", 4), (".long", 4), ("bx", 4)]


@pytest.mark.parametrize(
    ("arch", "data"),
    [
        ("x86_64", "488d0501000000 c3 ffffffff f8ffffff 90"),
        ("i386", "ff248508100000 c3 07100000 00100000 90"),
    ],
)
def test_an_unmarked_jump_table_is_data(arch, data):
    image = bfdpy.open_raw(bytes.fromhex(data), address=0x1000, arch=arch)
    assert shapes(image)[1:] == [("ret", 1), (".long", 4), (".long", 4), ("nop", 1)]


def test_conditions_hold_throughout_a_long_function():
    lines = bfdpy.disassemble(code("arm", "06bf 0846 0846 0846 0846" * 2000))
    assert [line.mnemonic for line in lines] == ["itte", "moveq", "moveq", "movne", "mov"] * 2000


@pytest.mark.parametrize(
    ("between", "target"),
    [("1f2003d5", 0x1008), ("e003012a", None), ("00000094", None), ("c0035fd6", None)],
    ids=["nop", "mov w0", "bl", "ret"],
)
def test_a_page_is_forgotten_once_its_register_may_have_changed(between, target):
    lines = bfdpy.disassemble(code("aarch64", f"000000b0 {between} 00200091"))
    assert lines[2].target == target


def test_a_range_and_edits():
    binary = bfdpy.new("elf", "x86_64")
    text = binary.sections.add(".text", bytes.fromhex("90 e800000000 c3"), kind="code")
    assert shapes(binary, 1, 6) == [("call", 5)]
    assert shapes(text, 1, 3) == [(".byte", 1), (".byte", 1)]
    assert bfdpy.disassemble(text)[1].target == 6
    text.relocations.add(2, binary.symbols.add("start", text), "call", addend=-4)
    call = bfdpy.disassemble(text)[1]
    assert (call.target, call.target_name, call.relocation.kind) == (0, "start", "call")
    assert repr(call) == "<Instruction 0x1: call 6 -> 'start'>"


def test_a_loop_does_not_keep_the_instructions():
    binary = bfdpy.open_binary(code("x86_64", "90" * 30_000)._owner.binary.to_bytes())
    listing = bfdpy.disassemble(binary)
    tracemalloc.start()
    count = sum(1 for _ in listing)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 30_000
    assert peak < 1 << 20


def test_a_flat_image():
    lines = bfdpy.disassemble(bfdpy.open_raw(b"\x90\xeb\xfd", address=0x7C00, arch="i386"))
    assert [(x.address, x.target) for x in lines] == [(0x7C00, None), (0x7C01, 0x7C00)]


def test_refusals():
    binary = bfdpy.new("elf", "x86_64")
    with pytest.raises(bfdpy.InvalidValueError, match="'puts' is not defined"):
        bfdpy.disassemble(binary.symbols.add("puts"))
    with pytest.raises(bfdpy.InvalidValueError, match="not 'main'"):
        bfdpy.disassemble("main")
    with pytest.raises(bfdpy.InvalidValueError, match="before it starts"):
        bfdpy.disassemble(binary, 2, 1)
    with pytest.raises(bfdpy.UnsupportedError, match="cannot disassemble loongarch64"):
        bfdpy.disassemble(code("loongarch64", "00000000"))
