"""Sections. A section's id is its index in the file as opened, and `sh_link` holds ids."""

from collections.abc import Iterable, Sequence, Set
from typing import TYPE_CHECKING, Any

import numpy as np

from bfdpy.backends.elf import compression, placement, references, section_kinds
from bfdpy.backends.elf import constants as elf
from bfdpy.codec.arrays import Array
from bfdpy.codec.lazy import lazy
from bfdpy.codec.schema import Record, check_field
from bfdpy.errors import InvalidValueError, UnsupportedError
from bfdpy.model.kinds import NO_ID, USUAL_FLAGS, ZERO_FILLED, SectionFlag, SectionKind
from bfdpy.model.table import derived, stored
from bfdpy.model.tables import NewSection, SectionTable

if TYPE_CHECKING:
    from bfdpy.backends.elf.file import ElfFile

_RELOCATION_PREFIXES = {elf.SHT_REL: ".rel", elf.SHT_RELA: ".rela", elf.SHT_CREL: ".crel"}
_PLACEMENT_BITS = elf.SHF_ALLOC | elf.SHF_WRITE | elf.SHF_EXECINSTR | elf.SHF_TLS


class ElfSections(SectionTable):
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
        opened = self.file.opened
        if not opened.names_section:
            return [""] * len(self.records)
        strings = opened.section_strings(opened.names_section, "e_shstrndx")
        return strings.many(self.records["sh_name"], "sh_name")

    @stored
    def address(self) -> Array:
        return self.records["sh_addr"]

    @stored
    def file_offset(self) -> Array:
        return self.records["sh_offset"]

    @stored
    def file_size(self) -> Array:
        return np.where(self.records["sh_type"] == elf.SHT_NOBITS, 0, self.records["sh_size"])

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

    @derived("sh_flags")
    def flags(self, sh_flags: int) -> frozenset[SectionFlag]:
        return section_kinds.flags_of(sh_flags)

    @derived("sh_type", "sh_flags", "name")
    def kind(self, sh_type: int, sh_flags: int, name: str) -> SectionKind:
        return section_kinds.kind_of(sh_type, sh_flags, name)

    @derived("sh_type", "sh_flags", "sh_info")
    def described(self, sh_type: int, sh_flags: int, sh_info: int) -> int:
        """The section that `sh_info` names, or 0 where it means something else."""
        is_link = sh_type in elf.RELOCATION_SECTIONS or sh_flags & elf.SHF_INFO_LINK
        return sh_info if is_link else 0

    # Contents

    @lazy
    def compressed(self) -> dict[int, Record]:
        """The compression header of each section that has one."""
        file, found = self.file, {}
        rows = zip(self._opened_names, self.records["sh_flags"].tolist(), strict=True)
        for id, (name, sh_flags) in enumerate(rows):
            is_standard = sh_flags & elf.SHF_COMPRESSED
            if is_standard or name.startswith(".zdebug"):
                offset, size = file.opened.section_span(id, "sh_offset")
                header = size and compression.read_header(
                    file.source, file.shape, offset, not is_standard
                )
                if header:
                    found[id] = header
        return found

    def _with_compressed(self, cells: Array, field: str) -> Array:
        cells = cells.astype(np.uint64)
        for id, header in self.compressed.items():
            cells[id] = getattr(header, field, cells[id])
        return cells

    def opened_data(self, id: int) -> bytes:
        offset, size = self.file.opened.section_span(id, "sh_info")
        if id in self.compressed:
            return compression.decompress(self.file.source, self.compressed[id], offset, size)
        return self.file.source.read(offset, size, f"sh_offset of {self._opened_names[id]!r}")

    def data(self, id: int) -> bytes:
        if id in self.compressed and self.replacement[id] is None:
            return self.opened_data(id)
        return super().data(id)

    def is_loaded(self, id: int) -> bool:
        """Whether the section has a fixed address, in a linked image."""
        return not self.file.is_object and bool(self.values("sh_flags")[id] & elf.SHF_ALLOC)

    def is_table(self, id: int) -> bool:
        return self.values("sh_type")[id] in section_kinds.TABLE_TYPES

    def set_data(self, id: int, data: bytes) -> None:
        if self.is_table(id) or self.values("sh_type")[id] == elf.SHT_NOBITS:
            raise self._fixed(id, "contents")
        if self.is_loaded(id):
            placement.replace_contents(self.file, id, data)
        else:
            self.put(id, replacement=data, size=len(data))

    # Edits

    def add(self, new: NewSection) -> int:
        if new.kind == SectionKind.METADATA:
            raise UnsupportedError("ELF's own tables are made when the file is saved")
        sh_type, sh_flags = section_kinds.type_of(new.kind), section_kinds.bits_of(new.flags)
        self._check_flags(sh_flags, new.entry_size)
        check_field(self.records.dtype, "sh_size", new.size)
        cells: dict[str, Any] = {"replacement": None if new.kind in ZERO_FILLED else new.data}
        self.prepare_columns()
        self._check_has_headers()
        if SectionFlag.ALLOC in new.flags and not self.file.is_object:
            if new.kind == SectionKind.NOTE:
                return self.file.notes.add_area(new.name, new.data, new.alignment)
            cells = placement.place(self.file, new)
        cells |= {"size": new.size, "alignment": new.alignment, "entry_size": new.entry_size}
        id = self.add_table(new.name, sh_type, sh_flags=sh_flags, **cells)
        if sh_flags & elf.SHF_COMPRESSED:
            self.compressed[id] = compression.new_header(self.file.shape)
        return id

    def add_table(self, name: str, sh_type: int, **cells: Any) -> int:
        """Add a section with no further ado."""
        self._check_has_headers()
        if not self.names_section:
            self.names_section = self.append(name=".shstrtab", sh_type=elf.SHT_STRTAB)
        return self.append(name=name, sh_type=sh_type, **cells)

    def _check_has_headers(self) -> None:
        if not (self.file.is_object or len(self.file.opened.sections)):
            raise UnsupportedError(
                f"{self.file.source.name} has no section headers; given only some, strip would"
                " discard everything that they do not describe"
            )

    def companions(self, id: int) -> Iterable[int]:
        return references.companions(self.file, id)

    def user_of(self, id: int, leaving: Set[int]) -> str | None:
        return references.section_user(self.file, id, leaving)

    def remove(self, ids: Sequence[int]) -> None:
        self.prepare_columns()
        symbols = self.file.symbol_table
        if symbols.section_id in ids:
            symbols.arrange([])
            symbols.section_id = 0
        for id in ids:
            sh_type = self.values("sh_type")[id]
            if sh_type in elf.RELOCATION_SECTIONS:
                self.file.relocation_table.drop_home(id)
            elif sh_type == elf.SHT_GROUP:
                self.file.group_table.dissolve(id)
        if loaded := [id for id in ids if self.is_loaded(id)]:
            placement.release(self.file, loaded)
        groups = {self.group[id] for id in ids} - {NO_ID}
        self.drop(ids)
        self.drop(self.file.group_table.home[id] for id in groups if not self.where("group", id))

    def reorder(self, ids: Sequence[int]) -> None:
        if not self.file.is_object:
            raise self.refusal("reorder")
        self.arrange(ids)

    def set_name(self, id: int, name: str) -> None:
        old = self.name[id]
        if id in self.compressed and old.startswith(".zdebug") != name.startswith(".zdebug"):
            raise UnsupportedError('a name that starts with ".zdebug" says how it is compressed')
        self.put(id, name=name)
        for other in self.where("described", id):
            prefix = _RELOCATION_PREFIXES.get(self.values("sh_type")[other])
            if prefix and self.name[other] == prefix + old:
                self.put(other, name=prefix + name)

    def set_alignment(self, id: int, alignment: int) -> None:
        check_field(self.records.dtype, "sh_addralign", alignment)
        if self.is_loaded(id) and self.address[id] % alignment:
            raise self._fixed(id, "alignment")
        self.put(id, alignment=alignment)

    def set_entry_size(self, id: int, entry_size: int) -> None:
        check_field(self.records.dtype, "sh_entsize", entry_size)
        if self.is_table(id):
            raise self._fixed(id, "entry size")
        self.put(id, entry_size=entry_size)

    def set_size(self, id: int, size: int) -> None:
        check_field(self.records.dtype, "sh_size", size)
        if self.is_loaded(id):
            raise self._fixed(id, "size")
        self.put(id, size=size)

    def set_flags(self, id: int, flags: frozenset[SectionFlag]) -> None:
        others = self.values("sh_flags")[id] & ~section_kinds.bits_of(self.flags[id])
        self.set_sh_flags(id, others | section_kinds.bits_of(flags))

    def set_sh_flags(self, id: int, sh_flags: int) -> None:
        changed = sh_flags ^ self.values("sh_flags")[id]
        moves = changed & _PLACEMENT_BITS and not self.file.is_object
        if moves or self.is_table(id) or changed & (elf.SHF_GROUP | elf.SHF_INFO_LINK):
            raise self._fixed(id, "flags")
        self._check_flags(sh_flags, self.entry_size[id])
        if changed & elf.SHF_COMPRESSED:
            self.file.relocation_table.prepare_columns()  # Addends may be in the old bytes.
            self.set_data(id, self.data(id))
            if not self.compressed.pop(id, None):
                self.compressed[id] = compression.new_header(self.file.shape)
        self.put(id, sh_flags=sh_flags)

    def set_sh_type(self, id: int, sh_type: int) -> None:
        types = {sh_type, self.values("sh_type")[id]}
        if types & {*section_kinds.TABLE_TYPES, elf.SHT_NOBITS, elf.SHT_NULL}:
            raise self._fixed(id, "type")
        self.put(id, sh_type=sh_type)

    def set_kind(self, id: int, kind: SectionKind) -> None:
        sh_type = section_kinds.type_of(kind)
        sh_flags = self.values("sh_flags")[id] & ~_PLACEMENT_BITS
        sh_flags |= section_kinds.bits_of(USUAL_FLAGS[kind])
        if section_kinds.kind_of(sh_type, sh_flags, self.name[id]) != kind or (
            sh_type == elf.SHT_NOBITS
        ) != (self.values("sh_type")[id] == elf.SHT_NOBITS):
            raise self._fixed(id, "kind")
        self.set_sh_flags(id, sh_flags)
        self.put(id, sh_type=sh_type)

    def _check_flags(self, sh_flags: int, entry_size: int) -> None:
        if sh_flags & elf.SHF_COMPRESSED and sh_flags & elf.SHF_ALLOC:
            raise InvalidValueError("a loaded section cannot be compressed")
        if sh_flags & elf.SHF_MERGE and not entry_size:
            raise InvalidValueError("a section that may be merged needs an entry_size")

    def _fixed(self, id: int, what: str) -> UnsupportedError:
        return self.file.refusal(f"change the {what} of section {self.name[id]!r} in that way")
