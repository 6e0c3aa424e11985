"""The dynamic symbol table, found as the loader finds it. Imports and exports are views of it."""

from collections.abc import Iterable, Sequence, Set
from typing import TYPE_CHECKING, Any

import numpy as np

from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf import references, schemas
from bfdpy.backends.elf.symbols import ElfSymbols
from bfdpy.codec.arrays import Array
from bfdpy.codec.schema import layout, pack_rows
from bfdpy.codec.strings import StringTable
from bfdpy.errors import InUseError, InvalidValueError, UnsupportedError
from bfdpy.model.kinds import Binding, Visibility
from bfdpy.model.table import derived, stored
from bfdpy.model.tables import NewSymbol

if TYPE_CHECKING:
    from bfdpy.backends.elf.file import ElfFile


class DynamicSymbols(ElfSymbols):
    native_columns = ("versym",)

    def __init__(self, file: "ElfFile") -> None:
        opened, records, index = file.opened, None, 0
        if elf.DT_SYMTAB in opened.tags:
            address, schema = opened.tags[elf.DT_SYMTAB], schemas.sym(*file.shape)
            index = opened.first_section(elf.SHT_DYNSYM) if opened.has_sound_sections else 0
            if index and opened.sections["sh_addr"][index] == address:
                count = opened.section_span(index, "sh_size")[1] // layout(schema).size
            else:
                count = _count_by_use(file)
            offset = opened.offset_of(address, "DT_SYMTAB")
            records = file.source.rows(schema, offset, count, "DT_SYMTAB")
        super().__init__(file, records, index)
        self.renamed = False
        """Whether names have come, gone or changed, so that the hash tables are out of date."""
        self.may_move = False
        """Whether an edit may have changed the symbols' order."""

    @property
    def strings(self) -> StringTable:
        return self.file.opened.dynamic_strings

    @stored
    def versym(self) -> Array:
        opened = self.file.opened
        if elf.DT_VERSYM not in opened.tags:
            return np.full(len(self.records), elf.VER_NDX_GLOBAL)
        offset = opened.offset_of(opened.tags[elf.DT_VERSYM], "DT_VERSYM")
        rows = opened.source.rows(
            schemas.half(*opened.shape), offset, len(self.records), "DT_VERSYM"
        )
        return rows["value"].astype(np.int64)

    @derived("versym")
    def version_index(self, versym: int) -> int:
        return versym & ~elf.VERSYM_HIDDEN

    @derived("versym")
    def is_default_version(self, versym: int) -> bool:
        return not versym & elf.VERSYM_HIDDEN

    @derived("versym")
    def version(self, versym: int) -> str | None:
        return self.file.versions.named_by(versym).name or None

    @derived("versym")
    def library(self, versym: int) -> str | None:
        return self.file.versions.named_by(versym).library

    # Edits

    def check_editable(self) -> None:
        self.file.dynamic.check_strings([])
        references.check_dynamic_symbols_may_move(self.file)
        self.may_move = True

    def set_name(self, id: int, name: str) -> None:
        self.file.dynamic.check_strings([name])
        if self.is_defined[id]:
            self._check_unique(name, self.version[id])
        gnu = self.file.hash_tables.gnu
        if self.is_defined[id] or (gnu and 0 <= id - gnu.symoffset < len(gnu.chains)):
            self.check_editable()
        self.put(id, name=name)

    def _check_unique(self, name: str, version: str | None) -> None:
        for other in self.find(name):
            clashes = version is None or self.version[other] in (version, None)
            if clashes and self.binding[other] != Binding.LOCAL:
                raise InvalidValueError(f"there is a dynamic symbol named {name!r} already")

    def set_st_info(self, id: int, st_info: int) -> None:
        if st_info >> 4 == elf.STB_LOCAL and self.binding[id] != Binding.LOCAL:
            self.check_may_hide(id)
            # glibc looks a lazily bound symbol up by name unless its visibility says otherwise.
            is_lazy = "jump_slot" in self._fixup_kinds(id)
            st_other = self.values("st_other")[id] & ~3 | elf.STV_PROTECTED * is_lazy
            self.put(id, st_info=st_info, st_other=st_other, versym=elf.VER_NDX_LOCAL)
        elif self.binding[id] == Binding.LOCAL:
            super().set_st_info(id, st_info)
            self.put(id, versym=elf.VER_NDX_GLOBAL)
        else:
            self.put(id, st_info=st_info)

    def set_visibility(self, id: int, visibility: Visibility) -> None:
        if visibility in (Visibility.HIDDEN, Visibility.INTERNAL):
            raise UnsupportedError("loaders differ on hidden dynamic symbols; use exports.remove")
        super().set_visibility(id, visibility)

    def check_may_hide(self, id: int) -> None:
        self.check_editable()
        if "copy" in self._fixup_kinds(id):
            raise InUseError(f"cannot hide {self.name[id]!r}: a library shares this copy of it")

    def _fixup_kinds(self, id: int) -> set[str]:
        fixups = self.file.fixup_table
        return {fixups.kind[row] for row in fixups.where("symbol", id)}

    def set_version(self, id: int, name: str | None) -> None:
        versions, old = self.file.versions, self.version_index[id]
        self.file.dynamic.check_strings([] if name is None else [name])
        self.prepare_columns()
        if name is None:
            index = elf.VER_NDX_GLOBAL
        elif self.library[id]:
            index = versions.need(name, self.library[id])
        else:
            usable = (
                index
                for index, version in versions.by_index.items()
                if version.name == name and (version.library is None) == self.is_defined[id]
            )
            if not (index := next(usable, 0)):
                raise InvalidValueError(f"the file names no version {name!r} for this symbol")
        self.put(id, versym=index)
        versions.release(old)

    def add(self, new: Sequence[NewSymbol]) -> Sequence[int]:
        self.file.dynamic.check_strings([symbol.name for symbol in new])
        for symbol in new:
            self._check_unique(symbol.name, None)
        ids = super().add(new)
        for id in ids:
            self.put(id, versym=int(self.binding[id] != Binding.LOCAL), name=self.name[id])
        return ids

    def user_of(self, id: int, leaving: Set[int]) -> str | None:
        fixups = self.file.fixup_table
        for row in fixups.where("symbol", id):
            return f"the {fixups.type[row]} fixup at {fixups.address[row]:#x}"
        return None

    def remove(self, ids: Sequence[int]) -> None:
        self.check_editable()
        versions = [self.version_index[id] for id in ids]
        needed = [index for index in versions if index in self.file.versions.by_index]
        self.drop(ids)
        self.renamed = True
        self._update_views(ids)
        for index in needed:
            self.file.versions.release(index)

    def prepare_columns(self) -> None:
        super().prepare_columns()
        self.file.import_table.prepare_columns()
        self.file.export_table.prepare_columns()

    def put(self, id: int, **cells: Any) -> None:
        was_exported = self._is_exported(id)
        super().put(id, **cells)
        self.renamed = self.renamed or "name" in cells or was_exported != self._is_exported(id)
        self._update_views([id])

    def _is_exported(self, id: int) -> bool:
        return bool(self.is_defined[id] and self.binding[id] != Binding.LOCAL)

    def move(self, id: int, section: int, offset: int) -> None:
        self.check_editable()
        super().move(id, section, offset)

    def encode_versions(self, order: Array) -> bytes:
        columns = {"value": self.array("versym")[order]}
        return pack_rows(schemas.half(*self.file.shape), len(order), columns)

    def _update_views(self, ids: Iterable[int]) -> None:
        for id in ids:
            self.file.import_table.follow(id)
            self.file.export_table.follow(id)


def _count_by_use(file: "ElfFile") -> int:
    """Without section headers, only the hash tables and the fixups tell how many there are."""
    if file.hash_tables.sysv:
        return len(file.hash_tables.sysv.chains)
    gnu = file.hash_tables.gnu
    if gnu and len(gnu.chains):
        return gnu.symoffset + len(gnu.chains)
    return max(gnu.symoffset if gnu else 0, file.fixup_table.symbol_limit)
