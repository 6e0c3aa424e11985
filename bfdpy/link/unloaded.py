"""The relocations of sections that are not loaded.

Debug data has most of a job's, and no decision depends on them. So they stay in their files until
they are applied, and are then read a batch at a time.
"""

from collections.abc import Callable, Iterable, Iterator

from bfdpy.codec.arrays import Array
from bfdpy.link.tables import Relocations


class Unloaded:
    def __init__(self, sections: Array, read: Callable[[Array], Iterable[Relocations]]) -> None:
        self.sections, self._read = sections, read
        """The ids of those that have any."""
        self.changes: list[Callable[[Relocations], None]] = []
        """What the passes have done to the other relocations meanwhile."""

    def batches(self, is_wanted: Array) -> Iterator[Relocations]:
        """`is_wanted` is a mask of the job's sections."""
        for table in self._read(self.sections[is_wanted[self.sections]]):
            for change in self.changes:
                change(table)
            yield table
