"""The kinds of file that trip ELF readers up."""

import zlib

import pytest

import bfdpy
from benchmarks.oracles.elf import differences
from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf import notes, schemas
from bfdpy.backends.elf.new import new_header
from bfdpy.backends.elf.write import rebuilt_records
from bfdpy.codec.schema import pack
from tests.elf.inputs import (
    LIBRARY_SOURCE,
    assembled,
    compiled,
    exact,
    fixups_of,
    library,
    overwritten,
    reopened,
    with_header,
    with_section_header,
    without_section_headers,
)
from tests.toolchain import run

X86_64 = "x86_64-linux-gnu"
TARGETS = [
    X86_64,
    "x86-linux-gnu",
    "aarch64-linux-gnu",
    "powerpc-linux-musleabi",
    "s390x-linux-gnu",
]


def linkage(binary):
    exports = [(e.name, e.version, e.address) for e in binary.exports]
    return binary.soname, binary.build_id, binary.imports.names(), exports, fixups_of(binary)


@pytest.mark.parametrize("target", TARGETS)
def test_objects_and_libraries_agree_with_lief(target):
    for data in (compiled(LIBRARY_SOURCE, target, "-fPIC", "-g"), library(target=target)):
        assert differences(exact(data), data) == []


def test_the_oracle_notices_a_difference():
    binary = bfdpy.open_binary(library())
    binary.exports["helper"].name = "other"
    found = {line.partition(":")[0] for line in differences(binary, library())}
    assert found >= {"dynamic symbols", "exports"}


def test_a_library_in_neutral_terms():
    binary = bfdpy.open_binary(library())
    assert (binary.kind, binary.soname, binary.entry) == ("library", "libsample.so", None)
    assert sorted(binary.imports.names()) == ["imported", "imported_data"]
    data = binary.exports["exported_data"]
    assert (data.version, binary.read(data.address, 4)) == ("V1", b"\7\0\0\0")
    assert binary.section_at(data.address).kind == "data"
    assert binary.symbol_at(data.address + 3).name == "exported_data"


def test_extended_section_indices_are_read_and_dropped_below_the_limit():
    count = elf.SHN_LORESERVE + 20
    text = "".join(f'.section s{n},"a"\n' for n in range(count)) + ".globl last\nlast: .byte 9\n"
    binary = exact(assembled(text))
    assert binary.native.header.e_shnum == 0
    assert binary.symbols["last"].section.name == f"s{count - 1}"
    binary.sections.remove(*(f"s{n}" for n in range(100)))
    smaller = reopened(binary)
    assert smaller.native.header.e_shnum == len(smaller.sections) + 1
    assert smaller.symbols["last"].section.data == b"\x09"


def test_extended_section_indices_are_written(tmp_path):
    binary = bfdpy.new("elf", "x86_64")
    for number in range(elf.SHN_LORESERVE):
        section = binary.sections.add(f"s{number}")
    binary.symbols.add("last", section)
    binary.sections.reorder([*binary.sections[1:], binary.sections[0]])
    binary.save(tmp_path / "a.o")
    assert bfdpy.open_binary(tmp_path / "a.o").symbols["last"].section.name == section.name
    assert f"Section: {section.name} " in run("llvm-readobj", "--symbols", tmp_path / "a.o")


@pytest.mark.parametrize("style", ["sysv", "gnu"])
def test_without_section_headers_the_hash_table_counts_the_symbols(style):
    data = library(f"--hash-style={style}")
    bare = exact(without_section_headers(data))
    assert not bare.sections
    assert linkage(bare) == linkage(bfdpy.open_binary(data))


def test_program_headers_away_from_the_file_header():
    data, before = library(), bfdpy.open_binary(library())
    table = before.native.opened.segments.tobytes()
    moved = overwritten(data, before.native.header.e_phoff, bytes(len(table))) + table
    assert linkage(exact(with_header(moved, e_phoff=len(data)))) == linkage(before)


