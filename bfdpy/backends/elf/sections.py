"""Editing sections."""

from collections.abc import Iterable, Sequence, Set
from typing import Any

from bfdpy.backends.elf import compression, placement, references, section_kinds
from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf.section_columns import SectionColumns
from bfdpy.codec.schema import check_field
from bfdpy.errors import InvalidValueError, UnsupportedError
from bfdpy.model.kinds import NO_ID, USUAL_FLAGS, ZERO_FILLED, SectionFlag, SectionKind
from bfdpy.model.tables import NewSection

_RELOCATION_PREFIXES = {elf.SHT_REL: ".rel", elf.SHT_RELA: ".rela", elf.SHT_CREL: ".crel"}
_PLACEMENT_BITS = elf.SHF_ALLOC | elf.SHF_WRITE | elf.SHF_EXECINSTR | elf.SHF_TLS


class ElfSections(SectionColumns):
    def set_data(self, id: int, data: bytes) -> None:
        if self.is_table(id) or self.values("sh_type")[id] == elf.SHT_NOBITS:
            raise self._fixed(id, "contents")
        if self.is_loaded(id):
            placement.replace_contents(self.file, id, data)
        else:
            self.put(id, replacement=data, size=len(data))

    def add(self, new: NewSection) -> int:
        if new.kind == SectionKind.METADATA:
            raise UnsupportedError("ELF's own tables are made when the file is saved")
        sh_type, sh_flags = section_kinds.type_of(new.kind), section_kinds.bits_of(new.flags)
        self._check_flags(sh_flags, new.entry_size)
        numbers = {"sh_size": new.size, "sh_addralign": new.alignment, "sh_entsize": new.entry_size}
        for field, value in numbers.items():
            if value >> self.file.arch.bits:
                check_field(self.records.dtype, field, value)
        cells: dict[str, Any] = {"replacement": None if new.kind in ZERO_FILLED else new.data}
        self.prepare_columns()
        self._check_may_have_headers()
        if SectionFlag.ALLOC in new.flags and not self.file.is_object:
            if self.count <= 1:  # `describe` needs them, and damage must show before placing.
                self.file.dynamic_symbol_table.prepare_columns()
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
        self._check_may_have_headers()
        if not (self.file.is_object or self.count > 1):
            from bfdpy.backends.elf.describe import describe

            describe(self.file)
        if not self.names_section:
            self.names_section = self.append(name=".shstrtab", sh_type=elf.SHT_STRTAB)
        return self.append(name=name, sh_type=sh_type, **cells)

    def _check_may_have_headers(self) -> None:
        if self.file.kind == "core" and not len(self):
            raise self.refusal("add")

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
        for group in groups:
            if not self.where("group", group):
                self.file.group_table.drop_home(group)

    def reorder(self, ids: Sequence[int]) -> None:
        if not self.file.is_object:
            raise self.refusal("reorder")
        self.arrange(ids)

    def set_name(self, id: int, name: str) -> None:
        old = self.name[id]
        if id in self.compressed and old.startswith(".zdebug") != name.startswith(".zdebug"):
            raise UnsupportedError('a name that starts with ".zdebug" says how it is compressed')
        self.put(id, name=name)
        self.file.forget("group_table", "name")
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
        self._check_flags(self.values("sh_flags")[id], entry_size)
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
