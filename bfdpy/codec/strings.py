"""Names, and tables of NUL-terminated names."""

from array import array
from collections.abc import Iterable, Sequence
from itertools import compress, count
from typing import NamedTuple

import numpy as np

from bfdpy.codec.arrays import Array
from bfdpy.codec.limits import limits
from bfdpy.codec.source import Source
from bfdpy.errors import LimitError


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
        self._given: dict[int, str] = {}
        self._given_size = 0

    def at(self, offset: int, field: str) -> str:
        if offset not in self._given:
            self._check(offset, field)
            end = self.data.find(0, offset)
            name = decode(self.data[offset : end if end >= 0 else None])
            self._source.check_limit("name_bytes", self._given_size + len(name), offset, field)
            self._given[offset] = name
            self._given_size += len(name)
        return self._given[offset]

    def many(self, offsets: Array, field: str) -> list[str]:
        if not len(offsets):
            return []
        data = self._terminated(offsets, field)
        text = data.decode("latin-1")  # A character for each byte, so that offsets still hold.
        if len(offsets) * len(data) > limits.name_bytes:  # Only then can shared names be too much.
            names = self._checked(text, offsets.astype(np.int64), field)
        else:
            names = _sliced(text, offsets)
        if text.isascii() or "".join(names).isascii():
            return names
        return [name if name.isascii() else decode(name.encode("latin-1")) for name in names]

    def measure(self, offsets: Array, field: str) -> tuple[Array, Array]:
        """Where the table's NULs are, and which ends each name. Refuses too long a total."""
        ends = (np.frombuffer(self._terminated(offsets, field), np.uint8) == 0).nonzero()[0]
        which = ends.searchsorted(offsets)
        total = int((ends[which] - offsets).sum())
        self._source.check_limit("name_bytes", total, self._offset, field)
        return ends, which

    def _checked(self, text: str, offsets: Array, field: str) -> list[str]:
        ends, which = self.measure(offsets, field)
        if len(ends) > 2 * len(offsets):  # Most of what splitting makes would go unused.
            return _sliced(text, offsets)
        names = np.fromiter(text.split("\0"), object)[which]
        tails = (offsets != np.append(0, ends + 1)[which]).nonzero()[0]
        names[tails] = np.fromiter(_sliced(text, offsets[tails]), object)
        return names.tolist()  # type: ignore[no-any-return]

    def search(self, name: str, offsets: Array, field: str) -> list[int]:
        """Which of the offsets lead to `name`. Decodes none of the others."""
        data = self._terminated(offsets, field)
        try:
            key = encode(name) + b"\0"
        except UnicodeEncodeError:
            return []
        if decode_padded(key) != name:  # No bytes would give it.
            return []
        starts, at = array("q"), -1
        while (at := data.find(key, at + 1)) >= 0:
            starts.append(at)
        return np.isin(offsets, starts).nonzero()[0].tolist()

    def have_prefix(self, offsets: Array, prefix: str) -> Array:
        """For each offset, whether its name starts so. Decodes none."""
        key = encode(prefix)
        data = self.data + bytes(len(key))
        heads = np.ndarray(len(self.data) + 1, f"S{len(key)}", data, strides=1)
        return heads[offsets.clip(max=len(self.data))] == key  # type: ignore[no-any-return]

    def _terminated(self, offsets: Array, field: str) -> bytes:
        """The table, once it is known to hold a whole name at each offset."""
        if len(offsets):
            if offsets.dtype.kind != "u":
                self._check(offsets.item(offsets.argmin()), field)
            self._check(offsets.item(offsets.argmax()), field)
        return self.data if self.data.endswith(b"\0") else self.data + b"\0"

    def _check(self, offset: int, field: str) -> None:
        if not 0 <= offset < max(len(self.data), 1):
            problem = f"points outside its string table of {len(self.data):#x} bytes"
            raise self._source.error(problem, self._offset, field, offset)


def _sliced(text: str, offsets: Array) -> list[str]:
    find = text.find
    return [text[start : find("\0", start)] for start in offsets.tolist()]


class Names(NamedTuple):
    """A column of names as the file has it."""

    table: StringTable
    offsets: Array
    field: str

    def decoded(self) -> list[str]:
        return self.table.many(self.offsets, self.field)

    def rows_of(self, name: str) -> list[int]:
        return self.table.search(name, self.offsets, self.field)


class _JoinedTable(StringTable):
    def __init__(self, columns: Sequence[Names]) -> None:
        data = b"\0".join([*(each.table.data for each in columns), b""])
        super().__init__(Source(data, "the inputs"), 0, len(data), "names")
        self._columns = columns

    def blame(self) -> None:
        """Raise the error of the first part that is at fault by itself."""
        for table, offsets, field in self._columns:
            table.measure(offsets, field)

    def many(self, offsets: Array, field: str) -> list[str]:
        try:
            return super().many(offsets, field)
        except LimitError:
            self.blame()
            raise


def joined_names(columns: Sequence[Names]) -> Names:
    """Short columns, end to end."""
    table, counts = _JoinedTable(columns), [len(each.offsets) for each in columns]
    sizes = np.array([len(each.table.data) for each in columns])
    offsets = np.concatenate([each.offsets for each in columns])
    if (offsets >= sizes.clip(1).repeat(counts)).any():
        table.blame()
    return Names(table, offsets + ((sizes + 1).cumsum() - sizes - 1).repeat(counts), "names")


class StringTableBuilder:
    """Grows a table. What it starts with is never overwritten, since names can share tails."""

    def __init__(self, start: bytes = b"\0") -> None:
        self.data = bytearray(start)
        self._firsts = {"": 0} if start == b"\0" else {}
        """By name, the index in `_offsets` of its first mention."""
        self._offsets = array("q", [0])

    def add(self, name: str) -> int:
        first = self._firsts.setdefault(name, len(self._offsets))
        if first == len(self._offsets):
            self._offsets.append(len(self.data))
            self.data += encode(name) + b"\0"
        return self._offsets[first]

    def add_all(self, names: Iterable[str]) -> Array:
        names, known = list(names), len(self._offsets)
        firsts = np.fromiter(map(self._firsts.setdefault, names, count(known)), np.int64)
        is_new = firsts == np.arange(known, known + len(names))
        added = encode("\0".join([*compress(names, is_new.tobytes()), ""]))
        ends = (np.frombuffer(added, np.uint8) == 0).nonzero()[0] + 1
        offsets = np.zeros(len(names), np.int64)
        offsets[is_new] = len(self.data) + np.append(0, ends)[:-1]
        self._offsets.frombytes(offsets.tobytes())
        self.data += added
        return np.frombuffer(self._offsets, np.int64).take(firsts)
