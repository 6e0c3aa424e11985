"""Writing an edited image. Code and data keep their addresses.

A table that has outgrown its place moves to a segment above all others. The program headers stay
behind the file header, where old kernels and `strip` expect them, and push aside the tables that
follow. Only where code follows do they move too.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf import placement, schemas, segments, tail
from bfdpy.backends.elf.loader_tables import (
    DYNAMIC,
    FOLLOWING_HEADERS,
    INTERPRETER,
    NOTES,
    LoaderTable,
    holds,
    loader_tables,
    table_segment,
)
from bfdpy.backends.elf.section_tables import SectionTables
from bfdpy.backends.elf.write_dynamic import DynamicWriter
from bfdpy.codec import strings
from bfdpy.codec.arrays import align_up
from bfdpy.codec.patchwork import Patchwork
from bfdpy.codec.schema import Record, layout, new_record
from bfdpy.errors import LayoutError

if TYPE_CHECKING:
    from bfdpy.backends.elf.file import ElfFile

_MOST_PADDING = 0x1000
Bundle = list[LoaderTable]
"""Tables that stay together, because one program header covers them all."""


class ImageWriter:
    def __init__(self, file: "ElfFile") -> None:
        self.file, self.opened = file, file.opened
        self.schema = schemas.phdr(*file.shape)
        self.word = file.arch.bits // 8
        self.tables = loader_tables(file)
        rebuilt = table_segment(file, self.tables)
        self.headers = [
            self._header(**vars(old)) for old in file.program_headers if old is not rebuilt
        ]
        self.dynamic = DynamicWriter(file, self.tables) if self.opened.dynamic_span else None
        if path := file.program_headers.new_interpreter:
            (table,) = (table for table in self.tables if table.key == INTERPRETER)
            table.data = strings.encode(path) + b"\0"
        self.followed = self._follow_tables()
        self.bundles = self._bundle()
        self.moving = [
            bundle
            for bundle in self.bundles
            if not _fits(bundle) or (rebuilt and bundle[0].was_within(rebuilt))
        ]
        self.phoff = self.opened.header.e_phoff
        self.moves_headers = bool(rebuilt and 0 <= self.phoff - rebuilt.p_offset < rebuilt.p_filesz)

    def _header(self, **fields: int) -> Record:
        return new_record(self.schema, None, **fields)

    @property
    def loads(self) -> list[Record]:
        return [header for header in self.headers if header.p_type == elf.PT_LOAD]

    def write(self) -> Patchwork:
        self._make_room_for_headers()
        sections = SectionTables(self.file, {t.section for t in self.tables if not t.size} - {0})
        out = self._copy_segments(sections)
        self._place_tables(out)
        moves = {
            table.section: table.address - (table.old.address if table.old else 0)
            for table in self.tables
            if table.section
            and table.size
            and not (table.old and table.old.address == table.address)
        }
        if self.dynamic:
            self.dynamic.finish(sections, moves, out)
        self._store_tables(sections, out)
        counts = {"e_phnum": len(self.headers), "e_phoff": self.phoff}
        if len(self.opened.sections):
            counts |= self._append_tail(sections, moves, out)
        out.write(self.phoff, b"".join(map(bytes, self.headers)))
        out.write(0, self.file.header.encode(**counts))
        return out

    # Deciding what moves

    def _follow_tables(self) -> dict[Record, Bundle]:
        """The tables under each program header. Headers come and go with their tables."""
        followed = {}
        for header in [header for header in self.headers if header.p_type in FOLLOWING_HEADERS]:
            is_note = header.p_type in (elf.PT_NOTE, elf.PT_GNU_PROPERTY)
            under = [t for t in self.tables if t.was_within(header) and is_note == (t.key == NOTES)]
            if under and any(table.size for table in under):
                followed[header] = sorted(under, key=lambda table: table.address)
            elif under:
                self.headers.remove(header)
        for table in self.tables:
            if table.old is None and table.size:
                header = self._header(p_type=elf.PT_NOTE, p_flags=elf.PF_R, p_align=table.alignment)
                segments.insert(self.headers, header)
                followed[header] = [table]
        return followed

    def _bundle(self) -> list[Bundle]:
        bundles, taken = [], set[LoaderTable]()
        widest_first = sorted(self.followed.values(), key=len, reverse=True)
        for bundle in (*widest_first, *([table] for table in self.tables)):
            if rest := [
                table for table in bundle if table not in taken and (table.old or table.size)
            ]:
                taken.update(rest)
                bundles.append(rest)
        return bundles

    def _make_room_for_headers(self) -> None:
        size = layout(self.schema).size
        count = len(self.headers) + any(map(_size_of, self.moving))
        if self.moves_headers or count <= len(self.opened.segments):
            return
        start = self.phoff + self.opened.segments.nbytes
        if not self._claim(start, self.phoff + count * size, may_evict=False):
            self.moves_headers = not self._claim(start, self.phoff + (len(self.headers) + 1) * size)

    def _claim(self, start: int, end: int, may_evict: bool = True) -> bool:
        """Take these bytes for the program headers, if they are free or can be freed."""
        homes = [load for load in self.loads if 0 <= self.phoff - load.p_offset < load.p_filesz]
        if not homes or not self._can_reach(home := homes[0], end):
            return False
        in_the_way = [
            bundle
            for bundle in self.bundles
            if any(table.old and _overlap(*table.old[1:], start, end) for table in bundle)
        ]
        if (in_the_way and not may_evict) or not self._is_spare(home, start, end):
            return False
        self.moving += [bundle for bundle in in_the_way if bundle not in self.moving]
        if end > home.p_offset + home.p_filesz:
            home.p_filesz = home.p_memsz = end - home.p_offset
        return True

    def _can_reach(self, home: Record, end: int) -> bool:
        """Whether the segment holds the offset `end`, or can grow to hold it."""
        old_end, growth = home.p_offset + home.p_filesz, end - home.p_offset - home.p_filesz
        top = home.p_vaddr + home.p_memsz
        return growth <= 0 or (
            home.p_filesz == home.p_memsz
            and end <= self.file.source.size
            and not any(
                _overlap(load.p_offset, load.p_filesz, old_end, end)
                or _overlap(load.p_vaddr, load.p_memsz, top, top + growth)
                for load in self.loads
            )
        )

    def _is_spare(self, home: Record, start: int, end: int) -> bool:
        """Whether these bytes hold only tables that can move, and padding."""
        opened, movable = self.opened, {table.section for table in self.tables}
        for id in range(len(opened.sections)):
            if id not in movable and _overlap(*opened.section_span(id, "sh_offset"), start, end):
                return False
        spans = [table.old[1:] for table in self.tables if table.old]
        spans.append((opened.header.e_shoff, opened.sections.nbytes))
        rest = bytearray(self.file.source.read(start, end - start, "e_phoff"))
        for offset, size in spans:
            low, high = max(offset, start), min(offset + size, end)
            rest[max(low - start, 0) : max(high - start, 0)] = bytes(max(high - low, 0))
        # Without section headers, zeros are known to be padding only if a table follows them.
        limit = min(end, home.p_offset + home.p_filesz)
        is_explained = (
            len(opened.sections)
            or limit <= start
            or any(
                limit <= offset + size <= home.p_offset + home.p_filesz
                and offset - limit < _MOST_PADDING
                for offset, size in spans
            )
        )
        return bool(is_explained) and not any(rest)

    # Laying out

    def _copy_segments(self, sections: SectionTables) -> Patchwork:
        file, size = self.file, self.file.source.size
        old = [
            load
            for load in self.loads
            if load.p_offset < size or (load.p_offset == size and not load.p_filesz)
        ]
        ends = [load.p_offset + load.p_filesz for load in old]
        if not self.moves_headers:
            ends.append(self.phoff + self.opened.segments.nbytes)
        ends += [sum(t.old[1:]) for b in self.bundles if b not in self.moving for t in b if t.old]
        self.fixed = max([len(bytes(file.header)), *ends])
        file.source.check(0, self.fixed, "p_filesz")
        out = file.content.slice(0, self.fixed)
        stale = [(self.phoff, self.opened.segments.nbytes)]
        stale.append((self.opened.header.e_shoff, self.opened.sections.nbytes))
        for bundle in self.bundles:
            if bundle in self.moving or any(table.data is not None for table in bundle):
                stale += [table.old[1:] for table in bundle if table.old]
        for offset, length in stale:
            if offset + length <= self.fixed:
                out.write(offset, bytes(length))
        for load in self.loads:
            if load not in old:
                self._append_segment(load, sections, out)
        return out

    def _append_segment(self, load: Record, sections: SectionTables, out: Patchwork) -> None:
        self.file.read_span(load.p_offset + load.p_filesz, 0, "p_offset")
        offset = placement.congruent(out.size, load.p_vaddr, load.p_align)
        out.resize(offset)
        out.write(offset, self.file.content.slice(load.p_offset, load.p_filesz))
        for id in self.file.section_table.ids:
            if holds(self.file, load, id):
                sections.fields["sh_offset"][id] = (
                    offset + self.file.section_table.address[id] - load.p_vaddr
                )
        load.p_offset = offset

    def _place_tables(self, out: Patchwork) -> None:
        for bundle in self.bundles:
            if bundle not in self.moving and any(table.data is not None for table in bundle):
                _pack(bundle, bundle[0].address, bundle[0].offset)
        if self.moves_headers or any(map(_size_of, self.moving)):
            self._add_table_segment(out)
        size = len(self.headers) * layout(self.schema).size
        for header in self.headers:
            if header.p_type == elf.PT_PHDR:
                header.p_filesz = header.p_memsz = size
            elif under := [table for table in self.followed.get(header, ()) if table.size]:
                extent = under[-1].address + under[-1].size - under[0].address
                _point(header, under[0].address, under[0].offset, extent)

    def _add_table_segment(self, out: Patchwork) -> None:
        placement.check_may_add_segment(self.file)
        page, first = placement.page_size(self.file), self.loads[0]
        # The dynamic strings grow most often, so they go last.
        self.moving.sort(key=lambda bundle: (bundle[0].key == elf.DT_STRTAB, bundle[0].key))
        tables = [table for bundle in self.moving for table in bundle]
        offset = align_up(out.size, max([self.word, *(table.alignment for table in tables)]))
        address = align_up(placement.top_of(self.loads), page) + offset % page
        if self.moves_headers and self.file.kind == "executable":
            # Linux before 5.18 and qemu find the headers by adding e_phoff to the first address.
            bias = first.p_vaddr - first.p_offset
            offset = max(offset, address - bias)
            address = offset + bias
            self.file.source.check_limit("expanded_bytes", offset - out.size, 0, "padding for bss")
        is_writable = any(table.key == DYNAMIC for table in tables)
        load = self._header(
            p_type=elf.PT_LOAD, p_flags=elf.PF_R | elf.PF_W * is_writable, p_align=page
        )
        segments.insert(self.headers, load)
        size = self._move_headers(address, offset) if self.moves_headers else 0
        size = _pack(tables, address + size, offset + size) - address
        if (address + size) >> self.file.arch.bits:
            raise LayoutError("there is no room above the image's last segment")
        _point(load, address, offset, size)
        out.resize(offset + size)

    def _move_headers(self, address: int, offset: int) -> int:
        if not any(header.p_type == elf.PT_PHDR for header in self.headers):
            self.headers.insert(
                0, self._header(p_type=elf.PT_PHDR, p_flags=elf.PF_R, p_align=self.word)
            )
        size = len(self.headers) * layout(self.schema).size
        for header in self.headers:
            if header.p_type == elf.PT_PHDR:
                _point(header, address, offset, size)
        self.phoff = offset
        return size

    def _store_tables(self, sections: SectionTables, out: Patchwork) -> None:
        for table in self.tables:
            if table.data is not None:
                out.write(table.offset, table.data)
            elif table.old:
                out.write(table.offset, self.file.content.slice(*table.old[1:]))
            if table.section:
                cells = {"sh_addr": table.address, "sh_offset": table.offset, "sh_size": table.size}
                for field, value in cells.items():
                    sections.fields[field][table.section] = value

    def _append_tail(
        self, sections: SectionTables, moves: dict[int, int], out: Patchwork
    ) -> dict[str, int]:
        sections.encode(moves)
        moved = tail.append_sections(self.file, sections, out, self.fixed)
        for header in self.headers:  # PT_RISCV_ATTRIBUTES points at a section that is not loaded.
            is_settled = header.p_type in (elf.PT_LOAD, elf.PT_PHDR) or header in self.followed
            if not is_settled and header.p_filesz and header.p_offset >= self.fixed:
                header.p_offset = moved.get(header.p_offset, header.p_offset)
        table, counts = sections.header_table(len(self.headers))
        return counts | {"e_shoff": out.append(table, self.word)}


def _overlap(start: int, size: int, low: int, high: int) -> bool:
    return size > 0 and start < high and low < start + size


def _size_of(bundle: Bundle) -> int:
    return sum(table.size for table in bundle)


def _fits(bundle: Bundle) -> bool:
    first, last = bundle[0].old, bundle[-1].old
    if first is None or last is None:
        return False
    end = first.address
    for table in bundle:
        end = (align_up(end, table.alignment) if table is not bundle[0] else end) + table.size
    return all(table.data is None for table in bundle) or end <= last.address + last.size


def _pack(tables: Iterable[LoaderTable], address: int, offset: int) -> int:
    """Place the tables one after another, and give the address of their end."""
    end = address
    for table in tables:
        if table.size:
            table.address = align_up(end, table.alignment) if end > address else end
            table.offset = offset + table.address - address
            end = table.address + table.size
    return end


def _point(header: Record, address: int, offset: int, size: int) -> None:
    if (header.p_vaddr, header.p_offset, header.p_filesz) != (address, offset, size):
        header.p_vaddr = header.p_paddr = address
        header.p_offset = offset
        header.p_filesz = header.p_memsz = size
