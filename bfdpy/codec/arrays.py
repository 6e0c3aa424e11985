"""Small numpy idioms that several layers share."""

from collections.abc import Callable, Iterator
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Buffer = bytes | bytearray | memoryview
ByteOrder = Literal["little", "big"]
Number = TypeVar("Number", int, Array)

_FEW = 400  # Below this many rows, the fixed cost of numpy calls outweighs a Python loop.


def align_up(value: Number, alignment: int) -> Number:
    return value if alignment <= 1 else (value + (alignment - 1)) // alignment * alignment


def groups(keys: Array) -> Iterator[tuple[int, Array]]:
    """Each distinct integer key, in rising order, with the positions that hold it."""
    if not len(keys):
        return
    low, high = int(keys.min()), int(keys.max())
    if low == high:
        yield low, np.arange(len(keys))
        return
    # numpy sorts 16-bit keys by radix, in linear time.
    narrow = (keys - low).astype(np.uint16) if high - low <= 0xFFFF else keys
    order = np.argsort(narrow, kind="stable")
    ordered = keys[order]
    starts = [0, *(np.flatnonzero(ordered[1:] != ordered[:-1]) + 1).tolist()]
    ends = [*starts[1:], len(keys)]
    for key, start, end in zip(ordered[starts].tolist(), starts, ends, strict=True):
        yield key, order[start:end]


def translate(keys: Array, function: Callable[[int], int]) -> Array:
    """`function` of each integer key, as int64, calling it once for each distinct key."""
    if len(keys) < _FEW:
        listed = keys.tolist()
        results = {key: function(key) for key in set(listed)}
        return np.fromiter(map(results.__getitem__, listed), np.int64, len(listed))
    values = np.empty(len(keys), np.int64)
    for key, rows in groups(keys):
        values[rows] = function(key)
    return values


def words(data: Buffer, size: int, byteorder: ByteOrder) -> Array:
    """A view whose element `n` is the unsigned `size`-byte word at byte offset `n`."""
    dtype = np.dtype(f"u{size}").newbyteorder(byteorder)
    return np.ndarray((max(len(data) - size + 1, 0),), dtype, data, strides=(1,))
