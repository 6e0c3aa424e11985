"""Import libraries: making one from a DLL or a .def file, and pointing one at another DLL."""

import os
import re
from collections.abc import Iterator
from typing import cast

from bfdpy.arch import Arch, named_arch
from bfdpy.backends.pe import constants as c
from bfdpy.backends.pe.definitions import Definition, read_definitions
from bfdpy.backends.pe.libraries import check_library_name
from bfdpy.backends.pe.new import new_object
from bfdpy.backends.pe.schemas import IMPORT_DESCRIPTOR
from bfdpy.backends.pe.short_import import ImportType, encode_short_import
from bfdpy.codec.arrays import align_up
from bfdpy.codec.schema import layout, pack
from bfdpy.codec.source import Source
from bfdpy.codec.strings import decode_padded, encode
from bfdpy.errors import InvalidValueError, NotFoundError
from bfdpy.model import checks, registry
from bfdpy.model.binary import Binary
from bfdpy.model.containers import Archive
from bfdpy.model.kinds import FileKind, Format, SectionFlag
from bfdpy.model.members import Flavor
from bfdpy.model.sections import Section
from bfdpy.model.symbols import Symbol

# A linker sorts these into the import directory by what follows the "$".
_DESCRIPTOR, _LAST_DESCRIPTOR, _LOOKUP, _SLOTS, _NAME, _GNU_NAME = (
    f".idata${part}" for part in range(2, 8)
)
_NULL_DESCRIPTOR = "__NULL_IMPORT_DESCRIPTOR"
_DECORATED = re.compile(r"[?@]|_.*@[0-9]+$|.*@@")
_ARGUMENT_SIZE = re.compile(r"@?([^?@]+)@[0-9]+")
_DESCRIPTOR_ALIGNMENT, _NAME_ALIGNMENT = 4, 2


def import_library(
    source: Binary | bytes | str | os.PathLike[str],
    arch: str | Arch | None = None,
    *,
    name: str | None = None,
    kill_at: bool = False,
) -> Archive:
    """The import library for a DLL, or for a .def file and an `arch`.

    `name` is the file that programs are to load. By default it is the DLL's own file name, or
    what the .def file says. With `kill_at`, an i386 "name@8" is imported as "name".
    """
    dll = _opened(source)
    if isinstance(dll, Binary):
        path = dll.source.path
        arch, exports = dll.arch, list(definitions_of(dll))
        name = name or (os.path.basename(path) if path else dll.soname)
    else:
        module = read_definitions(dll.read(0, dll.size, "text"), dll.name)
        name, exports = name or module.library, module.exports
    if arch is None or name is None:
        missing = "arch" if arch is None else "name"
        raise InvalidValueError(f"{dll.name} does not say which {missing}: pass {missing}=")
    return archive_of(named_arch(arch), checks.name(name), exports, kill_at)


def _opened(source: Binary | bytes | str | os.PathLike[str]) -> Binary | Source:
    if not isinstance(source, Binary):
        file = Source(source) if isinstance(source, bytes) else Source.from_path(os.fspath(source))
        if (backend := registry.backend_for(file)) is None:
            return file
        source = cast(Binary, backend.open(file))
    if source.format != Format.PE:
        raise InvalidValueError(f"{source.name} is neither a PE image nor a .def file")
    return source


def definitions_of(dll: Binary) -> Iterator[Definition]:
    code = [section for section in dll.sections if SectionFlag.EXECUTE in section.flags]
    ranges = [range(section.address, section.address + section.size) for section in code]
    for export in dll.exports:
        if export.name is not None:
            address = export.address
            is_code = address is None or any(address in each for each in ranges)
            yield Definition(export.name, type=ImportType.CODE if is_code else ImportType.DATA)


def archive_of(arch: Arch, library: str, exports: list[Definition], kill_at: bool) -> Archive:
    machine, archive = c.machine_of(arch), Archive.new(Flavor.WINDOWS)
    for member in _directory_objects(arch, library):
        archive.add(library, member)
    for export in exports:
        if not export.is_private:
            symbol, name = export.name, export.exported_as or export.name
            if machine == c.MACHINE_I386:
                symbol = symbol if _DECORATED.match(symbol) else f"_{symbol}"
                if kill_at and not export.exported_as and (bare := _ARGUMENT_SIZE.fullmatch(name)):
                    name = bare[1]
            wanted = None if export.is_nameless else name
            data = encode_short_import(
                machine, symbol, library, wanted, export.ordinal, export.type
            )
            archive.add(library, data)
    return archive


