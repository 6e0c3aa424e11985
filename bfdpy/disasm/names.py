"""The names of addresses: symbols, exports, and the functions that a stripped image records."""

from bisect import bisect_left, bisect_right
from typing import Any, NamedTuple

import numpy as np

from bfdpy.codec.arrays import Array, groups
from bfdpy.codec.lazy import lazy
from bfdpy.disasm.regions import Region
from bfdpy.model.code_map import CodeMap
from bfdpy.model.extents import are_labels, starts, things
from bfdpy.model.kinds import ELSEWHERE, Binding, FileKind

_PREFERENCE = {Binding.GLOBAL: 0, Binding.WEAK: 1, Binding.LOCAL: 2}
_UNNAMED = -1


class _Index(NamedTuple):
    addresses: list[int]
    """Rising, and repeated for each name."""
    ids: list[int]


class Names:
    def __init__(self, code_map: CodeMap) -> None:
        self._code_map = code_map
        self._file: Any = code_map.file
        self._indexes: dict[tuple[int, int], _Index] = {}
        self._table, self._ids = self._choose_table()
        self._has_symbols = self._table is not self._file.export_table

    def _choose_table(self) -> tuple[Any, Array]:
        """The first that names anything: each holds what the next does."""
        for table in (self._file.symbol_table, self._file.dynamic_symbol_table):
            ids = things(table)
            is_label = are_labels(table, ids)
            is_label[is_label] = [table.binding[id] == Binding.LOCAL for id in ids[is_label]]
            if not is_label.all():
                return table, ids[~is_label]
        table = self._file.export_table
        return table, np.array([id for id in table.ids if table.forward[id] is None], np.int64)

    @lazy
    def _ids_by_section(self) -> dict[int, Array]:
        homes = self._table.array("section")[self._ids]
        return {section: self._ids[rows] for section, rows in groups(homes)}

    @lazy
    def _function_starts(self) -> Array:
        is_object = self._file.kind == FileKind.OBJECT
        found = [] if is_object else self._code_map.function_starts()
        return np.array([address for address in found if 0 <= address < 1 << 64], np.uint64)

    def _index(self, region: Region) -> _Index:
        key = region.section, region.start
        if key not in self._indexes:
            ids, addresses = self._named(region)
            unnamed = self._function_starts if region.is_code else addresses[:0]
            addresses = np.concatenate([unnamed, addresses])
            ids = np.concatenate([np.full(len(unnamed), _UNNAMED), ids])
            inside = ((addresses >= region.start) & (addresses < region.stop)).nonzero()[0]
            order = inside[addresses[inside].argsort(kind="stable")]
            self._indexes[key] = _Index(addresses[order].tolist(), ids[order].tolist())
        return self._indexes[key]

    def _named(self, region: Region) -> tuple[Array, Array]:
        if self._has_symbols and region.section != ELSEWHERE:
            ids = self._ids_by_section.get(region.section, self._ids[:0])
            return ids, starts(self._table)[ids] + np.uint64(region.start)
        addresses = self._table.array("address")[self._ids]
        is_tagged = region.is_code and self._file.arch.name == "arm"
        return self._ids, addresses >> 1 << 1 if is_tagged else addresses

    def following(self, region: Region, address: int) -> int:
        addresses = self._index(region).addresses
        index = bisect_right(addresses, address)
        return addresses[index] if index < len(addresses) else region.stop

    def at(self, region: Region, address: int) -> tuple[str, ...]:
        """The best first."""
        return tuple(dict.fromkeys(self._name(id, address) for id in self._ids_at(region, address)))

    def describe(self, region: Region, address: int) -> str | None:
        """As "main+0x1c", or counted from the region's start if no symbol reaches it."""
        addresses = self._index(region).addresses
        name, start = region.name, region.start
        if index := bisect_right(addresses, address):
            nearest = addresses[index - 1]
            id = self._ids_at(region, nearest)[0]
            size = self._table.size[id] if self._has_symbols and id != _UNNAMED else 0
            if not size or address < nearest + size:
                name, start = self._name(id, nearest), nearest
        return with_offset(name, address - start) if name else None

    def _ids_at(self, region: Region, address: int) -> list[int]:
        addresses, ids = self._index(region)
        found = ids[bisect_left(addresses, address) : bisect_right(addresses, address)]
        if len(found) > 1:
            found = [id for id in found if id != _UNNAMED] or found[:1]
        if len(found) > 1 and self._has_symbols:
            table = self._table
            found.sort(key=lambda id: (not table.size[id], _PREFERENCE[table.binding[id]]))
        return found

    def _name(self, id: int, address: int) -> str:
        return (id != _UNNAMED and self._table.name[id]) or f"sub_{address:x}"


def with_offset(name: str, offset: int) -> str:
    return f"{name}{offset:+#x}" if offset else name