@pytest.mark.parametrize(
    "command",
    [
        ("objcopy", "--only-keep-debug", "whole", "debug"),
        ("llvm-objcopy", "--only-keep-debug", "whole", "debug"),
        ("eu-strip", "-f", "debug", "whole"),
    ],
    ids=lambda command: command[0],
)
def test_debug_only_files(command, tmp_path):
    (tmp_path / "whole").write_bytes(library())
    run(*command, cwd=tmp_path)
    whole, debug = bfdpy.open_binary(library()), exact((tmp_path / "debug").read_bytes())
    assert debug.build_id == whole.build_id
    assert debug.sections[".text"].data == b""
    assert debug.sections[".debug_info"].data == whole.sections[".debug_info"].data
    assert debug.symbols["exported"].address == whole.symbols["exported"].address
    assert not (debug.exports or debug.fixups or debug.libraries)
    debug.sections.remove(".debug_info")
    assert reopened(debug).sections[".debug_line"].data == whole.sections[".debug_line"].data


@pytest.mark.parametrize("target", [X86_64, "x86-linux-gnu"])
@pytest.mark.parametrize("packing", ["relr", "android", "android+relr"])
def test_packed_fixups_mean_the_same_as_plain_ones(packing, target):
    def described(binary):
        """Packing changes the addresses, so they are given by symbol."""
        start = binary.symbols["pointers"].address
        return [
            (address - start, kind, name, addend and addend - binary.symbols["cells"].address)
            for address, kind, name, addend in fixups_of(binary)
            if 0 <= address - start < binary.symbols["pointers"].size
        ]

    data = library(f"--pack-dyn-relocs={packing}", target=target)
    plain = described(bfdpy.open_binary(library(target=target)))
    assert len(plain) == 70
    assert described(exact(data)) == plain
    assert differences(bfdpy.open_binary(data), data) == []


def relocations_of(binary):
    return [(r.section.name, r.offset, r.type, r.symbol.name, r.addend) for r in binary.relocations]


def test_crel_is_read_and_written():
    binary = exact(compiled(LIBRARY_SOURCE, X86_64, "-Wa,--crel,--allow-experimental-crel"))
    assert ".crel.text" in binary.sections
    assert relocations_of(binary) == relocations_of(exact(compiled(LIBRARY_SOURCE, X86_64)))
    binary.symbols.reorder(reversed(binary.symbols))
    binary.sections[".text"].relocations.add(1, "helper", "pcrel32", -77)
    assert sorted(relocations_of(reopened(binary))) == sorted(relocations_of(binary))
    assert differences(reopened(binary), binary.to_bytes()) == []


@pytest.mark.parametrize("cpu", ["mips64", "mips64el"])
def test_mips64_has_three_types_in_r_info(cpu):
    binary = exact(assembled("f: lui $1, %hi(%neg(%gp_rel(g)))\n", f"{cpu}-linux-gnuabi64"))
    binary.symbols.add("first", ".text", binding="local")  # Renumbers g.
    for each in (binary, reopened(binary)):
        (row,) = each.sections[".text"].relocations
        assert (row.symbol.name, row.type) == ("g", "R_MIPS_GPREL16")
        assert row.native.further_types == 5 << 8 | 24  # R_MIPS_HI16, R_MIPS_SUB.
    assert differences(reopened(binary), binary.to_bytes()) == []


@pytest.mark.parametrize("method", ["zlib", "zstd"])
def test_compressed_sections(method):
    plain = bfdpy.open_binary(library()).sections[".debug_info"].data
    packed = exact(library(f"--compress-sections=.debug_info={method}"))
    section = packed.sections[".debug_info"]
    assert "compressed" in section.flags
    assert (section.data, section.size) == (plain, len(plain))
    section.data = plain * 50
    section = reopened(packed).sections[".debug_info"]
    assert section.data == plain * 50
    assert section.file_size < 2 * len(plain)


