"""The symbol table, and the tables that hold its indexes."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bfdpy.backends.macho import constants as c
from bfdpy.backends.macho import references
from bfdpy.backends.macho.commands import LoadCommand
from bfdpy.backends.macho.linkedit import padded
from bfdpy.backends.macho.schemas import Schemas
from bfdpy.backends.macho.symbols import are_external
from bfdpy.codec import strings
from bfdpy.codec.arrays import Array
from bfdpy.codec.schema import pack_rows
from bfdpy.codec.strings import StringTableBuilder
from bfdpy.model.kinds import ABSOLUTE, COMMON

if TYPE_CHECKING:
    from bfdpy.backends.macho.file import MachOFile

_RANGES = ("localsym", "extdefsym", "undefsym")


class SymbolTables(NamedTuple):
    tables: dict[str, bytes]
    """By their names in `linkedit.PLACES`."""
    indexes: Array
    """The index of each symbol, by id, or -1. The last element serves NO_ID."""
    ranges: dict[str, int]
    """The fields of LC_DYSYMTAB that have changed."""
    indirect_starts: dict[int, int]

    def with_ranges(self, commands: Sequence[LoadCommand]) -> list[LoadCommand]:
        return [
            command.replace(**self.ranges) if command.cmd == c.LC_DYSYMTAB else command
            for command in commands
        ]


def range_of(n_type: Array) -> Array:
    """Symbols are written as locals (0), then external definitions (1), then the rest (2)."""
    is_external = are_external(n_type)
    is_undefined = np.isin(n_type & c.N_TYPE, (c.N_UNDF, c.N_PBUD))
    ranges: Array = is_external * (1 + is_undefined)
    return ranges


def range_fields(n_type: Array) -> dict[str, int]:
    """The fields of LC_DYSYMTAB for symbols that are in that order."""
    fields: dict[str, int] = {}
    start = 0
    for name, count in zip(
        _RANGES, np.bincount(range_of(n_type), minlength=3).tolist(), strict=True
    ):
        fields |= {f"i{name}": start, f"n{name}": count}
        start += count
    return fields


def encode_symbols(
    schemas: Schemas,
    names: Sequence[str],
    fields: Mapping[str, Array],
    aliases: Mapping[int, str] | None = None,
) -> tuple[bytes, bytes]:
    """The nlist records and the string table. `aliases` are the targets of N_INDR rows."""
    pool = StringTableBuilder()
    columns = {**fields, "n_strx": pool.add_all(names), "n_value": fields["n_value"].copy()}
    for row, alias in (aliases or {}).items():
        columns["n_value"][row] = pool.add(alias)
    return pack_rows(schemas.nlist, len(names), columns), padded(pool.data, schemas.pointer_size)


def encode_symbol_tables(file: "MachOFile") -> SymbolTables:
    symbols = file.symbol_table
    ids = _file_order(file)
    indexes = np.full(symbols.count + 1, -1)
    indexes[ids] = np.arange(len(ids))
    fields = {field: column[ids] for field, column in _fields(file).items()}
    tables, ranges = {}, {}
    if symbols.edited:
        names, alias = (symbols.array(column)[ids].tolist() for column in ("name", "alias"))
        aliases = {row: name for row, name in enumerate(alias) if name is not None}
        tables["symbols"], pool = encode_symbols(file.schemas, names, fields, aliases)
        tables["strings"], ranges = pool + _payload(file), range_fields(fields["n_type"])
    else:
        fields["n_strx"] = symbols.records["n_strx"][ids]
        tables["symbols"] = pack_rows(file.schemas.nlist, len(ids), fields)
    tables["indirect_symbols"], starts = references.encode_indirect_symbols(file, indexes)
    for name in ("local_relocations", "external_relocations"):
        if file.table_span(name)[1]:
            tables[name] = references.encode_dynamic_relocations(file, name, indexes)
    return SymbolTables(tables, indexes, ranges, starts)


def _file_order(file: "MachOFile") -> Array:
    symbols = file.symbol_table
    ids: Array = symbols.id_array()
    if not symbols.edited:
        return ids
    ranges = range_of(symbols.array("n_type"))
    if not file.is_object and not file.trie_table:  # dyld then searches the definitions by halves.
        defined = sorted(
            ids[ranges[ids] == 1].tolist(), key=lambda id: strings.encode(symbols.name[id])
        )
        ids = np.concatenate([ids[ranges[ids] != 1], np.array(defined, np.int64)])
    return ids[np.argsort(ranges[ids], kind="stable")]


def _fields(file: "MachOFile") -> dict[str, Array]:
    symbols = file.symbol_table
    section = symbols.array("section")
    has_address = (section >= 0) | (section == ABSOLUTE)
    n_value = np.where(has_address, symbols.array("address"), symbols.array("n_value"))
    numbers = file.section_table.positions()[np.maximum(section, -1)] + 1
    return {
        "n_type": symbols.array("n_type"),
        "n_sect": np.where(section >= 0, numbers, symbols.array("n_sect")),
        "n_desc": symbols.array("n_desc"),
        "n_value": np.where(section == COMMON, symbols.array("size"), n_value),
    }


def _payload(file: "MachOFile") -> bytes:
    """What the string table holds after its names. PyInstaller keeps a whole program there."""
    symbols = file.symbol_table
    records, data = symbols.records, symbols.strings.data
    is_alias = records["n_type"] & (c.N_STAB | c.N_TYPE) == c.N_INDR
    last = max(records["n_strx"].max(initial=0), records["n_value"][is_alias].max(initial=0))
    rest: bytes = data[int(last) :].partition(b"\0")[2]
    return rest if rest.strip(b"\0") and not file.is_object else b""
