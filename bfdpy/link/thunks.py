"""Thunks: for branches that cannot reach their target, or cannot change instruction set."""

import numpy as np

from bfdpy.arch.linking import Branch
from bfdpy.codec.arrays import Array, groups
from bfdpy.link.job import Job
from bfdpy.link.slots import add_stubs
from bfdpy.model.kinds import NO_ID, UNDEFINED, SectionKind


def add_thunks(job: Job) -> bool:
    """Tells whether there were any, in which case everything has to be placed again."""
    count = job.sections.count
    for kind, branch in job.cpu.branches.items():
        rows = _stranded(job, kind, branch)
        sections, table = job.sections, job.relocations
        places = sections.address[table.section[rows]] + table.offset[rows]
        # Callers that are near each other share thunks.
        zones = places // (_reach(job, kind) // 4) * len(job.outputs)
        for _, within in groups(zones + sections.output[table.section[rows]]):
            _add_thunks(job, kind, branch, rows[within])
    return job.sections.count > count


def _reach(job: Job, kind: str) -> int:
    limits = job.arch.howto(kind).range
    assert limits
    return limits.high


def _stranded(job: Job, kind: str, branch: Branch) -> Array:
    table, symbols = job.relocations, job.symbols
    rows = (table.howto == job.arch.howto_index[kind]).nonzero()[0]
    rows = rows[symbols.section[table.symbol[rows]] != UNDEFINED]
    targets = job.symbol_addresses()[table.symbol[rows]]
    places = job.sections.address[table.section[rows]] + table.offset[rows]
    distances = (targets + table.addend[rows] - places).astype(f"i{job.arch.bits // 8}")
    is_stranded = np.abs(distances.astype(np.int64)) > _reach(job, kind) - branch.thunk.alignment
    if branch.stays_in_set:
        is_stranded |= job.are_functions(table.symbol[rows]) & (targets & 1 != branch.thunk.tag)
    return rows[is_stranded]  # type: ignore[no-any-return]


def _add_thunks(job: Job, kind: str, branch: Branch, rows: Array) -> None:
    table, symbols = job.relocations, job.symbols
    island = add_island(job, table.section[rows[0]], table.offset[rows[0]], kind)
    wishes = np.stack([table.symbol[rows], table.addend[rows] - branch.addend])
    (targets, addends), which = np.unique(wishes, axis=1, return_inverse=True)
    # A label that is no function is in the caller's own instruction set.
    is_plain = ~job.are_functions(targets) & (symbols.offset[targets] & 1 == 0)
    names = [f"__thunk_{job.symbol_name(target)}" for target in targets.tolist()]
    addends = addends + is_plain * branch.thunk.tag
    thunks = add_stubs(job, island, branch.thunk, targets, names, addends)
    table.symbol[rows], table.addend[rows] = thunks[which.ravel()], branch.addend


def add_island(job: Job, caller: int, offset: int, kind: str) -> int:
    """An empty section of code, which a branch of that kind can reach from that place."""
    sections = job.sections
    neighbour, rank = _site(job, caller, offset, _reach(job, kind))
    traits = {column: getattr(sections, column)[neighbour] for column in ("file", "slot", "flags")}
    return job.add_section(sections.name[neighbour], SectionKind.CODE, 0, rank=rank, **traits)


def _site(job: Job, caller: int, offset: int, reach: int) -> tuple[int, float]:
    """A section to put thunks by, and their rank.

    The end of the caller's slot is best, since code such as .init runs from one section on into
    the next. Failing that, it is the nearer end of the caller's section.
    """
    sections = job.sections
    assert sections.output[caller] != NO_ID
    members = job.outputs[sections.output[caller]].members
    last = members[sections.slot[members] == sections.slot[caller]][-1]
    end = sections.address[last] + sections.size[last]
    if end - (sections.address[caller] + offset) < reach // 2:
        return last, sections.rank[last]
    is_early = offset < sections.size[caller] // 2 and sections.size[caller] > reach // 2
    return caller, sections.rank[caller] - is_early / 2
