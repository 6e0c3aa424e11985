"""The places that the loader adjusts when it moves an image."""

import numpy as np

from bfdpy.backends.pe import constants as c
from bfdpy.backends.pe.fixups import encode_base_relocations
from bfdpy.codec.arrays import Array
from bfdpy.link import diagnostics
from bfdpy.link.job import Job
from bfdpy.link.tables import PLACED
from bfdpy.model.kinds import ABSOLUTE, NO_ID, UNDEFINED, SectionKind

NAME = ".reloc"
_POINTERS = ("abs64", "got_slot")
_REMEDY = (
    " when the image moves: use a pointer (-fPIC), or link at a fixed address"
    " (pie=False, --disable-reloc-section)"
)


def reach_fixed_addresses(job: Job) -> Array:
    """For each relocation, whether it holds the distance to an absolute symbol."""
    is_absolute = job.symbols.section[job.relocations.symbol] == ABSOLUTE
    return is_absolute & job.is_kind(job.kinds_using("P"))  # type: ignore[no-any-return]


class BaseRelocations:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.section = job.add_section(NAME, SectionKind.RODATA, 0, alignment=4)

    def settle(self, base: int) -> bool:
        """Tells whether the table's size has changed."""
        job, table, symbols = self.job, self.job.relocations, self.job.symbols
        is_inside = (symbols.section >= 0) | (symbols.section == PLACED) & (symbols.output != NO_ID)
        moves = is_inside[table.symbol]
        self._check(moves)
        rows = (moves & job.is_kind(_POINTERS)).nonzero()[0]
        rvas = np.sort(job.sections.address[table.section[rows]] + table.offset[rows]) - base
        size = job.sections.size[self.section]
        data = encode_base_relocations(rvas, np.full(len(rvas), c.REL_BASED_DIR64))
        job.sections.set_contents(self.section, data)
        return bool(len(data) != size)

    def _check(self, moves: Array) -> None:
        """The loader adjusts only whole pointers."""
        job = self.job
        narrow = {row.kind for row in job.arch.howtos if row.kind.startswith("abs")} - {*_POINTERS}
        is_fixed = ~moves & (job.symbols.section[job.relocations.symbol] != UNDEFINED)
        faults = {
            "the address of {} does not fit its field": moves & job.is_kind(narrow),
            "the distance to the fixed address of {} changes": is_fixed
            & job.is_kind(job.kinds_using("P")),
        }
        for problem, is_faulty in faults.items():
            diagnostics.report_references(job, is_faulty.nonzero()[0], problem + _REMEDY)
        job.check()
