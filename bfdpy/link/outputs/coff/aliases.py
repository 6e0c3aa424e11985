"""Names that stand for other symbols."""

from collections.abc import Mapping

import numpy as np

from bfdpy.backends.pe.object import ObjectFile
from bfdpy.link.job import Job
from bfdpy.model.kinds import ABSOLUTE, NO_ID, Binding


def weak_defaults(file: ObjectFile) -> dict[str, str]:
    """The name that each weak external falls back on, where that is a global with a place."""
    if not file.symbol_records.has_weak:
        return {}
    table = file.symbol_table
    defaults = table.array("default")
    pairs = ((id, defaults[id]) for id in (defaults != NO_ID).nonzero()[0].tolist())
    return {
        table.name[id]: table.name[default]
        for id, default in pairs
        if table.section[default] != ABSOLUTE and table.binding[default] != Binding.LOCAL
    }


def follow(job: Job, alternates: Mapping[str, str]) -> None:
    """Give each undefined name the meaning of its alternate, or of that one's alternate."""
    meanings = {}
    for name in job.undefined_names():
        target, seen = name, set()
        while target in alternates and target not in seen and not job.is_defined(target):
            seen.add(target)
            target = alternates[target]
        if seen and target in job.globals:
            meanings[name] = job.globals[target]
    redirect(job, meanings)


def redirect(job: Job, meanings: Mapping[str, int]) -> None:
    """Make those names, and the references to them, mean other symbols."""
    if not meanings:
        return
    ids = np.arange(job.symbols.count)
    ids[[job.globals[name] for name in meanings]] = list(meanings.values())
    job.globals.update(meanings)
    for table in (job.relocations, *job.unloaded_relocations):
        table.symbol = ids[table.symbol]
