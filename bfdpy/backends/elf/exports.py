"""Exports: the defined dynamic symbols that other images can see."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf.symbol_view import SymbolView
from bfdpy.codec.arrays import Array
from bfdpy.errors import InvalidValueError, UnsupportedError
from bfdpy.model.kinds import ELSEWHERE, Binding, SymbolKind
from bfdpy.model.table import derived, stored
from bfdpy.model.tables import ExportTable, NewSymbol

_IS_VISIBLE = np.array([n & 3 in (elf.STV_DEFAULT, elf.STV_PROTECTED) for n in range(256)])


class ElfExports(SymbolView, ExportTable):
    @staticmethod
    def selects(st_shndx: Any, st_info: Any, st_other: Any) -> Any:
        is_visible = _IS_VISIBLE.take(st_other)
        return (st_shndx != elf.SHN_UNDEF) & (st_info >> 4 != elf.STB_LOCAL) & is_visible

    @stored
    def address(self) -> Array:
        return self.file.dynamic_symbol_table.array("address")

    @derived("versym")
    def is_default_version(self, versym: int) -> bool:
        return not versym & elf.VERSYM_HIDDEN

    def copied(self, id: int) -> dict[str, Any]:
        return super().copied(id) | {"address": self.file.dynamic_symbol_table.address[id]}

    def add(self, name: str, address: int | None, forward: str | None, ordinal: int | None) -> int:
        if address is None or ordinal is not None:
            raise UnsupportedError("ELF has neither forwarded exports nor ordinals")
        file, sections = self.file, self.file.section_table
        if not file.program_headers.load_at(address):
            raise InvalidValueError(f"nothing is mapped at {address:#x}")
        section = next(iter(sections.holding(address)), ELSEWHERE)
        offset = address - (sections.address[section] if section >= 0 else 0)
        kind = SymbolKind.FUNCTION if file.program_headers.is_code(address) else SymbolKind.DATA
        new = NewSymbol(name, section, offset, self._size_at(address), kind=kind)
        return file.dynamic_symbol_table.add([new])[0]

    def _size_at(self, address: int) -> int:
        """A program that uses exported data copies it, so the size matters."""
        tables = (self.file.dynamic_symbol_table, self.file.symbol_table)
        sizes = (table.size[id] for table in tables for id in table.where("address", address))
        return max(sizes, default=0)

    def remove(self, ids: Sequence[int]) -> None:
        """A symbol that the file's own fixups use stays, as a local one."""
        symbols = self.file.dynamic_symbol_table
        for id in ids:
            symbols.check_may_hide(id)
        for id in ids:
            if symbols.user_of(id, frozenset()):
                symbols.set_binding(id, Binding.LOCAL)
            else:
                symbols.remove([id])
