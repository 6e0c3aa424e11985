"""What only a format can say about one of its files, for the reports in `bfdpy.report`.

The defaults serve a format that has no headers of its own.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bfdpy.codec.arrays import Array
from bfdpy.model.kinds import ZERO_FILLED, Binding, SectionFlag

if TYPE_CHECKING:
    from bfdpy.model.native import NativeFile

Fields = dict[str, Any]


class NmTable(NamedTuple):
    """The symbols as nm sees them, a cell for each."""

    names: list[str]
    values: Array
    sizes: Array
    letters: Array
    is_global: Array
    is_undefined: Array
    is_special: Array
    """Debug, section, file and mapping symbols, which nm shows only on request."""
    details: Callable[[Array], list[str]] = lambda rows: []
    """What to print before the names of rows of the class "-"."""
    aliases: Mapping[int, str] = {}
    """For a few rows, the name that they stand for."""


class Span(NamedTuple):
    name: str
    offset: int
    size: int


class Inspector:
    bares_undefined = False
    """Whether the platform's `nm -u` prints names alone."""

    def __init__(self, file: "NativeFile") -> None:
        self.file: Any = file

    def facts(self) -> Fields:
        """The few things that a summary should add to the model's."""
        return {}

    def headers(self) -> Iterator[tuple[str, list[Fields]]]:
        """Each kind of record, with its fields under the specification's names."""
        return iter(())

    def spans(self) -> Iterable[Span]:
        """The headers and tables that no section holds, as the file was opened."""
        return ()

    def faults(self) -> Iterable[str]:
        """The rules of the format that the file, as it was opened, breaks."""
        return ()

    def totals(self) -> dict[str, int]:
        """The columns of the platform's `size`. GNU's counts whatever is read-only as text."""
        sections, totals = self.file.section_table, {"text": 0, "data": 0, "bss": 0}
        for id in sections.ids:
            flags = sections.flags[id]
            if SectionFlag.ALLOC in flags:
                is_text = SectionFlag.EXECUTE in flags or SectionFlag.WRITE not in flags
                column = (
                    "text" if is_text else "bss" if sections.kind[id] in ZERO_FILLED else "data"
                )
                totals[column] += sections.size[id]
        return totals

    @property
    def nm_digits(self) -> int:
        """How wide nm writes a number."""
        return int(self.file.arch.bits // 4)

    def nm_table(self, dynamic: bool) -> NmTable:
        """Without rules for classes, a symbol is only known to be defined or not."""
        symbols = self.file.dynamic_symbol_table if dynamic else self.file.symbol_table
        ids = symbols.id_array()
        is_undefined = ~symbols.array("is_defined")[ids]
        return NmTable(
            symbols.array("name")[ids].tolist(),
            symbols.array("address")[ids],
            symbols.array("size")[ids],
            np.where(is_undefined, "U", "?"),
            symbols.array("binding")[ids] != Binding.LOCAL,
            is_undefined,
            np.zeros(len(ids), bool),
        )


def first_fitting(rules: Sequence[tuple[Array, Any]], otherwise: Array) -> Array:
    """For each symbol, what the first rule to hold for it gives. `np.select` is slow to start."""
    found = otherwise.copy()
    for holds, choice in reversed(rules):
        np.copyto(found, choice, where=holds)
    return found


def capitalised(letters: Array, chosen: Array) -> Array:
    """nm writes the class of a global symbol as a capital."""
    codes = letters.astype("U1").view(np.uint32)
    is_small = chosen & (codes >= ord("a"))
    capitals: Array = (codes - is_small * np.uint32(ord("a") - ord("A"))).view("U1")
    return capitals


def records_of(rows: Array) -> list[Fields]:
    return [dict(zip(rows.dtype.names or (), row, strict=True)) for row in rows.tolist()]


def names_of(constants: object, prefix: str) -> dict[int, str]:
    """The numbers that a module defines under one prefix."""
    found = reversed(vars(constants).items())
    return {value: name for name, value in found if name.startswith(prefix)}
