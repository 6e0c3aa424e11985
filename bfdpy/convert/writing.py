"""From a draft to the target's tables."""

import numpy as np

from bfdpy.codec.arrays import Array
from bfdpy.convert.draft import Draft, RelocationColumns
from bfdpy.model.kinds import NO_ID, ZERO_FILLED, Selection, SymbolKind
from bfdpy.model.tables import NewSection, NewSymbol, NewSymbols


def write(draft: Draft) -> None:
    native, relocations = draft.result.native, _in_order(draft.relocations)
    is_used = np.zeros(len(draft.symbols) + 1, np.bool_)
    is_used[relocations.symbol] = is_used[relocations.subtrahend] = True
    is_used = is_used[:-1]
    sections = _write_sections(draft, is_used | draft.symbols.is_kept)
    symbols = _write_symbols(draft, sections, is_used)
    members: dict[int, list[int]] = {}
    for id, piece in draft.kept():
        if piece.group != NO_ID and sections[id] != NO_ID:
            members.setdefault(piece.group, []).append(int(sections[id]))
    for group, ids in members.items():
        native.group_table.add(int(symbols[draft.signatures[group]]), ids, Selection.ANY)
    if len(relocations):
        native.relocation_table.add(
            sections[relocations.section],
            relocations.offset,
            symbols[relocations.symbol],
            relocations.howto,
            relocations.addend,
            symbols[relocations.subtrahend],
        )


def _in_order(relocations: RelocationColumns) -> RelocationColumns:
    """GNU ld reads unwind tables only if each section's relocations are sorted."""
    places = relocations.section * (relocations.offset.max(initial=0) + 1) + relocations.offset
    if (places[1:] >= places[:-1]).all():
        return relocations
    return relocations.select(np.argsort(places, kind="stable"))


def _write_sections(draft: Draft, is_written: Array) -> Array:
    """Returns each one's new id."""
    table, inhabited = (
        draft.result.native.section_table,
        set(draft.symbols.section[is_written].tolist()),
    )
    ids = np.full(len(draft.sections), NO_ID)
    # Where sections share a space, the ones without bytes must not leave holes in the file.
    for id, piece in sorted(draft.kept(), key=lambda each: each[1].kind in ZERO_FILLED):
        if piece.size or id in inhabited:
            data = b"" if piece.kind in ZERO_FILLED else draft.contents(piece)
            new = NewSection(piece.name, data, piece.size, piece.kind, piece.flags, piece.alignment)
            ids[id] = table.add(new)
    return ids


def _write_symbols(draft: Draft, sections: Array, is_used: Array) -> Array:
    """Returns each one's new id. The last element serves `NO_ID`."""
    table, symbols = draft.result.native.symbol_table, draft.symbols
    ids = np.full(len(symbols) + 1, NO_ID)
    is_section = symbols.kind == SymbolKind.SECTION
    for id in np.flatnonzero(is_used & is_section).tolist():
        ids[id] = table.for_section(int(sections[symbols.section[id]]))
    rows = np.flatnonzero((is_used | symbols.is_kept) & ~is_section)
    chosen = symbols.select(rows)
    chosen.section[chosen.section >= 0] = sections[chosen.section[chosen.section >= 0]]
    chosen.offset, chosen.size = chosen.offset.view(np.uint64), chosen.size.view(np.uint64)
    ids[rows] = table.add(
        NewSymbols(*(getattr(chosen, name).tolist() for name in NewSymbol._fields))
    )
    return ids
