"""Reading images."""

import io
import random

import lief
import pytest

import bfdpy
from bfdpy.backends.pe.constants import Directory
from tests.pe.inputs import ARCHES, clang, dlltool, library, link, patched, program, reopened


@pytest.mark.parametrize("arch", ARCHES)
def test_exports_imports_and_fixups(arch):
    dll, exe = (reopened(bfdpy.open_binary(data)) for data in (library(arch), program(arch)))
    assert (dll.format, dll.kind, dll.arch.name, exe.kind) == ("pe", "library", arch, "executable")
    assert (dll.soname, dll.entry, exe.libraries) == ("Parts.dll", None, ["Parts.dll"])
    assert dll.exports["two"].ordinal == 7
    assert [export.ordinal for export in dll.exports if export.name is None] == [9]
    assert dll.exports["pid"].forward == "kernel32.GetCurrentProcessId"
    assert [each.ordinal for each in exe.imports if each.name is None] == [9]
    counter = dll.exports["counter"].address
    assert dll.read(counter, 4) == b"\5\0\0\0"
    assert dll.symbol_at(counter).name.lstrip("_") == "counter"
    assert counter in [fixup.addend for fixup in dll.fixups if fixup.kind == "relative"]
    assert ".debug_info" in dll.sections


def test_segments_and_contents_follow_the_virtual_size():
    binary = bfdpy.open_binary(link(clang("int a = 1, b[5000]; int start(void) { return *b; }")))
    data, text = binary.sections[".data"], binary.sections[".text"]
    assert text.size < text.file_size and data.size > data.file_size
    assert data.data == b"\1".ljust(data.size, b"\0") and len(text.data) == text.size
    assert [segment.permissions for segment in binary.segments][:2] == ["r--", "r-x"]
    assert binary.read(binary.base_address, 2) == b"MZ"


def test_debug_exception_and_tls_tables():
    source = """
    int _tls_index, first, last;
    void callback(void) {}
    void (*callbacks[])(void) = {callback, 0};
    const void *_tls_used[5] = {&first, &last, &_tls_index, callbacks};
    int start(void) { callback(); return 0; }
    """
    data = link(clang(source), flags=("-entry:start", "-debug:full,symtab", "-pdbaltpath:a.pdb"))
    binary, theirs = bfdpy.open_binary(data), lief.PE.parse(io.BytesIO(data))
    native, symbols = binary.native, binary.symbols
    assert native.tls.AddressOfIndex == symbols["_tls_index"].address
    assert native.tls_callbacks == [symbols["callback"].address]
    assert binary.entry - binary.base_address in native.runtime_functions["BeginAddress"]
    assert binary.build_id == bytes(theirs.codeview_pdb.signature) + b"\1\0\0\0"
    assert native.pdb_path == "a.pdb"
    native.tls.SizeOfZeroFill = 16
    assert lief.PE.parse(io.BytesIO(binary.to_bytes())).tls.sizeof_zero_fill == 16


def test_rich_header_and_overlay():
    key = 0x12345678
    words = [0x536E6144, 0, 0, 0, 0x01040999, 3]
    rich = b"".join((word ^ key).to_bytes(4, "little") for word in words)
    data = patched(program(), 0x50, rich + b"Rich" + key.to_bytes(4, "little")) + b"payload"
    native = reopened(bfdpy.open_binary(data)).native
    assert native.rich_header == [(0x999, 0x104, 3)]
    assert native.overlay == b"payload"


@pytest.mark.parametrize("arch", ARCHES)
def test_short_import_members(arch):
    archive = bfdpy.open(dlltool("LIBRARY a.dll\nEXPORTS\nf\nd DATA\no @3 NONAME", arch))
    members = [binary for binary in archive.binaries() if binary.kind == "import"]
    code, data, ordinal = members
    prefix = "_" * (arch == "i386")
    assert code.symbols.names() == [f"__imp_{prefix}f", f"{prefix}f"]
    assert data.symbols.names() == [f"__imp_{prefix}d"]
    assert (code.format, code.libraries, code.imports.names()) == ("coff", ["a.dll"], ["f"])
    assert (ordinal.imports[0].name, ordinal.imports[0].ordinal) == (None, 3)
    assert all(member.to_bytes(rebuild=True) == member.to_bytes() for member in members)


def test_damage_in_one_table_leaves_the_others_readable():
    at = bfdpy.open_binary(library()).native.directories_offset + 8 * Directory.EXPORT
    data = patched(library(), at, b"\xf0\xff\xff\x7f")
    binary = bfdpy.open_binary(data)
    with pytest.raises(bfdpy.FormatError, match="export directory"):
        binary.exports.names()
    assert len(binary.fixups) and binary.to_bytes(rebuild=True) == data


def use(data):
    binary = bfdpy.open_binary(data)
    tables = ("sections", "symbols", "relocations", "groups", "fixups", "imports", "exports")
    yield from (lambda name=name: dict(getattr(binary, name).columns()) for name in tables)
    yield lambda: [section.data for section in binary.sections if section.size < 1 << 20]
    yield lambda: (binary.build_id, binary.soname, list(binary.libraries))
    yield lambda: binary.to_bytes(rebuild=True)
    yield lambda: binary.sections.add(".a_new_section", b"new")
    yield lambda: binary.imports.add("f", "new.dll")
    yield lambda: setattr(binary, "soname", "new.dll")
    if binary.format == "pe":
        yield lambda: binary.native.resources.set(10, 1, b"raw")
        yield lambda: binary.native.rebase(0x1230000)
    yield binary.strip
    yield lambda: binary.to_bytes(discard_certificate=True)


def damaged(data, chance):
    data = bytearray(data)
    used = [at for at in range(len(data)) if any(data[max(at - 3, 0) : at + 1])]
    for at in chance.sample(used, 4):
        data[at] = chance.choice((0, 1, 0x7F, 0x80, 0xFF, chance.randrange(256)))
    return bytes(data)


def test_damaged_files_raise_only_bfdpy_errors():
    chance, refusals = random.Random(0), 0
    source = "__attribute__((weak)) int w; int f(void) { return w; }"
    for data in [library(), program("i386"), clang(source, "x86_64", "-ffunction-sections")] * 30:
        try:
            steps = list(use(damaged(data, chance)))
        except bfdpy.Error:
            continue
        for step in steps:
            try:
                step()
            except bfdpy.Error:
                refusals += 1
    assert refusals
