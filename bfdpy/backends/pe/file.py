"""What objects and images share: a file header, section headers and a symbol table."""

from typing import TYPE_CHECKING

from bfdpy.backends.pe.schemas import SECTION_HEADER
from bfdpy.codec.arrays import Array
from bfdpy.codec.lazy import lazy
from bfdpy.codec.schema import Record
from bfdpy.model.native import NativeFile

if TYPE_CHECKING:
    from bfdpy.backends.pe.inspector import CoffInspector
    from bfdpy.backends.pe.symbol_records import SymbolRecords
    from bfdpy.backends.pe.symbols import CoffSymbols
    from bfdpy.model.code_map import CodeMap
    from bfdpy.model.loading import Loading


class CoffFile(NativeFile):
    header: Record
    """The file header. Saving computes its counts and file offsets."""
    is_bigobj = False

    def _locate_tables(self, section_headers: int) -> None:
        header = self.header
        self.section_headers_offset = section_headers
        self._section_count: int = header.NumberOfSections
        self._symbols_place: tuple[int, int] = header.PointerToSymbolTable, header.NumberOfSymbols
        self.machine: int = header.Machine

    @lazy
    def loading(self) -> "Loading":
        from bfdpy.backends.pe.loading import CoffLoading

        return CoffLoading(self)

    @lazy
    def section_records(self) -> Array:
        offset, count = self.section_headers_offset, self._section_count
        return self.source.rows(SECTION_HEADER, offset, count, "NumberOfSections")

    @lazy
    def symbol_records(self) -> "SymbolRecords":
        import bfdpy.backends.pe.symbol_records as reader

        return reader.SymbolRecords(self.source, *self._symbols_place, self.is_bigobj)

    @lazy
    def symbol_table(self) -> "CoffSymbols":
        import bfdpy.backends.pe.symbols as reader

        return reader.CoffSymbols(self)

    def code_map(self) -> "CodeMap":
        from bfdpy.backends.pe.code_map import CoffCodeMap

        return CoffCodeMap(self.section_table)

    def inspector(self) -> "CoffInspector":
        from bfdpy.backends.pe.inspector import CoffInspector

        return CoffInspector(self)

    def library_key(self, name: str) -> str:
        return name.lower()
