"""Objects: what is read, and edits that real linkers take and that still compute the answer."""

import random
import re

import pytest

import bfdpy
from benchmarks.oracles.macho import differences
from tests.macho.tools import call, clang, link, saved
from tests.toolchain import APPLE, compile_object, run, zig_target

PROGRAM = """
static int table[] = {1, 2, 3, 4};
static char bytes[8];
static long long wide[4];
int shared;
int *pointers[] = {table + 1, table + 3, &shared};
static const char *const words[] = {"seven", "eleven"};
volatile int which = 1;
volatile double scale = 2.0;
__attribute__((weak)) int overridable(void) { return 5; }
__attribute__((noinline)) static int pick(int n) {
    switch (n) {
    case 0: return table[0]++;
    case 1: return *pointers[which] * 10;
    case 2: return words[which][1];
    case 3: return scale * 3.5;
    case 4: bytes[3] = 9; wide[2] = 70000; shared = 300; return overridable();
    case 5: return bytes[which + 2] + wide[which + 1] + *pointers[2];
    }
    return -1;
}
int answer(void) {
    int sum = 0;
    for (int n = which - 1; n < 6; n++) sum += pick(n);
    return sum;
}
"""
ANSWER = 1 + 40 + ord("l") + 7 + 5 + 9 + 70000 + 300
THROWING = """
struct Guard { ~Guard() { ++count; } static int count; };
int Guard::count;
extern "C" int puts(const char *);
extern "C" int first() { Guard guard; return puts("one"); }
extern "C" __attribute__((section("__TEXT,__other,regular,pure_instructions")))
int second() { Guard guard; return puts("two"); }
"""
TARGETS = [
    ("x86_64", "ld64"),
    ("x86_64", "lld"),
    ("aarch64", "ld64"),
    ("aarch64", "lld"),
    ("i386", "ld64"),
]


def answer(binary, cpu, linker, *flags):
    version = "10.13" if cpu == "i386" else "11.0"
    return call(
        "_answer", link(linker, cpu, (binary.to_bytes(),), "-dylib", *flags, version=version)
    )


def assemble(source, cpu):
    return bfdpy.open_binary(clang(source, cpu, language="assembler"))


def relocations(binary):
    return sorted(
        (one.section.name, one.offset, one.kind, one.symbol.name, one.addend)
        + ((one.subtrahend.name,) if one.subtrahend else ())
        for one in binary.relocations
    )


def contents(binary):
    sections = [
        (one.name, one.kind, one.address, one.size, one.alignment) for one in binary.sections
    ]
    symbols = sorted(
        (one.name, one.address, one.binding, one.kind, one.visibility) for one in binary.symbols
    )
    return sections, symbols, relocations(binary)


def scramble(binary, seed=1):
    rng = random.Random(seed)
    binary.sections.add("__TEXT,__filler", b"\xcc" * 100, "rodata", 4)
    for section in binary.sections:
        if section.kind in ("code", "data", "bss") and not section.entry_size:
            section.size += 16 * rng.randrange(1, 300)
    binary.sections.reorder(rng.sample(list(binary.sections), len(binary.sections)))
    for symbol in binary.symbols:
        if symbol.is_defined and symbol.name not in ("_answer", "_first", "_second"):
            symbol.name += "_renamed" * 5
    binary.symbols.reorder(rng.sample(list(binary.symbols), len(binary.symbols)))
    return binary


@pytest.mark.parametrize("cpu", ["x86_64", "aarch64"])
def test_zigs_objects_are_read_rebuilt_and_rewritten(cpu):
    data = compile_object(PROGRAM, zig_target("macho", cpu), "-O1")
    binary = bfdpy.open_binary(data)
    assert (binary.format, binary.kind, binary.arch.name) == ("macho", "object", cpu)
    assert binary.sections["__TEXT,__text"] == binary.symbols["_answer"].section
    assert not binary.segments and binary.symbols["_overridable"].binding == "weak"
    assert not differences(binary, data) and binary.to_bytes(rebuild=True) == data
    again = saved(scramble(binary))
    assert contents(again) == contents(binary) and not differences(again, again.to_bytes())


