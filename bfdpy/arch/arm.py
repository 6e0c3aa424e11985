"""ARM and Thumb: AAELF32, section 5.6, "Relocation".

One program mixes two instruction sets. The address of a Thumb function is odd, and S and L
include that bit. A call becomes BL or BLX to suit its target, unless the symbol is not a function:
then it stays what it was. A jump cannot change sets, so one that would have to is refused as
misaligned, and a linker sends it through a stub.

The PC reads 8 bytes ahead in ARM code and 4 in Thumb code, so a plain call has the addend -8 or
-4. Addends are stored in place. That of a MOVT is a signed 16-bit number, not shifted like its
result. A 32-bit Thumb instruction is two halfwords, the high one first. Instructions follow the
byte order of data, as they do in objects. Branches have the reach of Thumb-2.
"""

import numpy as np

from bfdpy.codec.arrays import Array, Buffer, ByteOrder
from bfdpy.reloc.expression import (
    FUNCTION,
    G_GD,
    G_LD,
    G_TP,
    STORED,
    A,
    Expression,
    L,
    P,
    S,
    function,
)
from bfdpy.reloc.field import Field, data, mask
from bfdpy.reloc.howto import Howto, Range, signed, unsigned

_THUMB_BIT = np.uint64(1)
_LITERAL12_RANGE = Range(-0xFFF, 0xFFF)


class ArmCall(Field):
    """A BLX if the value is odd, and otherwise a BL."""

    _OPCODE, _BL, _BLX = 24, 0xEB, 0xFA  # BLX keeps bit 1 of the value in its opcode's last bit.

    def pack(self, values: Array, stored: Array) -> Array:
        link = np.where(self._is_blx(stored), self._BL, stored >> self._OPCODE)
        opcode = np.where(values & _THUMB_BIT, self._BLX | values >> 1 & 1, link)
        return super().pack(values, opcode << self._OPCODE)

    def unpack(self, stored: Array) -> Array:
        low_bits = np.where(self._is_blx(stored), (stored >> self._OPCODE & 1) << 1 | _THUMB_BIT, 0)
        return super().unpack(stored) | low_bits

    def _is_blx(self, stored: Array) -> Array:
        return stored >> self._OPCODE + 1 == self._BLX >> 1  # type: ignore[no-any-return]


class Thumb32(Field):
    """Bits are numbered as in the manual, with the first halfword on top."""

    def load(self, data: Buffer, offsets: Array, byteorder: ByteOrder) -> Array:
        return _swap_halves(super().load(data, offsets, byteorder), byteorder)

    def store(self, data: Buffer, offsets: Array, byteorder: ByteOrder, stored: Array) -> None:
        super().store(data, offsets, byteorder, _swap_halves(stored, byteorder))


def _swap_halves(stored: Array, byteorder: ByteOrder) -> Array:
    return stored if byteorder == "big" else stored >> 16 | (stored & 0xFFFF) << 16


class ThumbBranch(Thumb32):
    """J1 and J2 hold bits 23 and 22 of the value, inverted unless it is negative."""

    def pack(self, values: Array, stored: Array) -> Array:
        return super().pack(self._invert(values), stored)

    def unpack(self, stored: Array) -> Array:
        return self._invert(super().unpack(stored))

    def _invert(self, values: Array) -> Array:
        return values ^ (~values >> 24 & 1) * (0b11 << 22)


class Literal(Field):
    """The offset of a load: a magnitude, and a bit that says to add it."""

    _ADD = 23

    @property
    def bits(self) -> int:
        return super().bits + 1

    def limits(self, signed: bool) -> tuple[int, int]:
        return _LITERAL12_RANGE

    def pack(self, values: Array, stored: Array) -> Array:
        negative = values >> 63
        stored = stored & ~np.uint64(1 << self._ADD) | (negative ^ 1) << self._ADD
        return super().pack(np.where(negative, -values, values), stored)

    def unpack(self, stored: Array) -> Array:
        magnitudes = super().unpack(stored)
        return np.where(stored >> self._ADD & 1, magnitudes, -magnitudes)


class ThumbLiteral(Literal, Thumb32):
    pass


class ShortLiteralAddend(Field):
    """An unsigned field whose greatest value stands for -4, the distance to the PC."""

    @property
    def bits(self) -> int:
        return super().bits + 1

    def limits(self, signed: bool) -> tuple[int, int]:
        return -4, (1 << super().bits) - 8

    def unpack(self, stored: Array) -> Array:
        return (super().unpack(stored) + 4 & mask(super().bits)) - 4  # type: ignore[no-any-return]


