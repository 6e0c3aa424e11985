"""Sections that come from another format than the output's."""

from collections.abc import Mapping

import numpy as np

from bfdpy.codec.arrays import Array
from bfdpy.link.job import Job
from bfdpy.model.kinds import SectionFlag, SectionKind

_USUAL_NAMES = ("__", ".text", ".data", ".rdata", ".rodata", ".bss", ".CRT$X")


def is_native(job: Job, format: str) -> Array:
    """For each object."""
    return np.array([each.binary.format == format for each in job.objects], np.bool_)


def adopt(job: Job, format: str, names: Mapping[SectionKind, str]) -> Array:
    """Give them this format's `names`, and tell their ids.

    Other formats' unwind and debug data would mean nothing, and are left out.
    """
    sections = job.sections
    ids = (sections.live & ~np.append(is_native(job, format), True)[sections.file]).nonzero()[0]
    ordered = ids[np.array(["$" in name for name in sections.name[ids]], np.bool_)]
    sections.rank[sorted(ordered, key=sections.name.__getitem__)] = sections.rank[ordered]
    for id in ids.tolist():
        name, kind = sections.name[id], sections.kind[id]
        if SectionFlag.TLS in sections.flags[id]:
            job.errors.append(f"{job.describe(id)}: {format} cannot take these thread-locals")
        elif kind in names:
            is_usual = name.startswith(_USUAL_NAMES)
            sections.name[id] = names[kind] if is_usual else name.partition("$")[0]
        elif kind in (SectionKind.INIT_ARRAY, SectionKind.FINI_ARRAY):
            job.errors.append(f"{job.describe(id)}: {format} would not run these functions")
        else:
            sections.live[id] = False
    return ids  # type: ignore[no-any-return]
