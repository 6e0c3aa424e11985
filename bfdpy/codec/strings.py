"""Names, and tables of NUL-terminated names."""

from collections.abc import Iterable

import numpy as np

from bfdpy.codec.arrays import Array
from bfdpy.codec.source import Source


def decode(name: bytes) -> str:
    return name.decode("utf-8", "surrogateescape")


def encode(name: str) -> bytes:
    return name.encode("utf-8", "surrogateescape")


def decode_padded(field: bytes) -> str:
    """The name in a fixed-width, NUL-padded field."""
    return decode(field.partition(b"\0")[0])


class StringTable:
    """Names by offset. The last may lack its terminator, and offset 0 of an empty table is ""."""

    def __init__(self, source: Source, offset: int, size: int, field: str) -> None:
        self.data = source.read(offset, size, field)
        self._source = source
        self._offset = offset

    def at(self, offset: int, field: str) -> str:
        self._check(offset, field)
        end = self.data.find(0, offset)
        return decode(self.data[offset : end if end >= 0 else None])

    def many(self, offsets: Array, field: str) -> list[str]:
        if not len(offsets):
            return []
        starts = offsets.astype(np.int64)
        self._check(int(starts.view(np.uint64).max()), field)
        data = self.data if self.data.endswith(b"\0") else self.data + b"\0"
        terminators = (np.frombuffer(data, np.uint8) == 0).nonzero()[0]
        ends = terminators[terminators.searchsorted(starts)]
        self._source.check_limit("name_bytes", int((ends - starts).sum()), self._offset, field)
        spans = zip(starts.tolist(), ends.tolist(), strict=True)
        if data.isascii():
            text = data.decode("ascii")
            return [text[start:end] for start, end in spans]
        return [decode(data[start:end]) for start, end in spans]

    def _check(self, offset: int, field: str) -> None:
        if not 0 <= offset < max(len(self.data), 1):
            problem = f"points outside its string table of {len(self.data):#x} bytes"
            raise self._source.error(problem, self._offset, field, offset)


class StringTableBuilder:
    """Grows a table. What it starts with is never overwritten, since names can share tails."""

    def __init__(self, start: bytes = b"\0") -> None:
        self.data = bytearray(start)
        self._offsets = {"": 0} if start == b"\0" else {}

    def add(self, name: str) -> int:
        offset = self._offsets.get(name)
        if offset is None:
            offset = self._offsets[name] = len(self.data)
            self.data += encode(name) + b"\0"
        return offset

    def add_all(self, names: Iterable[str]) -> Array:
        return np.fromiter(map(self.add, names), np.int64)
