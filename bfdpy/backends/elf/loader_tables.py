"""The loaded tables that only headers point to. Unlike code and data, they can move."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf import hashes
from bfdpy.backends.elf.fixups import find_streams
from bfdpy.backends.elf.headers import Span
from bfdpy.backends.elf.versions import Placed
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
FOLLOWING_HEADERS = (elf.PT_INTERP, elf.PT_DYNAMIC, elf.PT_NOTE, elf.PT_GNU_PROPERTY)
"""The program headers that point at such tables."""


@dataclass(eq=False)
class LoaderTable:
    key: int
    old: Span | None
    """None if it is new."""
    alignment: int
    section: int = 0
    data: bytes | None = None
    """None if the bytes are unchanged; empty if the table is gone."""
    address: int = 0
    offset: int = 0

    def __post_init__(self) -> None:
        if self.old:
            self.address, self.offset, _ = self.old

    @property
    def size(self) -> int:
        return len(self.data) if self.data is not None else self.old.size if self.old else 0

    def was_within(self, header: Record) -> bool:
        if self.old is None:
            return False
        into = self.old.address - header.p_vaddr
        return bool(into >= 0 and into + self.old.size <= header.p_filesz)


def loader_tables(file: "ElfFile") -> list[LoaderTable]:
    opened, word = file.opened, file.arch.bits // 8
    rows = opened.sections[["sh_addr", "sh_type", "sh_size", "sh_addralign"]].tolist()
    headers = {row[:2]: (id, *row[2:]) for id, row in enumerate(rows) if row[2]}
    tables = []
    for key, p_type, sh_type, alignment in (
        (INTERPRETER, elf.PT_INTERP, elf.SHT_PROGBITS, 1),
        (DYNAMIC, elf.PT_DYNAMIC, elf.SHT_DYNAMIC, word),
    ):
        if span := opened.stored_span(p_type, sh_type):
            id, _, stated = headers.get((span.address, sh_type), (0, 0, 1))
            tables.append(LoaderTable(key, span, max(alignment, stated), id))
    for tag, sh_type in _SECTION_TYPES.items():
        if (address := opened.tags.get(tag)) is not None:
            offset = opened.offset_of(address, "dynamic entry")
            id, size, stated = headers.get((address, sh_type), (0, 0, 1))
            span = Span(address, offset, size or _measure(file, tag, offset))
            tables.append(LoaderTable(tag, span, max(word, stated), id))
    for area in file.notes.areas:
        old = None if area.address is None else Span(area.address, area.offset, area.size)
        data = area.data if area.edited else None
        tables.append(LoaderTable(NOTES, old, max(area.alignment, 4), area.section, data))
    for table in tables:
        if table.old:
            file.source.check(*table.old[1:], "size of a loaded table")
    return tables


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
    loads = [load for load in headers.of_type(elf.PT_LOAD) if load.p_offset < file.source.size]
    if len(loads) < 2 or (load := loads[-1]).p_filesz != load.p_memsz or not load.p_filesz:
        return None
    for header in headers:
        overlaps = header is not load and 0 <= header.p_vaddr - load.p_vaddr < load.p_memsz
        if overlaps and header.p_type not in (*FOLLOWING_HEADERS, elf.PT_PHDR):
            return None
    inside = [table for table in tables if table.was_within(load)]
    spans = [(*table.old[1:], table.alignment) for table in inside if table.old]
    if 0 <= phoff - load.p_offset < load.p_filesz:
        spans.append((phoff, file.opened.segments.nbytes, 8))
    end = load.p_offset
    for offset, size, alignment in (*sorted(spans), (load.p_offset + load.p_filesz, 0, 8)):
        if not 0 <= offset - end < max(alignment, 8):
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