def test_compression_is_switched_by_the_flag(tmp_path):
    binary = bfdpy.open_binary(library())
    plain = binary.sections[".debug_info"].data
    binary.sections[".debug_info"].flags = {"compressed"}
    binary.save(tmp_path / "packed")
    run("objcopy", "--decompress-debug-sections", "packed", "plain", cwd=tmp_path)
    assert bfdpy.open_binary(tmp_path / "plain").sections[".debug_info"].data == plain
    binary = bfdpy.open_binary(tmp_path / "packed")
    binary.sections[".debug_info"].flags = ()
    assert plain in binary.to_bytes()


def test_zdebug_sections():
    stored = b"ZLIB" + (900).to_bytes(8, "big") + zlib.compress(b"abc" * 300)
    binary = exact(assembled(f".section .zdebug_str\n.byte {','.join(map(str, stored))}\n"))
    section = binary.sections[".zdebug_str"]
    assert (section.kind, section.size, section.data) == ("debug", 900, b"abc" * 300)
    section.data = b"new"
    assert b"ZLIB" + (3).to_bytes(8, "big") + zlib.compress(b"new") in binary.to_bytes()


def test_core_files():
    shape, arch = (64, "<"), bfdpy.new("elf", "x86_64").arch
    status = notes.Note("CORE", 1, bytes(range(40)))
    encoded = notes.encode(shape, [status], 4)
    header = new_header(arch, elf.ET_CORE).encode(e_phoff=64, e_phnum=3, e_phentsize=56)
    stack = {"p_vaddr": 0x7000, "p_offset": 0x100, "p_filesz": 8, "p_memsz": 8}
    segments = [
        {"p_type": elf.PT_NOTE, "p_offset": 0x108, "p_filesz": len(encoded)},
        {"p_type": elf.PT_LOAD, **stack},
        {"p_type": elf.PT_LOAD, "p_vaddr": 0x9000, "p_offset": 0x5000, "p_memsz": 0x1000},
    ]
    header += b"".join(pack(schemas.phdr(*shape), **fields) for fields in segments)
    core = exact(header.ljust(0x100, b"\0") + b"on stack" + encoded)
    assert (core.kind, core.read(0x7003, 5), list(core.native.notes)) == (
        "core",
        b"stack",
        [status],
    )
    core.write(0x7000, b"ON")
    assert core.to_bytes() == header.ljust(0x100, b"\0") + b"ON stack" + encoded


def test_names_that_are_not_utf8():
    data = assembled('.section naQme,"a"\n.globl syQm\nsyQm: .byte 0\n')
    binary = exact(data.replace(b"naQme", b"na\xffme").replace(b"syQm", b"sy\xe9m"))
    assert binary.symbols["sy\udce9m"].section.name == "na\udcffme"
    binary.symbols.add("caf\xe9")
    for name in (b"na\xffme\0", b"sy\xe9m\0", b"caf\xc3\xa9\0"):
        assert name in binary.to_bytes()


@pytest.mark.parametrize("make", [library, lambda: assembled("nop")], ids=["library", "object"])
def test_appended_data_stays_last(make):
    binary = exact(make() + b"appended")
    binary.sections.add(".more", b"more", "rodata")
    assert binary.to_bytes().endswith(b"appended")
    assert reopened(binary).native.overlay == b"appended"


def test_a_signed_kernel_module_needs_leave_to_lose_its_signature():
    binary = exact(assembled("nop") + b"signature~Module signature appended~\n")
    binary.sections.add(".more")
    with pytest.raises(bfdpy.SignatureError):
        binary.to_bytes()
    assert b"signature" not in binary.to_bytes(discard_certificate=True)


def test_an_unknown_cpu_keeps_its_raw_numbers():
    binary = exact(with_header(assembled(".data\n.quad x + 5\n"), e_machine=0x7ABC))
    binary.symbols["x"].name = "y"
    (row,) = reopened(binary).relocations
    assert (binary.arch.name, row.number, row.symbol.name, row.addend) == (
        "unknown-31420",
        1,
        "y",
        5,
    )


