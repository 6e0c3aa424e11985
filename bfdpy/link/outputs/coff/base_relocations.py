"""The places that the loader adjusts when it moves an image."""

import numpy as np

from bfdpy.backends.pe import constants as c
from bfdpy.backends.pe.fixups import encode_base_relocations
from bfdpy.link import diagnostics
from bfdpy.link.job import Job
from bfdpy.link.tables import PLACED
from bfdpy.model.kinds import NO_ID, SectionKind

NAME = ".reloc"
_POINTERS = ("abs64", "got_slot")


class BaseRelocations:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.section = job.add_section(NAME, SectionKind.RODATA, 0, alignment=4)

    def settle(self, base: int) -> bool:
        """Tells whether the table's size has changed."""
        job, table, symbols = self.job, self.job.relocations, self.job.symbols
        is_inside = (symbols.section >= 0) | (symbols.section == PLACED) & (symbols.output != NO_ID)
        moves = is_inside[table.symbol]
        narrow = [row.kind for row in job.arch.howtos if row.kind.startswith("abs")]
        rows = (moves & job.is_kind(set(narrow) - set(_POINTERS))).nonzero()[0]
        diagnostics.report_references(
            job,
            rows,
            "the address of {} does not fit its field once the image moves: compile with -fPIC,"
            " or link at a fixed address (pie=False, --disable-reloc-section)",
        )
        job.check()
        rows = (moves & job.is_kind(_POINTERS)).nonzero()[0]
        rvas = np.sort(job.sections.address[table.section[rows]] + table.offset[rows]) - base
        size = job.sections.size[self.section]
        data = encode_base_relocations(rvas, np.full(len(rvas), c.REL_BASED_DIR64))
        job.sections.set_contents(self.section, data)
        return bool(len(data) != size)
