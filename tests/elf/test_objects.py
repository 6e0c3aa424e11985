"""Edited and new objects, linked by GNU ld and lld, and run."""

import random

import pytest

import bfdpy
from benchmarks.oracles.elf import differences
from tests.elf.inputs import assembled, compiled, reopened
from tests.toolchain import run, zig, zig_target

ARCHES = ["x86_64", "aarch64", "i386"]
GNU_LD = {
    "x86_64": ("ld.bfd",),
    "i386": ("ld.bfd", "-m", "elf_i386"),
    "aarch64": ("aarch64-linux-gnu-ld",),
}
START = {
    "x86_64": "call answer; mov %eax, %edi; mov $60, %eax; syscall",
    "i386": "call answer; mov %eax, %ebx; mov $1, %eax; int $0x80",
    "aarch64": "bl answer; mov x8, 93; svc 0",
}
C_SOURCE = """
static const char *const words[] = {"zero", "one", "two"};
int table[] = {1, 2, 3, 4};
int *second = &table[1];
static int zeroed[100];
__attribute__((noinline)) static int length(const char *s) { return *s ? 1 + length(s + 1) : 0; }
__attribute__((weak)) int scale(int x) { return 9 * x; }
int (*volatile call)(int) = scale;
int answer(void) {
    zeroed[*second] = table[3];
    return call(zeroed[2]) + length(words[*second]) + 3;
}
"""
SHARED_CXX = """
inline int &counter() { static int value = 20; return value; }
template <int N> __attribute__((noinline)) int add() { return counter() += N; }
"""
CXX_SOURCES = (
    SHARED_CXX + 'int other(); extern "C" int answer() { add<11>(); return other(); }',
    SHARED_CXX + "int other() { return add<11>(); }",
)
SPLIT = ("-g", "-O1", "-faddrsig", "-fno-stack-protector", "-ffunction-sections", "-fdata-sections")

each_arch = pytest.mark.parametrize("arch", ARCHES)


def built(source, arch, language="c"):
    data = compiled(source, zig_target("elf", arch), *SPLIT, language=language)
    return bfdpy.open_binary(data)


@pytest.fixture
def check(tmp_path):
    """LIEF must read the objects as bfdpy does, and both linkers' programs must exit with 42."""

    def check(*binaries, options=()):
        arch = binaries[0].arch.name
        text = f'.globl _start\n_start: {START[arch]}\n.section .note.GNU-stack,""\n'
        objects = [assembled(text, zig_target("elf", arch)), *(b.to_bytes() for b in binaries)]
        paths = [tmp_path / f"{number}.o" for number in range(len(objects))]
        for path, data in zip(paths, objects, strict=True):
            assert differences(bfdpy.open_binary(data), data) == []
            path.write_bytes(data)
        arguments = ("--fatal-warnings", *options, *paths, "-o")
        zig("ld.lld", "--icf=safe", *arguments, tmp_path / "lld")
        run(*GNU_LD[arch], *arguments, tmp_path / "gnu")
        for program in ("lld", "gnu"):
            run(f"qemu-{arch}", tmp_path / program, status=42)
        return bfdpy.open_binary(tmp_path / "gnu")

    return check


def scramble(binary, seed):
    shuffle = random.Random(seed).sample
    for section in binary.sections:
        if section.kind in ("code", "data", "bss"):
            section.name += ".renamed" * 20
            section.size += 64
            section.alignment = 64
    for symbol in binary.symbols:
        if symbol.name not in ("", "answer") and not symbol.name.startswith(("$", "_GLOBAL_")):
            symbol.name += "_renamed" * 20
    binary.sections.reorder(shuffle(list(binary.sections), len(binary.sections)))
    binary.symbols.reorder(shuffle(list(binary.symbols), len(binary.symbols)))
    return binary


@each_arch
def test_shuffled_renamed_and_grown(arch, check):
    program = check(scramble(built(C_SOURCE, arch), 1))
    assert "scale" + "_renamed" * 20 in program.symbols


@each_arch
def test_stripped(arch, check):
    binary = built(C_SOURCE, arch)
    binary.strip()
    assert not [section for section in reopened(binary).sections if "debug" in section.name]
    assert b"length\0" not in binary.to_bytes().replace(b".length\0", b"")
    check(binary)


@each_arch
def test_groups_are_still_merged(arch, check):
    first, second = (built(source, arch, language="c++") for source in CXX_SOURCES)
    names = first.groups.names()
    assert len(names) >= 2
    second.strip(debug_only=True)
    program = check(scramble(first, 2), scramble(second, 3))
    assert first.groups.names() == [name + "_renamed" * 20 for name in names]
    assert len([name for name in program.symbols.names() if "add" in name]) == 1


def test_what_gcc_makes(tmp_path, check):
    """GNU as differs from LLVM: it has symbols in ".group" sections, and separate string tables."""
    binaries = []
    for source in CXX_SOURCES:
        run("g++", "-g3", "-gz", "-c", "-xc++", "-", "-o", tmp_path / "gcc.o", input=source)
        binaries.append(bfdpy.open_binary((tmp_path / "gcc.o").read_bytes()))
    binaries[0].strip(debug_only=True)
    assert all(s.is_defined or s.binding != "local" for s in reopened(binaries[0]).symbols)
    assert all(group.sections for group in reopened(binaries[0]).groups)
    check(*(scramble(binary, 4) for binary in binaries))


