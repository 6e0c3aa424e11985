"""Names. Eight bytes fit in a record; longer ones go to the string table after the symbols."""

import base64
import re
from collections.abc import Callable, Sequence
from itertools import compress

import numpy as np

from bfdpy.backends.pe.constants import SHORT_NAME
from bfdpy.backends.pe.schemas import LONG_NAME, number
from bfdpy.codec.arrays import Array
from bfdpy.codec.schema import layout, pack
from bfdpy.codec.source import Source
from bfdpy.codec.strings import StringTable, StringTableBuilder, encode

SIZE_FIELD = layout(number(32)).size
"""The string table starts with its own size."""

_SECTION_REFERENCE = re.compile(r"/([0-9]+)|//([A-Za-z0-9+/]{6})")
_LARGEST_DECIMAL = 9_999_999
_USUAL_NAME = 256


def read_through_nul(read: Callable[[int, int], bytes], first: int, last: int, end: int) -> bytes:
    """The bytes from `first` until the name at `last` has ended, reading little else."""
    extra = _USUAL_NAME
    while True:
        data = read(first, min(last + extra, end) - first)
        if last + extra >= end or data.find(0, last - first) >= 0:
            return data
        extra *= 16


def split_names(data: bytes, offsets: Array, file: str, field: str) -> list[str]:
    return StringTable(Source(data, file), 0, len(data), field).many(offsets, field)


def section_name_offset(field: str) -> int | None:
    """The place in the string table that "/123" or "//BASE64" stands for."""
    found = _SECTION_REFERENCE.fullmatch(field)
    if found is None:
        return None
    return int(found[1]) if found[1] else int.from_bytes(base64.b64decode("AA" + found[2]))


def is_short_section_name(name: str) -> bool:
    return len(encode(name)) <= SHORT_NAME and not name.startswith("/")


class NameWriter:
    """Makes name fields, and the string table that they need."""

    def __init__(self) -> None:
        self._strings = StringTableBuilder(bytes(SIZE_FIELD))

    def add(self, name: str) -> int:
        return self._strings.add(name)

    def section_field(self, name: str) -> bytes:
        if is_short_section_name(name):
            return encode(name).ljust(SHORT_NAME, b"\0")
        offset = self.add(name)
        if offset <= _LARGEST_DECIMAL:
            return (b"/%d" % offset).ljust(SHORT_NAME, b"\0")
        return b"//" + base64.b64encode(offset.to_bytes(6))[2:]

    def symbol_fields(self, names: Sequence[str]) -> Array:
        encoded = encode("\0".join([*names, ""])).split(b"\0")[:-1]
        long = np.fromiter(map(len, encoded), np.int64, len(names)) > SHORT_NAME
        fields = np.array(encoded, f"S{SHORT_NAME}")
        references = fields.view(layout(LONG_NAME).dtype)
        references["Zeroes"][long] = 0
        references["Offset"][long] = self._strings.add_all(compress(names, long.tolist()))
        return fields.view(f"V{SHORT_NAME}")

    def table(self, padding: int = 0) -> bytes:
        data = self._strings.data
        return pack(number(32), Value=len(data) + padding) + data[SIZE_FIELD:] + bytes(padding)