@pytest.mark.parametrize("flags", [("-O0", "-g"), ("-O2", "-fcommon")])
@pytest.mark.parametrize(("cpu", "linker"), TARGETS)
def test_scrambled_objects_give_the_same_answer(cpu, linker, flags):
    data = clang(PROGRAM, cpu, *flags)
    binary = bfdpy.open_binary(data)
    assert binary.to_bytes(rebuild=True) == data and not differences(binary, data)
    again = saved(scramble(binary))
    assert contents(again) == contents(binary)
    assert again.to_bytes(rebuild=True) == again.to_bytes()
    assert answer(again, cpu, linker, "-dead_strip") == ANSWER


@pytest.mark.parametrize(("cpu", "linker"), TARGETS)
def test_stripped_objects_give_the_same_answer(cpu, linker):
    binary = bfdpy.open_binary(clang(PROGRAM, cpu, "-O1", "-g"))
    binary.symbols.add("_unused", "__text", 0, binding="local")
    binary.strip()
    again = saved(binary)
    assert "debug" not in [section.kind for section in again.sections]
    assert "_unused" not in again.symbols
    assert answer(again, cpu, linker, "-dead_strip") == ANSWER


@pytest.mark.parametrize("is_prelinked", [False, True])
@pytest.mark.parametrize(("cpu", "linker"), TARGETS)
def test_unwind_data_follows_its_functions(cpu, linker, is_prelinked, tmp_path):
    function = ".globl _{0}\n_{0}: .cfi_startproc\n ret\n .cfi_escape 0x2e, 0\n .cfi_endproc\n"
    other = ".section __TEXT,__other,regular,pure_instructions\n"
    binary = assemble(function.format("first") + other + function.format("second"), cpu)
    if is_prelinked:
        binary = bfdpy.open_binary(link("ld64", cpu, (binary.to_bytes(),), "-r", version="10.14"))
    scramble(binary)
    data = link(linker, cpu, (binary.to_bytes(),), "-dylib", version="10.14")
    (tmp_path / "image").write_bytes(data)
    text = run("llvm-objdump", "--dwarf=frames", tmp_path / "image")
    exports = bfdpy.open_binary(data).exports
    starts = {int(start, 16) % (1 << 32) for start in re.findall(r"pc=([0-9a-f]+)", text)}
    assert starts == {exports["_first"].address, exports["_second"].address}


def test_pointers_without_relocations_move_and_keep_their_section():
    binary = bfdpy.open_binary(clang(THROWING, "x86_64", "-O1", language="c++"))
    binary.sections.remove("__compact_unwind")
    binary.symbols.remove("_second")
    with pytest.raises(bfdpy.InUseError, match="__eh_frame"):
        binary.sections.remove("__other")


def test_x86_64_addends_count_from_the_field():
    source = """
        call _f + 8
        movb $1, _g(%rip)
        movl $1, Llocal + 4(%rip)
        movq _g@GOTPCREL(%rip), %rax
        movq _t@TLVP(%rip), %rdi
        .data
        _d: .quad _g - _d + 3
        _g: .long 0
        .section __DATA,__other
        .quad Llocal + 2
        Llocal: .long 0, 0
    """
    assert relocations(assemble(source, "x86_64")) == [
        ("__data", 0, "difference64", "_g", 3, "_d"),
        ("__other", 0, "abs64", "__other", 10),
        ("__text", 1, "call", "_f", 4),
        ("__text", 7, "pcrel32", "_g", -5),
        ("__text", 14, "pcrel32", "__other", 4),
        ("__text", 25, "got_pcrel32_relax_rex", "_g", -4),
        ("__text", 32, "tlv", "_t", -4),
    ]


def test_arm64_addend_records_are_fused_and_accesses_scaled():
    source = """
        adrp x0, (_g + 24)@PAGE
        ldr x1, [x0, (_g + 24)@PAGEOFF]
        ldr q1, [x0, _g@PAGEOFF]
        add x0, x0, _g@PAGEOFF
        bl _f
        b _f + 8
    """
    assert [row[2:] for row in relocations(assemble(source, "aarch64"))] == [
        ("page21", "_g", 24),
        ("lo12_ldst64", "_g", 24),
        ("lo12_ldst128", "_g", 0),
        ("lo12", "_g", 0),
        ("call", "_f", 0),
        ("jump", "_f", 8),
    ]


