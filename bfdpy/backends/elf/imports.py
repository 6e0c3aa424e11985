"""Imports: the undefined dynamic symbols. Only a version ties one to a library."""

from collections.abc import Sequence
from typing import Any

from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf.symbol_view import SymbolView
from bfdpy.errors import UnsupportedError
from bfdpy.model import removal
from bfdpy.model.kinds import Binding
from bfdpy.model.table import derived
from bfdpy.model.tables import ImportTable, NewSymbol


class ElfImports(SymbolView, ImportTable):
    @staticmethod
    def selects(st_shndx: Any, st_info: Any, st_other: Any) -> Any:
        return (st_shndx == elf.SHN_UNDEF) & (st_info >> 4 != elf.STB_LOCAL)

    @derived("versym")
    def library(self, versym: int) -> str | None:
        return self.file.versions.named_by(versym).library

    def add(self, name: str | None, library: str | None, ordinal: int | None, weak: bool) -> int:
        if name is None:
            raise UnsupportedError("ELF has no ordinals")
        if library is not None:
            self.file.dynamic.check_strings([*self.file.libraries, library])
        new = NewSymbol(name, binding=Binding.WEAK if weak else Binding.GLOBAL)
        (id,) = self.file.dynamic_symbol_table.add([new])
        if library is not None and library not in self.file.libraries:
            self.file.libraries = [*self.file.libraries, library]
        return id

    def remove(self, ids: Sequence[int]) -> None:
        removal.remove_symbols(self.file, self.file.dynamic_symbol_table, ids)
