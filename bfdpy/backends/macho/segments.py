"""Segments. An object's one segment is only a wrapper for its sections, and is not listed."""

from collections.abc import Sequence
from itertools import takewhile
from typing import TYPE_CHECKING

import numpy as np

from bfdpy.backends.macho import constants as c
from bfdpy.codec.arrays import Array, words
from bfdpy.codec.schema import layout, rows_of
from bfdpy.codec.strings import decode_padded
from bfdpy.model.kinds import NO_ID, permissions
from bfdpy.model.table import derived
from bfdpy.model.tables import SegmentTable

if TYPE_CHECKING:
    from bfdpy.backends.macho.file import MachOFile

LINKEDIT = "__LINKEDIT"


class MachOSegments(SegmentTable):
    writable = frozenset({"maxprot", "initprot", "flags"})

    def __init__(self, file: "MachOFile") -> None:
        commands = file.segment_commands
        data = b"".join([bytes(command.record) for command in commands])
        records = np.frombuffer(data, layout(file.schemas.segment).dtype)
        super().__init__(file, len(records), records=records, listed=() if file.is_object else None)

    @derived("segname")
    def name(self, segname: bytes) -> str:
        return decode_padded(segname)

    @derived("vmaddr")
    def address(self, vmaddr: int) -> int:
        return vmaddr

    @derived("vmsize")
    def size(self, vmsize: int) -> int:
        return vmsize

    @derived("fileoff")
    def file_offset(self, fileoff: int) -> int:
        return fileoff

    @derived("filesize")
    def file_size(self, filesize: int) -> int:
        return filesize

    @derived("initprot")
    def permissions(self, prot: int) -> str:
        return permissions(prot & c.VM_PROT_READ, prot & c.VM_PROT_WRITE, prot & c.VM_PROT_EXECUTE)

    @derived("cmd")
    def alignment(self, cmd: int) -> int:
        return int(self.file.page_size)

    def holding(self, address: int) -> int | None:
        return next(
            (id for id in self.ids if 0 <= address - self.address[id] < self.size[id]), None
        )

    def sections_in(self, id: int) -> Sequence[int]:
        return list(self.file.section_table.where("segment", id))

    @property
    def linkedit(self) -> int:
        return max(self.find(LINKEDIT), default=NO_ID)

    @property
    def before_linkedit(self) -> list[int]:
        """All that fixups can name. Go puts a __DWARF that takes no memory after __LINKEDIT."""
        linkedit = self.linkedit
        return list(takewhile(lambda id: id != linkedit, self.ids))

    def remove(self, ids: Sequence[int]) -> None:
        from bfdpy.backends.macho.image_segments import remove_segments

        remove_segments(self.file, ids)

    # The file as it was opened

    def addresses_of(self, indexes: Array, offsets: Array, field: str) -> Array:
        """Where places given by segment and offset are, once they are known to be inside."""
        if not len(indexes):
            return np.zeros(0, np.uint64)
        if (highest := indexes.item(indexes.argmax())) >= len(self.records):
            raise self.file.source.error("names no segment", 0, field, highest)
        outside = offsets >= self.records["vmsize"][indexes]
        if np.count_nonzero(outside):
            problem = "lies outside its segment"
            raise self.file.source.error(problem, 0, field, int(offsets[outside][0]))
        addresses: Array = self.records["vmaddr"].astype(np.uint64)[indexes] + offsets
        return addresses

    def words_at(self, addresses: Array, size: int) -> Array:
        """The unsigned word at each address. Zero-fill holds zeros."""
        values = np.zeros(len(addresses), np.uint64)
        spans = rows_of(self.records, "vmaddr", "fileoff", "filesize") if len(addresses) else ()
        for start, offset, stored in spans:
            if stored < size:
                continue
            into = addresses - np.uint64(start)
            rows = (into <= stored - size).nonzero()[0]
            if len(rows):
                into = into[rows].astype(np.int64)
                low, high = int(into.min()), int(into.max()) + size
                data = self.file.source.view(offset + low, high - low, "fileoff")
                values[rows] = words(data, size, self.file.arch.byteorder)[into - low]
        return values
