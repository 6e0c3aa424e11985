"""Which sections stay."""

from collections.abc import Iterable, Iterator

import numpy as np

from bfdpy.codec.arrays import Array
from bfdpy.link.job import Job
from bfdpy.link.tables import Relocations
from bfdpy.model.kinds import NO_ID, SectionFlag, SectionKind

_ALWAYS_KEPT = (SectionKind.INIT_ARRAY, SectionKind.FINI_ARRAY, SectionKind.NOTE)


def drop_unwanted(job: Job) -> None:
    """What asks to be left out of an image, and debug data if that is to be stripped."""
    sections = job.sections
    if job.options.kind != "object":
        sections.live &= ~sections.having(SectionFlag.EXCLUDE)
    if job.options.strip:
        sections.live &= sections.kind != SectionKind.DEBUG


def collect_garbage(job: Job, roots: Iterable[int]) -> None:
    """Keep the loaded sections that can be reached from the `roots`, which are symbols."""
    sections = job.sections
    is_root = sections.keep.copy()
    for kind in _ALWAYS_KEPT:
        is_root |= sections.kind == kind
    is_root &= sections.owner == NO_ID
    homes = job.symbols.section[list(roots)]
    starts = np.concatenate([is_root.nonzero()[0], homes[homes >= 0]])
    count = sections.count + len(job.groups)
    is_reached = _reachable(count, *_edges(job), starts[sections.live[starts]])
    sections.live &= is_reached[: sections.count] | ~sections.having(SectionFlag.ALLOC)


def _edges(job: Job) -> tuple[Array, Array]:
    """A group is a node after the sections, since its members stay or go together."""
    sections, relocations, homes = job.sections, job.relocations, job.symbols.section
    described = (sections.owner != NO_ID).nonzero()[0]
    grouped = (sections.group != NO_ID).nonzero()[0]
    nodes = sections.count + sections.group[grouped]
    pairs = [
        (relocations.section, homes[relocations.symbol]),
        (relocations.section, homes[relocations.subtrahend]),
        (sections.owner[described], described),
        (grouped, nodes),
        (nodes, grouped),
    ]
    sources, targets = (np.concatenate(side) for side in zip(*pairs, strict=True))
    is_live = np.concatenate([sections.live, np.ones(len(job.groups), np.bool_)])
    is_edge = (targets >= 0) & (sources != targets) & is_live[sources]
    return sources[is_edge], targets[is_edge]


def _reachable(count: int, sources: Array, targets: Array, starts: Array) -> Array:
    edges = np.sort(sources * count + targets)
    sources, targets = np.divmod(edges[np.diff(edges, prepend=-1) != 0], max(count, 1))
    bounds, neighbours = sources.searchsorted(np.arange(count + 1)).tolist(), targets.tolist()
    is_reached, pending = bytearray(count), starts.tolist()
    while pending:
        node = pending.pop()
        if not is_reached[node]:
            is_reached[node] = True
            pending += neighbours[bounds[node] : bounds[node + 1]]
    return np.frombuffer(is_reached, np.bool_)


def sweep(job: Job) -> None:
    """Drop what only describes a dropped section, and the relocations of all that is dropped."""
    sections, relocations = job.sections, job.relocations
    sections.live &= np.append(sections.live, True)[sections.owner]
    relocations.shrink(sections.live[relocations.section])
    _check_places(job, relocations.section, relocations.offset)


def unloaded_relocations(job: Job, is_wanted: Array) -> Iterator[Relocations]:
    for table in job.unloaded.batches(is_wanted):
        _check_places(job, table.section, table.offset)
        yield table


def _check_places(job: Job, ids: Array, offsets: Array) -> None:
    is_outside = offsets.view(np.uint64) > job.sections.size.view(np.uint64)[ids]
    for row in is_outside.nonzero()[0][:1]:
        job.errors.append(f"{job.describe(ids[row], offsets[row])}: a relocation lies outside it")
        job.check()
