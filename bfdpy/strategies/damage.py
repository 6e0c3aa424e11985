"""Any record, and files with a few fields changed."""

from functools import cache
from hashlib import sha256
from random import Random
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
_STREAM_WEIGHT = 8
"""Streams together are damaged as often as this many fields."""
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
def _edges(kind: np.dtype[np.generic]) -> list[Value]:
    """The edges of the field's type and of each narrower one; for bytes, numbers as text."""
    size = kind.itemsize
    if kind.kind == "V":
        return [text[:size].ljust(size, pad) for text in _TEXTS for pad in (b" ", b"\0")]
    bounds = np.iinfo(kind.name)
    powers = [1 << bits - sign for bits in (8, 16, 32, 64) for sign in (1, 0)]
    edges = [0, 1, *(power + step for power in powers for step in (-1, 0)), -1, bounds.min]
    return [each for each in dict.fromkeys(edges) if bounds.min <= each <= bounds.max]


@cache
def _values(kind: np.dtype[np.generic]) -> st.SearchStrategy[Value]:
    """Whatever a field can hold, with the edges to the fore."""
    edges = st.sampled_from(_edges(kind))
    if kind.kind == "V":
        return st.binary(min_size=kind.itemsize, max_size=kind.itemsize) | edges
    return edges | st.integers(np.iinfo(kind.name).min, np.iinfo(kind.name).max)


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
    victims = file.map(_victim) if isinstance(file, st.SearchStrategy) else st.just(_victim(file))
    return _damaged(victims, max_changes)


class _Target(NamedTuple):
    """One field, in all the tables that have it. A million rows are no likelier than a header."""

    label: bytes
    field: str
    regions: list[Region]


class _Victim(NamedTuple):
    data: bytes
    targets: list[_Target]

    def __repr__(self) -> str:
        return f"<{len(self.data)} bytes>"


def _victim(file: Subject) -> _Victim:
    source = Source(file.to_bytes()) if isinstance(file, Document) else as_source(file)
    data = source.read(0, source.size, "file")
    kinds: dict[Schema | None, list[Region]] = {}
    for region in regions(data):
        kinds.setdefault(region.schema, []).append(region)
    targets = []
    for schema, alike in kinds.items():
        names = layout(schema).names if schema else layout(_STREAM).names * _STREAM_WEIGHT
        for number, name in enumerate(names):
            targets.append(_Target(f"{names[0]} {number} {name}".encode(), name, alike))
    return _Victim(data, targets)


class _Choice(NamedTuple):
    """It fits any file: numbers are taken modulo the count of what there is to choose from."""

    key: int
    place: int
    way: str
    value: int


_numbers = st.integers(0, 1 << 64)
_ways = st.sampled_from(["edge", "nearby", "flipped", "any"])
_choices = st.tuples(_numbers, _numbers, _ways, _numbers).map(_Choice._make)
"""With any more parts, Hypothesis would not shrink a needless one away."""
_cuts = st.sampled_from([False] * 15 + [True])


@st.composite
def _damaged(draw: st.DrawFn, victims: st.SearchStrategy[_Victim], max_changes: int) -> Damaged:
    # These come first, because Hypothesis often makes all that follows a large draw zero.
    choices = draw(st.lists(_choices, min_size=1, max_size=max_changes))
    is_cut, victim = draw(_cuts), draw(victims)
    data, changes = bytearray(victim.data), []
    for choice in choices:
        target = _chosen(victim.targets, choice.key)
        row, which = divmod(choice.place, len(target.regions))
        region = target.regions[which]
        changes.append(_change(data, region, row, target.field, choice))
    if is_cut:
        length = region.offset + draw(st.integers(0, region.size - 1))
        changes.append(Change("length", length, len(data), length, region.source, 0))
        del data[length:]
    return Damaged(bytes(data), tuple(changes))


def _chosen(targets: list[_Target], key: int) -> _Target:
    """A key keeps its target while the file shrinks and other targets go."""
    return min(targets, key=lambda each: sha256(b"%d %s" % (key, each.label)).digest())


def _change(data: bytearray, region: Region, row: int, field: str, choice: _Choice) -> Change:
    schema = region.schema or _STREAM
    shape = layout(schema)
    row %= region.size // shape.size
    start = region.offset + row * shape.size
    record = Source(bytes(data[start : start + shape.size])).record(schema, 0, field)
    old = getattr(record, field)
    new = _other_value(shape.dtype[field], old, [len(data), region.offset, start], choice)
    data[start : start + shape.size] = record.encode(**{field: new})
    return Change(field, start + shape.offset_of(field), old, new, region.source, row)


def _other_value(
    kind: np.dtype[np.generic], old: Value, landmarks: list[int], choice: _Choice
) -> Value:
    """`landmarks` are offsets that make a table overlap another, or point at itself."""
    edge, bits = _edges(kind)[choice.value % len(_edges(kind))], 8 * kind.itemsize
    if isinstance(old, bytes):
        is_text = choice.way in ("edge", "nearby")
        text = edge if is_text else Random(choice.value).randbytes(len(old))
        return text if text != old else bytes([old[0] ^ 1]) + old[1:]
    nearby = [old + 1, old - 1, old * 2, old + 8, old - 8, *landmarks, landmarks[0] - 1]
    ways = {
        "edge": int(edge),
        "nearby": nearby[choice.value % len(nearby)],
        "flipped": old ^ 1 << choice.value % bits,
        "any": choice.value,
    }
    low = np.iinfo(kind.name).min
    new = (ways[choice.way] - low) % (1 << bits) + low
    return new if new != old else old ^ 1
