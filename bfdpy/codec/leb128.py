"""LEB128 numbers (DWARF 5, section 7.6) and the byte streams that hold them."""

import numpy as np

from bfdpy.codec.arrays import Array
from bfdpy.codec.source import Source
from bfdpy.codec.strings import decode
from bfdpy.errors import FormatError

_LONGEST = 10  # That many bytes hold any 64-bit number.
_ENDS_EARLY = "the stream ends too early"

_LIMITS = np.array([1 << bits for bits in range(7, 64, 7)], np.uint64)


def uleb(value: int) -> bytes:
    out = bytearray()
    while value > 0x7F:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    out.append(value)
    return bytes(out)


def uleb_sizes(values: Array) -> Array:
    return _LIMITS.searchsorted(values.astype(np.uint64), "right") + 1


def ulebs(values: Array) -> tuple[Array, Array]:
    """The joined encodings of a column, and the size of each."""
    sizes = uleb_sizes(values)
    ends = sizes.cumsum()
    digits = np.arange(sizes.sum()) - (ends - sizes).repeat(sizes)
    data = (values.astype(np.uint64).repeat(sizes) >> (7 * digits).view(np.uint64)).astype(np.uint8)
    data |= 0x80
    data[ends - 1] &= 0x7F
    return data, sizes


def sleb(value: int) -> bytes:
    out = bytearray()
    while not -0x40 <= value < 0x40:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    out.append(value & 0x7F)
    return bytes(out)


class Cursor:
    """Reads a stream of bytes, numbers and names from the front."""

    __slots__ = ("_field", "_offset", "_source", "data", "position")

    def __init__(self, source: Source, offset: int, size: int, field: str) -> None:
        self.data = source.read(offset, size, field)
        self.position = 0
        self._source, self._offset, self._field = source, offset, field

    def __bool__(self) -> bool:
        return self.position < len(self.data)

    def error(self, problem: str, value: object = None) -> FormatError:
        return self._source.error(problem, self._offset + self.position, self._field, value)

    def check_limit(self, limit: str, amount: int) -> None:
        self._source.check_limit(limit, amount, self._offset + self.position, self._field)

    def byte(self) -> int:
        try:
            value = self.data[self.position]
        except IndexError:
            raise self.error(_ENDS_EARLY) from None
        self.position += 1
        return value

    def uleb(self) -> int:
        value = shift = 0
        for byte in self.data[self.position : self.position + _LONGEST]:
            self.position += 1
            if byte < 0x80:
                return value | byte << shift
            value |= (byte & 0x7F) << shift
            shift += 7
        if shift == 7 * _LONGEST:
            raise self.error("a LEB128 number is wider than 64 bits")
        raise self.error(_ENDS_EARLY)

    def sleb(self) -> int:
        start = self.position
        value = self.uleb()
        sign = 1 << (7 * (self.position - start) - 1)
        return (value ^ sign) - sign

    def string(self) -> str:
        start = self.position
        end = self.data.find(0, start)
        if end < 0:
            raise self.error("a name has no terminator")
        self.position = end + 1
        return decode(self.data[start:end])
