"""Where a binary's bytes go."""

from typing import NamedTuple

import numpy as np

from bfdpy.errors import InvalidValueError
from bfdpy.model.binary import Binary
from bfdpy.model.extents import are_labels, starts, things
from bfdpy.model.kinds import Binding


class Size(NamedTuple):
    name: str
    size: int
    """In memory. For a section that is not loaded, the size of its contents."""
    file_size: int
    section: str | None = None
    """That of a symbol."""
    is_estimate: bool = False
    """Whether it is only the distance to the next symbol, and so may be too large."""


def sizes_by(binary: Binary, by: str = "section") -> list[Size]:
    if by == "segment":
        return [
            Size(one.name or one.permissions, one.size, one.file_size) for one in binary.segments
        ]
    if by == "section":
        return [Size(one.name, one.size, one.file_size) for one in binary.sections]
    if by != "symbol":
        raise InvalidValueError(f'sizes go by "segment", "section" or "symbol", not {by!r}')
    found = [size for section in symbol_sizes(binary).values() for size in section]
    return sorted(found, key=lambda each: -each.size)


def symbol_sizes(binary: Binary) -> dict[int, list[Size]]:
    """By the id of their section. A byte counts once, so aliases and nested symbols get none."""
    symbols, sections = binary.symbols, binary.sections.table
    if not len(ids := things(symbols.table)):
        symbols = binary.dynamic_symbols
        ids = things(symbols.table)
    table = symbols.table
    homes, offsets = table.array("section")[ids], starts(table)[ids]
    extents = symbols.extents(ids)
    is_local = table.array("binding")[ids] == Binding.LOCAL
    is_guessed = table.array("size")[ids] == 0
    order = np.lexsort((is_local, ~extents, is_guessed, are_labels(table, ids), offsets, homes))
    found: dict[int, list[Size]] = {}
    reached: dict[int, int] = {}
    names, limits, stored = table.name, sections.size, sections.file_size
    columns = (column[order].tolist() for column in (ids, homes, offsets, extents, is_guessed))
    for id, home, offset, extent, is_estimate in zip(*columns, strict=True):
        start, end = max(offset, reached.get(home, 0)), min(offset + extent, limits[home])
        if end > start:
            reached[home] = end
            in_file = max(min(end, stored[home]) - start, 0)
            size = Size(names[id], end - start, in_file, sections.name[home], is_estimate)
            found.setdefault(home, []).append(size)
    return found
