"""The table of LC_DYLD_CHAINED_FIXUPS, as plain data and back: where chains start, and imports."""

import zlib
from typing import NamedTuple

import numpy as np

from bfdpy.backends.macho import constants as c
from bfdpy.backends.macho import schemas
from bfdpy.backends.macho.opcodes import Target
from bfdpy.codec.arrays import Array, align_up
from bfdpy.codec.schema import Record, Schema, layout, pack, pack_rows
from bfdpy.codec.source import Source
from bfdpy.codec.strings import StringTable, StringTableBuilder
from bfdpy.errors import LayoutError

_START_NONE, _START_MULTI, _START_LAST = 0xFFFF, 0x8000, 0x8000
_SPECIAL_ORDINALS = 15
_ALIGNMENT = 8


class _ImportFormat(NamedTuple):
    schema: Schema
    ordinal_width: int
    name_shift: int
    name_width: int
    addend_width: int


_IMPORT_FORMATS = {
    1: _ImportFormat(schemas.CHAINED_IMPORT, 8, 9, 23, 0),
    2: _ImportFormat(schemas.CHAINED_IMPORT_ADDEND, 8, 9, 23, 32),
    3: _ImportFormat(schemas.CHAINED_IMPORT_ADDEND64, 16, 32, 32, 64),
}


class SegmentStarts(NamedTuple):
    header: Record
    """A dyld_chained_starts_in_segment."""
    pages: list[int]
    """page_start, with any chain_starts after it."""

    def offsets(self) -> Array:
        """Where each chain starts, from the start of the segment."""
        found, size = [], self.header.page_size
        following = iter(range(self.header.page_count, len(self.pages)))
        for page, start in enumerate(self.pages[: self.header.page_count]):
            if start == _START_NONE:
                continue
            if not start & _START_MULTI:
                found.append(page * size + start)
                continue
            for index, _ in zip(range(start ^ _START_MULTI, len(self.pages)), following):  # noqa: B905
                found.append(page * size + (self.pages[index] & ~_START_LAST))
                if self.pages[index] & _START_LAST:
                    break
        return np.array(found, np.int64)


class Chains(NamedTuple):
    starts: list[SegmentStarts | None]
    """One for each segment."""
    imports: list[Target]
    addends: list[int]


def decode_chains(source: Source, segment_count: int) -> Chains:
    """`source` is the command's data."""
    header = source.record(schemas.CHAINED_HEADER, 0, "dyld_chained_fixups_header")
    if header.fixups_version:
        raise source.error("is unknown", 0, "fixups_version", header.fixups_version)
    at = header.starts_offset
    count = source.record(schemas.CHAINED_STARTS_IN_IMAGE, at, "starts_offset").seg_count
    first = at + layout(schemas.CHAINED_STARTS_IN_IMAGE).size
    offsets = source.rows(schemas.CHAINED_SEGMENT_OFFSET, first, count, "seg_count")
    if offsets["seg_info_offset"][segment_count:].any():
        raise source.error("is more than there are segments", at, "seg_count", count)
    starts = [
        _segment_starts(source, at + offset) if offset else None
        for offset in offsets["seg_info_offset"][:segment_count].tolist()
    ]
    source.check_limit("items", sum(len(one.pages) for one in starts if one), at, "page_count")
    return Chains(starts + [None] * (segment_count - len(starts)), *_imports(source, header))


