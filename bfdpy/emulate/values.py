"""Python values as the bits of a register. Types are those of ctypes, and `int` and `float`."""

import ctypes
import sys
from typing import Any

from bfdpy.errors import InvalidValueError

_PLAIN = {int: ctypes.c_int64, float: ctypes.c_double, bool: ctypes.c_bool}
_FLOATS = (ctypes.c_float, ctypes.c_double)
_INTEGER_CODES = "bBhHiIlLqQ?P"
STRINGS = (bytes, ctypes.c_char_p)
"""Read up to the first NUL."""


def c_type(kind: Any) -> Any:
    found = _PLAIN.get(kind, kind)
    if found not in _FLOATS and getattr(found, "_type_", "none") not in tuple(_INTEGER_CODES):
        raise InvalidValueError(
            f"{kind!r} is not a number or pointer type; pass other data as bytes"
        )
    return found


def is_float(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, (float, *_FLOATS))


def to_bits(value: Any) -> int:
    if hasattr(value, "__index__"):
        if not -1 << 63 <= (number := int(value)) < 1 << 64:
            raise InvalidValueError(f"{value!r} does not fit a register")
        return number % (1 << 64)
    if isinstance(value, float):
        value = ctypes.c_double(value)
    if is_float(c_type(type(value))):
        return int.from_bytes(bytes(value), sys.byteorder)
    return to_bits(value.value or 0)


def from_bits(bits: int, kind: Any) -> Any:
    size = ctypes.sizeof(kind := c_type(kind))
    data = (bits % (1 << 8 * size)).to_bytes(size, sys.byteorder)
    value = kind.from_buffer_copy(data).value
    return 0 if value is None else value