def test_an_unknown_relocation_type_keeps_its_number():
    data = assembled(".data\n.quad x + 5\n")
    r_info = bfdpy.open_binary(data).sections[".rela.data"].file_offset + 8
    binary = exact(overwritten(data, r_info, b"\xf0"))
    binary.symbols.add("first", ".data", binding="local")
    (row,) = reopened(binary).relocations
    assert (row.number, row.symbol.name, row.addend) == (0xF0, "x", 5)


# Damage

READS = {
    "sections": lambda b: [(s.name, s.size) for s in b.sections],
    "symbols": lambda b: [(s.name, s.address) for s in b.symbols],
    "exports": lambda b: [(e.name, e.version) for e in b.exports],
    "fixups": fixups_of,
    "debug": lambda b: b.sections[".debug_info"].data,
}
FAR = 1 << 40


@pytest.mark.parametrize(
    ("damage", "lost"),
    [
        (lambda d: with_header(d, e_shoff=FAR), {"sections", "symbols", "debug"}),
        (lambda d: with_header(d, e_shstrndx=999), {"sections", "debug"}),
        (lambda d: with_header(d, e_phoff=FAR), {"exports", "fixups"}),
        (lambda d: with_section_header(d, ".symtab", sh_link=999), {"symbols"}),
        (lambda d: with_section_header(d, ".strtab", sh_offset=FAR), {"symbols"}),
        (lambda d: with_section_header(d, ".debug_info", sh_offset=FAR), {"debug"}),
    ],
)
def test_damage_in_one_table_leaves_the_others_readable(damage, lost):
    data = library("--compress-sections=.debug_info=zlib")
    sound, damaged = bfdpy.open_binary(data), bfdpy.open_binary(damage(data))
    for name, read in READS.items():
        if name in lost:
            with pytest.raises(bfdpy.FormatError):
                read(damaged)
        elif name != "sections":
            assert read(damaged) == read(sound)
        else:
            assert len(read(damaged)) == len(read(sound))
    assert damaged.to_bytes() == damage(data)


def test_a_format_error_says_where(tmp_path):
    (tmp_path / "bad").write_bytes(with_header(library(), e_shentsize=63))
    with pytest.raises(bfdpy.FormatError) as caught:
        list(bfdpy.open_binary(tmp_path / "bad").sections)
    error = caught.value
    assert (error.file, error.offset) == (str(tmp_path / "bad"), 0x3A)
    assert (error.field, error.value) == ("e_shentsize", 63)


# Rebuilding


def test_rebuilding_encodes_every_fixed_record():
    data, binary = library(), bfdpy.open_binary(library())
    tables = [s for s in binary.sections if s.kind == "metadata" and not s.name.endswith("strtab")]
    tables.remove(binary.sections[".dynstr"])
    blank = data[: binary.native.header.e_shoff].ljust(len(data), b"\0")
    blank = overwritten(blank, 0, bytes(binary.sections[0].file_offset))
    for section in tables:
        blank = overwritten(blank, section.file_offset, bytes(section.file_size))
    assert len(tables) >= 9
    for offset, record in rebuilt_records(binary.native):
        blank = overwritten(blank, offset, record)
    assert blank == data


@pytest.mark.parametrize(
    ("table", "column", "read"),
    [
        ("section_table", "entry_size", lambda b: b.sections[0].entry_size),
        ("symbol_table", "size", lambda b: b.symbols[0].size),
        ("dynamic_symbol_table", "size", lambda b: b.dynamic_symbols[0].size),
        ("fixup_table", "address", lambda b: b.fixups[1].address),
        ("relocation_table", "addend", lambda b: b.relocations[1].addend),
    ],
)
def test_rebuilding_takes_its_values_from_the_model(table, column, read):
    binary = bfdpy.open_binary(library("--emit-relocs"))
    getattr(binary.native, table)._put(1, column, 0x1234)  # Behind the back of `edited`.
    assert read(reopened(binary)) != 0x1234
    assert read(bfdpy.open_binary(binary.to_bytes(rebuild=True))) == 0x1234
