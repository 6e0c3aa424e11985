"""Mach-O objects are decoded together. That must not differ from decoding each alone."""

from pathlib import Path

import pytest

import bfdpy
from bfdpy.backends.macho.file import MachOFile
from bfdpy.link import gather
from bfdpy.link.outputs.macho.inputs import MachOOutput
from bfdpy.model.native import NativeFile
from tests.link.ld64 import Folder

SOURCES = {
    "first.c": """
        int puts(const char *), shared, second(int);
        __attribute__((weak)) int either(void) { return 1; }
        static int table[] = {1, 2, 3}, *last = table + 2;
        int first(int x) { return puts("same") + second(*last++) + table[x] + either(); }
    """,
    "empty.s": "",
    "second.cpp": """
        extern "C" int puts(const char *), first(int);
        extern "C" __attribute__((weak)) int either(void) { return 2; }
        thread_local int own = 5;
        extern "C" int second(int x) {
            try { return first(x) + own++; } catch (int) { return puts("same"); }
        }
    """,
    "third.s": """
        .const
        _far: .quad 0
        .data
        .globl _distances, _absolute
        _absolute = 77
        _distances: .quad _far - _distances, Lnext, _first
        Lnext: .long _far - .
    """,
}
OBJECTS = [Path(name).with_suffix(".o") for name in SOURCES]
LIBRARY = {"kind": "library", "allow_undefined": True}


@pytest.fixture(params=["x86_64", "arm64"])
def folder(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made = Folder(request.param)
    for name, source in SOURCES.items():
        made.compile(name, source, "-fcommon")
    return made


@pytest.mark.parametrize("options", [LIBRARY, LIBRARY | {"gc": True}, {"kind": "object"}])
def test_the_output_is_that_of_objects_decoded_alone(folder, options, monkeypatch):
    together = bfdpy.link(OBJECTS, **options).to_bytes()
    monkeypatch.setattr(gather, "_BATCH", 1)
    assert bfdpy.link(OBJECTS, **options).to_bytes() == together
    monkeypatch.setattr(MachOOutput, "combined", None)
    assert bfdpy.link(OBJECTS, **options).to_bytes() == together
    # As for a backend from outside the package, which gives only its whole table.
    monkeypatch.setattr(MachOFile, "relocations_of", NativeFile.relocations_of)
    assert bfdpy.link(OBJECTS, **options).to_bytes() == together


@pytest.mark.parametrize(
    ("table", "at", "field"),
    [("relocations", 4, "r_symbolnum"), ("relocations", 9, "r_address"), ("symbols", 0, "n_strx")],
)
def test_an_index_cannot_reach_into_the_next_file(folder, table, at, field):
    data = bytearray(Path("third.o").read_bytes())
    binary = bfdpy.open_binary(bytes(data))
    starts = {
        "relocations": binary.sections["__data"].native.reloff,
        "symbols": binary.native.table_span("symbols")[0],
    }
    data[starts[table] + at] = 100 if table == "symbols" else len(binary.symbols) + 3
    Path("bad.o").write_bytes(data)
    with pytest.raises(bfdpy.FormatError, match=f"bad.o.*{field}"):
        bfdpy.link(["first.o", "bad.o", "second.o"], **LIBRARY)


def test_names_past_the_limit_are_blamed_on_their_file(folder, monkeypatch):
    labels = "".join(f"_{'x' * length}: nop\n" for length in range(1, 300))
    folder.compile("long.s", labels)
    monkeypatch.setattr(bfdpy.limits, "name_bytes", 10_000)
    monkeypatch.setattr(bfdpy.limits, "bytes_per_byte", 0)
    with pytest.raises(bfdpy.LimitError, match=r"long\.o: n_strx"):
        bfdpy.link(["first.o", "long.o"], **LIBRARY)


def test_a_cie_is_checked_although_its_fdes_have_relocations(folder):
    folder.compile("odd.s", "_odd:\n.cfi_startproc\nnop\n.cfi_escape 0\nret\n.cfi_endproc")
    data = bytearray(Path("odd.o").read_bytes())
    encoding = data.index(b"zR\0") + 7
    assert data[encoding] == 0x10
    data[encoding] = 0x11
    Path("bad.o").write_bytes(data)
    with pytest.raises(bfdpy.FormatError, match=r"bad\.o.*no pointer encoding"):
        bfdpy.link(["first.o", "bad.o"], **LIBRARY)


def test_a_section_past_the_end_of_its_file_is_blamed_on_it(folder):
    folder.compile("plain.s", ".const\n.quad 1")
    data = bytearray(Path("plain.o").read_bytes())
    data[data.index(b"__const") + 44] = 1  # Its size gains 4 GiB.
    Path("bad.o").write_bytes(data)
    with pytest.raises(bfdpy.FormatError, match=r"bad\.o.*__const"):
        bfdpy.link(["first.o", "bad.o"], **LIBRARY)


def test_a_function_outside_its_section_is_refused(folder):
    data = bytearray(Path("first.o").read_bytes())
    data[data.index(b"__text") + 36] = 4  # Its address gains 16 GiB.
    Path("bad.o").write_bytes(data)
    with pytest.raises(bfdpy.LinkError, match=r"bad\.o.*lies outside"):
        bfdpy.link(["bad.o"], **LIBRARY)
