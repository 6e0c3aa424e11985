"""What each relocation asks of an image that may move, or whose symbols may be in another."""

import numpy as np

from bfdpy.codec.arrays import Array
from bfdpy.link.diagnostics import report_references
from bfdpy.link.job import Job
from bfdpy.link.tables import IMPORTED, PLACED
from bfdpy.model.kinds import NO_ID, UNDEFINED, SectionFlag

_ADVICE = "; recompile with -fPIC"


class References:
    """Masks over the job's symbols and relocations, as they are at each call."""

    def __init__(self, job: Job, replaceable: Array) -> None:
        self.job, self.replaceable = job, replaceable
        self.is_library = job.options.kind == "library"
        self.may_move = self.is_library or bool(job.options.pie)
        self.product = "a shared library" if self.is_library else "a position-independent program"

    def preemptible_symbols(self) -> Array:
        """Those whose address only the loader knows."""
        is_preemptible: Array = self.job.symbols.section == IMPORTED
        is_preemptible[self.replaceable] = True
        return is_preemptible

    def moving_symbols(self) -> Array:
        """Those that move with the image. For a script's, this is known only after a placement."""
        job, symbols = self.job, self.job.symbols
        is_inside = job.by_symbol(job.sections.live & job.sections.having(SectionFlag.ALLOC), False)
        is_placed = (symbols.section == PLACED) & (symbols.output != NO_ID)
        return (is_inside | is_placed) & self.may_move  # type: ignore[no-any-return]

    def preemptible(self) -> Array:
        return self.preemptible_symbols()[self.job.relocations.symbol]

    def pointers(self) -> Array:
        """Whole addresses in places that the loader may write to."""
        job = self.job
        is_writable = job.sections.having(SectionFlag.WRITE) | job.options.text_relocations
        return job.is_kind(["abs64"]) & is_writable[job.relocations.section]

    def calls(self) -> Array:
        return self.job.is_kind(self.job.kinds_using("L"))

    def direct(self) -> Array:
        """Those that need the address of a preemptible symbol now."""
        job = self.job
        is_address = job.is_kind(set(job.kinds_using("S")) - set(job.kinds_using("TP", "DTP")))
        return is_address & self.preemptible() & ~self.pointers()

    def refuse(self, is_faulty: Array, problem: str) -> None:
        report_references(self.job, is_faulty.nonzero()[0], problem + _ADVICE)

    def check_thread_locals(self) -> None:
        job = self.job
        is_imported = (job.symbols.section == IMPORTED)[job.relocations.symbol]
        is_offset = job.is_kind(job.kinds_using("TP", "DTP"))
        self.refuse(
            is_offset & is_imported, "the thread-local {} is used as if it were this image's"
        )
        self.refuse(
            job.is_kind(job.kinds_using("TP")) & ~is_imported & self.is_library,
            "the thread-local {} is used as if it were a program's, not a shared library's",
        )

    def check_positions(self) -> None:
        """Nothing that the loader leaves alone may depend on where the image is loaded."""
        if not self.may_move:
            return
        job, targets = self.job, self.job.relocations.symbol
        is_moving = self.moving_symbols()[targets]
        is_absolute = job.is_kind(row.kind for row in job.arch.howtos if row.kind.startswith("abs"))
        self.refuse(
            is_absolute & is_moving & ~self.pointers(),
            f"the absolute address of {{}} is used, which {self.product} does not have",
        )
        distances = set(job.kinds_using("S", "L")) & set(job.kinds_using("P", "GOT"))
        places = job.symbols.section[targets]
        is_fixed = (places < 0) & (places != IMPORTED) & ~is_moving
        # A call of an absent function is never reached.
        is_fixed &= np.where(places == UNDEFINED, ~self.calls(), True)
        self.refuse(
            job.is_kind(distances) & is_fixed,
            f"the distance to {{}} is used, which has a fixed address while {self.product} moves",
        )
