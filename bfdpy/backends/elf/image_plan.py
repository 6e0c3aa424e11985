"""Which of an image's tables must move, and the program headers that the saved file will have."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf import schemas, segments
from bfdpy.backends.elf.loader_tables import (
    FOLLOWING_HEADERS,
    NOTES,
    LoaderTable,
    table_segment,
)
from bfdpy.codec.arrays import align_up
from bfdpy.codec.schema import Record, layout, new_record

if TYPE_CHECKING:
    from bfdpy.backends.elf.file import ElfFile

Bundle = list[LoaderTable]
"""Tables that stay together, because one program header covers them all."""


class ImagePlan:
    def __init__(self, file: "ElfFile", tables: list[LoaderTable]) -> None:
        """`tables` have their final sizes."""
        self.file, self.tables = file, tables
        self.header_size = layout(schemas.phdr(*file.shape)).size
        rebuilt = table_segment(file, tables)
        kept = (header for header in file.program_headers if header is not rebuilt)
        self.headers = [self.new_header(**vars(header)) for header in kept]
        self.followed = self._follow_tables()
        """The tables under each program header."""
        self.bundles = self._bundle()
        self.moving = [
            bundle
            for bundle in self.bundles
            if not _fits(bundle) or (rebuilt and bundle[0].was_within(rebuilt))
        ]
        self.phoff: int = file.opened.header.e_phoff
        self.moves_headers = bool(rebuilt and segments.stores(rebuilt, self.phoff))
        """Whether the program headers go with the moving tables."""
        self.lowering = 0
        """How many bytes the first segment grows by at its start, to hold new headers."""
        self.inserted: Record | None = None
        """A new segment behind the first, which holds only the program headers."""

    def point_at_headers(self, address: int, offset: int) -> None:
        self.phoff = offset
        for header in self.headers:
            if header.p_type == elf.PT_PHDR:
                point(header, address, offset, 0)  # Its size is known last.

    @property
    def is_program(self) -> bool:
        return self.file.kind == "executable" or self.file.interpreter is not None

    def new_header(self, **fields: int) -> Record:
        return new_record(schemas.phdr(*self.file.shape), None, **fields)

    @property
    def loads(self) -> list[Record]:
        return [header for header in self.headers if header.p_type == elf.PT_LOAD]

    @property
    def staying(self) -> list[Bundle]:
        return [bundle for bundle in self.bundles if bundle not in self.moving]

    @property
    def needs_segment(self) -> bool:
        return self.moves_headers or any(table.size for bundle in self.moving for table in bundle)

    def _follow_tables(self) -> dict[Record, Bundle]:
        """Headers come and go with their tables."""
        followed = {}
        for header in [header for header in self.headers if header.p_type in FOLLOWING_HEADERS]:
            is_note = header.p_type in (elf.PT_NOTE, elf.PT_GNU_PROPERTY)
            under = [t for t in self.tables if t.was_within(header) and is_note == (t.key == NOTES)]
            if any(table.size for table in under):
                followed[header] = sorted(under, key=lambda table: table.address)
            elif under:
                self.headers.remove(header)
        for table in self.tables:
            if table.old is None and table.size:
                note = self.new_header(
                    p_type=elf.PT_NOTE, p_flags=elf.PF_R, p_align=table.alignment
                )
                segments.insert(self.headers, note)
                followed[note] = [table]
        return followed

    def _bundle(self) -> list[Bundle]:
        bundles, free = [], {table for table in self.tables if table.old or table.size}
        widest_first = sorted(self.followed.values(), key=len, reverse=True)
        for bundle in (*widest_first, *([table] for table in self.tables)):
            if rest := [table for table in bundle if table in free]:
                free.difference_update(rest)
                bundles.append(rest)
        return bundles


def point(header: Record, address: int, offset: int, size: int) -> None:
    if header.p_vaddr != address:
        header.p_vaddr = header.p_paddr = address
    header.p_offset = offset
    header.p_filesz = header.p_memsz = size


def is_edited(bundle: Bundle) -> bool:
    return any(table.data is not None for table in bundle)


def _fits(bundle: Bundle) -> bool:
    first, last = bundle[0].old, bundle[-1].old
    if first is None or last is None:
        return False
    end = max([first.address, *(at + t.size for t, at in packed(bundle, first.address))])
    return not is_edited(bundle) or end <= last.address + last.size


def packed(tables: Iterable[LoaderTable], start: int) -> Iterable[tuple[LoaderTable, int]]:
    """The address of each table that is not empty, with one right after another."""
    end = start
    for table in tables:
        if table.size:
            address = align_up(end, table.alignment) if end > start else start
            yield table, address
            end = address + table.size
