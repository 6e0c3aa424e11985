"""`section.relocated()` and `binary.relocated()`, as a DWARF reader or a patcher uses them."""

import io
import pickle

import pytest
from elftools.elf.elffile import ELFFile

import bfdpy
from tests.toolchain import compile_object, need, run, zig_target

PROGRAM = """
extern int outside(int);
int table[4] = {1, 2, 3, 4};
static int first(int n) { return n > 2 ? table[n] : outside(n); }
int second(int n) { int sum = 0; while (n--) sum += first(n); return sum; }
"""


def assemble(source, target="x86_64-linux-gnu"):
    return bfdpy.open_binary(compile_object(source, target, suffix=".s"))


def number(data, signed=False):
    return int.from_bytes(data, "little", signed=signed)


@pytest.mark.parametrize(
    "cpu",
    [
        *("x86_64", "i386", "aarch64", "armv7", "riscv32", "riscv64", "powerpc", "powerpc64le"),
        *("s390x", "mips", "mips64el", "loongarch64", "sparcv9"),
    ],
)
def test_debug_sections_equal_those_that_lld_links(cpu, tmp_path):
    (tmp_path / "a.c").write_text(PROGRAM + "int outside(int n) { return n; } __thread int a, b;")
    flags = ["-mrelax"] * cpu.startswith("riscv")  # So that distances become pairs of relocations.
    flags += ["-Xclang", "-target-feature", "-Xclang", "+relax"] * cpu.startswith("loongarch")
    flags += ["-gdwarf-5", "-Os", "-fno-pic", "-fintegrated-as"]
    run("clang", f"--target={cpu}-linux-gnu", *flags, "-c", "a.c", cwd=tmp_path)
    run("ld.lld", "-O0", "--no-relax", "-e", "second", "a.o", cwd=tmp_path)
    linked = ELFFile(io.BytesIO((tmp_path / "a.out").read_bytes()))
    theirs = {section.name: section for section in linked.iter_sections()}

    binary = bfdpy.open_binary(tmp_path / "a.o")
    debug = [s for s in binary.sections if s.kind == "debug" and s.relocations]
    addresses = {name: theirs[name]["sh_addr"] for name in (".text", ".data")}
    assert len(debug) >= 3
    assert binary.relocated(debug, addresses) == [theirs[s.name].data() for s in debug]


@pytest.mark.parametrize("format", ["elf", "coff", "macho"])
@pytest.mark.parametrize("cpu", ["x86_64", "aarch64"])
def test_defaults_give_a_dwarf_reader_each_functions_address(format, cpu):
    binary = bfdpy.open_binary(compile_object(PROGRAM, zig_target(format, cpu), "-gdwarf-4", "-O0"))
    prefix = "_" if format == "macho" else ""
    info = binary.sections["__debug_info" if format == "macho" else ".debug_info"]
    seen = {relocation.offset for relocation in info.relocations if relocation.kind == "abs64"}
    relocated = info.relocated()
    pointers = {number(relocated[offset : offset + 8]) for offset in seen}
    assert {binary.symbols[prefix + name].address for name in ("first", "second")} <= pointers
    assert binary.symbols[prefix + "first"].address != 0


def test_addresses_go_by_item_or_by_name():
    binary = assemble(".data\n.quad 0\nhere: .quad here + 1, there + 2\n.long there - .")
    data = binary.sections[".data"]
    expected = b"".join(n.to_bytes(8, "little") for n in (0, 0x1009, 0x5002))
    expected += (0x5000 - 0x1018).to_bytes(4, "little")
    assert data.relocated({".data": 0x1000}, {"there": 0x5000, "unused": 1}) == expected
    assert data.relocated({data: 0x1000}, {binary.symbols["there"]: 0x5000}) == expected
    assert not binary.edited


def test_undefined_symbols_are_named_unless_in_debug_data():
    binary = assemble('.data\n.quad one, two\n.section .debug_info,""\n.quad one + 5')
    with pytest.raises(bfdpy.RelocationError, match=r"\.data\+0x0.*'one', 'two'"):
        binary.sections[".data"].relocated()
    assert number(binary.sections[".debug_info"].relocated()) == 5


def test_a_got_slot_is_asked_for_and_used():
    text = assemble("movq item@GOTPCREL(%rip), %rax").sections[".text"]
    with pytest.raises(bfdpy.RelocationError, match=r"GOTPCRELX.*'item'.*GOT slot.*terms\['G'\]"):
        text.relocated(symbols={"item": 8})
    assert number(text.relocated(terms={"G": {"item": 0x107}})[3:]) == 0x100
    with pytest.raises(bfdpy.InvalidValueError, match="'got' is no term"):
        text.relocated(terms={"got": 0})


