"""Symbol indexes. Each kind is one or two counted tables, and then names or padding."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bfdpy.backends.archive import entries
from bfdpy.backends.archive.schemas import CHARACTER, Bits, Order, ranlib, word
from bfdpy.codec.arrays import Array, align_up
from bfdpy.codec.schema import Schema, layout, pack, pack_rows
from bfdpy.codec.source import Source
from bfdpy.codec.strings import StringTable, decode, encode

_WORD, _MEMBER_NUMBER = word(32, "<"), word(16, "<")
MOST_NUMBERED_MEMBERS = 0xFFFF


class Shape(NamedTuple):
    counter: Schema
    rows: tuple[Schema, ...]
    counts_bytes: bool = False


def gnu_shape(bits: Bits) -> Shape:
    """The offset of each symbol's member, then the names."""
    return Shape(word(bits, ">"), (word(bits, ">"),))


def bsd_shape(bits: Bits, order: Order) -> Shape:
    return Shape(word(bits, order), (ranlib(bits, order), CHARACTER), counts_bytes=True)


WINDOWS = Shape(_WORD, (_WORD, _MEMBER_NUMBER))
"""Every member's offset, each symbol's member by number from 1, then the sorted names."""
EC = Shape(_WORD, (_MEMBER_NUMBER,))
"""Numbers the members as the WINDOWS index does."""


class Index(NamedTuple):
    shape: Shape
    tables: list[dict[str, Array]]
    rest: bytes

    def encode(self) -> bytes:
        pieces = []
        for row, columns in zip(self.shape.rows, self.tables, strict=True):
            count = len(next(iter(columns.values())))
            counted = count * layout(row).size if self.shape.counts_bytes else count
            pieces += [pack(self.shape.counter, value=counted), pack_rows(row, count, columns)]
        return b"".join([*pieces, self.rest])


# Reading


def read_indexes(source: Source, own: Sequence[entries.Entry]) -> list[tuple[entries.Entry, Index]]:
    shapes = index_shapes(source, own)
    return [
        (entry, _read_index(source, entry, shapes[entry.offset]))
        for entry in own
        if entry.offset in shapes
    ]


def _read_index(source: Source, entry: entries.Entry, shape: Shape) -> Index:
    body, tables, at = source.window(entry.start, entry.size, "ar_size"), [], 0
    for row in shape.rows:
        count = body.record(shape.counter, at, "symbol index count").value
        at += layout(shape.counter).size
        if shape.counts_bytes:
            count, odd = divmod(count, layout(row).size)
            if odd:
                raise source.error("ends within a record", entry.start, "symbol index size")
        rows = body.rows(row, at, count, "symbol index count")
        tables.append({field: rows[field] for field in layout(row).names})
        at += rows.nbytes
    return Index(shape, tables, body.read(at, body.size - at, "symbol index names"))


def index_shapes(source: Source, own: Sequence[entries.Entry]) -> dict[int, Shape]:
    """The shape of each index among an archive's own entries, by the offset of its header."""
    shapes: dict[int, Shape] = {}
    for entry in own:
        if entry.name == entries.INDEX:
            shapes[entry.offset] = WINDOWS if shapes else gnu_shape(32)
        elif entry.name == entries.INDEX_64:
            shapes[entry.offset] = gnu_shape(64)
        elif entry.name == entries.EC_INDEX:
            shapes[entry.offset] = EC
        elif entry.name in entries.BSD_INDEXES:
            bits: Bits = 64 if entry.name.startswith(entries.SYMDEF_64) else 32
            shapes[entry.offset] = bsd_shape(bits, _bsd_order(source, entry, bits))
    return shapes


def _bsd_order(source: Source, entry: entries.Entry, bits: Bits) -> Order:
    """Nothing records it: it is the order in which both counts fit."""
    counter, at = word(bits, "<"), 0
    for _ in range(2):
        if at + layout(counter).size > entry.size:
            return ">"
        at += layout(counter).size + source.record(counter, entry.start + at, "ar_size").value
    return "<" if at <= entry.size else ">"


def read_symbols(
    source: Source, indexes: Sequence[tuple[entries.Entry, Index]], ec: bool
) -> tuple[list[str], list[int]]:
    """The names, and their members' offsets, from the last index of the kind.

    Windows linkers read the second, not the first.
    """
    if not (wanted := [pair for pair in indexes if (pair[1].shape == EC) == ec]):
        return [], []
    entry, index = wanted[-1]
    if index.shape.counts_bytes:
        ranlibs, characters = index.tables
        size = len(characters["value"])
        start = entry.start + entry.size - len(index.rest) - size
        names = StringTable(source, start, size, "ar_size").many(ranlibs["ran_strx"], "ran_strx")
        return names, ranlibs["ran_off"].tolist()
    targets = index.tables[-1]["value"]
    *names, _ = decode(index.rest + b"\0").split("\0", len(targets))
    if len(names) < len(targets):
        raise source.error(
            "more than it has names", entry.start, "symbol index count", len(targets)
        )
    if index.shape in (WINDOWS, EC) and len(targets):
        tables = (each.tables[0]["value"] for _, each in indexes if each.shape == WINDOWS)
        numbered = next(tables, targets[:0])
        if targets.min() < 1 or targets.max() > len(numbered):
            raise source.error("there is no such member", entry.start, "symbol index member number")
        targets = numbered[targets - 1]
    return names, targets.tolist()


# Writing


class Listing:
    """The symbols that an index is to hold, each with its member's position."""

    def __init__(self, symbols: Sequence[tuple[str, int]]) -> None:
        self.symbols = symbols
        self._positions = np.array([position for _, position in symbols], np.int64)
        self._names = encode("".join([f"{name}\0" for name, _ in symbols]))

    def sorted(self) -> "Listing":
        """For a binary search: in byte order, and only the first of each name."""
        first = dict(reversed(self.symbols))
        return Listing([(name, first[name]) for name in sorted(first, key=encode)])

    def index(self, shape: Shape, offsets: Array) -> Index:
        """`offsets` are those of the members' headers."""
        if shape.counts_bytes:
            return self._bsd_index(shape, offsets)
        if shape == WINDOWS:
            columns = [offsets, self._positions + 1]
        else:
            columns = [self._positions + 1 if shape == EC else offsets[self._positions]]
        return Index(shape, [{"value": column} for column in columns], self._padded_names(2))

    def _bsd_index(self, shape: Shape, offsets: Array) -> Index:
        characters = np.frombuffer(self._padded_names(8), np.uint8)
        starts = np.append(0, np.flatnonzero(characters == 0) + 1)[: len(self._positions)]
        ranlibs = {"ran_strx": starts, "ran_off": offsets[self._positions]}
        return Index(shape, [ranlibs, {"value": characters}], b"")

    def _padded_names(self, alignment: int) -> bytes:
        # Some readers take an empty table of names for a damaged one.
        return self._names.ljust(align_up(len(self._names) or 1, alignment), b"\0")
