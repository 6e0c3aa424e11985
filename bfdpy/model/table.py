"""Column storage. A row keeps its id for life; positions matter only for reading and writing.

A column is one of:

- a field of `records`, the rows as the file has them;
- given to the constructor, or declared with `Constant`;
- a `@stored` method, which decodes the whole column on first use. It must describe the file as it
  was opened, so it reads other tables through their `records` only;
- a `@derived` method, which computes one cell from the same row's other cells, and follows edits.

`table.<column>` is the column as a list indexed by id, and `table.array(column)` as an array.
"""

import weakref
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from bfdpy.codec.arrays import Array
from bfdpy.codec.schema import check_field
from bfdpy.errors import UnsupportedError

if TYPE_CHECKING:
    from bfdpy.model.native import NativeFile

Cells = Array | list[Any]

_LONG = 64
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

    def __get__(self, table: "Table", owner: type) -> list[Any]:
        return table.values(self.name)


def Constant(default: Any) -> Column:
    """A column whose cells all start as `default`, unless the constructor is given others."""
    return Column(None, default=default)


def stored(decode: Callable[[Any], Cells]) -> Column:
    return Column(decode)


def derived(*inputs: str) -> Callable[[Callable[..., Any]], Column]:
    return lambda compute: Column(compute, inputs)


