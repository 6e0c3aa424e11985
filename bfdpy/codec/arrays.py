"""Small numpy idioms that several layers share."""

from collections.abc import Callable, Iterator, Sequence
from itertools import repeat
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Buffer = bytes | bytearray | memoryview
ByteOrder = Literal["little", "big"]
Number = TypeVar("Number", int, Array)

_SMALL_KEYS = 1 << 11  # A table this long costs less than sorting even a few keys.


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
    # numpy sorts keys of up to 16 bits by radix, in linear time.
    narrow = keys.astype(np.min_scalar_type(high - low))
    narrow -= low % (1 << 8 * narrow.itemsize)
    order = narrow.argsort(kind="stable")
    ordered = narrow[order]
    starts = [0, *((ordered[1:] != ordered[:-1]).nonzero()[0] + 1).tolist()]
    ends = [*starts[1:], len(keys)]
    for key, start, end in zip(keys[order[starts]].tolist(), starts, ends, strict=True):
        yield key, order[start:end]


def few_groups(keys: Array) -> Iterator[tuple[int, Array]]:
    """Like `groups`, for keys that index a short table. It takes a pass for each, but no sort."""
    narrow, left = keys.astype(np.uint16, copy=False), np.ones(len(keys), np.bool_)
    while len(left) and left[first := left.argmax()]:
        same = narrow == narrow[first]
        yield narrow.item(first), same.nonzero()[0]
        left ^= same


def ascending(keys: Array) -> Array:
    """Each once. `np.unique` takes far longer, and imports `numpy.ma`."""
    return _without_runs(np.sort(_without_runs(keys)))  # Equal keys are often neighbours already.


def _without_runs(keys: Array) -> Array:
    return np.concatenate([keys[:1], keys[1:][keys[1:] != keys[:-1]]])


def are_among(values: Array, others: Array) -> Array:
    """As `np.isin`, which is built on `np.unique`."""
    others = np.sort(others)
    return others.searchsorted(values) != others.searchsorted(values, "right")  # type: ignore[no-any-return]


def starting(names: Array, prefixes: tuple[str, ...]) -> Array:
    """For each name, whether it starts with one of these."""
    return np.frombuffer(bytes(map(str.startswith, names.tolist(), repeat(prefixes))), np.bool_)


def is_rising(keys: Array) -> bool:
    return bool((keys[1:] >= keys[:-1]).all())


def translate(keys: Array, function: Callable[[int], int]) -> Array:
    """`function` of each integer key, as int64, calling it once for each distinct key."""
    if len(keys) and not 0 <= keys.item(keys.argmin()) <= keys.item(keys.argmax()) < _SMALL_KEYS:
        distinct, which = np.unique(keys, return_inverse=True)
        return np.fromiter(map(function, distinct.tolist()), np.int64)[which]
    keys = keys.astype(np.int64, copy=False)
    results = np.zeros(_SMALL_KEYS, np.int64)
    present = np.bincount(keys).nonzero()[0]
    results[present] = list(map(function, present.tolist()))
    return results.take(keys)


def joined(tables: Sequence[Array]) -> Array:
    """Tables of like records, end to end. numpy would compare their fields one by one."""
    if len(tables) == 1:
        return tables[0]
    return np.frombuffer(b"".join(tables), tables[0].dtype)  # type: ignore[arg-type]


def words(data: Buffer, size: int, byteorder: ByteOrder) -> Array:
    """A view whose element `n` is the unsigned `size`-byte word at byte offset `n`."""
    dtype = np.dtype(f"u{size}").newbyteorder(byteorder)
    return np.ndarray((max(len(data) - size + 1, 0),), dtype, data, strides=(1,))
