"""The columns of many objects, joined. Ids in them are still each object's own."""

from collections.abc import Iterable, Sequence
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import NamedTuple, Protocol

import numpy as np

from bfdpy.codec.arrays import Array
from bfdpy.model.kinds import Selection

Cells = dict[str, Array]
GroupRow = tuple[str, Selection, int]
"""A group's name, selection and symbol."""

_BULK_FORMATS = ("elf", "coff")


@cache
def bulk_module(format: str) -> ModuleType | None:
    """It has `globals_of(binary) -> Globals | None` and `BulkReader(binaries) -> Reader`."""
    return import_module(f"bfdpy.link.readers.{format}") if format in _BULK_FORMATS else None


class UnusualError(Exception):
    """These objects are for the model to read."""


def require(condition: object) -> None:
    if not np.all(condition):  # type: ignore[call-overload]
        raise UnusualError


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

    def groups(self, file: int) -> Iterable[GroupRow]: ...

    def symbols(self) -> Cells:
        """Those of the model but "binding". Rows that are not items have no name."""

    def relocations(self, files: slice) -> Cells: ...