class Table:
    noun: ClassVar[str] = "item"
    native_columns: ClassVar[tuple[str, ...]] = ()
    """Columns that `item.native` shows beside the fields of `records`."""
    writable: ClassVar[frozenset[str]] = frozenset()
    """Columns that users may assign with no further effect. Others need a `set_<column>`."""
    _declared: ClassVar[dict[str, Column]] = {}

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

    def __init__(
        self,
        file: "NativeFile",
        count: int = 0,
        *,
        records: Array | None = None,
        listed: Sequence[int] | None = None,
        **columns: Cells,
    ) -> None:
        """`count` ids exist; the rising `listed` ones (by default all) are items."""
        # A weak link, so that dropping a binary frees it, and its descriptor, at once.
        self.file: Any = weakref.proxy(file)
        self.count = count
        self.records: Array = _NO_RECORDS if records is None else records
        self.lists: dict[str, list[Any]] = {}
        self.edited = False
        self.memo: dict[Any, Any] = {}
        """For results computed from the whole table. Any edit empties it."""
        self._arrays: dict[str, Array] = {}
        self._dtypes: dict[str, Any] = {}
        self._indexes: dict[str, dict[Any, list[int]]] = {}
        self._order: Sequence[int] = range(count) if listed is None else listed
        self._listed: set[int] | None = None
        self._dropped: set[int] = set()
        self._given = tuple(columns)
        self._defaults: dict[str, Any] | None = None
        for column, cells in columns.items():
            self._keep(column, cells)

    # Reading

    @property
    def ids(self) -> Sequence[int]:
        """The items, in order."""
        if self._dropped:
            self._compact()
        return self._order

    def __len__(self) -> int:
        return len(self._order) - len(self._dropped)

    def id_array(self) -> Array:
        ids = self.ids
        if isinstance(ids, range):
            return np.arange(ids.start, ids.stop, ids.step)
        return np.array(ids, np.int64)

    def positions(self) -> Array:
        """Each id's position among the items, or -1. The last element serves `NO_ID`."""
        positions = np.full(self.count + 1, -1)
        positions[self.id_array()] = np.arange(len(self))
        return positions

    def is_listed(self, id: int) -> bool:
        if isinstance(self._order, range):
            return id in self._order and id not in self._dropped
        if self._listed is None:
            self._listed = set(self.ids)
        return id in self._listed

    def values(self, column: str) -> list[Any]:
        if column not in self.lists:
            self._load(column)
            if column not in self.lists:
                self.lists.setdefault(column, self._arrays[column].tolist())
        return self.lists[column]

    def array(self, column: str) -> Array:
        """Do not write to it: it may be a view of the file."""
        if column not in self._arrays:
            self._load(column)
            if column not in self._arrays:
                cells = self.lists[column]
                self._arrays[column] = np.fromiter(cells, self._dtype(column), len(cells))
        return self._arrays[column]

    def where(self, column: str, value: Any) -> Sequence[int]:
        """The items whose cell is `value`, from an index that edits keep up to date."""
        if column not in self._indexes:
            index: dict[Any, list[int]] = {}
            cells = self.values(column)
            for id in self.ids:
                index.setdefault(cells[id], []).append(id)
            self._indexes[column] = index
        return self._indexes[column].get(value, ())

    def find(self, name: str) -> Sequence[int]:
        """Every item that goes by `name`."""
        return self.where("name", name)

    def prefer(self, ids: Sequence[int]) -> Sequence[int]:
        """Which of several items of one name a lookup means."""
        return ids

    @property
    def fields(self) -> tuple[str, ...]:
        return self.records.dtype.names or ()

    # Edits that users ask for. A backend refuses before it changes anything.

    def assign(self, id: int, column: str, value: Any) -> None:
        if column in self.fields:
            check_field(self.records.dtype, column, value)
        if setter := getattr(self, f"set_{column}", None):
            setter(id, value)
        elif column in self.writable:
            self.put(id, **{column: value})
        else:
            raise self.refusal(f"assign the {column} of")

    def remove(self, ids: Sequence[int]) -> None:
        raise self.refusal("remove")

    def reorder(self, ids: Sequence[int]) -> None:
        raise self.refusal("reorder")

    def refusal(self, verb: str) -> UnsupportedError:
        return self.file.refusal(f"{verb} {self.noun}s")  # type: ignore[no-any-return]

    # Unchecked changes, each in constant time for one row

    def put(self, id: int, **cells: Any) -> None:
        self.touch()
        for column, value in cells.items():
            self._put(id, column, value)
        changed = set(cells)
        for column, declared in self._derived():
            if not changed.isdisjoint(declared.inputs):
                changed.add(column)
                if column in self.lists or column in self._arrays:
                    self._put(id, column, self._derive(declared, id))

    def append(self, listed: bool = True, **cells: Any) -> int:
        return self.extend(1, listed, **{column: [cell] for column, cell in cells.items()})[0]

    def extend(self, count: int, listed: bool = True, **columns: Cells) -> range:
        """Add rows at the end. Columns that are not given get their defaults."""
        self.touch()
        assert self._defaults is not None and columns.keys() <= self._defaults.keys()
        ids = range(self.count, self.count + count)
        in_bulk = count > max(self.count // 8, 64)  # Copying arrays is then still linear overall.
        for column, default in self._defaults.items():
            cells = columns.get(column)
            if in_bulk and self._dtype(column) is not object and not isinstance(cells, list):
                old = self.array(column)
                grown = self._arrays[column] = np.zeros(ids.stop, old.dtype)
                grown[: ids.start] = old
                if cells is not None or default:  # Pages that stay zero cost nothing.
                    grown[ids.start :] = default if cells is None else cells
                self.lists.pop(column, None)
                continue
            if cells is None:
                cells = [default] * count
            elif isinstance(cells, np.ndarray):
                cells = cells.astype(self._dtype(column), copy=False).tolist()
            (self.lists.get(column) or self.values(column)).extend(cells)
            self._arrays.pop(column, None)
        self.count += count
        for column, declared in self._derived():
            self._arrays.pop(column, None)
            if in_bulk:
                self.lists.pop(column, None)
            elif column in self.lists:
                known = self.lists[column]
                known.extend([self._derive(declared, id) for id in range(len(known), self.count)])
        if listed:
            self._list(ids)
        return ids

    def drop(self, ids: Iterable[int]) -> None:
        self.touch()
        for id in ids:
            if self.is_listed(id):
                self._dropped.add(id)
                if self._listed is not None:
                    self._listed.remove(id)
                for column, index in self._indexes.items():
                    _remove_id(index[self.values(column)[id]], id)

    def enlist(self, id: int) -> None:
        """Make an unlisted row the last item."""
        self.touch()
        self._compact()
        self._list(range(id, id + 1))

    def arrange(self, ids: Iterable[int]) -> None:
        """Make these the items, in this order."""
        self.touch()
        self._order = list(ids)
        self._listed, self._dropped, self._indexes = None, set(), {}

    def touch(self) -> None:
        """Note an edit."""
        self.prepare_columns()
        self.file.touch()
        self.edited = True
        self.memo.clear()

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

    def forget(self, column: str) -> None:
        """Derive a column anew, after a change to something outside its row."""
        for kept in (self.lists, self._arrays, self._indexes):
            kept.pop(column, None)

    def _load(self, column: str) -> None:
        if column in self.lists or column in self._arrays:
            return
        declared = self._declared.get(column)
        if declared is None:
            self._keep(column, self.records[column])
        elif declared.compute is None and self.count > _LONG and column in _SIGNED:
            self._keep(column, np.full(self.count, declared.default))
        elif declared.compute is None:
            self._keep(column, [declared.default] * self.count)
        elif declared.inputs:
            compute = declared.compute.__get__(self)
            inputs = [self.values(name) for name in declared.inputs]
            # Long tables repeat few values, and the cache answers without entering Python.
            self._keep(
                column, list(map(cache(compute) if self.count > _LONG else compute, *inputs))
            )
        else:
            self._keep(column, declared.compute(self))

    def _keep(self, column: str, cells: Cells) -> None:
        if isinstance(cells, list):
            self.lists.setdefault(column, cells)
        else:
            dtype = self._dtypes[column] = _DTYPES.get(column) or cells.dtype
            self._arrays.setdefault(column, cells if cells.dtype is dtype else cells.astype(dtype))

    def _dtype(self, column: str) -> Any:
        return _DTYPES.get(column) or self._dtypes.get(column, object)

    def _derived(self) -> list[tuple[str, Column]]:
        return _derived_columns(type(self))  # type: ignore[arg-type]

    def _derive(self, declared: Column, id: int) -> Any:
        assert declared.compute
        return declared.compute(self, *[self.values(name)[id] for name in declared.inputs])

    def _put(self, id: int, column: str, value: Any) -> None:
        cells = self.values(column)
        if column in self._indexes and cells[id] != value and self.is_listed(id):
            _remove_id(self._indexes[column][cells[id]], id)
            self._indexes[column].setdefault(value, []).append(id)
        cells[id] = value
        self._arrays.pop(column, None)

    def _list(self, ids: range) -> None:
        if isinstance(self._order, range) and self._order.stop == ids.start:
            self._order = range(self._order.start, ids.stop)
        else:
            self._as_list().extend(ids)
        if self._listed is not None:
            self._listed.update(ids)
        for column, index in self._indexes.items():
            cells = self.values(column)
            for id in ids:
                index.setdefault(cells[id], []).append(id)

    def _as_list(self) -> list[int]:
        if not isinstance(self._order, list):
            self._order = list(self._order)
        return self._order

    def _compact(self) -> None:
        order, dropped = self._as_list(), self._dropped
        if len(dropped) < 16:
            for id in dropped:
                _remove_id(order, id)
        else:
            self._order = [id for id in order if id not in dropped]
        self._dropped = set()


_NO_RECORDS = np.empty(0, np.uint8)


def _remove_id(ids: list[int], id: int) -> None:
    """Ids mostly rise, and a search from the front would make many removals quadratic."""
    at = bisect_left(ids, id)
    del ids[at if ids[at : at + 1] == [id] else ids.index(id)]


@cache
def _derived_columns(table: type[Table]) -> list[tuple[str, Column]]:
    """Ordered so that each comes after the derived columns that it reads."""

    def depth(name: str) -> int:
        inputs = table._declared[name].inputs if name in table._declared else ()
        return 1 + max(map(depth, inputs)) if inputs else 0

    return [
        (name, table._declared[name]) for name in sorted(table._declared, key=depth) if depth(name)
    ]
