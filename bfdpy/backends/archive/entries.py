"""The chain of headers that makes up an archive, and the names that they hold."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from bfdpy.backends.archive import ARMAG
from bfdpy.backends.archive.schemas import AR_HEADER
from bfdpy.codec.schema import Record, layout
from bfdpy.codec.source import Source
from bfdpy.codec.strings import decode, decode_padded

HEADER_SIZE = layout(AR_HEADER).size
ARFMAG = b"`\n"

INDEX, INDEX_64, EC_INDEX, LONG_NAMES = "/", "/SYM64/", "/<ECSYMBOLS>/", "//"
SYMDEF, SYMDEF_64 = "__.SYMDEF", "__.SYMDEF_64"
BSD_INDEXES = (SYMDEF, f"{SYMDEF} SORTED", SYMDEF_64, f"{SYMDEF_64} SORTED")
INLINE_NAME = b"#1/"

_TABLE_NAME = re.compile(rb"/(\d+)(?::(\d+))? */?")
_TABLE_NAME_END = re.compile(rb"/?\n|\0|\Z")


class Entry(NamedTuple):
    offset: int
    header: Record
    name: str
    is_member: bool
    """False for the archive's own tables."""
    start: int
    """Where the contents are, past any name that BSD puts before them."""
    size: int
    """How much of the contents the archive holds: none of a thin member's."""
    origin: int | None
    """For a thin member that is inside another archive, the offset of its header there."""

    @property
    def has_inline_name(self) -> bool:
        return self.start > self.offset + HEADER_SIZE


class EntryReader:
    def __init__(self, source: Source, is_thin: bool) -> None:
        self._source = source
        self._is_thin = is_thin
        self._long_names = b""
        self._name_bytes = 0

    def __iter__(self) -> Iterator[Entry]:
        source, offset = self._source, len(ARMAG)
        while offset + HEADER_SIZE <= source.size:
            yield (entry := self.read(offset))
            end = entry.start + entry.size
            offset = end + end % 2
        if offset < source.size and source.read(offset, source.size - offset, "end").strip(b"\n\0"):
            raise source.error("the archive ends within a header", offset, "ar_hdr")

    def read(self, offset: int) -> Entry:
        """The table of long names must have been read before a member that uses it."""
        source = self._source
        header = source.record(AR_HEADER, offset, "ar_hdr")
        if header.ar_fmag != ARFMAG:
            raise source.error("this is not a member's header", offset, "ar_fmag", header.ar_fmag)
        start, size = offset + HEADER_SIZE, self._number(header.ar_size, offset, "ar_size")
        field, origin, is_member = header.ar_name.rstrip(b" "), None, True
        if in_table := _TABLE_NAME.fullmatch(field):
            name = self._long_name(int(in_table[1]), offset)
            origin = int(in_table[2]) if in_table[2] else None
        elif field.startswith(b"/"):
            name, is_member = decode(field), False
        else:
            if field.startswith(INLINE_NAME) and field != INLINE_NAME:
                length = self._number(field.removeprefix(INLINE_NAME), offset, "ar_name")
                if length > size:
                    raise source.error("the name outruns the member", offset, "ar_name", field)
                field = source.read(start, length, "ar_name")
                name, start, size = decode_padded(field), start + length, size - length
            else:
                name = decode(field.removesuffix(b"/"))
            is_member = offset > len(ARMAG) or name not in BSD_INDEXES or field.endswith(b"/")
        if is_member and self._is_thin:
            size = 0
        source.check(start, size, "ar_size")
        if name == LONG_NAMES and not is_member:
            self._long_names = source.read(start, size, "ar_size")
        return Entry(offset, header, name, is_member, start, size, origin)

    def _number(self, text: bytes, offset: int, field: str) -> int:
        if not text.strip().isdigit():
            raise self._source.error("not a decimal number", offset, field, text)
        return int(text)

    def _long_name(self, start: int, offset: int) -> str:
        if start >= len(self._long_names):
            raise self._source.error("outside the table of long names", offset, "ar_name", start)
        end = _TABLE_NAME_END.search(self._long_names, start)
        assert end
        self._name_bytes += end.start() - start
        self._source.check_limit("name_bytes", self._name_bytes, offset, "ar_name")
        return decode(self._long_names[start : end.start()])
