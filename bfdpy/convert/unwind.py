"""Unwind tables. DWARF's go wherever both platforms use them, and any others are left out."""

import numpy as np

from bfdpy.codec.arrays import groups
from bfdpy.convert.draft import Draft, Piece
from bfdpy.model.kinds import NO_ID, USUAL_FLAGS, SectionKind


def carry_unwind_tables(draft: Draft) -> None:
    origin, name = draft.origin, draft.target.eh_frame
    tables = [(id, piece) for id, piece in draft.kept() if piece.kind == SectionKind.UNWIND]
    compact = [id for id, piece in tables if name and piece.name == origin.compact_unwind]
    for id, piece in tables:
        if name and piece.name == origin.eh_frame:
            _recover_pointers(draft, id, piece)
            piece.name, piece.flags, piece.group = name, USUAL_FLAGS[piece.kind], NO_ID
        else:
            draft.leave_out(piece)
    for id in compact:
        from bfdpy.convert.compact_unwind import expand

        expand(draft, id, str(name))
    draft.drop_relocations(draft.left_out_sections()[draft.relocations.section])


def _recover_pointers(draft: Draft, id: int, piece: Piece) -> None:
    """Give relocations to those that the assembler worked out from the sections' addresses."""
    # One with a relocation has been cleared, and is therefore not found.
    pointers = draft.origin.resolved_pointers(draft.contents(piece))
    if not pointers:
        return
    offsets, sizes, values = np.array(pointers).T
    addresses = np.array(draft.source.native.section_table.address, np.uint64).view(np.int64)
    targets = addresses[id] + offsets + values
    homes = np.full(len(targets), NO_ID)
    for home, code in enumerate(draft.sections[: len(addresses)]):
        if code.kind == SectionKind.CODE:
            homes[(targets - addresses[home]).view(np.uint64) < code.size] = home
    if (homes == NO_ID).any():
        problem = f"{piece.name!r} points to something other than code, such as an exception table"
        draft.refuse(problem, "compile with -fno-exceptions")
        return
    symbols, addends = draft.section_symbols()[homes], targets - addresses[homes]
    for size, rows in groups(sizes):
        howto = draft.arch.howto(f"pcrel{8 * size}")
        assert howto.field
        draft.add_relocations(id, offsets[rows], howto.kind, symbols[rows], addends[rows])
        zeros = np.zeros(len(rows), np.int64)
        howto.field.write(draft.data, piece.start + offsets[rows], draft.arch.byteorder, zeros)
