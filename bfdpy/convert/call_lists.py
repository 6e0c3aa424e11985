"""Lists of constructors and destructors. Platforms differ in their names and their direction."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bfdpy.codec.arrays import Array, groups
from bfdpy.convert.columns import RelocationColumns
from bfdpy.convert.draft import Draft, Piece
from bfdpy.model.kinds import Binding, SectionKind
from bfdpy.model.platform import DEFAULT_PRIORITY, CallList

_KINDS = (SectionKind.INIT_ARRAY, SectionKind.FINI_ARRAY)


class _NewList(NamedTuple):
    target: CallList
    group: int
    rows: Array
    """The relocations of its entries, in their new order."""


def carry_call_lists(draft: Draft) -> None:
    lists = {}
    for id, piece in draft.kept():
        known = draft.origin.list_named(piece.name, piece.kind)
        if known or piece.kind in _KINDS:
            lists[id], piece.is_kept = known or CallList(piece.name, piece.kind), False
    if not lists:
        return
    rows = np.flatnonzero(np.isin(draft.relocations.section, list(lists)))
    rows = rows[np.argsort(draft.relocations.offset[rows])]
    entries = {id: rows[within] for id, within in groups(draft.relocations.section[rows])}
    # A target that joins its lists has them from the lowest priority on, for both kinds.
    order = sorted(entries, key=lambda id: lists[id].priority)
    new = [
        each for id in order for each in _restate(draft, lists[id], draft.sections[id], entries[id])
    ]
    if new:
        _add(draft, new)
    draft.drop_relocations(rows)


def _restate(draft: Draft, source: CallList, piece: Piece, rows: Array) -> Iterator[_NewList]:
    targets = draft.target.lists_for(source.kind, source.priority)
    pointer = draft.arch.howto_index[f"abs{draft.arch.bits}"]
    if (draft.relocations.howto[rows] != pointer).any() or not targets:
        problem = f"{draft.result.format} cannot hold this list of functions to call"
        draft.refuse_names([piece.name], problem, "call them from the program")
        return
    if source.priority != targets[0].priority == DEFAULT_PRIORITY:
        draft.left_out.append(f"the priority of {piece.name} among other objects")
    for target in targets:
        step = 1 if target.runs_backwards == source.runs_backwards else -1
        yield _NewList(target, piece.group, rows[::step])


def _add(draft: Draft, new: list[_NewList]) -> None:
    word, counts = draft.arch.bits // 8, [len(each.rows) for each in new]
    ids = draft.add_sections(
        [(each.target.name, each.target.kind, bytes(word * len(each.rows)), word) for each in new]
    )
    for id, each in zip(ids.tolist(), new, strict=True):
        draft.sections[id].group = each.group
    old = draft.relocations.select(np.concatenate([each.rows for each in new]))
    offsets = word * np.concatenate([np.arange(count) for count in counts])
    draft.add_relocations(ids.repeat(counts), offsets, f"abs{8 * word}", old.symbol, old.addend)
    _move_names(draft, old, ids.repeat(counts), offsets)


def _move_names(draft: Draft, old: RelocationColumns, sections: Array, offsets: Array) -> None:
    """A variable that is one entry goes with it. MSVC has no other way to write a constructor."""
    symbols = draft.symbols
    places = zip(old.section.tolist(), old.offset.tolist(), strict=True)
    rows = {place: row for row, place in enumerate(places)}
    is_entry = np.isin(symbols.section, old.section) & (symbols.size <= draft.arch.bits // 8)
    for id in np.flatnonzero(is_entry & (symbols.binding != Binding.LOCAL)).tolist():
        if (row := rows.get((symbols.section[id], symbols.offset[id]))) is not None:
            symbols.section[id], symbols.offset[id] = sections[row], offsets[row]
