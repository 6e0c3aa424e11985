"""An image's sections. No edit changes the address of one that stays.

Two sections are bookkeeping that saving makes anew. `TABLES`, always last, holds the tables that
outgrew their place. A `HOLE` fills the addresses of a removed section, since Windows maps no
image with a gap.
"""

from collections.abc import Iterator, Sequence, Set
from typing import TYPE_CHECKING

import numpy as np

from bfdpy.backends.pe import characteristics
from bfdpy.backends.pe import constants as c
from bfdpy.backends.pe.constants import Directory
from bfdpy.backends.pe.schemas import SECTION_HEADER
from bfdpy.backends.pe.sections import CoffSections
from bfdpy.codec.arrays import Array, align_up
from bfdpy.codec.lazy import lazy
from bfdpy.codec.schema import layout, rows_of
from bfdpy.errors import FormatError, InUseError, InvalidValueError, LayoutError
from bfdpy.model.kinds import SectionFlag, SectionKind
from bfdpy.model.table import derived, stored
from bfdpy.model.tables import NewSection

if TYPE_CHECKING:
    from bfdpy.backends.pe.headers import ImageHeaders

TABLES, HOLE = ".bfdpy", ".hole"
_COMPRESSED = ".zdebug_"
_MOVABLE = (Directory.EXPORT, Directory.IMPORT)
_LARGEST_IMAGE = 0x7000_0000
_LINKER_KINDS = (
    *(SectionKind.TLS_DATA, SectionKind.TLS_BSS),
    *(SectionKind.INIT_ARRAY, SectionKind.FINI_ARRAY),
)


