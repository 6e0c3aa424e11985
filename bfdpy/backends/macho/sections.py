"""Sections: reading them, and the edits that objects and images share."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bfdpy.backends.macho import constants as c
from bfdpy.backends.macho import section_kinds as kinds
from bfdpy.codec.arrays import Array
from bfdpy.codec.lazy import lazy
from bfdpy.codec.schema import layout, rows_of
from bfdpy.codec.strings import decode_padded
from bfdpy.errors import InvalidValueError, LayoutError, UnsupportedError
from bfdpy.model.table import derived, stored
from bfdpy.model.tables import NewSection, SectionTable

if TYPE_CHECKING:
    from bfdpy.backends.macho.file import MachOFile

_LARGEST_ALIGN = 15  # Linkers refuse more.


class MachOSections(SectionTable):
    native_columns = ("segment_name",)

    def __init__(self, file: "MachOFile") -> None:
        shape, head = layout(file.schemas.section), layout(file.schemas.segment).size
        tables, owners, protections = [], [], []
        for index, segment in enumerate(file.segment_commands):
            fields = segment.record
            count = fields.nsects
            if count * shape.size > segment.cmdsize - head:
                raise segment.error("is more than the command holds", "nsects", count)
            tables.append((segment.position + head, count))
            owners += [index] * count
            protections += [None if file.is_object else fields.initprot] * count
        records = file.source.joined_rows(file.schemas.section, tables, "nsects")
        super().__init__(file, len(owners), records=records, segment=owners, protection=protections)

    name = derived("sectname")(staticmethod(decode_padded))
    segment_name = derived("segname")(staticmethod(decode_padded))

    @derived("addr")
    def address(self, addr: int) -> int:
        return addr

    @stored
    def size(self) -> Array:
        return self.records["size"]

    @derived("align")
    def alignment(self, align: int) -> int:
        return 1 << min(align, 63)

    @derived("section_flags")
    def section_type(self, bits: int) -> int:
        return bits & c.SECTION_TYPE

    kind = derived("section_flags", "segment_name", "name", "protection")(
        staticmethod(kinds.kind_of)
    )
    flags = derived("kind", "section_flags")(staticmethod(kinds.flags_of))

    @derived("section_type", "reserved2")
    def entry_size(self, type: int, stub_size: int) -> int:
        if type in kinds.INDIRECT_TYPES:
            return stub_size if type == c.S_SYMBOL_STUBS else self.file.schemas.pointer_size
        return kinds.LITERAL_SIZES.get(type, 0)

    @derived("offset")
    def file_offset(self, offset: int) -> int:
        return offset

    @stored
    def file_size(self) -> list[int]:
        return [size for _, size in self._opened_spans]

    def find(self, name: str) -> Sequence[int]:
        segment, comma, short = name.partition(",")
        found = self.where("name", name)
        if found or not comma:
            return found
        return [id for id in self.where("name", short) if self.segment_name[id] == segment]

    def is_zero_fill(self, id: int) -> bool:
        return self.section_type[id] in kinds.ZERO_FILL_TYPES

    def indirect_ranges(self) -> Iterator[tuple[int, slice]]:
        """Each section of stubs or pointers, with its part of the indirect symbol table."""
        for id in self.ids:
            if self.section_type[id] in kinds.INDIRECT_TYPES and self.entry_size[id]:
                start = self.values("reserved1")[id]
                yield id, slice(start, start + self.size[id] // self.entry_size[id])

    # The file as it was opened

    @lazy
    def opened_starts(self) -> Array:
        """The addresses as int64, and then a 0 for NO_ID."""
        return np.append(self.records["addr"].astype(np.int64), 0)

    @lazy
    def _opened_spans(self) -> list[tuple[int, int]]:
        # A dSYM keeps the headers of the sections that it leaves out, with offset 0.
        return [
            (offset, size if offset and bits & c.SECTION_TYPE not in kinds.ZERO_FILL_TYPES else 0)
            for size, offset, bits in rows_of(self.records, "size", "offset", "section_flags")
        ]

    def opened_data(self, id: int) -> bytes:
        if id >= len(self.records):
            return b""
        offset, size = self._opened_spans[id]
        field = f"contents of section {decode_padded(self.records['sectname'].item(id))!r}"
        return self.file.source.read(offset, size, field) if size else b""

    def opened_at(self, addresses: Array) -> Array:
        """The section that held each address, or failing that ended at it; otherwise -1."""
        if not len(self.records):
            return np.full(len(addresses), -1)
        starts, sizes = (self.records[field].astype(np.uint64) for field in ("addr", "size"))
        order = np.lexsort((sizes, starts))
        addresses = addresses.astype(np.uint64)
        nearest = order[starts[order].searchsorted(addresses, "right") - 1]
        return np.where(addresses - starts[nearest] <= sizes[nearest], nearest, -1)

    # Edits

    def new_fields(self, new: NewSection) -> dict[str, Any]:
        """The cells of a new section, other than its place."""
        if len(self) >= c.MAX_SECT:
            raise LayoutError(f"a Mach-O file holds at most {c.MAX_SECT} sections")
        usual = kinds.usual_segment(new.kind, new.flags, in_image=not self.file.is_object)
        segment, name = kinds.split_name(new.name, usual)
        return {
            **self._name_fields(segment, name),
            "size": new.size,
            "align": self.align_field(new.alignment),
            "section_flags": kinds.bits_for(new.kind, new.flags, new.entry_size, name),
        }

    def align_field(self, alignment: int) -> int:
        if alignment > 1 << _LARGEST_ALIGN:
            raise UnsupportedError(f"Mach-O aligns to at most {1 << _LARGEST_ALIGN} bytes")
        return alignment.bit_length() - 1

    def set_name(self, id: int, name: str) -> None:
        segment, short = kinds.split_name(name, self.segment_name[id])
        if not self.file.is_object and kinds.is_sibling(self.segment_name[id], segment):
            segment = self.segment_name[id]
        if segment != self.segment_name[id] and not self.file.is_object:
            raise self.refusal("change the segment of")
        if (segment, short) != (self.segment_name[id], self.name[id]):
            self.put(id, **self._name_fields(segment, short))

    def _name_fields(self, segment: str, name: str) -> dict[str, bytes]:
        if not self.file.is_object and self.find(f"{segment},{name}"):
            raise InvalidValueError(f"there is a section {segment},{name} already")
        return {"segname": kinds.name_field(segment), "sectname": kinds.name_field(name)}

    def set_section_flags(self, id: int, bits: int) -> None:
        special = (*kinds.ZERO_FILL_TYPES, *kinds.INDIRECT_TYPES)
        old, new = self.section_type[id], bits & c.SECTION_TYPE
        if old != new and (old in special or new in special):
            raise self.refusal("change the type of zero-filled or indirect")
        self.put(id, section_flags=bits)

    def check_resizable(self, id: int) -> None:
        if self.section_type[id] in kinds.INDIRECT_TYPES:
            raise UnsupportedError(
                f"cannot resize {self.name[id]!r}: each of its entries has an indirect symbol"
            )
