"""The lines that llvm-nm prints."""

import numpy as np

from bfdpy.codec.arrays import Array
from bfdpy.model.binary import Binary
from bfdpy.model.demangle import demangle_literally
from bfdpy.model.inspector import NmTable
from bfdpy.model.kinds import FileKind

_DIGITS = np.array(list("0123456789abcdef"))
_STAB = "-"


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
    table = binary.native.inspector().nm_table(dynamic)
    is_hidden = table.is_special & (not debug_syms) | ~table.is_global & extern_only
    is_hidden |= np.where(table.is_undefined, defined_only, undefined_only)
    rows = _ordered(table, np.flatnonzero(~is_hidden), sort)
    names = [table.names[row] for row in rows.tolist()]
    if demangle:
        names = list(map(_demangled, names))
    is_alias = np.isin(rows, list(table.aliases))
    for position in np.flatnonzero(is_alias).tolist():
        names[position] += f" (indirect for {table.aliases[rows[position]]})"
    if len(stabs := np.flatnonzero(table.letters[rows] == _STAB)):
        for position, detail in zip(stabs.tolist(), table.details(rows[stabs]), strict=True):
            names[position] = f"{detail} {names[position]}"
    bits = 32 if binary.kind == FileKind.IMPORT else binary.arch.bits
    return list(map(str.__add__, _prefixes(table, rows, is_alias, bits // 4, print_size), names))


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


def _prefixes(
    table: NmTable, rows: Array, is_alias: Array, digits: int, print_size: bool
) -> list[str]:
    """What precedes each name, built as one grid of characters."""
    numbers = (table.values, table.sizes) if print_size else (table.values,)
    grid = np.full((len(rows), len(numbers) * (digits + 1) + 2), " ")
    for position, column in enumerate(numbers):
        start, values = position * (digits + 1), column[rows]
        for digit in range(digits):
            grid[:, start + digits - 1 - digit] = _DIGITS[values >> 4 * digit & 0xF]
    grid[table.is_undefined[rows] | is_alias] = " "
    grid[:, -2] = table.letters[rows]
    return grid.view(f"U{grid.shape[1]}").ravel().tolist()  # type: ignore[no-any-return]
