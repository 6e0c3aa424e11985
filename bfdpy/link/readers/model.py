"""Reads objects of any format, each through its own tables."""

from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np

from bfdpy.codec.arrays import Array
from bfdpy.link.readers import Cells, Globals, GroupRow
from bfdpy.model.binary import Binary
from bfdpy.model.kinds import UNDEFINED, Binding
from bfdpy.model.native import NativeFile
from bfdpy.model.table import Table


def globals_of(binary: Binary) -> Globals:
    table = binary.native.symbol_table
    bindings, names, places, local = table.binding, table.name, table.section, Binding.LOCAL
    ids = [id for id in table.ids if bindings[id] != local]
    return Globals(
        ids,
        [names[id] for id in ids],
        [places[id] != UNDEFINED for id in ids],
        [bindings[id] == Binding.WEAK for id in ids],
    )


def groups_of(file: NativeFile) -> Iterable[GroupRow]:
    table = file.group_table
    return zip(table.name, table.selection, table.symbol, strict=True)


class ModelReader:
    def __init__(self, binaries: Sequence[Binary]) -> None:
        self._binaries = binaries
        self._sections = [binary.native.section_table for binary in binaries]
        self._symbols = [binary.native.symbol_table for binary in binaries]
        self._relocations = [binary.native.relocation_table for binary in binaries]
        self.section_counts, self.symbol_counts, self.relocation_counts = (
            np.array([table.count for table in tables], np.int64)
            for tables in (self._sections, self._symbols, self._relocations)
        )

    def sections(self) -> Cells:
        tables = self._sections
        cells = _numbers(tables, "size", "alignment", "entry_size", "group")
        cells |= _numbers(tables, "file_offset", "file_size")
        return cells | _objects(tables, "name", "kind", "flags") | {"is_listed": _listed(tables)}

    def groups(self, file: int) -> Iterable[GroupRow]:
        return groups_of(self._binaries[file].native)

    def symbols(self) -> Cells:
        cells = _numbers(self._symbols, "section", "offset", "size", "alignment")
        cells |= _objects(self._symbols, "name", "kind", "visibility")
        cells["name"][~_listed(self._symbols)] = ""
        return cells

    def relocations(self, files: slice) -> Cells:
        columns = ("section", "offset", "symbol", "addend", "howto", "subtrahend")
        return _numbers(self._relocations[files], *columns)


def _numbers(tables: Sequence[Table], *columns: str) -> Cells:
    return {
        column: np.concatenate(
            [table.array(column) for table in tables] or [np.zeros(0)],
            dtype=np.int64,
            casting="unsafe",
        )
        for column in columns
    }


def _objects(tables: Sequence[Table], *columns: str) -> Cells:
    return {
        column: np.fromiter(chain.from_iterable([table.values(column) for table in tables]), object)
        for column in columns
    }


def _listed(tables: Sequence[Table]) -> Array:
    is_listed, first = np.zeros(sum(table.count for table in tables), np.bool_), 0
    for table in tables:
        is_listed[first + table.id_array()] = True
        first += table.count
    return is_listed
