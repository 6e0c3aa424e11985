"""Which sections share a fate, where compilers leave that unsaid."""

import numpy as np

from bfdpy.link.job import Job
from bfdpy.link.tables import NO_SYMBOL
from bfdpy.model.kinds import NO_ID, Binding, SectionKind, Selection


def ease_selections(job: Job) -> None:
    """A local name cannot clash, and GCC asks for equal sizes where Clang pads differently."""
    lax = {group.name for group in job.groups if group.selection == Selection.ANY}
    bindings = job.symbols.binding
    for id, group in enumerate(job.groups):
        if group.symbol != NO_SYMBOL and bindings[group.symbol] == Binding.LOCAL:
            job.groups[id] = group._replace(selection=Selection.ALL)
        elif group.selection == Selection.SAME_SIZE and group.name in lax:
            job.groups[id] = group._replace(selection=Selection.ANY)


def tie_unwind_data(job: Job, entry_size: int) -> None:
    """GCC makes a function's .pdata and .xdata groups of their own, or none at all."""
    sections, table = job.sections, job.relocations
    ids = sections.named(".pdata")
    sections.keep[ids], sections.alignment[ids] = True, np.minimum(sections.alignment[ids], 4)
    for id in ids[sections.size[ids] % entry_size != 0]:
        job.errors.append(f"{job.describe(id)}: its size is no multiple of {entry_size}")
    rows = np.isin(table.section, ids).nonzero()[0]
    sources, targets = table.section[rows], job.symbols.section[table.symbol[rows]]
    is_start = table.offset[rows] % entry_size == 0
    described, functions = sources[is_start], np.maximum(targets[is_start], NO_ID)
    sections.owner[described] = functions
    sections.owner[described[sections.owner[described] != functions]] = NO_ID

    is_tied = (sections.owner[sources] != NO_ID) & (targets >= 0)
    sources, targets = sources[is_tied], targets[is_tied]
    has_own_group = np.array([group.symbol == NO_SYMBOL for group in job.groups] + [False])
    is_info = (sections.kind[targets] == SectionKind.UNWIND) & has_own_group[
        sections.group[targets]
    ]
    sections.group[targets[is_info]] = sections.group[sections.owner[sources[is_info]]]
    sections.group[sources] = sections.group[sections.owner[sources]]


def forget_dropped_labels(job: Job) -> None:
    """GCC puts an inline function's jump table in plain .rdata, which outlives the function."""
    sections, table = job.sections, job.relocations
    is_dropped = job.by_symbol(~sections.live & (sections.group != NO_ID), False)
    rows = is_dropped[table.symbol].nonzero()[0]
    is_label = job.symbols.binding[table.symbol[rows]] == Binding.LOCAL
    is_kept = np.ones(table.count, np.bool_)
    is_kept[rows[is_label & (sections.kind[table.section[rows]] == SectionKind.RODATA)]] = False
    job.relocations = table.where(is_kept)


def weaken_defaults(job: Job) -> None:
    """Assemblers make up a global name for a weak definition, and may do so twice."""
    symbols = job.symbols
    ids = ((symbols.binding == Binding.GLOBAL) & (symbols.section >= 0)).nonzero()[0]
    is_default = [name.startswith(".weak.") for name in symbols.name[ids].tolist()]
    symbols.binding[ids[np.array(is_default, np.bool_)]] = Binding.WEAK
