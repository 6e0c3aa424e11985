"""Column storage. Each column is decoded on first use, and indexed by id.

A column is one of:

- a field of `records`, the rows as the file has them;
- given to the constructor, or declared with `Constant`;
- a `@stored` method, which decodes the whole column on first use. It must describe the file as it
  was opened, so it reads other tables through their `records` only;
- a `@derived` method, which computes one cell from the same row's other cells, and follows edits.
  If it is static, its results are remembered across tables.

`table.<column>` is the column as a list indexed by id, and `table.array(column)` as an array.
"""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, ClassVar

import numpy as np

from bfdpy.codec.arrays import Array

Cells = Array | list[Any]

_LONG = 64
_REMEMBERED = 256  # Files mostly repeat the same few types, flags and names.
_NO_RECORDS = np.empty(0, np.uint8)
_UNSIGNED = ("address", "offset", "size", "alignment", "file_offset", "file_size", "load_address")
_SIGNED = ("addend", "section", "symbol", "subtrahend", "group", "howto", "type_id", "number")
_DTYPES: dict[str, Any] = (
    dict.fromkeys((*_UNSIGNED, "entry_size"), np.dtype(np.uint64))
    | dict.fromkeys(_SIGNED, np.dtype(np.int64))
    | dict.fromkeys(("weak", "is_defined", "is_default_version", "is_delayed"), np.dtype(bool))
)


