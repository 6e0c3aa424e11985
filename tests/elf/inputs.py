"""Small ELF files, made with Zig alone."""

import tempfile
from functools import cache
from pathlib import Path

import bfdpy
from tests.toolchain import zig

LIBRARY_SOURCE = """
extern int imported(int);
extern int imported_data;
static int cells[70];
int *pointers[70] = {[0 ... 68] = &cells[3], &imported_data};
int exported_data = 7;
int helper(int x) { return x + exported_data; }
int exported(int x) { return imported(helper(x)) + *pointers[x]; }
"""
VERSION_SCRIPT = "V1 { global: exported; exported_data; helper; pointers; local: *; };"


@cache
def compiled(source, target, *flags, language="c"):
    """As Clang writes it. `zig cc` would pass it through a linker, which changes its tables."""
    with tempfile.TemporaryDirectory() as folder:
        options = (f"--target={target.replace('x86-', 'i386-')}", *flags, "-x", language)
        zig("clang", *options, "-c", "-", "-o", "a.o", input=source, cwd=folder)
        return Path(folder, "a.o").read_bytes()


@cache
def library(*options, target="x86_64-linux-gnu"):
    """Linked by Zig's lld, with a soname, a version, a build id and debug data."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "a.o").write_bytes(compiled(LIBRARY_SOURCE, target, "-fPIC", "-g"))
        Path(folder, "versions").write_text(VERSION_SCRIPT)
        usual = ("-shared", "-soname=libsample.so", "--build-id", "--version-script=versions")
        zig("ld.lld", *usual, *options, "a.o", "-o", "out", cwd=folder)
        return Path(folder, "out").read_bytes()


def assembled(text, target="x86_64-linux-gnu", *flags):
    return compiled(text, target, *flags, language="assembler")


def reopened(binary):
    return bfdpy.open_binary(binary.to_bytes())


def exact(data):
    """Open it, having seen both round trips give the same bytes."""
    binary = bfdpy.open_binary(data)
    assert binary.to_bytes() == data
    assert binary.to_bytes(rebuild=True) == data
    return binary


def overwritten(data, offset, new):
    return data[:offset] + new + data[offset + len(new) :]


def with_header(data, **fields):
    return overwritten(data, 0, bfdpy.open_binary(data).native.header.encode(**fields))


def with_section_header(data, name, **fields):
    binary = bfdpy.open_binary(data)
    rows = binary.native.opened.sections.copy()
    for field, value in fields.items():
        rows[field][binary.sections.id_of(name)] = value
    return overwritten(data, binary.native.header.e_shoff, rows.tobytes())


def without_section_headers(data):
    """As `sstrip` leaves it."""
    end = max(s.file_offset + s.file_size for s in bfdpy.open_binary(data).segments)
    return with_header(data, e_shoff=0, e_shnum=0, e_shstrndx=0)[:end]


def fixups_of(binary):
    rows = ((f.address, f.kind, f.symbol and f.symbol.name, f.addend) for f in binary.fixups)
    return sorted(rows, key=lambda row: row[:2])
