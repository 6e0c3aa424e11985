"""The sections, symbols and relocations of a whole link, as columns. An id is a row number."""

from collections.abc import Iterator, Sequence
from itertools import repeat
from operator import contains
from typing import Any, ClassVar, Self

import numpy as np

from bfdpy.codec.arrays import Array, Buffer, starting
from bfdpy.codec.file import LargeFile
from bfdpy.model.kinds import (
    NO_ID,
    UNDEFINED,
    Binding,
    SectionFlag,
    SectionKind,
    SymbolKind,
    Visibility,
)

# What a symbol's "section" may hold, beside the model's UNDEFINED, ABSOLUTE and COMMON.
IMPORTED = -4
PLACED = -5
"""The layout gives it an address, which its "offset" holds."""

NO_SYMBOL = 0
"""The row that a relocation without a symbol refers to. Its address is 0."""


class Columns:
    """Numbers are int64, in which addresses wrap. Names and enumerations are object arrays."""

    defaults: ClassVar[dict[str, Any]]

    def __init__(self, count: int = 0, **given: Any) -> None:
        """A column is given as an array, a list, or one value for every row."""
        self.count = count
        self._room: dict[str, Array] = {}
        for name, default in self.defaults.items():
            setattr(self, name, _column(given.pop(name, default), count, default))
        assert not given

    def append(self, count: int = 1, **given: Any) -> Array:
        """Add rows, and give their ids. Every column becomes a new array."""
        start, self.count = self.count, self.count + count
        for name, default in self.defaults.items():
            old = getattr(self, name)
            room = self._room.get(name)
            if room is None or old.base is not room or len(room) < self.count:
                room = self._new_room(name, old.dtype)
                room[:start] = old
            room[start : self.count] = _column(given.pop(name, default), count, default)
            setattr(self, name, room[: self.count])
        assert not given
        return np.arange(start, self.count)

    def mask(self, ids: Array | Sequence[int]) -> Array:
        """For each row, whether it is one of these."""
        found = np.zeros(self.count, np.bool_)
        found[ids] = True
        return found

    def cells(self, rows: Array) -> dict[str, Array]:
        return {name: getattr(self, name).take(rows) for name in self.defaults}

    def take(self, rows: Array) -> Self:
        """A table of those rows, given by id."""
        return type(self)(len(rows), **self.cells(rows))

    def where(self, is_kept: Array) -> Self:
        return self if is_kept.all() else self.take(is_kept.nonzero()[0])

    def shrink(self, is_kept: Array) -> None:
        """As `where`, but in place."""
        if not is_kept.all():
            self.count = int(np.count_nonzero(is_kept))
            for name in self.defaults:
                column = getattr(self, name)
                column[: self.count] = column[is_kept]
                setattr(self, name, column[: self.count])

    @classmethod
    def concatenated(cls, tables: Sequence[Self]) -> Self:
        whole = cls()
        whole.count = sum(table.count for table in tables)
        for name in cls.defaults:
            parts = [getattr(table, name) for table in tables]
            room = whole._new_room(name, parts[0].dtype)
            setattr(whole, name, np.concatenate(parts, out=room[: whole.count]))
        return whole

    def _new_room(self, name: str, dtype: np.dtype[Any]) -> Array:
        room = self._room[name] = np.empty(self.count + self.count // 4, dtype)
        return room


def _column(cells: Any, count: int, default: Any) -> Array:
    dtype = np.dtype(type(default) if type(default) in (bool, float) else object)
    dtype = np.dtype(np.int64) if type(default) is int else dtype
    if isinstance(cells, np.ndarray):
        return cells.astype(dtype, copy=False)
    if isinstance(cells, list):
        return np.fromiter(cells, dtype, count)
    if isinstance(cells, int) and cells == 0:
        return np.zeros(count, dtype)  # It takes no memory until it is written to.
    column = np.empty(count, dtype)
    column.fill(cells)
    return column


def spans(buffers: Array, starts: Array, sizes: Array) -> Iterator[Buffer]:
    for buffer, start, size in zip(buffers.tolist(), starts.tolist(), sizes.tolist(), strict=True):
        if isinstance(buffer, LargeFile):
            yield buffer.read(start, size)
        else:
            yield bytes(size) if buffer is None else memoryview(buffer)[start : start + size]


class Sections(Columns):
    """Input sections, the pieces that they are cut into, and those that the linker makes."""

    name: Array
    file: Array
    """An index into `Job.objects`, or NO_ID for what the linker makes."""
    native_id: Array
    """The id in that file's own table."""
    kind: Array
    flags: Array
    size: Array
    alignment: Array
    entry_size: Array
    buffer: Array
    """The bytes or large file with the contents, from `start` on. None if they are all zero."""
    start: Array
    group: Array
    """An index into `Job.groups`."""
    owner: Array
    """The section that this one only describes. It stays exactly if that one does."""
    live: Array
    """False once it is known to be left out."""
    keep: Array
    """It stays although nothing refers to it."""
    slot: Array
    """The layout's own number for the place that it goes to."""
    rank: Array
    """Orders the sections of one slot, where the layout has no other order. Ties go by id."""
    output: Array
    """An index into `Job.outputs`."""
    address: Array

    defaults: ClassVar = {
        **dict.fromkeys(("file", "native_id", "group", "owner", "slot", "output"), NO_ID),
        **dict.fromkeys(("size", "entry_size", "start", "address"), 0),
        "name": "",
        "kind": SectionKind.OTHER,
        "flags": frozenset(),
        "alignment": 1,
        "buffer": None,
        "live": True,
        "keep": False,
        "rank": float("inf"),
    }

    def having(self, flag: SectionFlag, ids: Array | slice = slice(None)) -> Array:
        found = map(contains, self.flags[ids].tolist(), repeat(flag))
        return np.frombuffer(bytearray(found), np.bool_)

    def named(self, *prefixes: str) -> Array:
        """The ids of the live sections whose names start with one of these."""
        ids = self.live.nonzero()[0]
        return ids[starting(self.name[ids], prefixes)]

    def in_order(self, ids: Array) -> Array:
        ordered: Array = ids[np.lexsort((ids, self.rank[ids]))]
        return ordered

    def contents(self, ids: Array | Sequence[int]) -> list[Buffer]:
        return list(self.each_contents(ids))

    def each_contents(self, ids: Array | Sequence[int]) -> Iterator[Buffer]:
        return spans(self.buffer[ids], self.start[ids], self.size[ids])

    def set_contents(self, id: int, data: Buffer) -> None:
        self.buffer[id], self.start[id], self.size[id] = data, 0, len(data)

    def joined(self, ids: Array) -> bytearray:
        """Move those sections to one new buffer, in which they may be patched."""
        data = bytearray().join(self.contents(ids))
        self.buffer[ids] = _column(data, len(ids), None)
        self.start[ids] = self.size[ids].cumsum() - self.size[ids]
        return data


class Symbols(Columns):
    """Every symbol of every object. `Job.globals` says which row each global name means."""

    name: Array
    file: Array
    native_id: Array
    section: Array
    offset: Array
    size: Array
    alignment: Array
    """Of a common symbol."""
    binding: Array
    kind: Array
    visibility: Array
    output: Array
    """For a PLACED symbol, the output section that it belongs to, or NO_ID if it is absolute."""

    defaults: ClassVar = {
        **dict.fromkeys(("file", "native_id", "output"), NO_ID),
        **dict.fromkeys(("offset", "size", "alignment"), 0),
        "name": "",
        "section": UNDEFINED,
        "binding": Binding.LOCAL,
        "kind": SymbolKind.NONE,
        "visibility": Visibility.DEFAULT,
    }


class Relocations(Columns):
    section: Array
    offset: Array
    symbol: Array
    addend: Array
    howto: Array
    """An index into `arch.howtos`."""
    subtrahend: Array

    defaults: ClassVar = dict.fromkeys(
        ("section", "offset", "symbol", "addend", "howto", "subtrahend"), 0
    )
