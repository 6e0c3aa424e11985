"""The lines that llvm-nm prints."""

import numpy as np

from bfdpy.codec.arrays import Array
from bfdpy.model.binary import Binary
from bfdpy.model.demangle import demangle_literally
from bfdpy.model.inspector import NmTable

_STAB, _ALIAS = "-", "I"


def nm_lines(
    binary: Binary,
    *,
    dynamic: bool = False,
    extern_only: bool = False,
    undefined_only: bool = False,
    defined_only: bool = False,
    debug_syms: bool = False,
    demangle: bool = False,
    print_size: bool = False,
    sort: str | None = "name",
) -> list[str]:
    inspector = binary.native.inspector()
    table = inspector.nm_table(dynamic)
    is_hidden = table.is_special & (not debug_syms) | ~table.is_global & extern_only
    is_hidden |= np.where(table.is_undefined, defined_only, undefined_only)
    rows = _ordered(table, (~is_hidden).nonzero()[0], sort)
    names = [table.names[row] for row in rows.tolist()]
    if demangle:
        names = list(map(_demangled, names))
    if undefined_only and inspector.bares_undefined:
        return names
    return _lines(table, rows, names, inspector.nm_digits, print_size)


def _demangled(name: str) -> str:
    """llvm-nm takes a version for part of the name, which then does not demangle."""
    return name if "@" in name and not name.startswith("?") else demangle_literally(name)


def _ordered(table: NmTable, rows: Array, sort: str | None) -> Array:
    if sort is None:
        return rows
    rows = rows[np.lexsort((table.values[rows], table.sizes[rows]))]
    rows = np.array(sorted(rows.tolist(), key=table.names.__getitem__), np.int64)
    if sort == "address":
        rows = rows[np.lexsort((table.values[rows], ~table.is_undefined[rows]))]
    return rows


def _lines(table: NmTable, rows: Array, names: list[str], digits: int, sized: bool) -> list[str]:
    is_alias = table.letters[rows] == _ALIAS if table.aliases else np.zeros(len(rows), bool)
    for position in is_alias.nonzero()[0].tolist():
        names[position] += f" (indirect for {table.aliases[rows[position]]})"
    if len(stabs := np.flatnonzero(table.letters[rows] == _STAB)):
        for position, detail in zip(stabs.tolist(), table.details(rows[stabs]), strict=True):
            names[position] = f"{detail} {names[position]}"
    numbers = [table.values, table.sizes] if sized else [table.values]
    columns = [column[rows].tolist() for column in (*numbers, table.letters)]
    template = f"%0{digits}x " * len(numbers) + "%s %s"
    lines = list(map(template.__mod__, zip(*columns, names, strict=True)))
    for blanked, count in ((is_alias, 1), (table.is_undefined[rows], len(numbers))):
        for position in blanked.nonzero()[0].tolist():
            lines[position] = " " * (digits + 1) * count + lines[position].split(" ", count)[-1]
    return lines
