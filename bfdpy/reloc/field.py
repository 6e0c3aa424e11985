"""Where the bits of a relocation's value are stored.

Most fields only scatter bits over a word. One that also transforms them overrides `pack` and
`unpack`, which map whole uint64 columns.
"""

from dataclasses import dataclass

import numpy as np

from bfdpy.codec.arrays import Array, Buffer, ByteOrder, words

Slice = tuple[int, int, int]
"""The lowest bit of the value, the width, and the lowest bit of the word that they go to."""


@dataclass(frozen=True)
class Field:
    size: int
    """Bytes in the word."""
    slices: tuple[Slice, ...]
    alignment: int = 1
    """What the value must be a multiple of, since its lowest bits are not stored."""
    byteorder: ByteOrder | None = None
    """Set where instructions keep one order whatever the order of data."""

    @property
    def bits(self) -> int:
        """The position just above the highest bit of the value that is stored."""
        return max(low + width for low, width, _ in self.slices)

    def limits(self, signed: bool) -> tuple[int, int]:
        """The least and the greatest value that `read` gives back."""
        low = -(1 << self.bits - 1) if signed else 0
        return low, low + (1 << self.bits) - 1

    def read(self, data: Buffer, offsets: Array, byteorder: ByteOrder, signed: bool) -> Array:
        """The stored values, as int64."""
        values = self.unpack(self.load(data, offsets, byteorder))
        spare = 64 - self.bits if signed else 0
        return values.view(np.int64) << spare >> spare

    def write(self, data: Buffer, offsets: Array, byteorder: ByteOrder, values: Array) -> None:
        """Store 64-bit values, and leave the other bits of each word alone."""
        if self.slices != ((0, 8 * self.size, 0),):
            values = self.pack(values.view(np.uint64), self.load(data, offsets, byteorder))
        self.store(data, offsets, byteorder, values)

    def capacity(self, data: Buffer, offsets: Array) -> Array | None:
        """The greatest value that each place can hold, where that varies by place."""
        return None

    def load(self, data: Buffer, offsets: Array, byteorder: ByteOrder) -> Array:
        return words(data, self.size, self.byteorder or byteorder)[offsets].astype(np.uint64)

    def store(self, data: Buffer, offsets: Array, byteorder: ByteOrder, stored: Array) -> None:
        words(data, self.size, self.byteorder or byteorder)[offsets] = stored

    def unpack(self, stored: Array) -> Array:
        if self.slices == ((0, 8 * self.size, 0),):
            return stored
        values = np.zeros(len(stored), np.uint64)
        for low, width, at in self.slices:
            values |= (stored >> at & mask(width)) << low
        return values

    def pack(self, values: Array, stored: Array) -> Array:
        for low, width, at in self.slices:
            stored = stored & ~(mask(width) << at) | (values >> low & mask(width)) << at
        return stored


class Rounded(Field):
    """The first slice is a high part, to which the CPU adds the rest as a signed number."""

    def pack(self, values: Array, stored: Array) -> Array:
        return super().pack(values + self._carry(values), stored)

    def unpack(self, stored: Array) -> Array:
        values = super().unpack(stored)
        return values - self._carry(values)

    def _carry(self, values: Array) -> Array:
        split = self.slices[0][0]
        return (values >> split - 1 & 1) << split


class Uleb128(Field):
    """A ULEB128 number, which keeps the length that it has."""

    def read(self, data: Buffer, offsets: Array, byteorder: ByteOrder, signed: bool) -> Array:
        octets, values = np.frombuffer(data, np.uint8), np.zeros(len(offsets), np.uint64)
        for index, rows in enumerate(_uleb_bytes(octets, offsets)):
            values[rows] |= (octets[offsets[rows] + index] & 0x7F).astype(np.uint64) << 7 * index
        return values.view(np.int64)

    def write(self, data: Buffer, offsets: Array, byteorder: ByteOrder, values: Array) -> None:
        octets = np.frombuffer(data, np.uint8)
        for index, rows in enumerate(_uleb_bytes(octets, offsets)):
            at = offsets[rows] + index
            octets[at] = octets[at] & 0x80 | values.view(np.uint64)[rows] >> 7 * index & 0x7F

    def capacity(self, data: Buffer, offsets: Array) -> Array:
        greatest = np.zeros(len(offsets), np.uint64)
        for rows in _uleb_bytes(np.frombuffer(data, np.uint8), offsets):
            greatest[rows] = greatest[rows] << 7 | 0x7F
        return greatest


_LONGEST_ULEB = 10  # Bytes that hold any 64-bit number.


def _uleb_bytes(octets: Array, offsets: Array) -> list[Array]:
    """The rows that have a first byte, those that have a second, and so on."""
    reaching: list[Array] = []
    rows = np.arange(len(offsets))
    while len(rows) and len(reaching) < _LONGEST_ULEB:
        at = offsets[rows] + len(reaching)
        reaching.append(rows)
        rows = rows[(octets[at] >= 0x80) & (at + 1 < len(octets))]
    return reaching


ULEB128 = Uleb128(1, ((0, 64, 0),))

NO_ADDEND = Field(0, ())
"""The `addend_field` of a type whose bytes hold something else, such as a lazy stub's address."""


def data(bits: int) -> Field:
    """A whole word in the file's byte order."""
    return Field(bits // 8, ((0, bits, 0),))


def instruction(*slices: Slice, alignment: int = 1, size: int = 4) -> Field:
    """Bits of a little-endian instruction."""
    return Field(size, slices, alignment, "little")


def mask(width: int) -> np.uint64:
    return np.uint64((1 << width) - 1)
