"""Checks on what users pass in. Each returns the value in the form that tables hold."""

import operator
from typing import Any

from bfdpy.codec import strings
from bfdpy.errors import InvalidValueError


def name(value: Any) -> str:
    if not isinstance(value, str) or "\0" in value:
        raise InvalidValueError(f"a name is a str without NUL characters, not {value!r}")
    try:
        strings.encode(value)
    except UnicodeEncodeError:
        raise InvalidValueError(f"the name {value!r} has no UTF-8 form") from None
    return str(value)


def unsigned(value: Any) -> int:
    return _integer(value, 0, 1 << 64)


def addend(value: Any) -> int:
    """Addends wrap, so a large unsigned one is the same as a negative one."""
    return (_integer(value, -1 << 63, 1 << 64) + (1 << 63)) % (1 << 64) - (1 << 63)


def alignment(value: Any) -> int:
    number = unsigned(value)
    if number.bit_count() != 1:
        raise InvalidValueError(f"an alignment is a power of two, not {value!r}")
    return number


def data(value: Any) -> bytes:
    try:
        return value if isinstance(value, bytes) else bytes(memoryview(value))
    except TypeError:
        raise InvalidValueError(f"expected bytes, not {type(value).__name__}") from None


def _integer(value: Any, low: int, limit: int) -> int:
    if not hasattr(value, "__index__") or not low <= operator.index(value) < limit:
        raise InvalidValueError(f"expected an integer from {low} to {limit - 1}, not {value!r}")
    return operator.index(value)