def test_i386_scattered_records_and_pairs():
    source = """
        _f: call _g
        Lbase: movl _d + 40, %eax
        leal _d - Lbase(%eax), %eax
        movl _t@TLVP - Lbase(%eax), %eax
        .data
        .long 0
        _d: .long 0
    """
    binary = assemble(source, "i386")
    expected = [
        ("__text", 1, "call", "_g", -4),
        ("__text", 6, "abs32", "_d", 40),
        ("__text", 12, "difference32", "_d", -5, "__text"),
        ("__text", 18, "tlv_difference", "_t", -5, "__text"),
    ]
    assert relocations(binary) == expected
    binary.sections.reorder(["__data", "__text"])
    assert relocations(saved(binary)) == expected


def test_arm_objects_copy_and_refuse_to_move():
    data = clang(PROGRAM, "armv7", "-O1")
    binary = bfdpy.open_binary(data)
    assert "ARM_RELOC_HALF_SECTDIFF" in {one.type for one in binary.relocations}
    assert binary.to_bytes(rebuild=True) == data
    with pytest.raises(bfdpy.UnsupportedError, match="cannot move sections"):
        binary.sections["__text"].size += 4096
    assert not binary.edited
    binary.symbols["_answer"].name = "_other"
    assert relocations(saved(binary)) == relocations(binary)


def test_hints_and_data_in_code_follow_their_section(tmp_path):
    source = """
        .data
        _g: .quad 1
        .text
        _f: L1: adrp x0, _g@PAGE
        L2: add x0, x0, _g@PAGEOFF
        .data_region
        .long 7
        .end_data_region
        .loh AdrpAdd L1, L2
    """
    binary = assemble(source, "aarch64")
    binary.sections.reorder(["__data", "__text"])
    (tmp_path / "a.o").write_bytes(binary.to_bytes())
    text = run("llvm-objdump", "-m", "--link-opt-hints", "--data-in-code", tmp_path / "a.o")
    assert re.findall(r"value (\S+)", text) == ["0x8", "0xc"] and "0x00000010" in text
    assert saved(binary).native.data_in_code == [(16, 4, 1)]
    binary.sections["__text"].data = bytes(12)
    assert saved(binary).native.optimization_hints == []


def test_indirect_symbols_and_call_graphs_are_renumbered(tmp_path):
    source = """
        .globl _f, _h
        _f: ret
        _h: ret
        .non_lazy_symbol_pointer
        .indirect_symbol _g
        .long 0
        .cg_profile _f, _h, 7
    """
    binary = assemble(source, "i386")
    for name in ("_g", "_h"):
        with pytest.raises(bfdpy.InUseError):
            binary.symbols.remove(name)
    binary.symbols.add("_local", "__text", binding="local")
    (tmp_path / "a.o").write_bytes(binary.to_bytes())
    text = run("llvm-readobj", "--cg-profile", "--macho-indirect-symbols", tmp_path / "a.o")
    assert all(part in text for part in ("From: _f", "To: _h", "Symbol Index: 0x3"))


# Each adds the 32-bit number at the place that a PC-relative word points to, and what `_two` gives.
HAND_MADE = {
    "x86_64": (
        "488d0500000000 486308 8b0c08 51 e800000000 59 01c8 c3",
        [(3, "_offset", "pcrel32", -4), (15, "_two", "call", -4)],
        "b802000000 c3",
    ),
    "aarch64": (
        "fd7bbfa9 01000090 21000091 220080b9 216862b8 00000094 0000010b fd7bc1a8 c0035fd6",
        [(4, "_offset", "page21", 0), (8, "_offset", "lo12", 0), (20, "_two", "call", 0)],
        "40008052 c0035fd6",
    ),
    "i386": (
        "e800000000 58 0500000000 0300 8b08 e800000000 01c8 c3",
        [(7, "_offset", "difference32", -5), (16, "_two", "call", -4)],
        "b802000000 c3",
    ),
}


