"""Tables of items. A row keeps its id for life; positions matter only for reading and writing."""

import weakref
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from bfdpy.codec.arrays import Array
from bfdpy.codec.schema import check_field
from bfdpy.codec.strings import Names
from bfdpy.errors import UnsupportedError
from bfdpy.model.columns import Cells, ColumnStore, Constant, derived, stored

if TYPE_CHECKING:
    from bfdpy.model.native import NativeFile

__all__ = ["Cells", "Constant", "Table", "derived", "ids_where", "stored"]

# Decoding and indexing a table's names costs as much as many searches, and more the longer it is.
_MOST_SEARCHES, _ROWS_PER_SEARCH = 8, 256


class Table(ColumnStore):
    noun: ClassVar[str] = "item"
    native_columns: ClassVar[tuple[str, ...]] = ()
    """Columns that `item.native` shows beside the fields of `records`."""
    writable: ClassVar[frozenset[str]] = frozenset()
    """Columns that users may assign with no further effect. Others need a `set_<column>`."""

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
        super().__init__(count, records, columns)
        self.edited = False
        self.memo: dict[Any, Any] = {}
        """For results computed from the whole table. Any edit empties it."""
        self._indexes: dict[str, dict[Any, list[int]]] = {}
        self._order: Sequence[int] = range(count) if listed is None else listed
        self._listed: set[int] | None = None
        self._dropped: set[int] = set()
        self._searches = 0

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
        if not self.edited:  # They still rise.
            at = bisect_left(self._order, id)
            return id in self._order[at : at + 1]
        if self._listed is None:
            self._listed = set(self.ids)
        return id in self._listed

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
        if "name" not in self.lists and isinstance(name, str):
            self._searches += 1
            is_few = self._searches <= min(self.count // _ROWS_PER_SEARCH, _MOST_SEARCHES)
            if is_few and (names := self.stored_names()):
                return [id for id in names.rows_of(name) if self.is_listed(id)]
        return self.where("name", name)

    def stored_names(self) -> Names | None:
        """What the name column is decoded from, where that is one string table."""
        return None

    def prefer(self, ids: Sequence[int]) -> Sequence[int]:
        """Which of several items of one name a lookup means."""
        return ids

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
        for column, declared in self._derived:
            if not changed.isdisjoint(declared.inputs):
                changed.add(column)
                if column in self.lists or column in self._arrays:
                    self._put(id, column, self._derive(declared, id))

    def append(self, listed: bool = True, **cells: Any) -> int:
        return self.extend(1, listed, **{column: [cell] for column, cell in cells.items()})[0]

    def extend(self, count: int, listed: bool = True, **columns: Cells) -> range:
        """Add rows at the end. Columns that are not given get their defaults; arrays are kept."""
        self.touch()
        ids = self._add_cells(count, columns)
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

    def forget(self, column: str) -> None:
        """Derive a column anew, after a change to something outside its row."""
        for kept in (self.lists, self._arrays, self._indexes):
            kept.pop(column, None)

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


def ids_where(is_chosen: Array) -> Sequence[int]:
    """A range if they are one run, as the imports and the exports among symbols mostly are."""
    ids = is_chosen.nonzero()[0]
    run = range(ids.item(0), ids.item(-1) + 1) if len(ids) else range(0)
    return run if len(run) == len(ids) else ids.tolist()


def _remove_id(ids: list[int], id: int) -> None:
    """Ids mostly rise, and a search from the front would make many removals quadratic."""
    at = bisect_left(ids, id)
    del ids[at if ids[at : at + 1] == [id] else ids.index(id)]
