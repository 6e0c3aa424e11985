"""Listings, sizes, differences and checks."""

from pathlib import Path

import pytest

import bfdpy
from benchmarks.oracles.commands import output_of
from tests.cli.inputs import (
    FORMATS,
    HOSTILE,
    IMAGES,
    archive_of,
    as_json,
    fail,
    hostile,
    saved,
    succeed,
    universal,
)
from tests.containers.inputs import FIRST, SECOND, compiled
from tests.elf.inputs import assembled, overwritten, with_header, with_section_header
from tests.toolchain import run


@pytest.mark.parametrize("format", FORMATS)
def test_info_and_listings_of_an_object(format):
    saved("a.o", compiled(SECOND, format))
    assert succeed("info", "a.o").startswith(f"a.o: {format} object, x86_64, 64-bit, little-endian")
    symbols = {x["name"].lstrip("_"): x for x in as_json("symbols", "a.o")[0]["symbols"]}
    assert (symbols["first"]["is_defined"], symbols["first"]["section"]) == (False, None)
    assert "text" in symbols["second"]["section"]
    call = as_json("relocs", "a.o")[0]["relocations"][0]
    assert (call["symbol"].lstrip("_"), call["addend"]) == ("first", -4)
    heading, *rows = (line.split("\t") for line in succeed("sections", "a.o").splitlines())
    assert [row[heading.index("name")] for row in rows] == bfdpy.open("a.o").sections.names()


def test_info_looks_inside_containers():
    archive = archive_of("macho", "aarch64")
    archive.add("notes", b"text")
    output = succeed("info", saved("fat.a", bfdpy.Universal.new([archive])))
    assert [line for line in output.splitlines() if line.startswith("fat.a")][:3] == [
        "fat.a: universal file for arm64",
        "fat.a(arm64): darwin archive, 3 members",
        "fat.a(arm64)(first.o): macho object, aarch64, 64-bit, little-endian",
    ]
    assert as_json("info", "fat.a")[1]["other_members"] == ["notes"]


@pytest.mark.parametrize("format", IMAGES)
def test_imports_exports_and_segments_are_the_models(format):
    binary = bfdpy.open(saved("image", IMAGES[format]()))
    for name in ("imports", "exports", "segments"):
        listed = [(each["name"], each["address"]) for each in as_json(name, "image")[0][name]]
        assert listed == [(each.name, each.address) for each in getattr(binary, name)]


def test_dump_shows_headers_and_bytes():
    binary = bfdpy.new("elf", "x86_64")
    binary.sections.add(".x", b"Seventeen bytes\0\x1b")
    assert succeed("dump", "-s", ".x", saved("a.o", binary)).splitlines() == [
        ".x: 17 bytes",
        "00000000  53 65 76 65 6e 74 65 65  6e 20 62 79 74 65 73 00  Seventeen bytes.",
        "00000010  1b                                                .",
    ]
    assert "e_machine\t0x3e\n" in succeed("dump", "a.o")
    assert fail("dump", "-s", ".y", "a.o") == "bfdpy: a.o has no section named '.y'"
    assert bfdpy.headers(IMAGES["pe"]())["optional header"][0]["Magic"] == 0x20B
    commands = bfdpy.headers(IMAGES["macho"]())["load commands"]
    assert ("LC_ID_DYLIB", "@rpath/libuser.dylib") in [
        (x["type"], x.get("string")) for x in commands
    ]


@pytest.mark.parametrize("format", FORMATS)
def test_a_symbol_without_a_size_reaches_the_next(format):
    binary = bfdpy.new(format, "x86_64")
    code = binary.sections.add(".code", bytes(100), "code")
    label = binary.symbols.table.label_prefixes[0] + "1"
    for name, offset in {"b": 30, "a": 10, "alias": 10, label: 40}.items():
        binary.symbols.add(name, code, offset, binding="local" if name == label else "global")
    binary.symbols.add("undefined")
    extents = dict(zip(binary.symbols.names(), binary.symbols.columns()["extent"], strict=True))
    assert [extents[name] for name in ("a", "alias", "b", label, "undefined")] == [
        20,
        20,
        70,
        60,
        0,
    ]
    assert [each[:2] for each in bfdpy.sizes(binary, "symbol")] == [("b", 70), ("a", 20)]
    code.size = 120
    binary.symbols["b"].offset = 35
    assert (binary.symbols["a"].extent, binary.symbols["b"].extent) == (25, 85)