def test_every_overflow_is_reported():
    binary = assemble(".data\n.long near, far\n.byte far\n" + ".long far\n" * 10)
    with pytest.raises(bfdpy.RelocationError) as raised:
        binary.sections[".data"].relocated(symbols={"near": 1, "far": 1 << 32})
    lines = str(pickle.loads(pickle.dumps(raised.value))).splitlines()
    assert lines[0] == (
        f"R_X86_64_32 at {binary.name}:.data+0x4 against 'far':"
        " the value 0x100000000 (4294967296) is outside the range 0x0 to 0xffffffff"
    )
    assert lines[1].startswith("R_X86_64_8") and lines[-1] == "and 2 more"
    assert len(raised.value.misfits) == 12


def test_a_misaligned_target_is_refused():
    text = assemble("bl target", "aarch64-linux-gnu").sections[".text"]
    with pytest.raises(bfdpy.RelocationError, match=r"CALL26.*0x102.*not a multiple of 4"):
        text.relocated(symbols={"target": 0x102})


@pytest.mark.parametrize(("jump", "function"), [(".arm\nb", "0x101"), (".thumb\nb.w", "0x100")])
def test_a_jump_cannot_change_instruction_sets(jump, function):
    source = f".syntax unified\n{jump} target\n.globl target\n.type target, %function"
    text = assemble(source, "arm-linux-gnueabihf").sections[".text"]
    assert text.relocated(symbols={"target": int(function, 16) ^ 1}) != text.data
    with pytest.raises(bfdpy.RelocationError, match="not a multiple"):
        text.relocated(symbols={"target": int(function, 16)})


def test_a_call_to_an_undefined_symbol_follows_the_thumb_bit_given():
    text = assemble(".arm\nbl target", "arm-linux-gnueabihf").sections[".text"]
    assert number(text.relocated(symbols={"target": 0x108})) == 0xEB000040  # BL
    assert number(text.relocated(symbols={"target": 0x109})) == 0xFA000040  # BLX


def test_a_type_without_a_kind_is_refused():
    text = assemble(".reloc ., R_AARCH64_MOVW_GOTOFF_G0, x\nnop", "aarch64-linux-gnu")
    with pytest.raises(bfdpy.RelocationError, match=r"MOVW_GOTOFF_G0 at .*cannot apply"):
        text.sections[".text"].relocated()


def test_a_field_may_not_reach_into_the_next_section():
    binary = assemble(".reloc ., R_X86_64_64, 0\n.long 0\n.data\n.quad 0")
    with pytest.raises(bfdpy.RelocationError, match="outside the bytes"):
        binary.relocated([".text", ".data"])


def test_a_low_part_needs_its_high_part():
    source = "label: nop\n.reloc ., R_RISCV_PCREL_LO12_I, label\n.4byte 0x13"
    with pytest.raises(bfdpy.RelocationError, match="not at the high part"):
        assemble(source, "riscv64-linux-gnu").sections[".text"].relocated()


@pytest.mark.parametrize(
    ("target", "first", "second"),
    [
        ("riscv64-linux-gnu", "R_RISCV_SET_ULEB128", "R_RISCV_SUB_ULEB128"),
        ("loongarch64-linux-gnu", "R_LARCH_ADD_ULEB128", "R_LARCH_SUB_ULEB128"),
    ],
)
def test_a_uleb128_keeps_its_length(target, first, second):
    source = f".data\n.reloc ., {first}, end\n.reloc ., {second}, start\n.byte 0x80, 0, 0x55"
    data = assemble(source, target).sections[".data"]
    for distance, expected in ((1, "810055"), (0x3FFF, "ff7f55")):
        symbols = {"start": 1 << 40, "end": (1 << 40) + distance}
        assert data.relocated(symbols=symbols).hex() == expected
    with pytest.raises(bfdpy.RelocationError, match="outside the range 0x0 to 0x3fff"):
        data.relocated(symbols={"start": 1, "end": 0x4001})


@pytest.mark.parametrize(
    "folder",
    ["lib/x86_64-linux-gnu"]
    + [f"{cpu}-linux-gnu/lib" for cpu in ("aarch64", "i686", "riscv64")]
    + ["arm-linux-gnueabihf/lib"],
)
def test_every_type_in_glibc_has_a_kind(folder):
    unknown = set()
    for member in bfdpy.open(need(f"/usr/{folder}/libc.a")).binaries():
        columns = member.relocations.columns()
        unknown.update(columns["type"][columns["kind"] == "unknown"])
    assert not unknown
