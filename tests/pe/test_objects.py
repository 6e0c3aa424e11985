"""Reading COFF objects, and editing them so that linkers still take them."""

import random

import pytest

import bfdpy
from tests.pe.inputs import ARCHES, clang, emulate, gnu_link, link, patched, reopened
from tests.toolchain import run

SOURCE = """
int shared;
int values[] = {1, 2, 3};
static const char text[] = "a string that is long enough";
const char *volatile pointer = text + 2;
long long wide[2] = {0, 4};
short narrow[3] = {0, 0, 5};
__attribute__((weak)) int fallback(void) { return 6; }
__attribute__((weak)) extern int missing;
int *volatile where = &missing;
__attribute__((selectany)) int chosen = 7;
static int __attribute__((noinline)) a_helper_with_a_long_name(int n) { return values[n]; }
int start(void) {
    shared = 8;
    return a_helper_with_a_long_name(shared - 6) + *pointer + wide[1] + narrow[2] + fallback()
        + !where + chosen + shared;
}
"""
ANSWER = 3 + ord("s") + 4 + 5 + 6 + 1 + 7 + 8
FLAGS = ("-O1", "-g", "-fcommon", "-ffunction-sections", "-fdata-sections", "-faddrsig")


def sample(arch="x86_64"):
    return bfdpy.open_binary(clang(SOURCE, arch, *FLAGS))


def scramble(binary, seed):
    chance = random.Random(seed)
    for index, symbol in enumerate(binary.symbols):
        if symbol.kind in ("function", "data") and "start" not in symbol.name:
            symbol.name += f"_renamed_{index}"
    for section in binary.sections:
        if section.kind in ("code", "data", "rodata", "bss"):
            section.size += 48
            section.name += "$" + "x" * chance.randrange(12)
    binary.sections.add(".extra_section", b"extra", kind="rodata")
    binary.sections.reorder(chance.sample(list(binary.sections), len(binary.sections)))
    binary.symbols.reorder(chance.sample(list(binary.symbols), len(binary.symbols)))
    return reopened(binary)


def test_reads_weak_common_and_comdat_symbols():
    binary = reopened(sample())
    symbols = binary.symbols
    assert (binary.format, binary.kind, binary.arch.name) == ("coff", "object", "x86_64")
    assert (symbols["fallback"].binding, symbols["fallback"].kind) == ("weak", "function")
    assert symbols["fallback"].section.name == ".text$fallback"
    assert (symbols["missing"].binding, symbols["missing"].is_defined) == ("weak", False)
    assert (symbols["shared"].is_common, symbols["shared"].size) == (True, 4)
    assert binary.groups["chosen"].selection == "any"
    assert symbols[".file"].kind == "file"
    kinds = {section.name: section.kind for section in binary.sections}
    assert (kinds[".debug_info"], kinds[".llvm_addrsig"]) == ("debug", "metadata")


@pytest.mark.parametrize(
    ("arch", "code", "expected"),
    [
        (
            "x86_64",
            "call f; jne f+1; movl $1, f+8(%rip); .quad f-3; .rva f+2; .secrel32 f",
            "call -4, call -3, pcrel32 0, abs64 -3, image_relative32 2, section_relative32 0",
        ),
        ("i386", "call f; movl f+8, %eax", "call -4, abs32 8"),
        (
            "aarch64",
            "bl f; b f; adrp x0, f+24; add x0, x0, :lo12:f+24\n"
            "ldrh w0, [x0, :lo12:f+6]; ldr q0, [x0, :lo12:f+32]; .long f-.",
            "call 0, jump 0, page21 24, lo12 24, lo12_ldst16 6, lo12_ldst128 32, pcrel32 0",
        ),
    ],
)
def test_addends_count_from_the_field(arch, code, expected):
    binary = reopened(bfdpy.open_binary(clang(code, arch, suffix=".s")))
    assert ", ".join(f"{each.kind} {each.addend}" for each in binary.relocations) == expected


@pytest.mark.parametrize("arch", ARCHES)
def test_scrambled_object_links_with_lld(arch):
    edited = scramble(sample(arch), seed=1)
    assert emulate(link(edited.to_bytes())) == ANSWER
    edited.strip()
    assert not [name for name in edited.sections.names() if name.startswith(".debug")]
    assert emulate(link(reopened(edited).to_bytes())) == ANSWER


@pytest.mark.parametrize("arch", ["x86_64", "i386"])
@pytest.mark.parametrize("flags", [(), ("-Wa,-mbig-obj",)])
def test_scrambled_gcc_object_links_with_both_linkers(tmp_path, arch, flags):
    source = tmp_path / "a_source_file_with_a_long_name.c"
    source.write_text(SOURCE)
    compiler = f"{arch.replace('i386', 'i686')}-w64-mingw32-gcc"
    run(compiler, "-g", "-fcommon", *flags, "-c", source, "-o", tmp_path / "a.o")
    binary = bfdpy.open_binary((tmp_path / "a.o").read_bytes())
    assert reopened(binary).native.is_bigobj == bool(flags)
    data = scramble(binary, seed=2).to_bytes()
    assert emulate(gnu_link(tmp_path, data, arch=arch)) == emulate(link(data)) == ANSWER


