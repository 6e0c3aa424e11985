"""Compiled functions, for each format and CPU."""

import gc
import random
import weakref
from contextlib import suppress

import pytest

import bfdpy
from benchmarks.oracles import disassembly as oracle
from tests.disasm.inputs import TARGETS, compiled, linked, named
from tests.toolchain import run

each_target = pytest.mark.parametrize("target", TARGETS)
# These load the callee's address from a table, or reach stubs through a register of their own.
WITHOUT_STUBS = {"elf-mips", "elf-mips64", "elf-ppc"}


def all_but(*left_out):
    return pytest.mark.parametrize("target", [x for x in TARGETS if x not in left_out])


# LLVM starts decoding a DLL's Thumb export at its odd address.
@pytest.mark.parametrize(
    ("target", "build"),
    [*((x, compiled) for x in TARGETS), *((x, linked) for x in TARGETS if x != "coff-thumb")],
)
def test_boundaries_and_targets_are_llvms(target, build, tmp_path):
    (path := tmp_path / "input").write_bytes(build(target))
    binary = bfdpy.open_binary(path)
    section = next(x for x in binary.sections if x.name in (".text", "__text"))
    lines = list(bfdpy.disassemble(section))
    theirs = oracle.parse(run("llvm-objdump", *oracle.OPTIONS, "-j", section.name, path))
    assert b"".join(line.bytes for line in lines) == section.data
    assert sum(not line.is_data for line in lines) > 20
    assert any(line.target is not None for line in theirs.values())
    assert list(oracle.differences(lines, theirs)) == []
    assert oracle.undecoded(lines, theirs) == []


def test_the_comparison_notices_differences():
    lines = bfdpy.disassemble(bfdpy.open_binary(linked("elf-x86_64")).symbols["greet"])
    call = next(line for line in lines if line.mnemonic == "call")
    right = f"{call.address:x}: callq {call.target:#x} <puts@plt>"
    wrong = ["", f"{call.address:x}: callq 0x1 <x>", f"{right}\n{call.address + 1:x}: nop"]
    assert not any(oracle.differences([call], oracle.parse(right)))
    assert all(any(oracle.differences([call], oracle.parse(text))) for text in wrong)


@each_target
def test_a_call_has_its_relocation_before_linking(target):
    binary = bfdpy.open_binary(compiled(target))
    greet, puts = named(binary.symbols, "greet"), named(binary.symbols, "puts")
    lines = bfdpy.disassemble(greet)
    assert greet.name in lines[0].labels
    call = next(line for line in lines if line.relocation and line.relocation.symbol == puts)
    assert call.address <= call.relocation.address < call.address + call.size
    assert (call.target, call.target_name) == (None, puts.name)


@all_but("elf-mips", "elf-mips64")
def test_a_relocated_call_goes_to_its_symbol(target):
    symbols = bfdpy.open_binary(compiled(target)).symbols
    helper = named(symbols, "helper")
    lines = bfdpy.disassemble(named(symbols, "greet"))
    assert (helper.address & ~1, helper.name) in {(x.target, x.target_name) for x in lines}


@all_but("elf-arm", "elf-thumb", "coff-thumb", "elf-ppc64", *WITHOUT_STUBS)
def test_a_relocation_leads_to_its_string(target):
    greet = named(bfdpy.open_binary(compiled(target)).symbols, "greet")
    assert {line.string for line in bfdpy.disassemble(greet)} == {None, "hello world"}


@all_but("elf-ppc")
def test_a_linked_call_names_its_import(target):
    binary = bfdpy.open_binary(linked(target))
    name = named(binary.imports, "puts").name
    lines = bfdpy.disassemble(named(binary.exports, "greet"))
    call = next(line for line in lines if line.import_name == name)
    home = binary.section_at(call.target)
    assert (home.kind == "code") == (target not in WITHOUT_STUBS)
    assert call.target_name.startswith(name + "@")


@all_but("elf-ppc", "elf-ppc64")  # There the strings are found from one base.
def test_linked_code_shows_its_string(target):
    greet = named(bfdpy.open_binary(linked(target)).exports, "greet")
    assert {line.string for line in bfdpy.disassemble(greet)} == {None, "hello world"}


