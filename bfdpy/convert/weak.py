"""Weak definitions that a linker may cut out, and that therefore get bytes of their own.

Code and data around one may count on the distance across it, with no relocation to say so. So a
weak function's name goes to a jump, and a weak variable is moved or copied to another section.
"""

import re
from collections import Counter

import numpy as np

from bfdpy.codec.arrays import Array
from bfdpy.convert.draft import Draft
from bfdpy.model.kinds import USUAL_FLAGS, ZERO_FILLED, Binding, SectionKind, SymbolKind

_X86_JUMP = bytes.fromhex("e9 00000000"), 1, "call", -4
_JUMPS = {
    "x86_64": _X86_JUMP,
    "i386": _X86_JUMP,
    "aarch64": (bytes.fromhex("00000014"), 0, "jump", 0),
}
"""The instruction, and the offset, kind and addend of its relocation."""
_BODY = ".body"


def isolate_weak_symbols(draft: Draft) -> None:
    symbols, target = draft.symbols, draft.target
    ids = np.flatnonzero(
        symbols.is_kept & (symbols.section >= 0) & (symbols.binding == Binding.WEAK)
    )
    needs_groups = target.has_groups and not target.has_weak_groups
    if needs_groups:  # Such linkers take two weak definitions for a clash.
        is_inline = re.compile(draft.origin.inline_symbols).fullmatch
        ids = ids[[bool(is_inline(name)) for name in symbols.name[ids]]] if len(ids) else ids
    if not len(ids) or not (needs_groups or target.splits_sections):
        return
    is_code = draft.of_kind(SectionKind.CODE)[symbols.section[ids]]
    _add_jumps(draft, ids[is_code])
    _move_variables(draft, ids[~is_code])
    for id in ids.tolist() if needs_groups else ():
        draft.sections[symbols.section[id]].group = group = -2 - id  # Unlike any of the source's.
        draft.signatures[group], symbols.binding[id] = id, Binding.GLOBAL


def _add_jumps(draft: Draft, ids: Array) -> None:
    symbols = draft.symbols
    if draft.arch.name not in _JUMPS:
        problem = f"bfdpy cannot set weak {draft.arch} functions apart"
        draft.refuse_names(symbols.name[ids], problem, "make them global")
        return
    code, at, kind, addend = _JUMPS[draft.arch.name]
    names = [name + _BODY for name in symbols.name[ids]]
    bodies = draft.add_locals(names, symbols.section[ids], symbols.offset[ids], SymbolKind.FUNCTION)
    _describe_instead(draft, ids, bodies)
    name = draft.origin.section_names[SectionKind.CODE]
    jumps = draft.add_sections([(name, SectionKind.CODE, code, 4)] * len(ids))
    draft.add_relocations(jumps, np.full(len(ids), at), kind, bodies, addend)
    symbols.section[ids], symbols.offset[ids] = jumps, 0


def _describe_instead(draft: Draft, old: Array, new: Array) -> None:
    """Debug and unwind data stay with the code itself."""
    relocations, replacement = draft.relocations, np.arange(len(draft.symbols))
    replacement[old] = new
    describes = draft.of_kind(SectionKind.DEBUG, SectionKind.UNWIND)
    rows = describes[relocations.section]
    relocations.symbol[rows] = replacement[relocations.symbol[rows]]


def _move_variables(draft: Draft, ids: Array) -> None:
    symbols = draft.symbols
    named = np.flatnonzero(symbols.is_kept & (symbols.section >= 0))
    neighbours = Counter(symbols.section[named].tolist())
    places = Counter(
        zip(symbols.section[named].tolist(), symbols.offset[named].tolist(), strict=True)
    )
    draft.refuse_names(
        (symbols.name[id] for id in ids if places[symbols.section[id], symbols.offset[id]] > 1),
        "a weak variable has another name, from which a linker would part it",
        "give it one name, or make it global",
    )
    is_alone = [
        neighbours[home] == 1 and not offset and size in (0, draft.sections[home].size)
        for home, offset, size in zip(
            symbols.section[ids], symbols.offset[ids], symbols.size[ids], strict=True
        )
    ]
    _copy_variables(draft, ids[~np.array(is_alone, np.bool_)])
    for home in symbols.section[ids].tolist():
        piece = draft.sections[home]
        piece.is_weak = True
        if piece.kind in ZERO_FILLED:  # Linkers expect a weak definition to have bytes.
            draft.source.source.check_limit("expanded_bytes", piece.size, 0, piece.name)
            piece.kind, piece.start = SectionKind.DATA, draft.allocate(piece.size)
            piece.flags = USUAL_FLAGS[piece.kind]


def _copy_variables(draft: Draft, ids: Array) -> None:
    if not len(ids):
        return
    symbols, relocations = draft.symbols, draft.relocations
    places = draft.positions(np.arange(len(relocations)))
    order = np.argsort(places)
    places, copies, moved = places[order], [], []
    offsets, sizes = symbols.offset.view(np.uint64), symbols.size.view(np.uint64)
    for index, id in enumerate(ids.tolist()):
        piece, offset = draft.sections[symbols.section[id]], int(offsets[id])
        room = max(piece.size - offset, 0)
        size, start = min(int(sizes[id]), room) or room, piece.start + offset
        alignment = min(piece.alignment, offset & -offset or piece.alignment)
        if piece.kind in ZERO_FILLED:
            draft.source.source.check_limit("expanded_bytes", size, 0, piece.name)
            copies.append((piece.name, SectionKind.DATA, bytes(size), alignment))
            continue
        copies.append((piece.name, piece.kind, bytes(draft.data[start : start + size]), alignment))
        rows = order[slice(*places.searchsorted([start, start + size]))]
        moved += [(row, index) for row in rows.tolist()]
    homes = draft.add_sections(copies)
    if moved:
        rows, owners = np.array(moved).T
        relocations.section[rows] = homes[owners]
        relocations.offset[rows] -= symbols.offset[ids[owners]]
    symbols.section[ids], symbols.offset[ids] = homes, 0