@pytest.mark.parametrize("by_section", [False, True])
@pytest.mark.parametrize(("cpu", "linker"), TARGETS)
def test_new_objects_link_and_run(cpu, linker, by_section):
    code, references, two = HAND_MADE[cpu]
    binary = bfdpy.new("macho", cpu)
    text = binary.sections.add("__text", bytes.fromhex(code), "code", 4)
    other = binary.sections.add("__TEXT,__two", bytes.fromhex(two), "code", 4)
    offsets = binary.sections.add("__DATA,__offsets", bytes(8), "data", 4)
    numbers = binary.sections.add("__const", bytes([9, 0, 0, 0, 40, 0, 0, 0]), "rodata", 4)
    start = binary.symbols.add("_answer", text)
    places = {"_offset": (offsets, 4), "_two": (other, 0), "_forty": (numbers, 4)}
    for name, place in places.items():
        binary.symbols.add(name, *place, binding="local")

    def refer(section, offset, name, kind, addend):
        target, into = places[name] if by_section else (name, 0)
        minus = start if kind == "difference32" else None
        section.relocations.add(offset, target, kind, addend + into, subtrahend=minus)

    for reference in references:
        refer(text, *reference)
    refer(offsets, 4, "_forty", "pcrel32", 0)
    if cpu != "i386" or not by_section:  # There, an address that has a symbol reads as the symbol.
        assert contents(saved(binary)) == contents(binary)
    assert saved(binary).sections["__offsets"].relocations[0].kind == "pcrel32"
    assert answer(binary, cpu, linker) == 42


def test_new_objects_name_their_platform(tmp_path):
    bfdpy.new("macho", "arm64", platform="ios", minimum_os="15.2.1").save(tmp_path / "a.o")
    text = run(f"{APPLE}otool", "-lv", tmp_path / "a.o")
    assert re.search(r"platform IOS\s+minos 15.2.1", text)


@pytest.mark.parametrize("cpu", ["ppc", "ppc64"])
def test_big_endian_objects(cpu, tmp_path):
    binary = bfdpy.new("macho", cpu)
    data = binary.sections.add("__data", bytes(24), "data", 8)
    bss = binary.sections.add("__bss", kind="bss", size=64)
    word = f"abs{binary.arch.bits}"
    data.relocations.add(0, binary.symbols.add("_far"), word, 5)
    data.relocations.add(8, bss, word, 100)
    data.relocations.add(16, bss, "difference32", 4, subtrahend=data)
    binary.save(tmp_path / "a.o")
    again = bfdpy.open_binary(tmp_path / "a.o")
    assert again.arch.byteorder == "big" and contents(again) == contents(binary)
    assert again.to_bytes(rebuild=True) == again.to_bytes()
    assert again.sections["__data"].data[16:20] == (bss.address + 4).to_bytes(4, "big")
    text = run("llvm-objdump", "-mr", "--non-verbose", tmp_path / "a.o")
    assert re.search(r"00000008 .* 1 +0x00000018", text)


@pytest.mark.parametrize(
    ("edit", "error"),
    [
        (lambda b: b.sections.add("__DATA,__seventeen_bytes"), bfdpy.UnsupportedError),
        (lambda b: b.sections.add("__DATA,"), bfdpy.InvalidValueError),
        (lambda b: b.sections.remove("__data"), bfdpy.InUseError),
        (lambda b: b.symbols.remove("_which"), bfdpy.InUseError),
        (lambda b: setattr(b.symbols["_which"], "size", 4), bfdpy.UnsupportedError),
        (
            lambda b: b.sections[0].relocations.add(0, "_which", "call", 1 << 23),
            bfdpy.RelocationError,
        ),
        (
            lambda b: b.sections[0].relocations.add(0, "_which", "got_page21", 8),
            bfdpy.RelocationError,
        ),
        (lambda b: b.sections[0].relocations.add(0, "_which", "adr21"), bfdpy.UnsupportedError),
        (lambda b: b.rpaths.append("/lib"), bfdpy.UnsupportedError),
    ],
)
def test_refused_edits_change_nothing(edit, error):
    binary = bfdpy.open_binary(compile_object(PROGRAM, zig_target("macho", "aarch64"), "-O1"))
    with pytest.raises(error):
        edit(binary)
    assert not binary.edited


def test_a_symbol_inside_a_function_does_not_cut_it_apart():
    binary = bfdpy.open_binary(clang(PROGRAM, "aarch64", "-O2", "-fcommon"))
    binary.symbols.add("_inside", "__text", binary.symbols["_answer"].offset + 8, binding="local")
    assert answer(binary, "aarch64", "lld", "-dead_strip") == ANSWER
