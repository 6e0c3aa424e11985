"""Compressed sections: the gABI's, with zlib or Zstandard, and GNU's older ".zdebug" ones."""

import sys
import zlib
from typing import Any

from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf import schemas
from bfdpy.backends.elf.headers import Headers
from bfdpy.backends.elf.schemas import Shape
from bfdpy.codec.schema import Record, layout, new_record
from bfdpy.codec.source import Source


def _zstd() -> Any:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd


def read_header(opened: Headers, section: int, is_gnu: bool) -> Record | None:
    """None if there is none, so that one damaged section does not hide the sizes of all."""
    schema = schemas.zdebug_header() if is_gnu else schemas.chdr(*opened.shape)
    offset, size = opened.section_span(section, "sh_offset")
    if min(size, opened.source.size - offset) < layout(schema).size:
        return None
    header = opened.source.record(schema, offset, "compression header")
    return None if is_gnu and header.magic != b"ZLIB" else header


def new_header(shape: Shape) -> Record:
    return new_record(schemas.chdr(*shape), ch_type=elf.ELFCOMPRESS_ZLIB)


def decompress(source: Source, header: Record, offset: int, size: int) -> bytes:
    source.check_limit("expanded_bytes", header.ch_size, offset, "ch_size")
    method = getattr(header, "ch_type", elf.ELFCOMPRESS_ZLIB)
    if method == elf.ELFCOMPRESS_ZLIB:
        new_stream, failure = zlib.decompressobj, zlib.error
    elif method == elf.ELFCOMPRESS_ZSTD:
        new_stream, failure = _zstd().ZstdDecompressor, _zstd().ZstdError
    else:
        raise source.error("is not a known compression method", offset, "ch_type", method)
    rest = source.read(offset, size, "sh_offset")[len(bytes(header)) :]
    parts, missing = [], header.ch_size
    try:
        while rest and missing > 0:  # Parallel linkers write several frames.
            stream = new_stream()
            parts.append(stream.decompress(rest, missing + 1))
            missing -= len(parts[-1])
            rest = stream.unused_data
    except failure as error:
        raise source.error(str(error), offset, "compressed section") from None
    if missing:
        raise source.error("is not the size of the data", offset, "ch_size", header.ch_size)
    return b"".join(parts)


def compress(header: Record, data: bytes, alignment: int) -> bytes:
    if not hasattr(header, "ch_type"):
        return header.encode(ch_size=len(data)) + zlib.compress(data)
    packer = _zstd() if header.ch_type == elf.ELFCOMPRESS_ZSTD else zlib
    return header.encode(ch_size=len(data), ch_addralign=alignment) + bytes(packer.compress(data))
