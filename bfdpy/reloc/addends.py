"""Addends that are stored in the bytes being relocated.

Each function takes the rows of one native type. `offsets` index `data`, and the caller has
checked that every field lies inside it.
"""

import numpy as np

from bfdpy.codec.arrays import Array, Buffer, ByteOrder
from bfdpy.errors import RelocationError
from bfdpy.reloc.field import NO_ADDEND, Field
from bfdpy.reloc.howto import Howto, NativeType, Range, either, signed


def addend_field(native: NativeType, howto: Howto) -> Field | None:
    return None if native.addend_field is NO_ADDEND else native.addend_field or howto.field


def read_addends(
    native: NativeType, howto: Howto, data: Buffer, offsets: Array, byteorder: ByteOrder
) -> Array:
    field = addend_field(native, howto)
    if field is None:
        return np.zeros(len(offsets), np.int64)
    return field.read(data, offsets, byteorder, native.signed) - native.bias


def write_addends(
    native: NativeType,
    howto: Howto,
    data: Buffer,
    offsets: Array,
    byteorder: ByteOrder,
    addends: Array,
) -> None:
    check_addends(native, howto, addends)
    if field := addend_field(native, howto):
        field.write(data, offsets, byteorder, addends + native.bias)


def addends_fit(native: NativeType, howto: Howto, addends: Array) -> Array:
    (low, high), step = _storable(native, howto)
    fits: Array = (addends >= low) & (addends <= high)
    if step > 1:
        fits &= (addends + native.bias) & step - 1 == 0
    return fits


def check_addends(native: NativeType, howto: Howto, addends: Array) -> None:
    misfits = addends[~addends_fit(native, howto, addends)]
    if len(misfits):
        (low, high), step = _storable(native, howto)
        steps = f", in steps of {step}" if step > 1 else ""
        raise RelocationError(
            f"{native.name} cannot store the addend {misfits[0]}: it takes {low} to {high}{steps}"
        )


def _storable(native: NativeType, howto: Howto) -> tuple[Range, int]:
    field = addend_field(native, howto)
    if field is None:
        return Range(0, 0), 1
    step = 1 << min(low for low, _, _ in field.slices)  # A high part holds no low bits.
    if field.bits == 64:
        return signed(64), step
    if howto.range is None and field.bits == 8 * field.size:  # The sum wraps at this width too.
        low, high = either(field.bits)
    else:
        low, high = field.limits(native.signed)
    return Range(low - native.bias, high - native.bias), step
