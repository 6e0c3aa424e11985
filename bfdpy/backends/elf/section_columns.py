"""Reading sections. An id is an index in the file as opened, and `sh_link` holds ids."""

from functools import reduce
from operator import or_
from typing import TYPE_CHECKING

import numpy as np

from bfdpy.backends.elf import compression, section_kinds
from bfdpy.backends.elf import constants as elf
from bfdpy.codec.arrays import Array
from bfdpy.codec.lazy import lazy
from bfdpy.codec.schema import Record
from bfdpy.codec.strings import Names, StringTable
from bfdpy.model.kinds import NO_ID, SectionFlag
from bfdpy.model.table import derived, stored
from bfdpy.model.tables import SectionTable

if TYPE_CHECKING:
    from bfdpy.backends.elf.file import ElfFile


def may_be_compressed(flags: list[int], names: list[str]) -> bool:
    return bool(reduce(or_, flags) & elf.SHF_COMPRESSED) or ".zdebug" in "".join(names)


class SectionColumns(SectionTable):
    file: "ElfFile"

    def __init__(self, file: "ElfFile") -> None:
        records = file.opened.sections
        if not len(records):
            records = np.zeros(1, records.dtype)
        super().__init__(file, len(records), records=records, listed=range(1, len(records)))
        self.names_section = file.opened.names_section

    @stored
    def name(self) -> list[str]:
        return self._opened_names.copy()

    @lazy
    def _opened_names(self) -> list[str]:
        return self.stored_names().decoded()

    def stored_names(self) -> Names:
        opened, offsets = self.file.opened, self.records["sh_name"]
        if not opened.names_section:
            return Names(StringTable(opened.source, 0, 0, "e_shstrndx"), offsets * 0, "sh_name")
        return Names(opened.section_strings(opened.names_section, "e_shstrndx"), offsets, "sh_name")

    @stored
    def address(self) -> Array:
        return self.records["sh_addr"]

    @stored
    def file_offset(self) -> Array:
        return self.records["sh_offset"]

    @stored
    def file_size(self) -> Array:
        sizes: Array = self.records["sh_size"] * (self.records["sh_type"] != elf.SHT_NOBITS)
        return sizes

    @stored
    def entry_size(self) -> Array:
        return self.records["sh_entsize"]

    @stored
    def size(self) -> Array:
        return self._with_compressed(self.records["sh_size"], "ch_size")

    @stored
    def alignment(self) -> Array:
        return np.maximum(self._with_compressed(self.records["sh_addralign"], "ch_addralign"), 1)

    @stored
    def group(self) -> Array:
        groups = np.full(len(self.records), NO_ID)
        if elf.SHT_GROUP in self.file.opened.section_types:
            members, owners = self.file.group_table.opened_members
            groups[members] = owners
        return groups

    flags = derived("sh_flags")(staticmethod(section_kinds.flags_of))
    kind = derived("sh_type", "sh_flags", "name")(staticmethod(section_kinds.kind_of))

    @derived("sh_type", "sh_flags", "sh_info")
    def described(self, sh_type: int, sh_flags: int, sh_info: int) -> int:
        """The section that `sh_info` names, or 0 where it means something else."""
        is_link = sh_type in elf.RELOCATION_SECTIONS or sh_flags & elf.SHF_INFO_LINK
        return sh_info if is_link else 0

    # Contents

    @lazy
    def compressed(self) -> dict[int, Record]:
        """The compression header of each section that has one."""
        opened, names = self.file.opened, self._opened_names
        flags = self.records["sh_flags"].tolist()
        if not may_be_compressed(flags, names):
            return {}
        headers = {
            id: compression.read_header(opened, id, is_gnu=not flags[id] & elf.SHF_COMPRESSED)
            for id, name in enumerate(names)
            if flags[id] & elf.SHF_COMPRESSED or name.startswith(".zdebug")
        }
        return {id: header for id, header in headers.items() if header}

    def _with_compressed(self, cells: Array, field: str) -> Array:
        if self.compressed:
            cells = cells.astype(np.uint64)
        for id, header in self.compressed.items():
            cells[id] = getattr(header, field, cells[id])
        return cells

    def opened_data(self, id: int) -> bytes:
        offset, size = self.file.opened.section_span(id, "sh_info")
        self.check_totals()
        if id in self.compressed:
            return compression.decompress(self.file.source, self.compressed[id], offset, size)
        return self.file.source.read(offset, size, f"sh_offset of {self._opened_names[id]!r}")

    def data(self, id: int) -> bytes:
        if self.replacement[id] is None and self.file_size[id]:
            if id in self.compressed:
                return self.opened_data(id)
            if SectionFlag.COMPRESSED in self.flags[id]:
                problem = f"the file holds no compression header for {self.name[id]!r}"
                raise self.file.source.error(problem, self.file_offset[id], "sh_offset")
        return super().data(id)

    def is_loaded(self, id: int) -> bool:
        """Whether the section has a fixed address, in a linked image."""
        return not self.file.is_object and bool(self.values("sh_flags")[id] & elf.SHF_ALLOC)

    def is_table(self, id: int) -> bool:
        return self.values("sh_type")[id] in section_kinds.TABLE_TYPES
