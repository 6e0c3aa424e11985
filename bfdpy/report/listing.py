"""A collection as columns of plain values: names for references, and None for what is absent."""

from collections.abc import Iterable
from typing import Any

from bfdpy.model.collection import Collection
from bfdpy.model.kinds import ABSOLUTE, COMMON, SymbolKind
from bfdpy.model.table import Table
from bfdpy.model.tables import SymbolTable

Listing = dict[str, list[Any]]

_PLACES = {ABSOLUTE: "*absolute*", COMMON: "*common*"}


def listing(collection: Collection[Any], columns: Iterable[str]) -> Listing:
    ids = collection.table.id_array()
    found = {}
    for column in columns:
        cells = collection.cells(column)[ids].tolist()
        if (other := collection.referenced(column)) is not None:
            names = _names(other) if cells else []
            cells = [names[id] if id >= 0 else _PLACES.get(id) for id in cells]
        elif column == "flags":
            cells = list(map(sorted, cells))
        found[column] = cells
    return found


def _names(table: Table) -> list[str]:
    """A section's own symbol often has no name, and goes by that of the section."""
    if not isinstance(table, SymbolTable):
        return table.values("name")
    sections = table.file.section_table.name
    return [
        sections[home] if not name and home >= 0 and kind == SymbolKind.SECTION else name
        for name, home, kind in zip(table.name, table.section, table.kind, strict=True)
    ]
