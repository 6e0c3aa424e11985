"""Telling a COFF object, which has no magic number, from other data."""

import re

from bfdpy.backends.pe import constants as c
from bfdpy.backends.pe.schemas import BIGOBJ_HEADER, FILE_HEADER, IMPORT_HEADER, SECTION_HEADER
from bfdpy.codec.schema import Record, Schema, layout
from bfdpy.codec.source import Source

_SECTION_NAME = re.compile(rb"[!-~]+\0*")


def header_schema(head: bytes) -> Schema | None:
    """The header that a file starts with. Other anonymous objects, such as /GL's, are opaque."""
    source = Source(head)
    if len(head) < layout(FILE_HEADER).size:
        return None
    anonymous = source.record(IMPORT_HEADER, 0, "header")
    if (anonymous.Sig1, anonymous.Sig2) != (0, c.ANONYMOUS_SIGNATURE):
        return FILE_HEADER if _is_plain(source, source.record(FILE_HEADER, 0, "header")) else None
    if anonymous.Version == 0:
        return IMPORT_HEADER if anonymous.SizeOfData else None
    if len(head) < layout(BIGOBJ_HEADER).size:
        return None
    is_big = source.record(BIGOBJ_HEADER, 0, "header").ClassID == c.BIGOBJ_CLASS
    return BIGOBJ_HEADER if is_big else None


def _is_plain(source: Source, header: Record) -> bool:
    if header.SizeOfOptionalHeader:
        return False
    if header.Machine in c.MACHINES:
        return True
    # Without a known machine to go by, the rest has to look right.
    start, size = layout(FILE_HEADER).size, layout(SECTION_HEADER).size
    if source.size < start + size or not header.NumberOfSections:
        return False
    first = source.record(SECTION_HEADER, start, "section header")
    headers_end = start + size * header.NumberOfSections
    return bool(
        _SECTION_NAME.fullmatch(first.Name)
        and first.VirtualAddress == 0
        and (first.PointerToRawData == 0 or first.PointerToRawData >= headers_end)
        and header.PointerToSymbolTable >= max(headers_end, first.PointerToRawData)
    )