class Column:
    def __init__(
        self, compute: Callable[..., Any] | None, inputs: tuple[str, ...] = (), default: Any = 0
    ) -> None:
        self.compute = compute
        self.inputs = inputs
        self.default = default
        """The cell of a new row that does not give one."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, table: "ColumnStore", owner: type) -> list[Any]:
        return table.lists.get(self.name) or table.values(self.name)


def Constant(default: Any) -> Column:
    """A column whose cells all start as `default`, unless the constructor is given others."""
    return Column(None, default=default)


def stored(decode: Callable[[Any], Cells]) -> Column:
    return Column(decode)


def derived(*inputs: str) -> Callable[[Callable[..., Any]], Column]:
    def declare(compute: Callable[..., Any]) -> Column:
        if isinstance(compute, staticmethod):
            compute = staticmethod(lru_cache(_REMEMBERED)(compute.__func__))
        return Column(compute, inputs)

    return declare


class ColumnStore:
    """The cells of a `Table`, which adds their order, indexes and edits."""

    _declared: ClassVar[dict[str, Column]] = {}
    _derived: ClassVar[list[tuple[str, Column]]] = []

    def __init_subclass__(cls) -> None:
        inherited: dict[str, Column] = {}
        for base in reversed(cls.__bases__):
            inherited |= getattr(base, "_declared", {})
        for name, value in vars(cls).items():
            if isinstance(value, Column):
                if name in inherited and value.compute:
                    value.default = inherited[name].default
                inherited[name] = value
        cls._declared = inherited
        cls._derived = _derived_in_order(inherited)

    def __init__(self, count: int, records: Array | None, columns: dict[str, Cells]) -> None:
        self.count = count
        self.records: Array = _NO_RECORDS if records is None else records
        self.lists: dict[str, list[Any]] = {}
        self._arrays: dict[str, Array] = {}
        self._dtypes: dict[str, Any] = {}
        self._given = tuple(columns)
        self._defaults: dict[str, Any] | None = None
        for column, cells in columns.items():
            self._keep(column, cells)

    @property
    def fields(self) -> tuple[str, ...]:
        return self.records.dtype.names or ()

    def values(self, column: str) -> list[Any]:
        if column in self.lists:
            return self.lists[column]
        cells = self._load(column)
        return cells if isinstance(cells, list) else self.lists.setdefault(column, cells.tolist())

    def array(self, column: str) -> Array:
        """Do not write to it: it may be a view of the file."""
        if column in self._arrays:
            return self._arrays[column]
        cells = self._load(column)
        if isinstance(cells, list):
            cells = self._arrays[column] = np.fromiter(cells, self._dtype(column), len(cells))
        return cells

    def prepare_columns(self) -> None:
        """Decode every stored column while it still fits the file. Damage shows before an edit."""
        if self._defaults is None:
            defaults: dict[str, Any] = dict.fromkeys(self._given)
            for field in self.fields:
                dtype = self.records.dtype[field]
                defaults[field] = bytes(dtype.itemsize) if dtype.kind == "V" else 0
            for column, declared in self._declared.items():
                if not declared.inputs:
                    defaults[column] = declared.default
            for column in defaults:
                self._load(column)
            self._defaults = defaults

    def _add_cells(self, count: int, columns: dict[str, Cells]) -> range:
        assert self._defaults is not None and columns.keys() <= self._defaults.keys()
        ids = range(self.count, self.count + count)
        # Copying arrays is then still linear overall.
        in_bulk = count > max(self.count // 8, _LONG)
        for column, default in self._defaults.items():
            cells = columns.get(column)
            if in_bulk and self._dtype(column) is not object and not isinstance(cells, list):
                old = self.array(column)
                new = np.asarray(default if cells is None else cells).astype(old.dtype, copy=False)
                new = np.broadcast_to(new, count)
                self._arrays[column] = np.concatenate([old, new]) if len(old) else new
                self.lists.pop(column, None)
                continue
            if cells is None:
                cells = [default] * count
            elif isinstance(cells, np.ndarray):
                cells = cells.astype(self._dtype(column), copy=False).tolist()
            (self.lists.get(column) or self.values(column)).extend(cells)
            self._arrays.pop(column, None)
        self.count += count
        for column, declared in self._derived:
            self._arrays.pop(column, None)
            if in_bulk:
                self.lists.pop(column, None)
            elif column in self.lists:
                known = self.lists[column]
                known.extend([self._derive(declared, id) for id in range(len(known), self.count)])
        return ids

    def _load(self, column: str) -> Cells:
        """The column in whichever form it has."""
        if column in self.lists:
            return self.lists[column]
        if column in self._arrays:
            return self._arrays[column]
        declared = self._declared.get(column)
        cells: Cells
        if declared is None:
            cells = self.records[column]
        elif declared.compute is None:
            is_long = self.count > _LONG and column in _SIGNED
            default = declared.default
            cells = np.broadcast_to(default, self.count) if is_long else [default] * self.count
        elif declared.inputs:
            cells = self._derive_all(declared.compute, declared.inputs)
        else:
            cells = declared.compute(self)
        return self._keep(column, cells)

    def _keep(self, column: str, cells: Cells) -> Cells:
        if isinstance(cells, list):
            return self.lists.setdefault(column, cells)
        if column not in _DTYPES:
            self._dtypes[column] = cells.dtype
        elif cells.dtype is not _DTYPES[column]:
            cells = cells.astype(_DTYPES[column])
        return self._arrays.setdefault(column, cells)

    def _dtype(self, column: str) -> Any:
        return _DTYPES[column] if column in _DTYPES else self._dtypes.get(column, object)

    def _derive_all(self, method: Callable[..., Any], inputs: tuple[str, ...]) -> Cells:
        """Long tables repeat few values, so each distinct one is computed once."""
        compute = method.__get__(self)
        if self.count > _LONG:
            keys = self._load(inputs[0])
            if len(inputs) == 1 and isinstance(keys, np.ndarray) and keys.dtype == np.uint8:
                results = np.empty(1 << 8, object)
                for key in np.bincount(keys).nonzero()[0].tolist():
                    results[key] = compute(key)
                return results.take(keys)
            if not isinstance(method, staticmethod):
                compute = cache(compute)
        return list(map(compute, *map(self.values, inputs)))

    def _derive(self, declared: Column, id: int) -> Any:
        assert declared.compute
        return declared.compute.__get__(self)(*[self.values(name)[id] for name in declared.inputs])


def _derived_in_order(declared: dict[str, Column]) -> list[tuple[str, Column]]:
    """Each comes after the derived columns that it reads."""

    def depth(name: str) -> int:
        inputs = declared[name].inputs if name in declared else ()
        return 1 + max(map(depth, inputs)) if inputs else 0

    return [(name, declared[name]) for name in sorted(declared, key=depth) if depth(name)]
