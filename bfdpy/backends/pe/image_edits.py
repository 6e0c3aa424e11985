"""Edits that reach across an image's tables."""

from typing import TYPE_CHECKING

import numpy as np

from bfdpy.backends.pe.constants import Directory
from bfdpy.backends.pe.fixups import POINTER_SIZES
from bfdpy.backends.pe.image_users import within
from bfdpy.codec.arrays import Array, words
from bfdpy.errors import InvalidValueError, RelocationError, UnsupportedError
from bfdpy.model import checks, removal
from bfdpy.model.kinds import SectionKind, SymbolKind

if TYPE_CHECKING:
    from bfdpy.backends.pe.image import ImageFile

_BASE_ALIGNMENT = 1 << 16
_GO_SYMBOLS = ".symtab"
"""Go's linker wraps the symbol table in a section."""


def strip(file: "ImageFile", debug_only: bool) -> None:
    """The loader needs no symbols. The debug directory stays: it is what finds a PDB file."""
    sections, symbols = file.section_table, file.symbol_table
    symbols.prepare_columns()
    leaving = list(sections.where("kind", SectionKind.DEBUG))
    if not debug_only:
        at = file.symbol_records.offset
        leaving += [id for id in sections.find(_GO_SYMBOLS) if sections.file_offset[id] == at]
    if leaving:
        removal.remove_sections(file, leaving, with_all_symbols=not debug_only)
    kinds = (SymbolKind.DEBUG, SymbolKind.FILE)
    if ids := [id for id in symbols.ids if not debug_only or symbols.kind[id] in kinds]:
        symbols.drop(ids)


def drop_fixups(file: "ImageFile", ranges: list[tuple[int, int]]) -> None:
    """Take out the base relocations of sections that are going."""
    fixups = file.fixup_table
    ids = fixups.id_array()
    leaving = ids[within(fixups.array("rva")[ids], ranges)]
    if not len(leaving):
        return
    _check_plain_pointers(file, "rewrite the base relocations")
    rva, size = file.directory(Directory.BASE_RELOCATION)
    offset = file.memory.offset_of(rva, size, "base relocation table")
    fixups.drop(leaving.tolist())
    table = fixups.encode()
    file.patch(offset, table.ljust(size, b"\0"))
    file.directories[Directory.BASE_RELOCATION] = (rva, len(table)) if table else (0, 0)


def rebase(file: "ImageFile", base: int) -> None:
    base, sections = checks.unsigned(base), file.section_table
    if base == file.image_base:
        return
    if not base or base % _BASE_ALIGNMENT or base + sections.free_ranges()[-1][0] > 1 << file.bits:
        raise InvalidValueError(
            f"{base:#x} is not a multiple of {_BASE_ALIGNMENT:#x} that leaves the image"
            f" within {file.bits}-bit addresses"
        )
    file.check_movable("rebase")
    _check_plain_pointers(file, "rebase")
    rvas = file.fixup_table.array("rva")
    if np.isin([patch.rva for patch in file.hybrid_patches], rvas).any():
        raise UnsupportedError("cannot rebase: the ARM64EC view has pointers of its own")
    if any(library.bias for library in file.import_directory.libraries):
        raise file.refusal("rebase delay imports that hold absolute addresses")
    file.flush_records()
    patches = _slid_pointers(file, base - file.image_base)
    file.touch()
    for offset, size, places, values in patches:
        data = bytearray(file.content.read(offset, int(places.max()) + size))
        words(data, size, "little")[places] = values
        file.content.write(offset, data)
    file.image_base = file.optional_header.ImageBase = base
    for name in ("section_table", "symbol_table", "fixup_table", "import_table", "export_table"):
        if (table := vars(file).get(name)) is not None:
            table.forget("address")
            table.array("address")
    file.layout_changed()
    file.contents_changed()


def _slid_pointers(file: "ImageFile", slide: int) -> list[tuple[int, int, Array, Array]]:
    """A file offset, the size of a pointer, and the places from there with their new values."""
    fixups, memory, found = file.fixup_table, file.memory, []
    for size, ids in fixups.pointers():
        rvas = fixups.array("rva")[ids]
        values = fixups.array("addend")[ids].view(np.uint64) + np.uint64(slide % (1 << 64))
        if 8 * size < file.bits and (values >> np.uint64(8 * size)).any():
            raise RelocationError("cannot rebase: a 32-bit pointer would not reach the new address")
        for rows, first, last in memory.by_section(rvas, "base relocation"):
            offset = memory.offset_of(first, last + size - first, "base relocation")
            found.append((offset, size, rvas[rows] - first, values[rows]))
    return found


def _check_plain_pointers(file: "ImageFile", action: str) -> None:
    fixups = file.fixup_table
    for type in np.unique(fixups.array("type_id")).tolist():
        if type not in POINTER_SIZES:
            raise UnsupportedError(f"cannot {action}: {fixups.native_type(type).name} is in use")
