"""Items are handles: a table and a stable id. They follow edits, removals and reordering."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from bfdpy.errors import NotFoundError

if TYPE_CHECKING:
    from bfdpy.model.collection import Collection

Value = TypeVar("Value")

if TYPE_CHECKING:

    class Attribute(Generic[Value]):
        def __get__(self, item: object, owner: type) -> Value: ...
        def __set__(self, item: object, value: Any) -> None: ...


def attribute(column: str, doc: str, check: Callable[[Any], Any] | None = None) -> Any:
    """A property that shows a column. With a `check` for new values, it can be assigned."""

    def get(item: "Item") -> Any:
        try:
            return item._lists[column][item._id]
        except KeyError:
            return item._owner.table.values(column)[item._id]

    def assign(item: "Item", value: Any) -> None:
        assert check
        item._assign(column, check(value))

    return property(get, assign if check else None, doc=doc)


class Item:
    __slots__ = ("_id", "_lists", "_owner")
    _id: int
    _lists: dict[str, list[Any]]
    _owner: "Collection[Any]"
    _shown: ClassVar[tuple[str, ...]] = ()

    @property
    def native(self) -> "NativeRow":
        """The item's fields under the names that its format's specification gives them."""
        return NativeRow(self)

    def _cell(self, column: str) -> Any:
        return (self._lists.get(column) or self._owner.table.values(column))[self._id]

    def _assign(self, column: str, value: Any) -> None:
        self._check_listed()
        if self._cell(column) != value:
            self._owner.table.assign(self._id, column, value)

    def _check_listed(self) -> None:
        if not self._owner.table.is_listed(self._id):
            raise NotFoundError(f"{self!r} is not in the binary")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Item) and other._lists is self._lists and other._id == self._id

    def __hash__(self) -> int:
        return hash((id(self._lists), self._id))

    def __repr__(self) -> str:
        cells = ((name, getattr(self, name)) for name in self._shown)
        shown = (f"{name}={_show(name, value)}" for name, value in cells if value is not None)
        return f"<{type(self).__name__} {' '.join(shown)}>"


def _show(name: str, value: Any) -> str:
    if isinstance(value, Item):
        return repr(value._cell("name"))
    if name in ("address", "offset"):
        return hex(value)
    return repr(str(value) if isinstance(value, str) else value)


class NativeRow:
    """Fields that the writer computes, such as offsets and indices, cannot be assigned."""

    __slots__ = ("_item",)
    _item: Item

    def __init__(self, item: Item) -> None:
        object.__setattr__(self, "_item", item)

    def __dir__(self) -> list[str]:
        table = self._item._owner.table
        return [*table.fields, *table.native_columns]

    def __getattr__(self, field: str) -> Any:
        return self._item._cell(self._known(field))

    def __setattr__(self, field: str, value: Any) -> None:
        self._item._assign(self._known(field), value)

    def _known(self, field: str) -> str:
        if field not in self.__dir__():
            raise AttributeError(f"no native field {field!r}; there are {self.__dir__()}")
        return field

    def __repr__(self) -> str:
        return f"<native {' '.join(f'{name}={getattr(self, name)!r}' for name in self.__dir__())}>"
