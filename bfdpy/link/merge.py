"""Stores equal strings and constants once."""

import numpy as np

from bfdpy.codec.arrays import Array, align_up
from bfdpy.link.duplicates import first_equals
from bfdpy.link.job import Job
from bfdpy.link.pieces import Moves
from bfdpy.model.kinds import SectionFlag, SymbolKind

_CHARACTER_SIZES = (1, 2, 4)
_LARGEST_ALIGNMENT = 64
"""Each entry is padded to its section's alignment, which above this wastes more than it saves."""


def merge_constants(job: Job) -> None:
    sections = job.sections
    pools: dict[tuple[object, ...], list[int]] = {}
    ids = sections.in_order(_mergeable(job))
    traits = (sections.slot, sections.flags, sections.entry_size, sections.alignment)
    for id, *key in zip(ids.tolist(), *(column[ids].tolist() for column in traits), strict=True):
        pools.setdefault(tuple(key), []).append(id)
    if not pools:
        return
    firsts = np.array([members[0] for members in pools.values()])
    homes = sections.append(len(pools), **sections.cells(firsts))
    parts = [
        _fill_pool(job, home, np.array(members))
        for home, members in zip(homes.tolist(), pools.values(), strict=True)
    ]
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    order = np.argsort(columns[0], kind="stable")
    Moves(job, *(column[order] for column in columns)).move_symbols(job)
    sections.live[ids] = False


def _mergeable(job: Job) -> Array:
    """A section stays whole unless it is plain which entry every reference means."""
    sections, symbols, relocations = job.sections, job.symbols, job.relocations
    is_fit = sections.live & sections.having(SectionFlag.MERGE) & (sections.size > 0)
    is_fit &= (sections.entry_size > 0) & (sections.size % sections.entry_size.clip(1) == 0)
    is_fit[relocations.section] = is_fit[job.unloaded.sections] = False
    # A PC-relative addend also holds the distance to the end of the instruction.
    rows = (job.is_kind(job.kinds_using("P")) & (job.cpu.counts_from_field_end)).nonzero()[0]
    targets = relocations.symbol[rows]
    targets = targets[job.by_symbol(is_fit, False)[targets]]
    is_fit[symbols.section[targets[symbols.kind[targets] == SymbolKind.SECTION]]] = False
    is_fit &= sections.alignment <= _LARGEST_ALIGNMENT
    ids = is_fit.nonzero()[0]
    ids = ids[~sections.having(SectionFlag.WRITE, ids)]
    data = np.frombuffer(sections.joined(ids), np.uint8)
    ends, steps = sections.start[ids] + sections.size[ids], sections.entry_size[ids]
    is_terminated = np.zeros(len(ids), np.bool_)
    for size in _CHARACTER_SIZES:
        rows = (steps == size).nonzero()[0]
        is_terminated[rows] = ~data[ends[rows, None] - np.arange(1, size + 1)].any(axis=1)
    return ids[is_terminated | ~sections.having(SectionFlag.STRINGS, ids)]


def _fill_pool(job: Job, home: int, ids: Array) -> tuple[Array, Array, Array, Array]:
    """Give `home` one copy of each entry of those sections. The result is as `Moves` takes it."""
    sections, alignment = job.sections, int(job.sections.alignment[home])
    data, step = b"".join(sections.contents(ids)), int(sections.entry_size[home])
    if SectionFlag.STRINGS in sections.flags[home]:
        ends = ((np.frombuffer(data, f"u{step}") == 0).nonzero()[0] + 1) * step
    else:
        ends = np.arange(step, len(data) + 1, step)
    sizes = np.diff(ends, prepend=0)
    starts = ends - sizes
    first_uses = first_equals(data, starts, sizes)
    is_kept = first_uses == np.arange(len(ends))
    kept_sizes, places = sizes[is_kept], np.empty(len(ends), np.int64)
    room = align_up(kept_sizes, alignment)
    places[is_kept] = room.cumsum() - room
    runs = np.column_stack([kept_sizes, room - kept_sizes]).ravel()
    is_filled = np.tile([True, False], len(room)).repeat(runs)
    pool = bytearray(len(is_filled))
    np.frombuffer(pool, np.uint8)[is_filled] = np.frombuffer(data, np.uint8)[is_kept.repeat(sizes)]
    sections.set_contents(home, pool)

    origins = sections.size[ids].cumsum() - sections.size[ids]
    counts = np.diff(starts.searchsorted(origins), append=len(starts))
    offsets = starts - origins.repeat(counts)
    return ids.repeat(counts), offsets, np.full(len(ends), home), places[first_uses]