def provider(arch, value, binding):
    """An object from nothing, whose `answer` points at a number."""
    binary = bfdpy.new("coff", arch)
    prefix, size = ("_", 4) if arch == "i386" else ("", 8)
    data = binary.sections.add(".data", bytes(size), alignment=size)
    numbers = binary.sections.add(".rdata", bytes([0, value]), kind="rodata")
    data.relocations.add(0, numbers, f"abs{8 * size}", 1)
    return binary, binary.symbols.add(prefix + "answer", data, binding=binding)


USER = "extern char *answer; int start(void) { return *answer; }"


@pytest.mark.parametrize("arch", ARCHES)
def test_new_weak_definition_yields_to_a_global_one(arch):
    weak, strong = (provider(arch, *case)[0].to_bytes() for case in ((1, "weak"), (2, "global")))
    flags = ("-entry:start", *["-safeseh"] * (arch == "i386"))
    assert emulate(link(clang(USER, arch), weak, flags=flags)) == 1
    assert emulate(link(clang(USER, arch), weak, strong, flags=flags)) == 2


def test_two_new_weak_definitions_do_not_clash(tmp_path):
    objects = []
    for value in (1, 2):
        binary, symbol = provider("x86_64", value, "weak")
        binary.symbols.add(f"only_in_{value}", symbol.section)
        objects.append(binary.to_bytes())
    # GNU ld resolves only a weak reference to a weak definition, whichever tool made them.
    user = clang(f"__attribute__((weak)) {USER}")
    assert emulate(gnu_link(tmp_path, *objects, user)) == emulate(link(*objects, user)) == 1


def test_new_comdats_are_merged():
    objects = []
    for value in (3, 4):
        binary, symbol = provider("x86_64", value, "global")
        binary.symbols.add("earlier", symbol.section, binding="local")
        binary.symbols.reorder(reversed(binary.symbols))
        binary.groups.add(symbol, reversed(binary.sections))
        group = reopened(binary).groups["answer"]
        assert [section.name for section in group.sections] == [".data", ".rdata"]
        objects.append(binary.to_bytes())
    assert emulate(link(clang(USER), *objects)) == 3


def test_binding_changes_round_trip():
    binary, symbol = provider("x86_64", 1, "global")
    count = len(binary.symbols)
    for binding in ("weak", "local", "weak", "global"):
        symbol.binding = binding
        symbol.offset += 1
        again = reopened(binary).symbols["answer"]
        assert (again.binding, again.section.name, again.offset) == (
            binding,
            ".data",
            symbol.offset,
        )
    assert len(binary.symbols) == count


def test_directives_follow_their_symbols():
    source = "__declspec(dllexport) int shown(void) { return 0; }"
    binary = bfdpy.open_binary(clang(source, "i386"))
    with pytest.raises(bfdpy.InUseError, match="export"):
        binary.symbols.remove("_shown")
    binary.symbols["_shown"].name = "_renamed"
    binary.symbols.add_common("_buffer", 8, alignment=64).name = "_space"
    binary.symbols["_space"].visibility = "hidden"
    space = reopened(binary).symbols["_space"]
    assert (space.alignment, space.visibility) == (64, "hidden")
    dll = link(binary.to_bytes(), flags=("-dll", "-noentry", "-export-all-symbols"))
    assert bfdpy.open_binary(dll).exports.names() == ["renamed"]


def test_alias_of_an_external_symbol_is_a_definition():
    binary = reopened(bfdpy.open_binary(clang(".weak alias\n.set alias, real", suffix=".s")))
    assert binary.symbols["alias"].is_defined and not binary.symbols["real"].is_defined


HOLDERS = """
.globl _a, _b, _c, _spare
.def _a; .scl 2; .type 32; .endef
_spare: _a: _b: _c: ret
.safeseh _a
.section .gfids$y,"dr"
.symidx _b
.addrsig
.addrsig_sym _spare
.addrsig_sym _c
.cg_profile _spare, _a, 5
.cg_profile _b, _c, 7
"""


def test_sections_that_hold_indices_are_renumbered(tmp_path):
    binary = bfdpy.open_binary(clang(HOLDERS, "i386", suffix=".s"))
    with pytest.raises(bfdpy.InUseError, match="gfids"):
        binary.symbols.remove("_b")
    binary.symbols.remove("_spare")
    binary.symbols.reorder(reversed(binary.symbols))
    again = reopened(binary)
    indices = {symbol.name: again.symbols.id_of(symbol) for symbol in again.symbols}
    assert again.sections[".sxdata"].data == indices["_a"].to_bytes(4, "little")
    assert again.sections[".gfids$y"].data == indices["_b"].to_bytes(4, "little")
    again.save(tmp_path / "a.obj")
    report = run("llvm-readobj", "--addrsig", "--cg-profile", tmp_path / "a.obj")
    assert "Sym: _c" in report and "From: _b" in report and "Weight: 5" not in report


