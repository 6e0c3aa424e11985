"""Names that stand for other symbols."""

from collections.abc import Mapping

import numpy as np

from bfdpy.link.job import Job
from bfdpy.model.kinds import Binding


def follow(job: Job, alternates: Mapping[str, str]) -> None:
    """Give each undefined name the meaning of its alternate, or of that one's alternate."""
    meanings, bindings = {}, job.symbols.binding
    for name in job.undefined_names():
        target, seen = name, set()
        while target in alternates and target not in seen and not job.is_defined(target):
            seen.add(target)
            target = alternates[target]
        if seen and target in job.globals:
            meanings[name] = id = job.globals[target]
            if not job.is_defined(target) and bindings[job.globals[name]] == Binding.GLOBAL:
                bindings[id] = Binding.GLOBAL  # Or its absence would go unreported.
    redirect(job, meanings)


def redirect(job: Job, meanings: Mapping[str, int]) -> None:
    """Make those names, and the references to them, mean other symbols."""
    if not meanings:
        return
    ids = np.arange(job.symbols.count)
    ids[[job.globals[name] for name in meanings]] = list(meanings.values())
    for name, id in meanings.items():
        job.globals[name] = id
    job.redirect(ids)


def refuse_lost(job: Job, alternates: Mapping[str, str]) -> None:
    """A relocatable output could not say what such a name stands for."""
    for name in (name for name in alternates if not job.is_defined(name)):
        job.errors.append(f"cannot keep the weak alias {name} of {alternates[name]} in an object")
    job.check()
