"""Where the bits of a relocation's value are stored."""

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

    def read(self, data: Buffer, offsets: Array, byteorder: ByteOrder, signed: bool) -> Array:
        """The stored values, as int64."""
        stored = words(data, self.size, self.byteorder or byteorder)[offsets].astype(np.uint64)
        values = np.zeros(len(stored), np.uint64)
        for low, width, at in self.slices:
            values |= (stored >> at & _mask(width)) << low
        spare = 64 - self.bits if signed else 0
        return values.view(np.int64) << spare >> spare

    def write(self, data: Buffer, offsets: Array, byteorder: ByteOrder, values: Array) -> None:
        """Store 64-bit values, and leave the other bits of each word alone."""
        view = words(data, self.size, self.byteorder or byteorder)
        if self.slices == ((0, 8 * self.size, 0),):
            view[offsets] = values
            return
        stored = view[offsets].astype(np.uint64)
        for low, width, at in self.slices:
            stored &= ~(_mask(width) << at)
            stored |= (values.view(np.uint64) >> low & _mask(width)) << at
        view[offsets] = stored


def data(bits: int) -> Field:
    """A whole word in the file's byte order."""
    return Field(bits // 8, ((0, bits, 0),))


def instruction(*slices: Slice, alignment: int = 1, size: int = 4) -> Field:
    """Bits of a little-endian instruction."""
    return Field(size, slices, alignment, "little")


def _mask(width: int) -> np.uint64:
    return np.uint64((1 << width) - 1)
