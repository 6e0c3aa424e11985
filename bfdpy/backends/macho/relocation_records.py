"""relocation_info and scattered_relocation_info: the bit fields of their two words."""

from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bfdpy.backends.macho import constants as c
from bfdpy.codec.arrays import Array, ByteOrder
from bfdpy.codec.schema import pack_rows

if TYPE_CHECKING:
    from bfdpy.backends.macho.file import MachOFile

LOW24 = 0xFFFFFF
_LENGTH_SHIFT, _PCREL_SHIFT = 4, 6
_TYPE_ID_BITS = 0x7F
_SCATTERED_SHIFT, _SCATTERED_TYPE_SHIFT = 31, 24
_NEVER_SCATTERED = (c.CPU_TYPE_X86_64, c.CPU_TYPE_ARM64, c.CPU_TYPE_ARM64_32)
# The lowest bit of r_symbolnum, r_pcrel, r_length, r_extern and r_type in the second word.
_SHIFTS = {"little": (0, 24, 25, 27, 28), "big": (8, 7, 5, 4, 0)}

R_TYPE = 0xF
TYPE_IDS = _TYPE_ID_BITS + 1


def type_id(number: int, size: int, pcrel: bool = False) -> int:
    """r_type, r_length and r_pcrel together, packed as a scattered record has them."""
    return number | size.bit_length() - 1 << _LENGTH_SHIFT | pcrel << _PCREL_SHIFT


def is_pcrel(type_ids: Array) -> Array:
    found: Array = type_ids >= 1 << _PCREL_SHIFT
    return found


def field_size(type_ids: Array) -> Array:
    sizes: Array = 1 << (type_ids >> _LENGTH_SHIFT & 3)
    return sizes


class Records(NamedTuple):
    address: Array
    type_id: Array
    value: Array
    """r_symbolnum, or if scattered r_value."""
    is_extern: Array
    is_scattered: Array

    def take(self, rows: Array) -> "Records":
        return Records(*(column[rows] for column in self))


@cache
def _type_ids(byteorder: ByteOrder) -> tuple[int, Array, Array]:
    """Where the byte beside r_symbolnum is, and for each value of it the type_id and r_extern."""
    at = min(shifts := _SHIFTS[byteorder][1:])
    pcrel, length, extern, type = (np.arange(256) >> shift - at for shift in shifts)
    type_ids = type & R_TYPE | (length & 3) << _LENGTH_SHIFT | (pcrel & 1) << _PCREL_SHIFT
    return at, type_ids, extern & 1 != 0


def may_scatter(file: "MachOFile") -> bool:
    return file.header.cputype not in _NEVER_SCATTERED


def decode_records(file: "MachOFile", rows: Array) -> Records:
    first, second = rows["r_word0"].astype(np.int64), rows["r_word1"].astype(np.int64)
    at, ids, externs = _type_ids(file.arch.byteorder)
    symbol, bits = second >> _SHIFTS[file.arch.byteorder][0], second >> at & 0xFF
    type_ids, is_extern = ids[bits], externs[bits]
    if not may_scatter(file):
        return Records(first, type_ids, symbol & LOW24, is_extern, np.zeros(len(rows), bool))
    scattered = first >> _SCATTERED_SHIFT != 0
    return Records(
        np.where(scattered, first & LOW24, first),
        np.where(scattered, first >> _SCATTERED_TYPE_SHIFT & _TYPE_ID_BITS, type_ids),
        np.where(scattered, second, symbol & LOW24),
        is_extern & ~scattered,
        scattered,
    )


def encode_records(file: "MachOFile", records: Records) -> bytes:
    address, type_ids, value, is_extern, scattered = records
    symbol, pcrel, length, extern, type = _SHIFTS[file.arch.byteorder]
    ids = np.arange(TYPE_IDS)
    bits = is_pcrel(ids) << pcrel | (ids >> _LENGTH_SHIFT & 3) << length | (ids & R_TYPE) << type
    first, second = address.copy(), bits[type_ids] | value << symbol | is_extern << extern
    first[scattered] |= type_ids[scattered] << _SCATTERED_TYPE_SHIFT | 1 << _SCATTERED_SHIFT
    second[scattered] = value[scattered]
    first[np.where(scattered, address, value) > LOW24] = -1  # Which no record can hold.
    return pack_rows(file.schemas.relocation, len(address), {"r_word0": first, "r_word1": second})
