"""The tables that say where everything else is, as the file was opened. Edits never touch them."""

from collections.abc import Sequence
from typing import NamedTuple

from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf import schemas
from bfdpy.codec.arrays import Array, ByteOrder
from bfdpy.codec.lazy import lazy
from bfdpy.codec.schema import Schema, layout, rows_of
from bfdpy.codec.source import Source
from bfdpy.codec.strings import StringTable
from bfdpy.errors import FormatError

_BITS: dict[int, schemas.Bits] = {elf.ELFCLASS32: 32, elf.ELFCLASS64: 64}
_ORDERS: dict[int, tuple[schemas.Order, ByteOrder]] = {
    elf.ELFDATA2LSB: ("<", "little"),
    elf.ELFDATA2MSB: (">", "big"),
}


class Span(NamedTuple):
    address: int
    offset: int
    size: int
    """In the file."""


class Headers:
    def __init__(self, source: Source) -> None:
        ident = source.record(schemas.ident(), 0, "e_ident")
        if ident.ei_class not in _BITS or ident.ei_data not in _ORDERS:
            field = "ei_data" if ident.ei_class in _BITS else "ei_class"
            offset = layout(schemas.ident()).offset_of(field)
            raise source.error("must be 1 or 2", offset, field, getattr(ident, field))
        self.source = source
        order, self.byteorder = _ORDERS[ident.ei_data]
        self.shape = (_BITS[ident.ei_class], order)
        self.header = source.record(schemas.ehdr(*self.shape), 0, "ELF header")

    @lazy
    def sections(self) -> Array:
        header, schema = self.header, schemas.shdr(*self.shape)
        count = (header.e_shnum or self._extended("sh_size")) if header.e_shoff else 0
        return self._table(schema, "e_shoff", "e_shentsize", count)

    @lazy
    def segments(self) -> Array:
        count = self.header.e_phnum if self.header.e_phoff else 0
        if count == elf.PN_XNUM and self.header.e_shoff:
            count = self._extended("sh_info")
        return self._table(schemas.phdr(*self.shape), "e_phoff", "e_phentsize", count)

    @lazy
    def names_section(self) -> int:
        index: int = self.header.e_shstrndx if len(self.sections) else 0
        return self._extended("sh_link") if index == elf.SHN_XINDEX else index

    def _extended(self, field: str) -> int:
        """Numbers too large for the file header are kept in the first section header."""
        first = self.source.record(schemas.shdr(*self.shape), self.header.e_shoff, "e_shoff")
        return int(getattr(first, field))

    def _table(self, schema: Schema, offset_field: str, size_field: str, count: int) -> Array:
        size, expected = getattr(self.header, size_field), layout(schema).size
        if count and size != expected:
            offset = layout(schemas.ehdr(*self.shape)).offset_of(size_field)
            raise self.source.error(f"must be {expected}", offset, size_field, size)
        offset = getattr(self.header, offset_field) if count else 0
        return self.source.rows(schema, offset, count, offset_field)

    # Through the section headers

    @lazy
    def section_types(self) -> list[int]:
        return self.sections["sh_type"].tolist()  # type: ignore[no-any-return]

    @lazy
    def section_offsets(self) -> list[int]:
        return self.sections["sh_offset"].tolist()  # type: ignore[no-any-return]

    @lazy
    def section_sizes(self) -> list[int]:
        return self.sections["sh_size"].tolist()  # type: ignore[no-any-return]

    def first_section(self, sh_type: int) -> int:
        """Its index, or 0."""
        return self.section_types.index(sh_type) if sh_type in self.section_types else 0

    def section_span(self, index: int, field: str) -> tuple[int, int]:
        """The offset and size in the file of the section that `field` names."""
        if not 0 <= index < len(self.sections):
            problem = f"there are only {len(self.sections)} sections"
            raise self.source.error(problem, self.header.e_shoff, field, index)
        if self.section_types[index] in (elf.SHT_NOBITS, elf.SHT_NULL):
            return 0, 0
        return self.section_offsets[index], self.section_sizes[index]

    def check_total_size(self, indices: Sequence[int]) -> None:
        """Tables that overlap could multiply the work of reading them."""
        sizes = self.section_sizes
        total = sum([sizes[index] for index in indices])
        if total > self.source.size:
            problem = "the tables are larger than the file"
            raise self.source.error(problem, self.header.e_shoff, "sh_size", total)

    def check_indices(self, indices: Array, count: int, field: str) -> None:
        if len(indices) and (worst := indices.item(indices.argmax())) >= count:
            problem = f"the table that it indexes has {count} entries"
            raise self.source.error(problem, self.header.e_shoff, field, worst)

    def section_rows(self, index: int, schema: Schema) -> Array:
        offset, size = self.section_span(index, "sh_link")
        return self.source.rows(schema, offset, size // layout(schema).size, "sh_offset")

    def section_strings(self, index: int, field: str) -> StringTable:
        return StringTable(self.source, *self.section_span(index, field), f"section of {field}")

    # Through the program headers

    def spans(self, p_type: int) -> list[Span]:
        return [Span._make(row[1:]) for row in self._segment_rows if row[0] == p_type]

    @lazy
    def _segment_rows(self) -> list[tuple[int, ...]]:
        return list(rows_of(self.segments, "p_type", "p_vaddr", "p_offset", "p_filesz"))

    @lazy
    def loads(self) -> list[Span]:
        return self.spans(elf.PT_LOAD)

    def stored_span(self, p_type: int, sh_type: int) -> Span | None:
        """The segment of that type, unless this is a debug file that has only its header."""
        spans = self.spans(p_type)
        if not spans or not spans[-1].size:
            return None
        return None if self._is_placeholder(spans[-1], sh_type) else spans[-1]

    def _is_placeholder(self, span: Span, sh_type: int) -> bool:
        if not self.has_sound_sections:
            return False
        addresses = self.sections["sh_addr"]
        types = [
            self.section_types[index]
            for index, size in enumerate(self.section_sizes)
            if size == span.size and addresses.item(index) == span.address
        ]
        return elf.SHT_NOBITS in types and sh_type not in types

    @lazy
    def has_sound_sections(self) -> bool:
        """The loader ignores section headers, so damaged ones must not hide its tables."""
        try:
            return len(self.sections) > 0
        except FormatError:
            return False

    def offset_of(self, address: int, field: str) -> int:
        return self.rest_of_segment(address, field)[0]

    def rest_of_segment(self, address: int, field: str) -> tuple[int, int]:
        """The offset of an address, and how many bytes the file holds from there."""
        for start, offset, size in reversed(self.loads):
            if 0 <= (into := address - start) < size:
                return offset + into, size - into
        raise self.source.error(
            "no segment holds this address", self.header.e_phoff, field, address
        )

    @lazy
    def dynamic_span(self) -> Span | None:
        return self.stored_span(elf.PT_DYNAMIC, elf.SHT_DYNAMIC)

    @lazy
    def dynamic_entries(self) -> list[tuple[int, int]]:
        """Each tag and value before the first DT_NULL."""
        if self.dynamic_span is None:
            return []
        _, offset, size = self.dynamic_span
        schema = schemas.dyn(*self.shape)
        rows = self.source.rows(schema, offset, size // layout(schema).size, "PT_DYNAMIC")
        tags = [*rows["d_tag"].tolist(), elf.DT_NULL]
        return list(zip(tags[: tags.index(elf.DT_NULL)], rows["d_val"].tolist(), strict=False))

    @lazy
    def tags(self) -> dict[int, int]:
        return dict(self.dynamic_entries)

    @lazy
    def dynamic_strings(self) -> StringTable:
        size = self.tags.get(elf.DT_STRSZ, 0)
        offset = self.offset_of(self.tags.get(elf.DT_STRTAB, -1), "DT_STRTAB") if size else 0
        return StringTable(self.source, offset, size, "DT_STRSZ")
