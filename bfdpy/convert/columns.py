"""A draft's symbols and relocations."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Self

import numpy as np

from bfdpy.codec.arrays import Array


class Members:
    """A column of an enumeration's members. It holds their positions, which compare quickly."""

    def __init__(self, choices: Sequence[StrEnum], codes: Array) -> None:
        self.choices, self.codes = choices, codes

    @classmethod
    def of(cls, enumeration: type[StrEnum], cells: Sequence[StrEnum]) -> Self:
        codes = {member: code for code, member in enumerate(enumeration)}
        return cls(tuple(codes), np.frombuffer(bytearray(map(codes.__getitem__, cells)), np.uint8))

    def __eq__(self, member: Any) -> Any:
        return self.codes == self.choices.index(member)

    def __ne__(self, member: Any) -> Any:
        return self.codes != self.choices.index(member)

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(self.choices, self.codes[rows])

    def __setitem__(self, rows: Any, member: StrEnum) -> None:
        self.codes[rows] = self.choices.index(member)

    def among(self, *members: StrEnum) -> Array:
        return np.array([choice in members for choice in self.choices]).take(self.codes)

    def extended(self, count: int, member: StrEnum) -> Self:
        return type(self)(self.choices, _extended(self.codes, count, self.choices.index(member)))

    def tolist(self) -> list[StrEnum]:
        return list(map(self.choices.__getitem__, self.codes.tolist()))


def _extended(old: Array, count: int, cells: Any) -> Array:
    new = np.empty(count, old.dtype)
    new[:] = np.array(cells, object) if old.dtype == object else cells
    return np.concatenate([old, new])


class Columns:
    def append(self, count: int, **cells: Any) -> Array:
        """Add rows, given a column or one value for every attribute. Returns their ids."""
        first = len(self)
        for name, old in vars(self).items() if count else ():
            extend = Members.extended if isinstance(old, Members) else _extended
            setattr(self, name, extend(old, count, cells[name]))
        return np.arange(first, first + count)

    def select(self, rows: Array) -> Self:
        return type(self)(**{name: column[rows] for name, column in vars(self).items()})

    def keep(self, rows: Array) -> None:
        """One column at a time, so that each can take the memory of the one before."""
        for name in vars(self):
            setattr(self, name, getattr(self, name)[rows])

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))


@dataclass
class SymbolColumns(Columns):
    name: Array
    section: Array
    offset: Array
    size: Array
    binding: Members
    kind: Members
    visibility: Members
    alignment: Array
    is_kept: Array
    """Whether it is written even if nothing refers to it."""


@dataclass
class RelocationColumns(Columns):
    """`howto` and `subtrahend` are narrow, since they seldom index anything."""

    section: Array
    offset: Array
    symbol: Array
    howto: Array
    addend: Array
    subtrahend: Array