def test_sizes_by_symbol_ignore_the_thumb_bit_and_tell_file_from_memory():
    source = ".thumb; .type f,%function; f: nop; .type g,%function; g: nop; nop; .bss; z: .zero 9"
    saved("a.o", assembled(source, "armv7-linux-gnueabihf"))
    (entry,) = as_json("size", "--by", "symbol", "a.o")
    found = [(each["name"], each["size"], each["file_size"]) for each in entry["sizes"]]
    assert found == [("z", 9, 0), ("g", 4, 4), ("f", 2, 2)]
    assert succeed("size", "--by", "symbol", "--top", "1", "a.o").splitlines()[1:] == [
        "9\t0\t60.0%\t.bss\tz"
    ]


def test_diff_names_what_an_edit_changed():
    binary = bfdpy.open(saved("old.o", compiled(FIRST)))
    binary.symbols["first"].binding = "weak"
    binary.symbols["use"].name = "user"
    data = binary.symbols["table"].section
    data.data = b"\2" + data.data[1:]
    binary.relocations[0].addend += 1
    binary.sections.add(".new", b"1")
    status, output, _ = output_of("diff", "old.o", saved("new.o", binary))
    assert status == 1
    assert set(output.splitlines()) >= {
        "+ section .new",
        "- symbol use",
        "+ symbol user",
        "~ symbol first: binding global -> weak",
        f"~ section {data.name}: 1 bytes of data, from offset 0x0",
        "- relocations: 1",
        "+ relocations: 1",
    }
    assert succeed("diff", "old.o", "old.o") == ""
    assert output_of("diff", "old.o", "missing")[0] == 2


@pytest.mark.parametrize("format", IMAGES)
def test_diff_of_images(format):
    old, new = bfdpy.open(IMAGES[format]()), bfdpy.open(IMAGES[format]())
    new.soname = "other.dll"
    hidden = next(filter(None, new.exports.names()))
    new.exports.remove(hidden)
    changes = [each[:6] for each in bfdpy.diff(old, new.to_bytes())]
    assert ("changed", "file", None, "soname", old.soname, "other.dll") in changes
    assert any(x[:2] == ("removed", "export") and x[2].startswith(hidden) for x in changes)


def test_diff_looks_inside_containers_and_misses_no_byte():
    new = archive_of()
    new.remove("second.o")
    new.members[0].binary.symbols["first"].size += 1
    changes = bfdpy.diff(archive_of().to_bytes(), new.to_bytes())
    assert ("removed", "member", "second.o") in [each[:3] for each in changes]
    assert ("first.o", "first", "size") in [(x.inside, x.name, x.attribute) for x in changes]
    (change,) = bfdpy.diff(compiled(FIRST), overwritten(compiled(FIRST), 9, b"\1"))
    assert change.attribute == "bytes from offset 0x9"


def test_check_passes_sound_files():
    files = [saved(format, make()) for format, make in IMAGES.items()]
    files += [saved("a.a", archive_of("coff")), saved("fat", universal())]
    assert succeed("check", *files).count(": ok\n") == 5
    assert succeed("check", "--quiet", *files) == ""


def flipped(data, offset):
    return overwritten(data, offset, bytes([data[offset] ^ 1]))


def with_code_flipped(data):
    code = next(each for each in bfdpy.open(data).sections if each.kind == "code")
    return flipped(data, code.file_offset)


def summed(subsystem):
    binary = bfdpy.open(IMAGES["pe"]())
    binary.native.subsystem = subsystem
    binary.native.optional_header.CheckSum = 1
    return binary.to_bytes()


def with_export_misspelt(data):
    binary = bfdpy.open(data)
    name = max(binary.exports.names(), key=len).encode()
    return flipped(data, data.index(name + b"\0", binary.sections[".dynstr"].file_offset))


