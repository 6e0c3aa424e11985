"""Why relocations could not be applied."""

from collections.abc import Sequence
from typing import NamedTuple

from bfdpy.errors import RelocationError
from bfdpy.reloc.howto import Range

_SHOWN = 10


class Site(NamedTuple):
    """One relocation, in the words of its file."""

    type: str
    place: str
    symbol: str | None

    def __str__(self) -> str:
        against = "" if self.symbol is None else f" against {self.symbol!r}"
        return f"{self.type} at {self.place}{against}"


class Misfit(NamedTuple):
    """A value that its field cannot hold."""

    row: int
    site: Site
    value: int
    range: Range | None
    alignment: int

    def __str__(self) -> str:
        if self.range and not self.range.low <= self.value <= self.range.high:
            problem = f"is outside the range {self.range.low:#x} to {self.range.high:#x}"
        else:
            problem = f"is not a multiple of {self.alignment}"
        return f"{self.site}: the value {self.value:#x} ({self.value}) {problem}"


class MisfitError(RelocationError):
    """The message has the first few misfits of a job, and `misfits` every one, in row order."""

    def __init__(self, misfits: Sequence[Misfit]) -> None:
        super().__init__(misfits)
        self.misfits = misfits

    def __str__(self) -> str:
        lines = [str(misfit) for misfit in self.misfits[:_SHOWN]]
        if len(self.misfits) > _SHOWN:
            lines.append(f"and {len(self.misfits) - _SHOWN} more")
        return "\n".join(lines)