@pytest.mark.parametrize(
    "target", [x for x in TARGETS if x not in {*WITHOUT_STUBS, "elf-ppc64"} and "coff" not in x]
)
def test_a_stub_has_a_label(target):
    lines = bfdpy.disassemble(bfdpy.open_binary(linked(target)))
    (stub,) = (line for line in lines if line.labels in (("puts@plt",), ("_puts@stub",)))
    assert any(line.target == stub.address for line in lines)


@pytest.mark.parametrize("target", ["elf-x86_64", "elf-arm", "elf-thumb", "macho-aarch64"])
def test_a_stripped_image_keeps_its_functions(target):
    source = """
        int puts(const char *);
        __attribute__((noinline)) static int hidden(int x) { return puts("quiet") * x; }
        int greet(int x) { return hidden(x) + hidden(x + 1); }"""
    whole = bfdpy.open_binary(linked(target, source))
    expected = [line[:4] for line in bfdpy.disassemble(named(whole.symbols, "hidden"))]
    start, stop = expected[0][0], expected[-1][0] + len(expected[-1][1])
    whole.strip()
    stripped = bfdpy.open_binary(whole.to_bytes())
    lines = bfdpy.disassemble(stripped, start, stop)
    assert [line[:4] for line in lines] == expected
    if "arm" not in target and "thumb" not in target:  # A linker merges their equal entries.
        assert lines[0].labels == (f"sub_{start:x}",)


@pytest.mark.parametrize("target", ["coff-x86_64", "coff-aarch64"])
def test_an_export_ends_where_the_exception_table_says(target):
    source = """
        int puts(const char *);
        int helper(int x) { return x; }
        int greet(int x) { return puts("one") + x; }
        int unlisted(int x) { return x + 7; }"""
    greet = bfdpy.open_binary(linked(target, source)).exports["greet"]
    mnemonics = [line.mnemonic for line in bfdpy.disassemble(greet)]
    assert mnemonics.index("ret") == len(mnemonics) - 1


def test_a_call_through_the_import_address_table():
    source = """
        __declspec(dllimport) int puts(const char *);
        int helper(int x) { return x; }
        int greet(void) { return puts((const char *)L"wide text") + 1; }"""
    for target in ("coff-x86_64", "coff-i386", "coff-aarch64"):
        binary = bfdpy.open_binary(linked(target, source))
        lines = bfdpy.disassemble(binary.exports["greet"])
        found = {(x.target, x.target_name) for x in lines if x.import_name}
        assert found == {(binary.imports["puts"].address, "puts@iat")}
        assert "wide text" in {line.string for line in lines}


def test_an_image_without_section_headers():
    binary = bfdpy.open_binary(linked("elf-aarch64"))
    expected = [
        (x.address, x.import_name, x.string) for x in bfdpy.disassemble(binary.exports["greet"])
    ]
    data = bytearray(binary.to_bytes())
    data[0x28:0x30], data[0x3C:0x40] = bytes(8), bytes(4)  # e_shoff, e_shnum and e_shstrndx
    lines = bfdpy.disassemble(bfdpy.open_binary(data).exports["greet"])
    assert [(x.address, x.import_name, x.string) for x in lines] == expected


def test_a_binary_is_freed_once_it_is_dropped():
    binary = bfdpy.open_binary(linked("elf-aarch64"))
    native = weakref.ref(binary.native)
    gc.disable()
    try:
        assert len(bfdpy.disassemble(binary)) > 20
        del binary
        assert native() is None
    finally:
        gc.enable()


@each_target
@pytest.mark.parametrize("build", [compiled, linked])
def test_damage_gives_only_our_errors(target, build):
    generator, finished = random.Random(target), 0
    for _ in range(12):
        data = bytearray(build(target))
        used = [at for at, byte in enumerate(data) if byte]
        for at in generator.sample(used, 3):
            data[min(at + generator.choice((0, 0, 1, 3, 7)), len(data) - 1)] = generator.randrange(
                256
            )
        with suppress(bfdpy.Error):
            binary = bfdpy.open_binary(data)
            subjects = [binary, *binary.exports, *(x for x in binary.symbols if x.section)]
            finished += sum(len(bfdpy.disassemble(each)) for each in subjects) > 0
    assert finished
