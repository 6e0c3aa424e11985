"""Encoding the symbol table, for objects and images."""

from collections.abc import Sequence

import numpy as np

from bfdpy.backends.pe import constants as c
from bfdpy.backends.pe import schemas
from bfdpy.backends.pe.names import NameWriter
from bfdpy.backends.pe.references import Numbering, renumber_aux
from bfdpy.backends.pe.symbol_records import overlay
from bfdpy.backends.pe.symbols import CoffSymbols
from bfdpy.codec.arrays import Array
from bfdpy.codec.schema import layout
from bfdpy.model.kinds import ABSOLUTE, COMMON, ELSEWHERE, NO_ID, UNDEFINED


class SymbolWriter:
    """Settles every index. `sections` are ids in file order, with -1 for one that has no id."""

    def __init__(
        self, symbols: CoffSymbols, ids: Array, sections: Sequence[int], big: bool
    ) -> None:
        self._symbols, self._ids, self._big = symbols, ids, big
        aux = symbols.aux
        self._aux = [aux[id] for id in ids.tolist()]
        self._aux_counts = np.fromiter(map(len, self._aux), np.int64) // symbols.raw.record_size
        self.places = np.cumsum(self._aux_counts + 1) - (self._aux_counts + 1)
        self.count = len(ids) + int(self._aux_counts.sum())
        self.numbering = self._number(sections)

    def _number(self, order: Sequence[int]) -> Numbering:
        raw, file = self._symbols.raw, self._symbols.file
        symbols = np.full(self._symbols.count, NO_ID)
        symbols[: raw.count][~raw.is_symbol] = (~raw.is_symbol).nonzero()[0]
        symbols[self._ids] = self.places
        sections = np.full(file.section_table.count + 1, NO_ID)
        sections[list(order)] = np.arange(len(order))
        opened = symbols[: raw.count], sections[: len(file.section_records)]
        is_as_opened = all((part == np.arange(len(part))).all() for part in opened)
        return Numbering(symbols, sections[:-1], is_as_opened)

    def encode(self, names: NameWriter | None) -> Array:
        """Without `names`, each name keeps its place in the file's own string table."""
        symbols, ids, places = self._symbols, self._ids, self.places
        table = np.zeros(self.count, layout(schemas.symbol(self._big)).dtype)
        self._place_aux(table)
        if names is None:
            table["Name"][places] = symbols.records["Name"][ids]
        else:
            known = symbols.name
            table["Name"][places] = names.symbol_fields([known[id] for id in ids.tolist()])
        table["Value"][places], table["SectionNumber"][places] = self._values_and_numbers()
        table["Type"][places] = symbols.array("Type")[ids]
        table["StorageClass"][places] = symbols.array("StorageClass")[ids]
        table["NumberOfAuxSymbols"][places] = self._aux_counts
        renumber_aux(table, places, self.numbering, self._big)
        defaults = self._defaults()
        tags = overlay(table, schemas.AUX_WEAK)["TagIndex"]
        tags[places[defaults >= 0] + 1] = self.numbering.symbols[defaults[defaults >= 0]]
        if names is not None:
            self._move_file_names(table, names)
        return table

    def _defaults(self) -> Array:
        defaults: Array = self._symbols.array("default")[self._ids].astype(np.int64)
        return defaults

    def _values_and_numbers(self) -> tuple[Array, Array]:
        def column(name: str) -> Array:
            return self._symbols.array(name)[self._ids].astype(np.int64)

        homes = np.where(self._defaults() >= 0, UNDEFINED, column("section"))
        values = np.where(homes == UNDEFINED, column("Value"), column("offset"))
        values = np.where(homes == COMMON, column("size"), values)
        numbers = np.where(homes == ELSEWHERE, column("SectionNumber"), c.SYM_UNDEFINED)
        if self._big and not self._symbols.raw.big:
            numbers[homes == ELSEWHERE] = c.SYM_DEBUG
        numbers[homes == ABSOLUTE] = c.SYM_ABSOLUTE
        numbers[homes >= 0] = self.numbering.sections[homes[homes >= 0]] + 1
        return values, numbers

    def _place_aux(self, table: Array) -> None:
        old_size, size = self._symbols.raw.record_size, table.itemsize
        cells = table.view(np.uint8).reshape(-1, size)
        is_aux = np.ones(self.count, np.bool_)
        is_aux[self.places] = False
        records = np.frombuffer(b"".join(self._aux), np.uint8).reshape(-1, old_size)
        cells[is_aux, :old_size] = records
        if size == old_size:
            return
        for row in self._files().tolist():  # A file's name runs on from one record to the next.
            first, count = self.places[row] + 1, self._aux_counts[row]
            name = np.frombuffer(self._aux[row].ljust(count * size, b"\0"), np.uint8)
            cells[first : first + count] = name.reshape(-1, size)

    def _files(self) -> Array:
        is_file = self._symbols.array("StorageClass")[self._ids] == c.CLASS_FILE
        rows: Array = (is_file & (self._aux_counts > 0)).nonzero()[0]
        return rows

    def _move_file_names(self, table: Array, names: NameWriter) -> None:
        """GNU tools keep a long file name in the string table."""
        references, rows = overlay(table, schemas.LONG_NAME), self.places[self._files()] + 1
        rows = rows[(references["Zeroes"][rows] == 0) & (references["Offset"][rows] != 0)]
        if len(rows):
            found = self._symbols.raw.strings_at(references["Offset"][rows], "file name")
            references["Offset"][rows] = list(map(names.add, found))
