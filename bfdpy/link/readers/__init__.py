"""The columns of many objects, joined. Ids in them are still each object's own."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from bfdpy.codec.arrays import Array

Cells = dict[str, Array]


class Globals(NamedTuple):
    """One object's symbols that are not local: all that choosing archive members needs."""

    ids: Sequence[int]
    names: list[str]
    is_defined: list[bool]
    is_weak: list[bool]


class Reader(Protocol):
    """The counts are by object, and include rows that are not items."""

    section_counts: Array
    symbol_counts: Array
    relocation_counts: Array

    def sections(self) -> Cells:
        """Those of the model, with "is_listed"."""

    def symbols(self) -> Cells:
        """Those of the model but "binding". Rows that are not items have no name."""

    def relocations(self, files: slice) -> Cells: ...
