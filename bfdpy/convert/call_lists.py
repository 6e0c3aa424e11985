"""Lists of constructors and destructors. Platforms differ in their names and their direction."""

import numpy as np

from bfdpy.codec.arrays import Array
from bfdpy.convert.draft import Draft, Piece
from bfdpy.model.kinds import SectionKind
from bfdpy.model.platform import DEFAULT_PRIORITY, CallList

_KINDS = (SectionKind.INIT_ARRAY, SectionKind.FINI_ARRAY)


def carry_call_lists(draft: Draft) -> None:
    found = []
    for id, piece in draft.kept():
        known = draft.origin.list_named(piece.name, piece.kind)
        if known or piece.kind in _KINDS:
            found.append((known or CallList(piece.name, piece.kind), id, piece))
    order = np.argsort(draft.relocations.section, kind="stable") if found else np.arange(0)
    homes = draft.relocations.section[order]
    # A target that joins its lists has them from the lowest priority on, for both kinds.
    for source, id, piece in sorted(found, key=lambda each: each[0].priority):
        _carry(draft, source, piece, order[slice(*homes.searchsorted([id, id + 1]))])
    old = [id for _, id, _ in found]
    if found:
        draft.drop_relocations(np.isin(draft.relocations.section, old))
        draft.symbols.is_kept[np.isin(draft.symbols.section, old)] = False


def _carry(draft: Draft, source: CallList, piece: Piece, rows: Array) -> None:
    piece.is_kept, word = False, draft.arch.bits // 8
    entries = draft.relocations.select(rows)
    pointer = f"abs{draft.arch.bits}"
    targets = draft.target.lists_for(source.kind, source.priority)
    if not len(entries):
        return
    if (entries.howto != draft.arch.howto_index[pointer]).any() or not targets:
        problem = f"{draft.result.format} cannot hold this list of functions to call"
        draft.refuse_names([piece.name], problem, "call them from the program")
        return
    if source.priority != targets[0].priority == DEFAULT_PRIORITY:
        draft.left_out.append(f"the priority of {piece.name} among other objects")
    in_order = np.argsort(entries.offset)
    for target in targets:
        order = in_order[:: 1 if target.runs_backwards == source.runs_backwards else -1]
        new = draft.add_section(target.name, target.kind, bytes(word * len(order)), word)
        draft.sections[new].group = piece.group
        offsets = word * np.arange(len(order))
        draft.add_relocations(new, offsets, pointer, entries.symbol[order], entries.addend[order])
