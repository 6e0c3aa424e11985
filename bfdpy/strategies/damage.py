"""Any record, and files with a few fields changed."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from construct import Int8ul, Struct
from hypothesis import strategies as st

from bfdpy.api import Openable, as_source
from bfdpy.codec.schema import Record, Schema, layout, new_record
from bfdpy.codec.source import Source
from bfdpy.errors import InvalidValueError
from bfdpy.model.document import Document
from bfdpy.strategies.survey import Region, regions

Value = int | bytes
Subject = Openable | Document

_STREAM = Struct("byte" / Int8ul)
_TEXTS = (b"0", b"1", b"-1", b"9" * 16, b"/1", b"/9999999", b"//zzzzzz", b"#1/99")
"""Archive headers and COFF section names hold numbers as text."""


class Change(NamedTuple):
    field: str
    """The specification's name; "byte" in a stream; "length" if the file was cut."""
    offset: int
    old: Value
    new: Value
    source: str
    """What the reader calls the table or stream."""
    row: int

    def __str__(self) -> str:
        old, new = (hex(each) if isinstance(each, int) else each for each in (self.old, self.new))
        return (
            f"{self.field} at {self.offset:#x} ({self.source}, row {self.row}): {old!s} -> {new!s}"
        )


class Damaged(NamedTuple):
    data: bytes
    changes: tuple[Change, ...]

    def __repr__(self) -> str:
        return f"<{len(self.data)} bytes; {'; '.join(map(str, self.changes))}>"


@cache
def _values(kind: np.dtype[np.generic]) -> st.SearchStrategy[Value]:
    """Whatever a field can hold, with the edges of each narrower type to the fore."""
    size = kind.itemsize
    if kind.kind == "V":
        texts = [text[:size].ljust(size, pad) for text in _TEXTS for pad in (b" ", b"\0")]
        return st.binary(min_size=size, max_size=size) | st.sampled_from(texts)
    bounds = np.iinfo(kind.name)
    powers = [1 << bits - sign for bits in (8, 16, 32, 64) for sign in (1, 0)]
    edges = [0, 1, *(power + step for power in powers for step in (-1, 0)), -1, bounds.min]
    fitting = [each for each in dict.fromkeys(edges) if bounds.min <= each <= bounds.max]
    return st.sampled_from(fitting) | st.integers(bounds.min, bounds.max)


def records(schema: Schema, **fields: st.SearchStrategy[Value]) -> st.SearchStrategy[Record]:
    """Records of a schema, such as `bfdpy.backends.pe.schemas.FILE_HEADER`. `bytes` encodes one."""
    shape = layout(schema)
    if unknown := fields.keys() - shape.names:
        raise InvalidValueError(f"{min(unknown)!r} is not one of {', '.join(shape.names)}")
    values = {name: _values(shape.dtype[name]) for name in shape.names} | fields
    return st.fixed_dictionaries(values).map(lambda each: new_record(schema, None, **each))


def damaged(
    file: Subject | st.SearchStrategy[Subject], *, max_changes: int = 3
) -> st.SearchStrategy[Damaged]:
    """A file, or each of a strategy's, with some fields of its records changed, or cut short."""
    if max_changes < 1:
        raise InvalidValueError(f"max_changes must be at least 1, not {max_changes}")
    if isinstance(file, st.SearchStrategy):
        return file.flatmap(lambda each: damaged(each, max_changes=max_changes))
    source = Source(file.to_bytes()) if isinstance(file, Document) else as_source(file)
    data = source.read(0, source.size, "file")
    kinds: dict[object, list[Region]] = {}
    for region in regions(data):
        kinds.setdefault(region.schema, []).append(region)
    # A table of a million rows is then no likelier a victim than the file's header.
    return _damaged(_Victim(data, list(kinds.values())), max_changes)


class _Victim(NamedTuple):
    data: bytes
    kinds: list[list[Region]]

    def __repr__(self) -> str:
        return f"<{len(self.data)} bytes>"


def _index(draw: st.DrawFn, options: Sequence[object]) -> int:
    return draw(st.integers(0, len(options) - 1))


@st.composite
def _damaged(draw: st.DrawFn, victim: _Victim, max_changes: int) -> Damaged:
    data, changes = bytearray(victim.data), []
    for _ in range(draw(st.integers(1, max_changes))):
        alike = victim.kinds[_index(draw, victim.kinds)]
        region = alike[_index(draw, alike)]
        changes.append(_change(draw, data, region))
    if draw(st.sampled_from([False] * 15 + [True])):
        length = region.offset + draw(st.integers(0, region.size - 1))
        changes.append(Change("length", length, len(data), length, region.source, 0))
        del data[length:]
    return Damaged(bytes(data), tuple(changes))


def _change(draw: st.DrawFn, data: bytearray, region: Region) -> Change:
    schema = region.schema or _STREAM
    shape = layout(schema)
    row = _index(draw, range(region.size // shape.size))
    field, start = shape.names[_index(draw, shape.names)], region.offset + row * shape.size
    record = Source(bytes(data[start : start + shape.size])).record(schema, 0, field)
    old = getattr(record, field)
    new = _other_value(draw, shape.dtype[field], old, [len(data), region.offset, start])
    data[start : start + shape.size] = record.encode(**{field: new})
    return Change(field, start + shape.offset_of(field), old, new, region.source, row)


def _other_value(
    draw: st.DrawFn, kind: np.dtype[np.generic], old: Value, landmarks: list[int]
) -> Value:
    """`landmarks` are offsets that make a table overlap another, or point at itself."""
    if isinstance(old, bytes):
        new = draw(_values(kind))
        return new if new != old else bytes([old[0] ^ 1]) + old[1:]
    bits, low = 8 * kind.itemsize, np.iinfo(kind.name).min
    nearby = [old + 1, old - 1, old * 2, old + 8, old - 8, *landmarks, landmarks[0] - 1]
    flipped = [old ^ 1 << bit for bit in range(bits)]
    way = draw(st.sampled_from([None, nearby, flipped]))
    new = (int(way[_index(draw, way)] if way else draw(_values(kind))) - low) % (1 << bits) + low
    return new if new != old else old ^ 1
