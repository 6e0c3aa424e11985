"""Changes to code before it is placed: cheaper instructions, and padding that is not needed."""

from collections.abc import Sequence

import numpy as np

from bfdpy.arch.linking import Rewrite
from bfdpy.codec.arrays import Array, groups
from bfdpy.link.job import Job
from bfdpy.link.pieces import Moves
from bfdpy.link.tables import NO_SYMBOL


def rewrite(job: Job, rules: Sequence[Rewrite], is_eligible: Array) -> None:
    """Apply the first rule that matches, wherever the relocation's symbol is eligible."""
    table, index = job.relocations, job.arch.howto_index
    rows = (job.is_kind(rule.kind for rule in rules) & is_eligible[table.symbol]).nonzero()[0]
    if not len(rows):
        return
    homes = np.bincount(table.section[rows]).nonzero()[0]
    code = np.frombuffer(job.sections.joined(homes), np.uint8)
    for howto, within in groups(table.howto[rows]):
        left, own = rows[within], [rule for rule in rules if index[rule.kind] == howto]
        for rule in own:
            if len(left):
                matches = _matches(job, code, rule, left)
                _apply(job, code, rule, left[matches])
                left = left[~matches]
        for row in left[:1] if own[0].is_required else ():
            place = job.describe(table.section[row], table.offset[row])
            job.errors.append(f"{place}: {own[0].kind} is not in a code sequence of the ABI's")


def _matches(job: Job, code: Array, rule: Rewrite, rows: Array) -> Array:
    table, sections = job.relocations, job.sections
    homes, offsets = table.section[rows], table.offset[rows] - rule.before.field
    matches: Array = (offsets >= 0) & (offsets + rule.before.size <= sections.size[homes])
    if rule.addend is not None:
        matches &= table.addend[rows] == rule.addend
    starts = sections.start[homes] + offsets
    for at, byte in rule.before.bytes.items():
        matches &= code.take(starts + at, mode="clip") == byte if len(code) else False
    return matches


def _apply(job: Job, code: Array, rule: Rewrite, rows: Array) -> None:
    table = job.relocations
    starts = job.sections.start[table.section[rows]] + table.offset[rows] - rule.before.field
    for at, byte in rule.after.bytes.items():
        code[starts + at] = byte
    if rule.before.call is not None and len(rows):
        _drop_relocations(job, rows, rule.before.call - rule.before.field)
    table.offset[rows] += rule.after.field - rule.before.field
    table.addend[rows] += rule.addend_change
    table.howto[rows] = job.arch.howto_index[rule.new_kind]


def _drop_relocations(job: Job, rows: Array, distance: int) -> None:
    """Those that lie `distance` bytes after the given ones."""
    table, sizes = job.relocations, job.sections.size + 1
    places = (sizes.cumsum() - sizes)[table.section] + table.offset
    is_gone = np.isin(places, places[rows] + distance)
    table.howto[is_gone], table.symbol[is_gone] = job.arch.howto_index["none"], NO_SYMBOL


def trim_alignment(job: Job) -> None:
    """Delete the NOPs that "align" relocations mark, except for those that the alignment needs."""
    table, sections = job.relocations, job.sections
    rows = job.is_kind(["align"]).nonzero()[0]
    if not len(rows):
        return
    rows = rows[np.lexsort((table.offset[rows], table.section[rows]))]
    pieces: list[tuple[int, int, int, int]] = []
    contents = {}
    for id, within in groups(table.section[rows]):
        runs = zip(*(c[rows[within]].tolist() for c in (table.offset, table.addend)), strict=True)
        contents[id], moved = _trimmed(job, id, list(runs))
        pieces += [(id, old, id, new) for old, new in moved]
    moves = Moves(job, *np.array(pieces).T)
    symbols = job.symbols
    ids = (job.by_symbol(moves.is_moved, False) & (symbols.size > 0)).nonzero()[0]
    _, ends = moves.locate(symbols.section[ids], symbols.offset[ids] + symbols.size[ids])
    job.relocations = table.where(~job.is_kind(["align"]))
    moves.move_relocations(job)
    moves.move_symbols(job)
    symbols.size[ids] = ends - symbols.offset[ids]
    for id, data in contents.items():
        sections.set_contents(id, data)


def _trimmed(job: Job, id: int, runs: list[tuple[int, int]]) -> tuple[bytes, list[tuple[int, int]]]:
    """The new contents, and the old and new offset of each stretch that follows a run."""
    (old,), new, done, moved = job.sections.contents([id]), bytearray(), 0, [(0, 0)]
    for offset, size in runs:
        new += old[done:offset]
        alignment = 1 << max(size, 0).bit_length()
        needed = -len(new) % alignment
        if not (done <= offset and needed <= size <= len(old) - offset):
            job.errors.append(f"{job.describe(id, offset)}: too little padding to align the code")
            job.check()
        job.sections.alignment[id] = max(job.sections.alignment[id], alignment)
        new += job.cpu.padding(needed)
        done = offset + size
        moved.append((done, len(new)))
    return bytes(new + old[done:]), moved
