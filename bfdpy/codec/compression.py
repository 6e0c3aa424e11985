"""Compressed sections, and GNU's "zdebug" form of them, which Go uses in every format."""

import zlib
from collections.abc import Callable
from typing import Any

from construct import Bytes, Int64ub, Struct

from bfdpy.codec.schema import layout, pack
from bfdpy.codec.source import Source

ZDEBUG_HEADER = Struct("magic" / Bytes(4), "ch_size" / Int64ub)
ZDEBUG_MAGIC = b"ZLIB"


def expand(
    source: Source,
    offset: int,
    data: bytes,
    size: int,
    new_stream: Callable[[], Any] = zlib.decompressobj,
    failure: type[Exception] = zlib.error,
) -> bytes:
    """Decompress `data` to exactly `size` bytes. `source` and `offset` are for errors."""
    source.check_limit("expanded_bytes", size, offset, "ch_size")
    parts, missing = [], size
    try:
        while data and missing > 0:  # Parallel linkers write several frames.
            stream = new_stream()
            parts.append(stream.decompress(data, missing + 1))
            missing -= len(parts[-1])
            data = stream.unused_data
    except failure as error:
        raise source.error(str(error), offset, "compressed section") from None
    if missing:
        raise source.error("is not the size of the data", offset, "ch_size", size)
    return b"".join(parts)


def decode_zdebug(source: Source, offset: int, data: bytes) -> bytes:
    """Data without the header is not compressed."""
    start = layout(ZDEBUG_HEADER).size
    if len(data) < start or not data.startswith(ZDEBUG_MAGIC):
        return data
    header = Source(data).record(ZDEBUG_HEADER, 0, "compression header")
    return expand(source, offset, data[start:], header.ch_size)


def encode_zdebug(data: bytes) -> bytes:
    return pack(ZDEBUG_HEADER, magic=ZDEBUG_MAGIC, ch_size=len(data)) + zlib.compress(data)