def _segment_starts(source: Source, at: int) -> SegmentStarts:
    header = source.record(schemas.CHAINED_STARTS_IN_SEGMENT, at, "seg_info_offset")
    fixed, entry = layout(schemas.CHAINED_STARTS_IN_SEGMENT), layout(schemas.CHAINED_PAGE_START)
    count = max(header.page_count, (header.size - fixed.size) // entry.size)
    pages = source.rows(schemas.CHAINED_PAGE_START, at + fixed.size, count, "page_count")
    return SegmentStarts(header, pages["page_start"].tolist())


def _imports(source: Source, header: Record) -> tuple[list[Target], list[int]]:
    if not header.imports_count:
        return [], []
    if header.imports_format not in _IMPORT_FORMATS:
        raise source.error("is unknown", 0, "imports_format", header.imports_format)
    format = _IMPORT_FORMATS[header.imports_format]
    rows = source.rows(format.schema, header.imports_offset, header.imports_count, "imports_count")
    bits = rows["bits"].astype(np.uint64)
    limit = 1 << format.ordinal_width
    ordinals = (bits % limit).astype(np.int64)
    ordinals[ordinals >= limit - _SPECIAL_ORDINALS] -= limit
    names = _names(source, header).many(bits >> format.name_shift, "name_offset")
    is_weak = bits >> format.ordinal_width & c.BIND_SYMBOL_FLAGS_WEAK_IMPORT
    addends = rows["addend"].tolist() if format.addend_width else [0] * len(rows)
    return list(map(Target, names, ordinals.tolist(), is_weak.tolist())), addends


def _names(source: Source, header: Record) -> StringTable:
    at = header.symbols_offset
    pool = source.read(at, source.size - at, "symbols_offset")
    if header.symbols_format:
        try:
            pool = zlib.decompressobj().decompress(pool, source.allowance("name_bytes") + 1)
        except zlib.error as error:
            raise source.error(str(error), at, "symbols_format", header.symbols_format) from None
        source.check_limit("name_bytes", len(pool), at, "symbols_format")
    expanded = Source(pool, source.name)
    expanded.file_size = source.file_size
    return StringTable(expanded, 0, len(pool), "symbols_offset")


def encode_chains(chains: Chains) -> bytes:
    starts_offset = align_up(layout(schemas.CHAINED_HEADER).size, _ALIGNMENT)
    starts = _encode_starts(chains.starts)
    pool = StringTableBuilder()
    names = pool.add_all(target.name for target in chains.imports).astype(np.uint64)
    number, format = _narrowest_format(chains, len(pool.data))
    ordinals = np.array([target.ordinal for target in chains.imports], np.int64)
    weak = np.array([target.flags & 1 for target in chains.imports], np.uint64)
    bits = ordinals.view(np.uint64) % (1 << format.ordinal_width)
    bits |= weak << format.ordinal_width | names << format.name_shift
    addends = {"addend": chains.addends} if format.addend_width else {}
    imports = pack_rows(format.schema, len(bits), {"bits": bits, **addends})
    header = pack(
        schemas.CHAINED_HEADER,
        starts_offset=starts_offset,
        imports_offset=starts_offset + len(starts),
        symbols_offset=starts_offset + len(starts) + len(imports),
        imports_count=len(bits),
        imports_format=number,
    )
    return header.ljust(starts_offset, b"\0") + starts + imports + pool.data


def _narrowest_format(chains: Chains, pool_size: int) -> tuple[int, _ImportFormat]:
    highest = max((target.ordinal for target in chains.imports), default=0)
    addend = max((abs(addend).bit_length() + 1 for addend in chains.addends if addend), default=0)
    for number, format in _IMPORT_FORMATS.items():
        if (
            highest < (1 << format.ordinal_width) - _SPECIAL_ORDINALS
            and pool_size <= 1 << format.name_width
            and min(addend, 64) <= format.addend_width
        ):
            return number, format
    raise LayoutError("the imports do not fit any format of chained fixups")


def _encode_starts(starts: list[SegmentStarts | None]) -> bytes:
    head = pack(schemas.CHAINED_STARTS_IN_IMAGE, seg_count=len(starts))
    table_size = len(head) + len(starts) * layout(schemas.CHAINED_SEGMENT_OFFSET).size
    body, offsets = b"", []
    for segment in starts:
        at = align_up(table_size + len(body), _ALIGNMENT)
        offsets.append(at if segment else 0)
        if segment:
            count = len(segment.pages)
            pages = pack_rows(schemas.CHAINED_PAGE_START, count, {"page_start": segment.pages})
            size = layout(schemas.CHAINED_STARTS_IN_SEGMENT).size + len(pages)
            body = body.ljust(at - table_size, b"\0") + segment.header.encode(size=size) + pages
    table = pack_rows(schemas.CHAINED_SEGMENT_OFFSET, len(starts), {"seg_info_offset": offsets})
    return (head + table + body).ljust(align_up(table_size + len(body), _ALIGNMENT), b"\0")
