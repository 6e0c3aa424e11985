"""From a draft to the target's tables."""

import numpy as np

from bfdpy.codec.arrays import Array, is_rising
from bfdpy.convert.columns import SymbolColumns
from bfdpy.convert.draft import Draft, Piece
from bfdpy.model.kinds import NO_ID, ZERO_FILLED, Selection, SymbolKind
from bfdpy.model.tables import NewSection, NewSymbol, NewSymbols


def write(draft: Draft) -> None:
    """This uses the draft up, so that the result can take over its memory."""
    native, relocations = draft.result.native, draft.relocations
    _sort_relocations(draft)
    subtracts = np.flatnonzero(relocations.subtrahend != NO_ID)
    is_used = np.zeros(len(draft.symbols) + 1, np.bool_)
    is_used[relocations.symbol] = is_used[relocations.subtrahend[subtracts]] = True
    is_used = is_used[:-1]
    sections = _write_sections(draft, is_used | draft.symbols.is_kept)
    del draft.data
    symbols = _write_symbols(draft, sections, is_used)
    _write_groups(draft, sections.tolist(), symbols.tolist())
    if len(relocations):
        relocations.section = sections[relocations.section]
        relocations.symbol = symbols[relocations.symbol]
        relocations.howto = relocations.howto.astype(np.int64)
        none = np.broadcast_to(NO_ID, len(relocations))
        relocations.subtrahend = symbols[relocations.subtrahend] if len(subtracts) else none
        native.relocation_table.add(**vars(relocations))


def _sort_relocations(draft: Draft) -> None:
    """GNU ld reads unwind tables only if each section's relocations are sorted."""
    places = draft.relocations.section * (draft.relocations.offset.max(initial=0) + 1)
    places += draft.relocations.offset
    if not is_rising(places):
        draft.relocations.keep(np.argsort(places, kind="stable"))


def _write_sections(draft: Draft, is_written: Array) -> Array:
    """Returns each one's new id."""
    is_needed = draft.column("size") != 0
    is_needed[draft.symbols.section[is_written]] = True
    old = np.flatnonzero(is_needed & draft.column("is_kept", np.bool_))
    # Where sections share a space, the ones without bytes must not leave holes in the file.
    old = old[np.argsort(draft.of_kind(*ZERO_FILLED)[old], kind="stable")]
    new = [_new_section(draft, draft.sections[id]) for id in old.tolist()]
    ids = np.full(len(draft.sections), NO_ID)
    ids[old] = draft.result.native.section_table.add_all(new) if new else []
    return ids


def _new_section(draft: Draft, piece: Piece) -> NewSection:
    data = b"" if piece.kind in ZERO_FILLED else draft.contents(piece)
    return NewSection(piece.name, data, piece.size, piece.kind, piece.flags, piece.alignment)


def _write_symbols(draft: Draft, sections: Array, is_used: Array) -> Array:
    """Returns each one's new id. The last element serves `NO_ID`."""
    table, symbols = draft.result.native.symbol_table, draft.symbols
    ids = np.full(len(symbols) + 1, NO_ID)
    is_section = symbols.kind == SymbolKind.SECTION
    rows = np.flatnonzero(is_used & is_section)
    ids[rows] = table.for_sections(sections[symbols.section[rows]].tolist())
    rows = np.flatnonzero((is_used | symbols.is_kept) & ~is_section)
    chosen = symbols.select(rows)
    chosen.section[chosen.section >= 0] = sections[chosen.section[chosen.section >= 0]]
    ids[rows] = np.fromiter(table.add(_new_symbols(chosen)), np.int64, len(rows))
    return ids


def _new_symbols(symbols: SymbolColumns) -> NewSymbols:
    symbols.offset, symbols.size = symbols.offset.view(np.uint64), symbols.size.view(np.uint64)
    alignments, keys = np.unique(symbols.alignment, return_inverse=True)
    keys += symbols.section * len(alignments)
    for column in (symbols.binding, symbols.kind, symbols.visibility):
        keys = keys * len(column.choices) + column.codes
    _, rows, sorts = np.unique(keys, return_index=True, return_inverse=True)
    columns = (getattr(symbols, name)[rows].tolist() for name in NewSymbol._fields)
    examples = list(map(NewSymbol, *columns))
    return NewSymbols(symbols.name.tolist(), symbols.offset, symbols.size, examples, sorts)


def _write_groups(draft: Draft, sections: list[int], symbols: list[int]) -> None:
    members: dict[int, list[int]] = {}
    for id, piece in draft.kept():
        if piece.group != NO_ID and sections[id] != NO_ID:
            members.setdefault(symbols[draft.signatures[piece.group]], []).append(sections[id])
    if members:
        draft.result.native.group_table.add_all(members, Selection.ANY)