# The code of `answer`, which jumps to `elsewhere`, and the relocation that it needs.
JUMPS = {
    "x86_64": ("e900000000", 1, -4),
    "i386": ("e900000000", 1, -4),
    "aarch64": ("fd7bbfa9 00000094 fd7bc1a8 c0035fd6", 4, 0),
}
READER = "extern int *pointer; int elsewhere(void) { return *pointer; }"


def from_nothing(arch):
    binary, (code, offset, addend) = bfdpy.new("elf", arch), JUMPS[arch]
    text = binary.sections.add(".text", bytes.fromhex(code), "code", 4)
    numbers = binary.sections.add(".rodata", bytes([1, 0, 0, 0, 42, 0, 0, 0]), "rodata", 4)
    data = binary.sections.add(".data", bytes(8), "data", 8)
    binary.symbols.add("answer", text, kind="function")
    binary.symbols.add("pointer", data, size=binary.arch.bits // 8, kind="data")
    text.relocations.add(offset, binary.symbols.add("elsewhere"), "call", addend)
    data.relocations.add(0, numbers, f"abs{binary.arch.bits}", 4)
    return binary


@each_arch
def test_made_from_nothing(arch, check):
    program = check(from_nothing(arch), built(READER, arch))
    assert program.native.executable_stack is False


def test_new_groups_and_retained_sections(check):
    def made():
        binary = from_nothing("x86_64")
        binary.groups.add("answer", [".text", ".data", ".rodata"])
        binary.sections.add("kept", b"kept", "rodata", flags={"alloc", "retain"})
        binary.sections.add("unused", b"unused", "rodata")
        return binary

    program = check(made(), made(), built(READER, "x86_64"), options=["--gc-sections"])
    assert program.sections["kept"].data == b"keptkept"
    assert "unused" not in program.sections


@each_arch
def test_hiding_exposing_and_retargeting(arch, check):
    binary = built(C_SOURCE, arch)
    binary.symbols["scale"].binding = "local"  # Or the other object's would override it.
    binary.symbols["table"].visibility = "hidden"
    binary.symbols["length"].binding = "global"
    (pointer,) = binary.symbols["second"].section.relocations
    pointer.symbol, pointer.addend = binary.symbols.add("others"), 8
    source = "int length(char *), others[] = {0, 0, 2}; int scale(int x) { return length(0); }"
    check(binary, built(source, arch))


@pytest.mark.parametrize(
    ("edit", "user"),
    [
        (lambda b: b.symbols.remove("scale"), "R_X86_64_64 relocation at '.data.call'"),
        (lambda b: b.sections.remove(".text.length"), "relocation at"),
        (lambda b: b.sections.remove(".symtab"), "section '.rela"),
        (lambda b: b.sections.remove(".strtab"), "the file header"),
        (lambda b: setattr(b.sections[".data.second"], "size", 2), "would lie beyond"),
    ],
)
def test_what_is_in_use_stays(edit, user):
    binary = built(C_SOURCE, "x86_64")
    with pytest.raises(bfdpy.InUseError, match=user):
        edit(binary)
    assert not binary.edited


def test_a_section_goes_with_its_relocations_symbols_and_group():
    text = '.section .a,"aG",@progbits,sign,comdat\nlocal: .quad x\n.data\n.quad x\n'
    binary = bfdpy.open_binary(assembled(text))
    binary.sections.remove(".a")
    after = reopened(binary)
    assert not {".a", ".rela.a", ".group"} & set(after.sections.names())
    assert (after.symbols.names(), len(after.relocations), len(after.groups)) == (["x"], 1, 0)


def test_an_unknown_holder_of_symbol_indices_stops_renumbering():
    data = assembled('.section .mystery,"",@0x60000099\n.long 1\n.data\nlocal: .quad x\n')
    binary = bfdpy.open_binary(data)
    rows = binary.native.opened.sections.copy()
    rows["sh_link"][binary.sections.id_of(".mystery")] = binary.sections.id_of(".symtab")
    binary = bfdpy.open_binary(data[: binary.native.header.e_shoff] + rows.tobytes())
    with pytest.raises(bfdpy.UnsupportedError, match="mystery"):
        binary.symbols.add("new")
    with pytest.raises(bfdpy.InUseError, match="mystery"):
        binary.symbols.remove("local")


def test_address_significance_follows_the_symbols(tmp_path):
    text = "a: b: c: .quad 0\n.globl a, b, c\n.addrsig\n.addrsig_sym b\n"
    binary = bfdpy.open_binary(assembled(text))
    binary.symbols.remove("a")
    binary.sections[".text"].relocations.add(0, "c", "abs64")
    binary.save(tmp_path / "a.o")
    listed = run("llvm-readobj", "--addrsig", tmp_path / "a.o")
    assert [line.split()[1] for line in listed.splitlines() if "Sym:" in line] == ["b", "c"]
