"""Working on long columns and large buffers without touching more fresh memory than needed."""

from collections.abc import Iterator

import numpy as np

from bfdpy.codec.arrays import Array

_ROWS = 1 << 15


def blocks(count: int) -> Iterator[slice]:
    """Runs of rows, short enough that temporary columns stay in the CPU's cache."""
    return (slice(start, min(start + _ROWS, count)) for start in range(0, count, _ROWS))


def zeros(size: int) -> memoryview:
    """Unlike those of a bytearray, its pages cost nothing until they are used, and may be huge."""
    return np.zeros(size, np.uint8).data


def distinct(keys: Array) -> list[int]:
    """In rising order. It is quick where equal keys are neighbours."""
    return sorted({*keys[:1].tolist(), *keys[1:][keys[1:] != keys[:-1]].tolist()})


def few_groups(keys: Array) -> Iterator[tuple[int, Array]]:
    """Like `groups`, for keys that index a short table. It takes a pass for each, but no sort."""
    narrow, left = keys.astype(np.uint16, copy=False), np.ones(len(keys), np.bool_)
    while len(left) and left[first := left.argmax()]:
        same = narrow == narrow[first]
        yield narrow.item(first), same.nonzero()[0]
        left ^= same


def is_rising(keys: Array) -> bool:
    return bool((keys[1:] >= keys[:-1]).all())