def test_line_numbers_follow_their_function(tmp_path):
    (tmp_path / "a.s").write_text(
        '.file "a.c"\nnop\n.globl f\n.def f; .scl 2; .type 32; .endef\nf:\n'
        ".def .bf; .val .; .scl 101; .line 10; .endef\nnop\n.ln 2\nret\n"
        ".def .ef; .val .; .scl 101; .line 3; .endef\n"
    )
    run("x86_64-w64-mingw32-as", tmp_path / "a.s", "-o", tmp_path / "a.o")
    binary = bfdpy.open_binary(tmp_path / "a.o")
    binary.symbols.remove(".file")
    binary.sections[".text"].size += 64
    reopened(binary).save(tmp_path / "a.o")
    assert "f :\n   2 : 0000000000000002" in run(
        "x86_64-w64-mingw32-objdump", "-t", tmp_path / "a.o"
    )


def test_many_relocations_overflow_and_come_back():
    source = ".data\n.globl answer\nanswer: .rept 65536\n.quad number+1\n.endr\nnumber: .byte 0, 9"
    binary = reopened(bfdpy.open_binary(clang(source, suffix=".s")))
    for count in (65535, 65534):
        binary.relocations.remove(binary.relocations[-1])
        assert len(bfdpy.open_binary(binary.to_bytes()).relocations) == count
        assert emulate(link(clang(USER), binary.to_bytes())) == 9


def test_many_sections_make_a_bigobj():
    binary = bfdpy.open_binary(clang(".rept 65270\n.section .x\\+\n.endr", suffix=".s"))
    assert not binary.native.is_bigobj
    for index in range(300):
        last = binary.sections.add(f".data${index}", bytes(8) + b"\x2a", alignment=8)
    last.relocations.add(0, last, "abs64", 8)
    follower = binary.sections.add(".rdata$follower", b"x", kind="rodata")
    binary.groups.add(binary.symbols.add("answer", last), [last, follower])
    again = bfdpy.open_binary(binary.to_bytes())
    assert again.native.is_bigobj and len(again.groups["answer"].sections) == 2
    assert emulate(link(clang(USER), binary.to_bytes())) == 42


def test_section_names_far_into_the_string_table_use_base64():
    binary = bfdpy.new("coff", "x86_64")
    names = ["x" * 10_000_000, ".the_next_long_name", "/4"]
    for name in names:
        binary.sections.add(name, b"data")
    again = bfdpy.open_binary(binary.to_bytes())
    assert again.sections.names() == names
    assert again.sections[1].native.Name == b"//AAmJaF"  # 10,000,005


def test_refused_edits_change_nothing():
    binary = sample()
    code = binary.sections[".text$start"]
    for error, edit in [
        (bfdpy.InUseError, lambda: binary.symbols.remove("values")),
        (bfdpy.InUseError, lambda: binary.sections.remove(".data$values")),
        (bfdpy.InUseError, lambda: setattr(binary.symbols["chosen"], "binding", "weak")),
        (bfdpy.UnsupportedError, lambda: code.relocations.add(0, "values", "got_pcrel32")),
        (bfdpy.RelocationError, lambda: code.relocations.add(0, "values", "pcrel32", 1 << 40)),
        (bfdpy.UnsupportedError, lambda: binary.sections.add(".tdata", b"x", kind="tls_data")),
        (bfdpy.UnsupportedError, lambda: binary.sections.add(".x", b"x", alignment=1 << 14)),
        (bfdpy.UnsupportedError, lambda: binary.symbols.add("f", code, kind="ifunc")),
    ]:
        with pytest.raises(error):
            edit()
        assert not binary.edited


def test_unknown_machine_and_appended_bytes_survive_an_edit():
    binary = bfdpy.open_binary(patched(sample().to_bytes(), 0, b"\x34\x12") + b"appended")
    assert binary.arch.name == f"unknown-{0x1234}"
    assert binary.relocations[0].kind == "unknown"
    binary.symbols["start"].name = "begin"
    data = binary.to_bytes()
    assert data.endswith(b"appended")
    assert emulate(link(patched(data, 0, b"\x64\x86"), flags=("-entry:begin",))) == ANSWER


GL_CLASS = bytes.fromhex("38feb30ca5d9ab4dac9bd6b6222653c2")


@pytest.mark.parametrize(
    "data",
    [
        b"\0\0\xff\xff\x02\0\x64\x86" + bytes(4) + GL_CLASS + bytes(100),
        b"d\x86 is how this text happens to start" * 9,
        bytes(200),
        *(random.Random(seed).randbytes(200) for seed in range(3)),
    ],
    ids=range(6),
)
def test_other_data_is_not_taken_for_an_object(data):
    with pytest.raises(bfdpy.FormatError, match="not in a known format"):
        bfdpy.open(data)
