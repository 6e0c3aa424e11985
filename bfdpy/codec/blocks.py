"""Working on long columns and large buffers without touching more fresh memory than needed."""

from collections.abc import Iterator

import numpy as np

_ROWS = 1 << 15


def blocks(count: int) -> Iterator[slice]:
    """Runs of rows, short enough that temporary columns stay in the CPU's cache."""
    return (slice(start, min(start + _ROWS, count)) for start in range(0, count, _ROWS))


def zeros(size: int) -> memoryview:
    """Unlike those of a bytearray, its pages cost nothing until they are used, and may be huge."""
    return np.zeros(size, np.uint8).data
