"""From the source's tables to a draft."""

import re

import numpy as np

from bfdpy.codec.arrays import Array, groups
from bfdpy.convert.draft import Draft, Piece, RelocationColumns, SymbolColumns
from bfdpy.model.kinds import NO_ID, ZERO_FILLED, SectionFlag, SectionKind, SymbolKind
from bfdpy.model.table import Table

_LEFT_OUT_KINDS = (SectionKind.NOTE, SectionKind.DEBUG, SectionKind.OTHER)


def read(draft: Draft) -> None:
    _read_sections(draft)
    _read_symbols(draft)
    _read_relocations(draft)
    _clear_fields(draft)


def _read_sections(draft: Draft) -> None:
    table = draft.source.native.section_table
    columns = (table.name, table.kind, table.flags, table.size, table.alignment, table.group)
    draft.sections = list(map(Piece, *columns, [False] * table.count))
    for id in table.ids:
        piece = draft.sections[id]
        _choose(draft, piece)
        if piece.is_kept and piece.kind not in ZERO_FILLED:
            piece.start = len(draft.data)
            draft.source.source.check_limit(
                "expanded_bytes", piece.start + piece.size, 0, "sections"
            )
            draft.data += table.data(id).ljust(piece.size, b"\0")


def _choose(draft: Draft, piece: Piece) -> None:
    """Settle whether the section is carried over."""
    origin = draft.origin
    dwarf = re.fullmatch(origin.dwarf_sections, piece.name)
    if dwarf and piece.kind == SectionKind.DEBUG and draft.target.dwarf_prefix:
        piece.dwarf, piece.is_kept, piece.flags = dwarf[1], True, frozenset()
    elif re.fullmatch(origin.unused_sections, piece.name) or piece.kind in _LEFT_OUT_KINDS:
        draft.leave_out(piece)
    elif piece.kind != SectionKind.METADATA:  # The target makes tables of its own.
        piece.is_kept = True
        # Merging is only a saving, and linkers differ in how they find an addend's target.
        piece.flags -= {SectionFlag.MERGE, SectionFlag.STRINGS}


def _column(table: Table, name: str) -> Array:
    cells = table.array(name)
    return cells.copy() if cells.dtype == object else cells.astype(np.int64)


def _read_symbols(draft: Draft) -> None:
    table = draft.source.native.symbol_table
    names = ("name", "section", "offset", "size", "binding", "kind", "visibility", "alignment")
    is_listed = table.positions()[:-1] >= 0
    draft.symbols = SymbolColumns(
        **{name: _column(table, name) for name in names}, is_kept=is_listed
    )
    names_of_sections = [piece.name for piece in draft.sections]
    ids = draft.add_locals(names_of_sections, np.arange(len(draft.sections)), 0, SymbolKind.SECTION)
    for piece, id in zip(draft.sections, ids.tolist(), strict=True):
        piece.symbol = id


def _read_relocations(draft: Draft) -> None:
    table = draft.source.native.relocation_table
    names = ("section", "offset", "symbol", "howto", "addend", "subtrahend")
    section, howto = table.array("section"), table.array("howto")
    is_kept = draft.by_section(piece.is_kept for piece in draft.sections)
    is_needed = is_kept[section] & (howto != draft.arch.howto_index["none"])
    if len(table) < table.count:
        is_needed &= table.positions()[:-1] >= 0
    is_unknown = is_needed & (howto == draft.arch.howto_index["unknown"])
    draft.refuse_names(
        (
            table.native_type(id).name
            for id in np.unique(table.array("type_id")[is_unknown]).tolist()
        ),
        "bfdpy does not know what these relocations compute",
        "compile without the feature that needs them",
    )
    rows = is_needed & ~is_unknown
    columns = (table.array(name)[rows].view(np.int64) for name in names)
    draft.relocations = RelocationColumns(*columns)
    _check_places(draft)

    remedy = "define a symbol for the address"
    draft.refuse_rows(draft.relocations.symbol == NO_ID, "a relocation has no symbol", remedy)
    symbols = draft.symbols
    is_section = (symbols.kind == SymbolKind.SECTION) & (symbols.section >= 0)
    draft.count_from_sections(np.flatnonzero(is_section[draft.relocations.symbol]))


def _check_places(draft: Draft) -> None:
    relocations = draft.relocations
    sizes = np.array([howto.field.size if howto.field else 0 for howto in draft.arch.howtos])
    has_bytes = (
        piece.size * (piece.is_kept and piece.kind not in ZERO_FILLED) for piece in draft.sections
    )
    room = draft.by_section(has_bytes, np.int64)[relocations.section] - sizes[relocations.howto]
    outside = relocations.offset[(relocations.offset < 0) | (relocations.offset > room)]
    if len(outside):
        problem = "lies outside its section"
        raise draft.source.source.error(problem, 0, "offset of a relocation", int(outside[0]))


def _clear_fields(draft: Draft) -> None:
    """Some linkers combine what is in a field with what they compute. This also notes the kinds."""
    for index, rows in groups(draft.relocations.howto):
        draft.kinds.add(draft.arch.howtos[index].kind)
        if field := draft.arch.howtos[index].field:
            zeros = np.zeros(len(rows), np.int64)
            field.write(draft.data, draft.positions(rows), draft.arch.byteorder, zeros)