FAULTS = {
    "hashes are wrong, from the page at": lambda: with_code_flipped(IMAGES["macho"]()),
    "the CheckSum is": lambda: with_code_flipped(summed(bfdpy.Subsystem.NATIVE)),
    "DT_GNU_HASH is wrong": lambda: with_export_misspelt(IMAGES["elf"]()),
    "goes past the end": lambda: with_section_header(compiled(FIRST), ".comment", sh_size=1 << 30),
    "is in no segment": lambda: with_header(IMAGES["elf"](), e_type=2, e_entry=1 << 40),
    "the index has 'First'": lambda: archive_of().to_bytes().replace(b"first\0", b"First\0", 1),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_check_finds(fault):
    line = fail("check", saved("bad", FAULTS[fault]()))
    assert line.startswith("bfdpy: bad: ")
    assert fault in line


def test_check_passes_the_stale_checksum_of_an_ordinary_dll():
    assert bfdpy.check(with_code_flipped(summed(bfdpy.Subsystem.WINDOWS_GUI))) == []


def test_check_passes_debug_data_that_keeps_the_segments():
    Path("big.c").write_text("char big[1 << 20] = {1};")
    run("gcc", "-g", "-shared", "-nostdlib", "big.c", "-o", "big.so")
    run("eu-strip", "-f", "big.debug", "big.so")
    assert bfdpy.check("big.debug") == []
    cut = with_header(Path("big.so").read_bytes(), e_shoff=0, e_shnum=0, e_shstrndx=0)[: 1 << 19]
    assert any("past the end" in fault for fault in bfdpy.check(cut))


def test_check_finds_a_round_trip_that_is_not_exact(monkeypatch):
    binary, wrong = bfdpy.open(compiled(FIRST)), bfdpy.open(flipped(compiled(FIRST), 70))
    monkeypatch.setattr(type(binary.native), "write", lambda *_, **__: wrong.layout())
    assert bfdpy.check(binary) == [
        "<bytes>: encoded from the model, the file differs from offset 0x46"
    ]


@pytest.mark.parametrize("digest", ["sha1", "sha256"])
def test_check_verifies_the_hash_in_an_authenticode_signature(digest):
    key = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "key")
    run("openssl", "req", "-x509", *key, "-subj", "/CN=test", "-out", "certificate")
    signing = ("sign", "-certs", "certificate", "-key", "key", "-h", digest)
    run("osslsigncode", *signing, "-in", saved("a.dll", IMAGES["pe"]()), "-out", "signed.dll")
    assert bfdpy.check("signed.dll") == []
    faults = bfdpy.check(with_code_flipped(Path("signed.dll").read_bytes()))
    assert "<bytes>: the Authenticode signature is for other contents" in faults
    assert "--discard-certificate" in fail("strip", "signed.dll")
    succeed("strip", "signed.dll", "--discard-certificate")
    assert bfdpy.check("signed.dll") == bfdpy.open("signed.dll").native.certificates == []


@pytest.mark.parametrize("format", IMAGES)
def test_notebooks_show_every_collection_as_a_table(format):
    binary = bfdpy.open(IMAGES[format]())
    assert f"{format} {binary.arch} library" in binary._repr_html_()
    for name in ("sections", "segments", "symbols", "fixups", "imports", "exports", "relocations"):
        collection = getattr(binary, name)
        assert collection._repr_html_().count("<tr>") == 1 + min(len(collection), 51)
        assert " at 0x" not in repr(collection) + repr(binary.native)


def test_notebook_tables_are_short_and_hold_only_text():
    archive = hostile()
    binary = archive.members[0].binary
    for number in range(1000):
        binary.symbols.add(f"s{number}")
    for thing in (archive, binary, binary.symbols, binary.relocations, universal()):
        assert "<img" not in thing._repr_html_()
    table = binary.symbols._repr_html_()
    assert "&lt;img" in table
    assert HOSTILE[0] not in table
    assert ("s999" in table, "s500" in table, "1,002 symbols" in table) == (True, False, True)
