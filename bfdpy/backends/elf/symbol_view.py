"""What imports and exports share: each is a selection of the dynamic symbols."""

from typing import TYPE_CHECKING, Any

from bfdpy.backends.elf import constants as elf
from bfdpy.codec.arrays import Array
from bfdpy.codec.strings import Names
from bfdpy.model.kinds import Binding
from bfdpy.model.table import Table, derived, ids_where, stored

if TYPE_CHECKING:
    from bfdpy.backends.elf.file import ElfFile


class SymbolView(Table):
    """Some of the dynamic symbols, under the same ids."""

    file: "ElfFile"

    def __init__(self, file: "ElfFile") -> None:
        records = file.dynamic_symbol_table.records
        is_member = self.selects(records["st_shndx"], records["st_info"], records["st_other"])
        is_member[0] = False
        super().__init__(file, len(records), listed=ids_where(is_member))

    @staticmethod
    def selects(st_shndx: Any, st_info: Any, st_other: Any) -> Any:
        """Takes columns or single values."""
        raise NotImplementedError

    def stored_names(self) -> Names | None:
        symbols = self.file.dynamic_symbol_table
        return None if symbols.edited else symbols.stored_names()

    @stored
    def name(self) -> list[str]:
        return self.file.dynamic_symbol_table.name.copy()

    @stored
    def versym(self) -> Array:
        return self.file.dynamic_symbol_table.array("versym")

    @stored
    def st_info(self) -> Array:
        return self.file.dynamic_symbol_table.records["st_info"]

    @derived("st_info")
    @staticmethod
    def weak(st_info: int) -> bool:
        return st_info >> 4 == elf.STB_WEAK

    @derived("versym")
    def version(self, versym: int) -> str | None:
        return self.file.versions.named_by(versym).name or None

    def copied(self, id: int) -> dict[str, Any]:
        symbols = self.file.dynamic_symbol_table
        return {column: symbols.values(column)[id] for column in ("name", "versym", "st_info")}

    def follow(self, id: int) -> None:
        """Catch up with an edit of the symbol."""
        symbols = self.file.dynamic_symbol_table
        if id >= self.count:
            self.extend(id + 1 - self.count, listed=False)
        self.put(id, **self.copied(id))
        fields = (symbols.values(field)[id] for field in ("st_shndx", "st_info", "st_other"))
        if not (symbols.is_listed(id) and self.selects(*fields)):
            self.drop([id])
        elif not self.is_listed(id):
            self.enlist(id)

    def set_name(self, id: int, name: str) -> None:
        self.file.dynamic_symbol_table.set_name(id, name)

    def set_version(self, id: int, version: str | None) -> None:
        self.file.dynamic_symbol_table.set_version(id, version)

    def set_weak(self, id: int, weak: bool) -> None:
        self.file.dynamic_symbol_table.set_binding(id, Binding.WEAK if weak else Binding.GLOBAL)
