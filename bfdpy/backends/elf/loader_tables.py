"""The loaded tables that only headers point to. Unlike code and data, they can move."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf import hashes, segments
from bfdpy.backends.elf.fixups import PLAIN_FORMS, find_streams
from bfdpy.backends.elf.headers import Span
from bfdpy.backends.elf.versions import Placed
from bfdpy.codec import strings
from bfdpy.codec.schema import Record

if TYPE_CHECKING:
    from bfdpy.backends.elf.file import ElfFile

INTERPRETER, DYNAMIC, NOTES = -1, -2, -3
"""Keys for the tables that no dynamic tag locates."""

_SECTION_TYPES = {
    elf.DT_HASH: elf.SHT_HASH,
    elf.DT_GNU_HASH: elf.SHT_GNU_HASH,
    elf.DT_SYMTAB: elf.SHT_DYNSYM,
    elf.DT_STRTAB: elf.SHT_STRTAB,
    elf.DT_VERSYM: elf.SHT_GNU_VERSYM,
    elf.DT_VERDEF: elf.SHT_GNU_VERDEF,
    elf.DT_VERNEED: elf.SHT_GNU_VERNEED,
}
_LARGEST_ALIGNMENT = 0x1000  # A loader promises no more than a page.
_SIZE_TAGS = ((elf.DT_RELA, elf.DT_RELASZ), (elf.DT_REL, elf.DT_RELSZ))
FOLLOWING_HEADERS = (elf.PT_INTERP, elf.PT_DYNAMIC, elf.PT_NOTE, elf.PT_GNU_PROPERTY)
"""The program headers that point at such tables."""


class _Header(NamedTuple):
    id: int
    size: int
    alignment: int


_NO_HEADER = _Header(0, 0, 1)
_Headers = dict[tuple[int, int], _Header]
"""Section headers, by address and type."""


@dataclass(eq=False)
class LoaderTable:
    key: int
    old: Span | None
    """None if it is new."""
    alignment: int
    section: int = 0
    data: bytes | None = None
    """None if the bytes are unchanged; empty if the table is gone."""
    is_pinned: bool = False
    """Whether it may be found in ways that a move would break."""
    address: int = 0
    offset: int = 0

    def __post_init__(self) -> None:
        self.alignment = min(self.alignment, _LARGEST_ALIGNMENT)
        if self.old:
            self.address, self.offset, _ = self.old

    @property
    def size(self) -> int:
        return len(self.data) if self.data is not None else self.old.size if self.old else 0

    @property
    def distance(self) -> int:
        """How far its address has moved."""
        return self.address - (self.old.address if self.old else 0)

    def was_within(self, header: Record) -> bool:
        if self.old is None:
            return False
        into = self.old.address - header.p_vaddr
        return bool(into >= 0 and into + self.old.size <= header.p_filesz)


def loader_tables(file: "ElfFile") -> list[LoaderTable]:
    sections, types = file.section_table, file.section_table.values("sh_type")
    headers = {
        (sections.address[id], types[id]): _Header(id, sections.size[id], sections.alignment[id])
        for id in sections.ids
        if sections.file_size[id] and sections.is_loaded(id)
    }
    tables = [
        *_segment_tables(file, headers),
        *_tagged_tables(file, headers),
        *_fixup_tables(file, headers),
        *_note_tables(file),
    ]
    for table in tables:
        if table.old:
            file.source.check(*table.old[1:], "size of a loaded table")
    return tables


def _segment_tables(file: "ElfFile", headers: _Headers) -> Iterator[LoaderTable]:
    if span := file.opened.stored_span(elf.PT_INTERP, elf.SHT_PROGBITS):
        path = file.program_headers.new_interpreter
        data = None if path is None else strings.encode(path) + b"\0"
        header = headers.get((span.address, elf.SHT_PROGBITS), _NO_HEADER)
        yield LoaderTable(INTERPRETER, span, header.alignment, header.id, data)
    if span := file.opened.dynamic_span:
        header = headers.get((span.address, elf.SHT_DYNAMIC), _NO_HEADER)
        alignment = max(file.arch.bits // 8, header.alignment)
        is_pinned = file.program_headers.relocates_itself
        yield LoaderTable(DYNAMIC, span, alignment, header.id, is_pinned=is_pinned)


def _tagged_tables(file: "ElfFile", headers: _Headers) -> Iterator[LoaderTable]:
    for tag, sh_type in _SECTION_TYPES.items():
        if (address := file.opened.tags.get(tag)) is not None:
            offset = file.opened.offset_of(address, "dynamic entry")
            header = headers.get((address, sh_type), _NO_HEADER)
            span = Span(address, offset, header.size or _measure(file, tag, offset))
            yield LoaderTable(tag, span, max(file.arch.bits // 8, header.alignment), header.id)


def _fixup_tables(file: "ElfFile", headers: _Headers) -> Iterator[LoaderTable]:
    """Those of fixed records, which hold symbol indices."""
    tags = file.opened.tags
    # DT_RELASZ may take in the PLT's table too, and then the two cannot part.
    plt = tags.get(elf.DT_JMPREL, -1)
    are_joined = any(0 <= plt - tags.get(at, 0) < tags.get(size, 0) for at, size in _SIZE_TAGS)
    for offset, size, form, tag in find_streams(file.opened):
        if tag and form in PLAIN_FORMS:
            header = headers.get((tags[tag], form), _NO_HEADER)
            id = header.id if size == header.size else 0
            span, is_pinned = Span(tags[tag], offset, size), are_joined or not id
            yield LoaderTable(tag, span, file.arch.bits // 8, id, is_pinned=is_pinned)


def _note_tables(file: "ElfFile") -> Iterator[LoaderTable]:
    for area in file.notes.areas:
        old = None if area.address is None else Span(area.address, area.offset, area.size)
        data = area.data if area.edited else None
        is_pinned = not file.notes.may_move(area)
        yield LoaderTable(NOTES, old, max(area.alignment, 4), area.section, data, is_pinned)


def _measure(file: "ElfFile", tag: int, offset: int) -> int:
    """The size of a table that has no section header."""
    opened, sysv, gnu = file.opened, file.hash_tables.sysv, file.hash_tables.gnu
    records = file.dynamic_symbol_table.records
    return {
        elf.DT_HASH: len(sysv.encode(hashes.sysv_element(opened))) if sysv else 0,
        elf.DT_GNU_HASH: len(gnu.encode(opened.shape)) if gnu else 0,
        elf.DT_SYMTAB: records.nbytes,
        elf.DT_STRTAB: opened.tags.get(elf.DT_STRSZ, 0),
        elf.DT_VERSYM: 2 * len(records),
        elf.DT_VERDEF: _end(file.versions.definition_records) - offset,
        elf.DT_VERNEED: _end(file.versions.need_records) - offset,
    }[tag]


def _end(lists: list[tuple[Placed, list[Placed]]]) -> int:
    records = (placed for head, parts in lists for placed in (head, *parts))
    return max((offset + len(bytes(record)) for offset, record in records), default=0)


def table_segment(file: "ElfFile", tables: list[LoaderTable]) -> Record | None:
    """The segment that an earlier edit made for tables, known by holding nothing else.

    It is rebuilt on every save, so that repeated edits do not grow the file.
    """
    headers, phoff = file.program_headers, file.opened.header.e_phoff
    loads = [load for load in headers.loads if load.p_offset < file.source.size]
    if len(loads) < 2 or (load := loads[-1]).p_filesz != load.p_memsz or not load.p_filesz:
        return None
    for header in headers:
        overlaps = header is not load and 0 <= header.p_vaddr - load.p_vaddr < load.p_memsz
        if overlaps and header.p_type not in (*FOLLOWING_HEADERS, elf.PT_PHDR):
            return None
    inside = [table for table in tables if table.was_within(load)]
    if any(table.is_pinned and table.key != NOTES for table in inside):
        return None
    alignment = max([8, *(table.alignment for table in inside)])
    spans = [table.old[1:] for table in inside if table.old]
    if segments.stores(load, phoff):
        spans.append((phoff, file.opened.segments.nbytes))
    end = load.p_offset
    for offset, size in (*sorted(spans), (load.p_offset + load.p_filesz, 0)):
        if not 0 <= offset - end < alignment:
            return None
        end = offset + size
    sections = file.section_table
    held = {id for id in sections.ids if sections.size[id] and holds(file, load, id)}
    return load if spans and held <= {table.section for table in inside} else None


def holds(file: "ElfFile", load: Record, section: int) -> bool:
    sections = file.section_table
    into = sections.address[section] - load.p_vaddr
    return bool(0 <= into < max(load.p_memsz, 1)) and sections.takes_memory(section)


def encoded_spans(file: "ElfFile") -> Iterator[tuple[int, int]]:
    """The parts of the file that saving may encode from the model."""
    opened = file.opened
    yield 0, len(bytes(opened.header))
    yield opened.header.e_phoff, opened.segments.nbytes
    yield opened.header.e_shoff, opened.sections.nbytes
    yield from (table.old[1:] for table in loader_tables(file) if table.old)
    yield from (stream[:2] for stream in find_streams(opened) if stream.form != elf.SHT_CREL)
