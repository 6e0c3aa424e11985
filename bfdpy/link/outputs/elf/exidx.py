"""ARM's unwind index: EHABI, section 6, "The index table".

An entry covers all code up to the next one, so code without any needs one that says so.
"""

import numpy as np

from bfdpy.codec.arrays import words
from bfdpy.link.job import Job
from bfdpy.link.liveness import sweep
from bfdpy.model.kinds import NO_ID, SectionFlag

NAME = ".ARM.exidx"
_ENTRY_SIZE, _WORD = 8, 4
_CANNOT_UNWIND, _IS_INLINE = 1, 1 << 31


def complete_index(job: Job) -> bool:
    """Add the missing entries, and drop tables that only repeat the entry before them."""
    sections = job.sections
    tables = sections.named(NAME)
    tables = tables[sections.owner[tables] != NO_ID]
    table_of = dict(zip(sections.owner[tables].tolist(), tables.tolist(), strict=True))
    code = (sections.live & sections.having(SectionFlag.EXECUTE) & (sections.size > 0)).nonzero()[0]
    if not (table_of and len(code)):
        return False
    code = code[np.argsort(sections.address[code], kind="stable")]
    previous, uncovered = None, []
    for id in code.tolist():
        actions = _actions(job, table_of[id]) if id in table_of else [_CANNOT_UNWIND]
        if previous is not None and set(actions) <= {previous}:
            if id in table_of:
                sections.live[table_of[id]] = False
        elif id not in table_of:
            uncovered.append(id)
        previous = actions[-1] if actions else previous
    owners = np.array([*uncovered, code[-1]])
    cells = sections.cells(tables[:1].repeat(len(owners))) | {"owner": owners}
    entry = bytes(_WORD) + _CANNOT_UNWIND.to_bytes(_WORD, job.arch.byteorder)
    new = {"buffer": entry, "start": 0, "size": _ENTRY_SIZE, "live": True}
    job.relocations.append(
        len(owners),
        section=sections.append(len(owners), **(cells | new)),
        symbol=job.anchors(owners),
        addend=[0] * len(uncovered) + [sections.size[code[-1]]],  # The last one ends the code.
        howto=job.arch.howto_index["prel31"],
    )
    sweep(job)
    return True


def _actions(job: Job, table: int) -> list[int | None]:
    """Each entry's second word, or None where that points to more."""
    (data,) = job.sections.contents([table])
    stored = words(data, _WORD, job.arch.byteorder)[_WORD::_ENTRY_SIZE].tolist()
    return [word if word == _CANNOT_UNWIND or word & _IS_INLINE else None for word in stored]
