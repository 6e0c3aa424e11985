"""Compressed sections: the gABI's, with zlib or Zstandard, and GNU's older ".zdebug" ones."""

import sys
import zlib
from typing import Any

from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf import schemas
from bfdpy.backends.elf.headers import Headers
from bfdpy.backends.elf.schemas import Shape
from bfdpy.codec.compression import ZDEBUG_HEADER, ZDEBUG_MAGIC, encode_zdebug, expand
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
    schema = ZDEBUG_HEADER if is_gnu else schemas.chdr(*opened.shape)
    offset, size = opened.section_span(section, "sh_offset")
    if min(size, opened.source.size - offset) < layout(schema).size:
        return None
    header = opened.source.record(schema, offset, "compression header")
    return None if is_gnu and header.magic != ZDEBUG_MAGIC else header


def new_header(shape: Shape) -> Record:
    return new_record(schemas.chdr(*shape), ch_type=elf.ELFCOMPRESS_ZLIB)


def decompress(source: Source, header: Record, offset: int, size: int) -> bytes:
    method = getattr(header, "ch_type", elf.ELFCOMPRESS_ZLIB)
    if method == elf.ELFCOMPRESS_ZLIB:
        new_stream, failure = zlib.decompressobj, zlib.error
    elif method == elf.ELFCOMPRESS_ZSTD:
        new_stream, failure = _zstd().ZstdDecompressor, _zstd().ZstdError
    else:
        raise source.error("is not a known compression method", offset, "ch_type", method)
    data = source.read(offset, size, "sh_offset")[len(bytes(header)) :]
    return expand(source, offset, data, header.ch_size, new_stream, failure)


def compress(header: Record, data: bytes, alignment: int) -> bytes:
    if not hasattr(header, "ch_type"):
        return encode_zdebug(data)
    packer = _zstd() if header.ch_type == elf.ELFCOMPRESS_ZSTD else zlib
    return header.encode(ch_size=len(data), ch_addralign=alignment) + bytes(packer.compress(data))
