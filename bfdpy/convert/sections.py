"""The names of sections, and joining those that the target cannot keep apart."""

import re

import numpy as np

from bfdpy.codec import strings
from bfdpy.codec.arrays import align_up
from bfdpy.convert.draft import Draft, Piece
from bfdpy.model.kinds import NO_ID, USUAL_FLAGS, ZERO_FILLED, SectionFlag, SectionKind

_PACKED = (SectionKind.DEBUG, SectionKind.UNWIND)  # A reader would take padding for an entry.


def name_sections(draft: Draft) -> None:
    target = draft.target
    has_pointers = np.zeros(len(draft.sections), np.bool_)
    has_pointers[draft.relocations.section[draft.rows_of(f"abs{draft.arch.bits}")]] = True
    for id, piece in draft.kept():
        if piece.dwarf is not None:
            piece.name = f"{target.dwarf_prefix}{piece.dwarf}"[: target.longest_name]
        elif piece.kind in target.section_names and not piece.is_named:
            _rename(draft, piece, bool(has_pointers[id]))


def _rename(draft: Draft, piece: Piece, has_pointers: bool) -> None:
    origin, target, name = draft.origin, draft.target, draft.target.section_names[piece.kind]
    if has_pointers and _is_constant(draft, piece):
        name, piece.kind = target.pointer_section
        piece.flags = USUAL_FLAGS[piece.kind] | piece.flags & {SectionFlag.RETAIN}
    if usual := re.fullmatch(origin.usual_sections, piece.name):
        signature = draft.signatures.get(piece.group)
        suffix = usual["suffix"] if signature is None else draft.symbols.name[signature]
        piece.name = name + target.separator + suffix if target.separator and suffix else name
        piece.name += target.weak_suffix * piece.is_weak
    elif not _keeps_its_meaning(draft, piece):
        draft.left_out.append(f"the name of {piece.name}, which is now in {name}")
        piece.name = name


def _is_constant(draft: Draft, piece: Piece) -> bool:
    is_named_so = re.fullmatch(draft.origin.constant_sections, piece.name)
    return piece.kind != SectionKind.CODE and (
        piece.kind == SectionKind.RODATA or bool(is_named_so)
    )


def _keeps_its_meaning(draft: Draft, piece: Piece) -> bool:
    target, name = draft.target, piece.name
    if target.longest_name and len(strings.encode(name)) > target.longest_name:
        return False
    special = [target.usual_sections, target.unused_sections, target.reserved_sections]
    special += [refusal.pattern for refusal in target.refused_sections]
    is_special = any(re.fullmatch(pattern, name) for pattern in special)
    return bool(name) and not is_special and not target.list_named(name, piece.kind)


def join_sections(draft: Draft) -> None:
    alike: dict[object, list[int]] = {}
    joins_all = not draft.target.separator
    unwind, ignored = SectionKind.UNWIND, {SectionFlag.RETAIN}
    for id, piece in draft.kept():  # Readers look at only one unwind table.
        if piece.group == NO_ID and (joins_all or piece.kind == unwind):
            alike.setdefault((piece.name, piece.kind, piece.flags - ignored), []).append(id)
    homes, bases = np.arange(len(draft.sections)), np.zeros(len(draft.sections), np.int64)
    for ids in alike.values():
        if len(ids) > 1:
            homes[ids], bases[ids] = ids[0], _join(draft, [draft.sections[id] for id in ids])
    moves = draft.by_section(homes != np.arange(len(homes)))
    for columns in (draft.symbols, draft.relocations) if moves.any() else ():
        rows = np.flatnonzero(moves[columns.section])
        columns.offset[rows] += bases[columns.section[rows]]
        columns.section[rows] = homes[columns.section[rows]]


def _join(draft: Draft, pieces: list[Piece]) -> list[int]:
    """Make the first hold them all, and return where each starts in it."""
    whole, size, bases = pieces[0], 0, []
    for piece in pieces:
        bases.append(size if piece.kind in _PACKED else align_up(size, piece.alignment))
        size, piece.is_kept = bases[-1] + piece.size, piece is whole
    if whole.kind not in ZERO_FILLED:
        draft.source.source.check_limit("expanded_bytes", bases[-1], 0, "alignment")
        start = draft.allocate(size)
        for piece, base in zip(pieces, bases, strict=True):
            draft.data[start + base : start + base + piece.size] = draft.view(piece)
        whole.start = start
    whole.size, whole.alignment = size, max(piece.alignment for piece in pieces)
    whole.flags = whole.flags.union(*{piece.flags for piece in pieces})
    return bases