_LONG_BRANCH = ((1, 11, 0), (12, 10, 16), (22, 1, 11), (23, 1, 13), (24, 1, 26))
_CONDITIONAL_BRANCH = ((1, 11, 0), (12, 6, 16), (18, 1, 13), (19, 1, 11), (20, 1, 26))

ARM_BRANCH = Field(4, ((2, 24, 0),), 4)
ARM_CALL = ArmCall(4, ARM_BRANCH.slices)
THUMB_BRANCH = ThumbBranch(4, _LONG_BRANCH, 2)
THUMB_CALL = ThumbBranch(4, ((0, 1, 12), *_LONG_BRANCH))  # Bit 12 tells BL from BLX.
MOVW, MOVT = (Field(4, ((low, 12, 0), (low + 12, 4, 16))) for low in (0, 16))
THUMB_MOVW, THUMB_MOVT = (
    Thumb32(4, ((low, 8, 0), (low + 8, 3, 12), (low + 11, 1, 26), (low + 12, 4, 16)))
    for low in (0, 16)
)
THUMB_BYTE = Field(2, ((0, 8, 0),))
THUMB_LITERAL8 = Field(2, ((2, 8, 0),), 4)
THUMB_LITERAL8_ADDEND = ShortLiteralAddend(2, THUMB_LITERAL8.slices, 4)
_LITERAL12 = ((0, 12, 0),)


def _with_instruction_set(distance: Array, is_function: Array, stored: Array) -> Array:
    return np.where(is_function, distance, distance & ~_THUMB_BIT | stored & _THUMB_BIT)


def _from_thumb(distance: Array) -> Array:
    """BLX counts from the PC rounded down to a word."""
    return np.where(distance & _THUMB_BIT, distance, distance + 3 & ~np.uint64(3))


def _staying_in_thumb(distance: Array, is_function: Array) -> Array:
    return np.where(is_function, distance ^ _THUMB_BIT, distance & ~_THUMB_BIT)


def _literal(place: Expression) -> Expression:
    return function("untagged", lambda address, tag: address & ~tag, S, FUNCTION) + A - place


_CALL = function("interwork", _with_instruction_set, L + A - P, FUNCTION, STORED)
_THUMB_JUMP = function("thumb", _staying_in_thumb, L + A - P, FUNCTION)
_WORD_OF_P = function("word", lambda place: place & ~np.uint64(3), P)

ROWS = (
    Howto("call", _CALL, ARM_CALL, signed(26)),
    Howto("jump", L + A - P, ARM_BRANCH, signed(26)),
    Howto("thumb_call", function("from_thumb", _from_thumb, _CALL), THUMB_CALL, signed(25)),
    Howto("thumb_jump", _THUMB_JUMP, THUMB_BRANCH, signed(25)),
    Howto("thumb_branch19", _THUMB_JUMP, Thumb32(4, _CONDITIONAL_BRANCH, 2), signed(21)),
    Howto("thumb_branch11", _THUMB_JUMP, Field(2, ((1, 11, 0),), 2), signed(12)),
    Howto("thumb_branch8", _THUMB_JUMP, Field(2, ((1, 8, 0),), 2), signed(9)),
    Howto("prel31", S + A - P, Field(4, ((0, 31, 0),)), signed(31)),
    Howto("movw", S + A, MOVW),
    Howto("movt", S + A, MOVT),
    Howto("pcrel_movw", S + A - P, MOVW),
    Howto("pcrel_movt", S + A - P, MOVT),
    Howto("thumb_movw", S + A, THUMB_MOVW),
    Howto("thumb_movt", S + A, THUMB_MOVT),
    Howto("thumb_pcrel_movw", S + A - P, THUMB_MOVW),
    Howto("thumb_pcrel_movt", S + A - P, THUMB_MOVT),
    *(Howto(f"thumb_byte{n}", S + A, Field(2, ((8 * n, 8, 0),))) for n in range(4)),
    Howto("literal12", _literal(P), Literal(4, _LITERAL12), _LITERAL12_RANGE),
    Howto("thumb_literal12", _literal(_WORD_OF_P), ThumbLiteral(4, _LITERAL12), _LITERAL12_RANGE),
    Howto("thumb_literal8", _literal(_WORD_OF_P), THUMB_LITERAL8, unsigned(10)),
    Howto("tls_gd", G_GD + A - P, data(32)),
    Howto("tls_ld", G_LD + A - P, data(32)),
    Howto("tls_ie", G_TP + A - P, data(32)),
    Howto("v4bx"),
)
