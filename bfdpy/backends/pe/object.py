"""A COFF object, plain or bigobj."""

from collections.abc import Set
from typing import TYPE_CHECKING

from bfdpy.backends.pe import constants as c
from bfdpy.backends.pe.directives import Directives
from bfdpy.backends.pe.file import CoffFile
from bfdpy.backends.pe.groups import CoffGroups, Comdats, read_comdats
from bfdpy.backends.pe.object_symbols import ObjectSymbols
from bfdpy.backends.pe.recognition import header_schema
from bfdpy.backends.pe.references import SymbolHolders, holds_indices
from bfdpy.backends.pe.schemas import BIGOBJ_HEADER, FILE_HEADER, IMPORT_HEADER
from bfdpy.backends.pe.sections import DIRECTIVES, ObjectSections
from bfdpy.backends.pe.short_import import ShortImport
from bfdpy.codec.lazy import lazy
from bfdpy.codec.patchwork import Patchwork
from bfdpy.codec.schema import layout
from bfdpy.codec.source import Source
from bfdpy.model.kinds import FileKind, Format
from bfdpy.model.native import NativeFile
from bfdpy.model.registry import HEAD_SIZE

if TYPE_CHECKING:
    from bfdpy.backends.pe.relocations import CoffRelocations


def open_object(source: Source) -> NativeFile:
    schema = header_schema(source.read(0, min(source.size, HEAD_SIZE), "header"))
    if schema is IMPORT_HEADER:
        return ShortImport(source)
    return ObjectFile(source, schema is BIGOBJ_HEADER)


class ObjectFile(CoffFile):
    format = Format.COFF

    def __init__(self, source: Source, is_bigobj: bool = False) -> None:
        super().__init__(source)
        schema = BIGOBJ_HEADER if is_bigobj else FILE_HEADER
        self.is_bigobj = is_bigobj
        self.header = source.record(schema, 0, "file header", self.on_edit)
        self.arch = c.arch_of(self.header.Machine)
        self._locate_tables(layout(schema).size)

    @property
    def kind(self) -> FileKind:
        return FileKind.OBJECT

    @lazy
    def section_table(self) -> ObjectSections:
        return ObjectSections(self)

    @lazy
    def symbol_table(self) -> ObjectSymbols:
        return ObjectSymbols(self)

    @lazy
    def relocation_table(self) -> "CoffRelocations":
        return self.relocations_of(None)

    def relocated_sections(self) -> dict[int, int]:
        counts = self.section_records["NumberOfRelocations"].tolist()
        return {id: count for id, count in enumerate(counts) if count}

    def relocations_of(self, sections: Set[int] | None) -> "CoffRelocations":
        import bfdpy.backends.pe.relocations as reader

        return reader.CoffRelocations(self, sections)

    @lazy
    def group_table(self) -> CoffGroups:
        return CoffGroups(self)

    @lazy
    def comdats(self) -> Comdats:
        return read_comdats(self.section_records, self.symbol_records)

    @lazy
    def directives(self) -> Directives:
        return Directives(self.section_table, self.symbol_table.name_prefix)

    @lazy
    def symbol_holders(self) -> SymbolHolders:
        return SymbolHolders(self.section_table)

    def section_changed(self, name: str) -> None:
        """Forget what was learnt from sections of that name."""
        if name == DIRECTIVES:
            vars(self).pop("directives", None)
        elif holds_indices(name):
            vars(self).pop("symbol_holders", None)

    def strip(self, debug_only: bool) -> None:
        _ = self.symbol_holders  # Damage must show before anything has changed.
        super().strip(debug_only)
        sections = self.section_table
        if numbered := [id for id in sections.ids if sections.line_numbers[id]]:
            for id in numbered:
                sections.put(id, line_numbers=b"", changed=True)
            vars(self).pop("symbol_holders", None)
            super().strip(debug_only)

    def write(self, *, rebuild: bool, discard_certificate: bool) -> Patchwork:
        from bfdpy.backends.pe.write_object import write_object

        return write_object(self)
