"""Collections are sequences of items, in file order. They are views, and always current."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import repeat, starmap
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar, overload

import numpy as np

from bfdpy.codec.arrays import Array
from bfdpy.errors import AmbiguousNameError, InvalidValueError, NotFoundError
from bfdpy.model import display
from bfdpy.model.item import Item
from bfdpy.model.table import Table

if TYPE_CHECKING:
    from bfdpy.model.binary import Binary

ItemType = TypeVar("ItemType", bound=Item)


class Collection(Sequence[ItemType], Generic[ItemType]):
    item_type: type[ItemType]
    column_names: ClassVar[tuple[str, ...]]

    def __init__(self, binary: "Binary", table: Table) -> None:
        self.binary = binary
        self.table: Any = table

    @property
    def ids(self) -> Sequence[int]:
        return self.table.ids  # type: ignore[no-any-return]

    def items(self, ids: Iterable[int]) -> Iterator[ItemType]:
        lists = self.table.lists
        # An __init__ would double the cost of walking a table.
        for id, item in zip(ids, starmap(self.item_type, repeat(()))):  # noqa: B905
            item._owner = self
            item._lists = lists
            item._id = id
            yield item

    def item(self, id: int) -> ItemType:
        (item,) = self.items((id,))
        return item

    def id_of(self, item: ItemType | str) -> int:
        if item not in self:
            raise NotFoundError(f"{item!r} is not among these {self.table.noun}s")
        assert isinstance(item, Item)
        return item._id

    def columns(self) -> Mapping[str, Array]:
        """A read-only array for each attribute, decoded when it is first asked for.

        "section" and "symbol" hold positions in their collections, and -1 for none.
        """
        return Columns(self)

    def cells(self, column: str) -> Array:
        """A column, indexed by id."""
        return self.table.array(column)  # type: ignore[no-any-return]

    def referenced(self, column: str) -> Table | None:
        """The table whose ids the column holds."""
        return None

    def remove(self, *items: ItemType | str) -> None:
        if ids := self._distinct_ids(items):
            self.table.remove(ids)

    def _distinct_ids(self, items: Iterable[ItemType | str]) -> list[int]:
        return list(dict.fromkeys(map(self.id_of, items)))

    def __len__(self) -> int:
        return len(self.table)

    def __iter__(self) -> Iterator[ItemType]:
        return self.items(self.ids[:])  # A snapshot, so that a loop may add and remove.

    def __contains__(self, item: object) -> bool:
        return (
            isinstance(item, Item)
            and item._lists is self.table.lists
            and self.table.is_listed(item._id)
        )

    @overload
    def __getitem__(self, key: int) -> ItemType: ...
    @overload
    def __getitem__(self, key: slice) -> list[ItemType]: ...
    def __getitem__(self, key: int | slice) -> ItemType | list[ItemType]:
        if isinstance(key, slice):
            return list(self.items(self.ids[key]))
        return self.item(self.ids[key])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Collection | list | tuple) and list(self) == list(other)

    def __repr__(self) -> str:
        shown = [*map(repr, self[:5]), *["..."] * (len(self) > 5)]
        return f"<{len(self)} {self.table.noun}s: [{', '.join(shown)}]>"

    def _repr_html_(self) -> str:
        return display.items_table(self, self.column_names, self.table.noun)


class NamedCollection(Collection[ItemType]):
    """Also looks up by name. Names repeat in real files, so see `all`."""

    def names(self) -> list[str]:
        names: list[str] = self.table.name
        ids = self.ids
        if isinstance(ids, range):
            return names[ids.start : ids.stop]
        return [names[id] for id in ids]

    def all(self, name: str) -> list[ItemType]:
        """Every item of that name."""
        return list(self.items(self.table.find(name)))

    def get(self, name: str, default: ItemType | None = None) -> ItemType | None:
        ids = self.table.find(name)
        if len(ids) > 1 and len(ids := self.table.prefer(ids)) > 1:
            raise AmbiguousNameError(
                f"{len(ids)} {self.table.noun}s are named {name!r}; .all({name!r}) gives each"
            )
        return self.item(ids[0]) if ids else default

    def id_of(self, item: ItemType | str) -> int:
        return self[item]._id if isinstance(item, str) else super().id_of(item)

    def reorder(self, items: Iterable[ItemType | str]) -> None:
        """Put every item in the given order, as far as the format leaves it free."""
        ids = list(map(self.id_of, items))
        if not len(ids) == len(set(ids)) == len(self):
            raise InvalidValueError(f"give each of the {len(self)} {self.table.noun}s once")
        if ids != list(self.ids):
            self.table.reorder(ids)

    def __contains__(self, item: object) -> bool:
        return bool(self.table.find(item)) if isinstance(item, str) else super().__contains__(item)

    @overload
    def __getitem__(self, key: int | str) -> ItemType: ...
    @overload
    def __getitem__(self, key: slice) -> list[ItemType]: ...
    def __getitem__(self, key: int | str | slice) -> ItemType | list[ItemType]:
        if not isinstance(key, str):
            return super().__getitem__(key)
        item = self.get(key)
        if item is None:
            raise NotFoundError(f"{self.binary.name} has no {self.table.noun} named {key!r}")
        return item


class Columns(Mapping[str, Array]):
    def __init__(self, collection: Collection[Any]) -> None:
        self._collection = collection
        ids = collection.ids
        self._rows = slice(ids.start, ids.stop) if isinstance(ids, range) else np.array(ids, int)

    def __getitem__(self, name: str) -> Array:
        if name not in self._collection.column_names:
            raise NotFoundError(f"no column {name!r}; there are {', '.join(self)}")
        cells: Array = self._collection.cells(name)[self._rows]
        other = self._collection.referenced(name)
        if other is not None:
            cells = other.positions()[np.maximum(cells, -1)]
        cells.flags.writeable = False
        return cells

    def __contains__(self, name: object) -> bool:
        return name in self._collection.column_names

    def __iter__(self) -> Iterator[str]:
        return iter(self._collection.column_names)

    def __len__(self) -> int:
        return len(self._collection.column_names)

    def __repr__(self) -> str:
        return f"<columns {', '.join(self)}>"