class ImageSections(CoffSections):
    def __init__(self, file: "ImageHeaders") -> None:
        super().__init__(file)
        self.is_rearranged = False
        """Once set, the bookkeeping sections are no longer listed."""

    def has_strings(self) -> bool:
        """Tools that strip or pack an image can leave names such as "/4" with no table."""
        try:
            return bool(self.file.symbol_records.strings_size)
        except FormatError:
            return False

    # An image has few sections, and on those Python is quicker than numpy.

    @stored
    def rva(self) -> Array:
        return self.records["VirtualAddress"].astype(np.int64)

    @stored
    def address(self) -> list[int]:
        """Follows edits, since rebasing forgets it."""
        base = self.file.image_base
        return [(base + rva) % (1 << 64) for rva in self.rva]

    @stored
    def size(self) -> list[int]:
        return [size or raw for size, raw in rows_of(self.records, "VirtualSize", "SizeOfRawData")]

    @stored
    def file_size(self) -> list[int]:
        return [
            at and raw for at, raw in rows_of(self.records, "PointerToRawData", "SizeOfRawData")
        ]

    @stored
    def alignment(self) -> list[int]:
        return [max(self.file.section_alignment, 1)] * self.count

    @derived("name", "Characteristics")
    def flags(self, name: str, bits: int) -> frozenset[SectionFlag]:
        flags = characteristics.flags_of(name, bits)
        is_compressed = name.startswith(_COMPRESSED) and SectionFlag.ALLOC not in flags
        return flags | {SectionFlag.COMPRESSED} if is_compressed else flags

    def data(self, id: int) -> bytes:
        if SectionFlag.COMPRESSED not in self.flags[id]:
            return self._stored_data(id)
        from bfdpy.codec.compression import decode_zdebug

        return decode_zdebug(self.file.source, self.file_offset[id], self._stored_data(id))

    def _stored_data(self, id: int) -> bytes:
        size, offset = self.size[id], self.file_offset[id]
        held, field = min(self.file_size[id], size), f"contents of section {self.name[id]!r}"
        if not held:
            return b""
        self.check_totals()
        self.file.source.check_limit("expanded_bytes", size - held, offset, field)
        self.file.flush_records()
        if self.is_in_place(id):
            self.file.source.check(offset, held, field)
        data: bytes = self.file.read_span(offset, held, field)
        return data.ljust(size, b"\0")

    def is_in_place(self, id: int) -> bool:
        """Whether its bytes are where the file had them, rather than set aside until saving."""
        records = self.records
        return id < len(records) and self.file_offset[id] == records["PointerToRawData"][id]

    # Addresses

    @lazy
    def floating(self) -> int | None:
        """The `TABLES` section as opened, unless another tool has built on it."""
        last = len(self.records) - 1
        if last < 0 or self.records["Name"].item(last).rstrip(b"\0") != TABLES.encode():
            return None
        others = set(Directory) - {*_MOVABLE, Directory.CERTIFICATE}
        start = self.records["VirtualAddress"][last]
        return None if any(self.file.directory(which)[0] >= start for which in others) else last

    def is_floating(self, rva: int) -> bool:
        return (
            not self.is_rearranged and self.floating is not None and rva >= self.rva[self.floating]
        )

    def fixed(self) -> list[int]:
        return [id for id in self.ids if id != self.floating]

    def end_of(self, id: int) -> int:
        return int(align_up(self.rva[id] + self.size[id], self.file.section_alignment))

    def at(self, rva: int) -> int | None:
        for id in self.fixed():
            if 0 <= rva - self.rva[id] < self.size[id] and not self._is_hole(id):
                return id
        return None

    def free_ranges(self, without: Set[int] = frozenset()) -> list[tuple[int, int]]:
        """The gaps between sections, and last the range above them all."""
        file, found = self.file, []
        first = align_up(file.headers_size, file.section_alignment)
        start = int(self.records["VirtualAddress"].min()) if len(self.records) else first
        for id in sorted(self.fixed(), key=self.rva.__getitem__):
            if not self._is_hole(id) and id not in without:
                if self.rva[id] > start:
                    found.append((start, self.rva[id]))
                start = max(start, self.end_of(id))
        return [*found, (start, min(_LARGEST_IMAGE, (1 << file.bits) - file.image_base))]

    def room(self, id: int) -> int:
        """The size that it can grow to."""
        ends = (end for start, end in self.free_ranges() if start == self.end_of(id))
        return int(next(ends, self.end_of(id)) - self.rva[id])

    def generated_spans(self) -> Iterator[tuple[int, int]]:
        """The parts of the file that are encoded from the model whatever they hold."""
        yield 0, len(bytes(self.file.dos_header))
        yield self.file.signature_offset, self.headers_end(len(self.records))
        if (id := self.floating) is not None:
            yield self.file_offset[id], self.file_offset[id] + self.file_size[id]

    def headers_end(self, count: int) -> int:
        return int(self.file.section_headers_offset + count * layout(SECTION_HEADER).size)

    def _is_hole(self, id: int) -> bool:
        return self.name[id] == HOLE and not self.file_size[id]

    # Edits

    def check_headers(self, added: int = 0) -> None:
        """Refuse unless the headers can list that many more sections, and `TABLES`."""
        from bfdpy.backends.pe.image_layout import headers_size_for

        gaps = len(self.free_ranges()) - 1
        own = sum(not self._is_hole(id) for id in self.fixed())
        headers_size_for(self.file, own + gaps + added + 1)

    def add(self, new: NewSection) -> int:
        self._check_new(new)
        kind = SectionKind.OTHER if new.kind == SectionKind.METADATA else new.kind
        bits = characteristics.bits_for(new.name, kind, new.flags - {SectionFlag.EXCLUDE})
        ranges = self.free_ranges()[-1:] if self.file.section_alignment < c.PAGE else None
        fitting = [start for start, end in ranges or self.free_ranges() if end - start >= new.size]
        if not fitting:
            raise LayoutError(f"the image has no addresses left for {new.size:#x} more bytes")
        self.check_headers(1)
        self._rearrange()
        id = self.append(
            name=new.name,
            rva=fitting[0],
            address=self.file.image_base + fitting[0],
            size=new.size,
            alignment=self.file.section_alignment,
            Characteristics=bits,
            file_offset=self.file.content.append(new.data) if new.data else 0,
            file_size=len(new.data),
        )
        self.arrange(sorted(self.ids, key=self.rva.__getitem__))
        self.file.layout_changed()
        return id

    def _check_new(self, new: NewSection) -> None:
        self._check_name(new.name)
        if new.kind in _LINKER_KINDS or SectionFlag.TLS in new.flags:
            raise self.file.refusal(f"add a {new.kind} section")
        if not new.size:
            raise InvalidValueError(f"section {new.name!r} is empty, which Windows does not load")
        if new.alignment > self.file.section_alignment:
            limit = self.file.section_alignment
            raise LayoutError(f"the image aligns sections to {limit:#x}, not {new.alignment:#x}")

    def set_data(self, id: int, data: bytes) -> None:
        from bfdpy.codec.compression import encode_zdebug

        self._check_own(id)
        if SectionFlag.COMPRESSED in self.flags[id]:
            data = encode_zdebug(data)
        if len(data) == self.size[id] <= self.file_size[id]:
            self.file.patch(self.file_offset[id], data)
            return
        self._check_resize(id, len(data))
        self.file.flush_records()
        self._rearrange()
        content = self.file.content
        if not self.is_in_place(id) and self.file_offset[id] + self.file_size[id] == content.size:
            content.resize(self.file_offset[id])
        content.append(b"\0")  # So that its offset differs from any that the file had.
        self.put(id, size=len(data), file_offset=content.append(data), file_size=len(data))
        self.file.layout_changed()
        self.file.contents_changed()

    def set_size(self, id: int, size: int) -> None:
        self._check_own(id)
        self._check_resize(id, size)
        self._rearrange()
        self.put(id, size=size)
        self.file.layout_changed()

    def _check_resize(self, id: int, size: int) -> None:
        from bfdpy.backends.pe.image_users import user_of_range

        name, room = self.name[id], self.room(id)
        if not size:
            raise InvalidValueError(f"section {name!r} cannot be empty in an image; remove it")
        if size > room:
            raise LayoutError(
                f"section {name!r} has room for {room:#x} bytes, not {size:#x}:"
                " the next section cannot move"
            )
        if size < self.size[id]:
            start, end = self.rva[id] + size, self.rva[id] + self.size[id]
            if user := user_of_range(self.file, start, end):
                raise InUseError(f"cannot cut section {name!r} to {size:#x} bytes: {user} needs it")
            self.check_headers(1)

    def set_name(self, id: int, name: str) -> None:
        self._check_own(id)
        self._check_name(name)
        super().set_name(id, name)
        self.file.layout_changed()

    def set_Characteristics(self, id: int, bits: int) -> None:
        self._check_own(id)
        super().set_Characteristics(id, bits)
        self.file.layout_changed()

    def user_of(self, id: int, leaving: Set[int]) -> str | None:
        from bfdpy.backends.pe.image_users import user_of_section

        return user_of_section(self.file, id, leaving)

    def remove(self, ids: Sequence[int]) -> None:
        for id in ids:
            self._check_own(id)
        self.file.check_layout()
        self.file.release([(self.rva[id], self.end_of(id)) for id in ids])
        self._rearrange()
        self.drop(ids)
        self.file.layout_changed()

    def _check_own(self, id: int) -> None:
        if id == self.floating or self._is_hole(id):
            raise self.file.refusal(f"change {self.name[id]!r}, which saving makes anew,")

    def _check_name(self, name: str) -> None:
        if name in (TABLES, HOLE):
            raise InvalidValueError(f"the section name {name!r} is reserved")

    def _rearrange(self) -> None:
        """Free the addresses of the bookkeeping sections."""
        if self.is_rearranged:
            return
        self.file.check_layout()
        if self.floating is not None:
            self.file.load_movable_tables()
        floating = [which for which in _MOVABLE if self.is_floating(self.file.directory(which)[0])]
        self.drop([id for id in self.ids if id == self.floating or self._is_hole(id)])
        for which in floating:
            self.file.directories[which] = (0, 0)
        self.is_rearranged = True
        self.file.layout_changed()
