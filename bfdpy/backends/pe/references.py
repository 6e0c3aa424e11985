"""Everything that holds a symbol's index or a section's number.

Symbols:  relocations; line numbers; the value of a .file symbol; the auxiliary records of weak
          externals, functions, blocks, tags and CLR tokens; the sections named below.
Sections: symbols; the auxiliary record that defines a section; .chks64; and in an image, the load
          configuration's DynamicValueRelocTableSection.

In the model all of them go by id, which for what was in the file is the index it had there.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bfdpy.backends.pe import constants as c
from bfdpy.backends.pe import schemas
from bfdpy.backends.pe.sections import ObjectSections
from bfdpy.backends.pe.symbol_records import (
    associated_numbers,
    defines_section,
    is_function,
    overlay,
)
from bfdpy.codec.arrays import Array
from bfdpy.codec.leb128 import Cursor, uleb
from bfdpy.codec.schema import Schema, layout
from bfdpy.codec.source import Source
from bfdpy.errors import UnsupportedError
from bfdpy.model.kinds import NO_ID

_ADDRESS_SIGNIFICANCE = ".llvm_addrsig"
_CALL_GRAPH = ".llvm.call-graph-profile"
_SECTION_CHECKSUMS = ".chks64"
_INDEX_LISTS = (".sxdata", ".gfids$y", ".giats$y", ".gljmp$y", ".gehcont$y")
_TABLES: dict[str, tuple[Schema, tuple[str, ...]]] = {
    **dict.fromkeys(_INDEX_LISTS, (schemas.number(32), ("Value",))),
    ".hybmp$x": (schemas.HYBRID_MAP_ENTRY, ("From", "To")),
    _CALL_GRAPH: (schemas.CALL_GRAPH_EDGE, ("From", "To")),
}
_HINTS = (_ADDRESS_SIGNIFICANCE, _CALL_GRAPH)
"""An entry in these goes with its symbol, and is no reason to keep it."""
_OPAQUE = (".impcall", ".retplne", ".gxfg$y")
"""These hold indices in layouts that are not rewritten, so nothing may be renumbered."""
_SCOPES = (c.CLASS_BLOCK, c.CLASS_FUNCTION, c.CLASS_STRUCT_TAG, c.CLASS_UNION_TAG, c.CLASS_ENUM_TAG)


def holds_indices(name: str) -> bool:
    return name in _TABLES or name in (*_HINTS, *_OPAQUE, _SECTION_CHECKSUMS)


class Numbering(NamedTuple):
    """By id, and -1 for what is gone."""

    symbols: Array
    sections: Array
    """Counted from 0."""
    is_as_opened: bool
    """Whether all that was in the file is still where it was."""

    def of_symbols(self, ids: Array) -> Array:
        return _renumber(self.symbols, ids)

    def of_optional_symbols(self, ids: Array) -> Array:
        """For fields where 0 stands for none."""
        return np.where(ids, self.of_symbols(ids).clip(min=0), 0)

    def of_sections(self, numbers: Array) -> Array:
        return _renumber(self.sections, numbers - 1) + 1


def _renumber(new: Array, ids: Array) -> Array:
    """A number that never was an id stays what it is."""
    numbers = ids.astype(np.int64)
    known = (numbers >= 0) & (numbers < len(new))
    numbers[known] = new[numbers[known]]
    return numbers


def renumber_aux(table: Array, places: Array, numbering: Numbering, big: bool) -> None:
    """`places` are the symbols of the encoded `table`; `big` is whether ids may exceed 16 bits."""
    symbols = table[places]
    classes, has_aux = symbols["StorageClass"], symbols["NumberOfAuxSymbols"] > 0

    def renumber(schema: Schema, field: str, condition: Array) -> None:
        cells, rows = overlay(table, schema)[field], places[condition & has_aux] + 1
        cells[rows] = numbering.of_optional_symbols(cells[rows])

    is_file, is_token = classes == c.CLASS_FILE, classes == c.CLASS_CLR_TOKEN
    is_definition, is_weak = defines_section(symbols), classes == c.CLASS_WEAK_EXTERNAL
    is_scope = (is_function(symbols["Type"]) | np.isin(classes, _SCOPES)) & ~is_weak
    is_typed = (symbols["Type"] != 0) & ~(is_file | is_token | is_weak)
    table["Value"][places[is_file]] = numbering.of_optional_symbols(symbols["Value"][is_file])
    renumber(schemas.AUX_FUNCTION, "TagIndex", is_typed)
    renumber(schemas.AUX_FUNCTION, "PointerToNextFunction", is_scope & ~(is_file | is_token))
    tokens, rows = overlay(table, schemas.AUX_TOKEN), places[is_token & has_aux] + 1
    tokens["SymbolTableIndex"][rows] = numbering.of_symbols(tokens["SymbolTableIndex"][rows])

    definitions, rows = overlay(table, schemas.AUX_SECTION), places[is_definition] + 1
    numbers = numbering.of_sections(associated_numbers(definitions[rows], big))
    definitions["Number"][rows] = numbers
    if big:
        definitions["HighNumber"][rows] = numbers >> 16


def renumber_lines(data: bytes, numbering: Numbering) -> bytes:
    lines = np.frombuffer(data, layout(schemas.LINE_NUMBER).dtype).copy()
    indices, starts_function = lines["SymbolTableIndex"], lines["Linenumber"] == 0
    indices[starts_function] = numbering.of_symbols(indices[starts_function])
    return lines.tobytes()


def renumber_contents(
    sections: ObjectSections, id: int, order: Sequence[int], numbering: Numbering
) -> bytes:
    """The contents of a section that `holds_indices`."""
    name, data = sections.name[id], sections.data(id)
    if name == _SECTION_CHECKSUMS:
        return _checksums(sections, data, order) if sections.edited else data
    if name in _TABLES:
        rows, kept = _rows(sections, id).copy(), np.True_
        for field in _TABLES[name][1]:
            rows[field] = indices = numbering.of_symbols(rows[field])
            kept = kept & (indices != NO_ID)
        return rows[kept].tobytes() + data[rows.nbytes :]
    if name in _OPAQUE and not numbering.is_as_opened:
        raise UnsupportedError(f"cannot renumber the symbols and sections that {name!r} refers to")
    if name == _ADDRESS_SIGNIFICANCE:
        ids = _significant(sections, id)
        if ((indices := numbering.of_symbols(ids)) != ids).any():
            return b"".join(map(uleb, indices[indices != NO_ID].tolist()))
    return data


def _checksums(sections: ObjectSections, data: bytes, order: Sequence[int]) -> bytes:
    """One for each section, and 0 where it is not known."""
    size = layout(schemas.number(64)).size
    known = (b"" if sections.changed[id] else data[id * size : (id + 1) * size] for id in order)
    return b"".join(checksum.ljust(size, b"\0") for checksum in known)


def _rows(sections: ObjectSections, id: int) -> Array:
    shape, data = layout(_TABLES[sections.name[id]][0]), sections.data(id)
    return np.frombuffer(data, shape.dtype, len(data) // shape.size)


def _significant(sections: ObjectSections, id: int) -> Array:
    data = sections.data(id)
    cursor = Cursor(Source(data, sections.file.source.name), 0, len(data), _ADDRESS_SIGNIFICANCE)
    ids = []
    while cursor:
        ids.append(min(cursor.uleb(), c.LARGEST_WORD))
    return np.array(ids, np.int64)


class SymbolHolders:
    """Which sections' contents and line numbers refer to which symbols."""

    def __init__(self, sections: ObjectSections) -> None:
        self.needing: dict[int, list[int]] = {}
        self.mentioned: set[int] = set()
        for id in sections.ids:
            name = sections.name[id]
            if name == _ADDRESS_SIGNIFICANCE:
                self.mentioned.update(_significant(sections, id).tolist())
            elif name in _TABLES and name not in _HINTS:
                for field in _TABLES[name][1]:
                    self._note(id, _rows(sections, id)[field])
            if data := sections.line_numbers[id]:
                lines = np.frombuffer(data, layout(schemas.LINE_NUMBER).dtype)
                self._note(id, lines["SymbolTableIndex"][lines["Linenumber"] == 0])

    def _note(self, section: int, symbols: Array) -> None:
        for symbol in symbols.tolist():
            self.needing.setdefault(symbol, []).append(section)