def _own_symbols(library: str) -> tuple[str, str, str]:
    """Linkers derive these names from the library's in each short member."""
    stem = library.rpartition(".")[0] or library
    return (
        f"__IMPORT_DESCRIPTOR_{stem}",
        f"\x7f{stem}_NULL_THUNK_DATA",
        f"{_NULL_DESCRIPTOR}_{stem}",
    )


def _name_data(library: str, alignment: int) -> bytes:
    name = encode(library) + b"\0"
    return name.ljust(align_up(len(name), alignment), b"\0")


def _directory_objects(arch: Arch, library: str) -> Iterator[Binary]:
    """The library's descriptor, the one that ends the directory, and the ends of its tables."""
    descriptor, null_thunk, _ = _own_symbols(library)
    blank, pointer = pack(IMPORT_DESCRIPTOR), arch.bits // 8

    head = new_object(arch)
    entry = head.sections.add(_DESCRIPTOR, blank, alignment=_DESCRIPTOR_ALIGNMENT)
    name = head.sections.add(_NAME, _name_data(library, _NAME_ALIGNMENT), alignment=_NAME_ALIGNMENT)
    head.symbols.add(descriptor, entry)
    targets: dict[str, Section | Symbol] = {
        "Name": name,
        "OriginalFirstThunk": _start_of(head, _LOOKUP),
        "FirstThunk": _start_of(head, _SLOTS),
    }
    for field, target in targets.items():
        entry.relocations.add(
            layout(IMPORT_DESCRIPTOR).offset_of(field), target, "image_relative32"
        )
    head.symbols.add(_NULL_DESCRIPTOR)
    head.symbols.add(null_thunk)
    yield head

    last = new_object(arch)
    entry = last.sections.add(_LAST_DESCRIPTOR, blank, alignment=_DESCRIPTOR_ALIGNMENT)
    last.symbols.add(_NULL_DESCRIPTOR, entry)
    yield last

    tail = new_object(arch)
    tail.symbols.add(null_thunk, tail.sections.add(_SLOTS, bytes(pointer), alignment=pointer))
    tail.sections.add(_LOOKUP, bytes(pointer), alignment=pointer)
    yield tail


def _start_of(binary: Binary, section: str) -> Symbol:
    """Where this library's part of a section starts, once the linker has gathered it."""
    symbol = binary.symbols.add(section)
    binary.symbols.table.put(binary.symbols.id_of(symbol), StorageClass=c.CLASS_SECTION)
    return symbol


def retarget_import_library(archive: Archive, old: str, new: str) -> None:
    """Make programs that link with the archive load `new` in place of `old`, in any letter case."""
    check_library_name(checks.name(new))
    if "\n" in new:
        raise InvalidValueError(f"{new!r} cannot name a member of an archive")
    binaries = [binary for binary in archive.binaries() if binary.format == Format.COFF]
    shorts = [each for each in binaries if each.kind == FileKind.IMPORT and old in each.libraries]
    holders = [section for each in binaries for section in _name_sections(each, old)]
    if not (shorts or holders):
        raise NotFoundError(f"{archive.name} imports nothing from {old!r}")
    renamed = dict(zip(_own_symbols(old.lower()), _own_symbols(new), strict=True))
    renamed = {name.lower(): to for name, to in renamed.items()}
    symbols = [
        symbol
        for binary in binaries
        if binary.kind == FileKind.OBJECT
        for symbol in binary.symbols
        if symbol.name.lower() in renamed
    ]
    for section in holders:
        section.data = _name_data(new, section.alignment)
    for binary in shorts:
        binary.libraries.replace(old, new)
    for symbol in symbols:
        symbol.name = renamed[symbol.name.lower()]
    for member in list(archive.members):
        if member.name.lower() == old.lower():
            member.name = new


def _name_sections(binary: Binary, library: str) -> Iterator[Section]:
    """Microsoft's tools keep the name beside the descriptor, and MinGW's in a member of its own."""
    sections = binary.sections
    found = sections.all(_GNU_NAME) + (sections.all(_NAME) if _DESCRIPTOR in sections else [])
    return (each for each in found if decode_padded(each.data).lower() == library.lower())
