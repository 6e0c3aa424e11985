"""What an image takes from other images and gives to them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, overload

from bfdpy.errors import InvalidValueError, NotFoundError
from bfdpy.model import checks
from bfdpy.model.collection import NamedCollection
from bfdpy.model.demangle import demangle
from bfdpy.model.item import Item, attribute

if TYPE_CHECKING:
    from bfdpy.model.item import Attribute
    from bfdpy.model.native import NativeFile


class _Linked(Item):
    __slots__ = ()

    name: "Attribute[str | None]" = attribute("name", "None if it goes by ordinal.", checks.name)
    ordinal: "Attribute[int | None]" = attribute("ordinal", "Its number, where it has one.")
    version: "Attribute[str | None]" = attribute(
        "version", 'As "GLIBC_2.34".', lambda value: None if value is None else checks.name(value)
    )
    weak: "Attribute[bool]" = attribute("weak", "May be missing, or overridden.", bool)

    @property
    def demangled(self) -> str | None:
        return self.name and demangle(self.name)


class Import(_Linked):
    """What an image asks its loader for."""

    __slots__ = ()
    _shown = ("name", "library", "ordinal", "version")

    library: "Attribute[str | None]" = attribute("library", "None if any library may define it.")
    is_delayed: "Attribute[bool]" = attribute("is_delayed", "Its library loads on first use.")
    address: "Attribute[int]" = attribute("address", "Its slot in an import table, or 0.")


class Imports(NamedCollection[Import]):
    item_type = Import
    column_names = ("name", "library", "ordinal", "version", "weak", "is_delayed", "address")

    def add(
        self,
        name: str | None,
        library: str | None = None,
        *,
        ordinal: int | None = None,
        weak: bool = False,
    ) -> Import:
        if (name is None) == (ordinal is None):
            raise InvalidValueError("an import takes either a name or an ordinal")
        name, library = name and checks.name(name), library and checks.name(library)
        return self.item(self.table.add(name, library, ordinal and checks.unsigned(ordinal), weak))


class Export(_Linked):
    """What an image offers to others."""

    __slots__ = ()
    _shown = ("name", "address", "ordinal", "version", "forward")

    forward: "Attribute[str | None]" = attribute(
        "forward", 'Where it really is: "library.name", as the format spells the library.'
    )
    is_default_version: "Attribute[bool]" = attribute(
        "is_default_version", "False for a version that only older programs bind to."
    )

    @property
    def address(self) -> int | None:
        """None for a forwarded export."""
        return None if self.forward is not None else self._cell("address")


class Exports(NamedCollection[Export]):
    """Removing an export hides it; its code or data stays where it is."""

    item_type = Export
    column_names = ("name", "address", "ordinal", "version", "forward", "weak")

    def add(
        self,
        name: str,
        address: int | None = None,
        *,
        forward: str | None = None,
        ordinal: int | None = None,
    ) -> Export:
        if (address is None) == (forward is None):
            raise InvalidValueError("an export takes either an address or a forward")
        if name in self:
            raise InvalidValueError(f"{name!r} is exported already")
        address, ordinal = (
            address and checks.unsigned(address),
            ordinal and checks.unsigned(ordinal),
        )
        forward = forward and checks.name(forward)
        return self.item(self.table.add(checks.name(name), address, forward, ordinal))


class NameList(Sequence[str]):
    """Plain strings, one for each entry in the file. Equal to a list of the same strings."""

    __slots__ = ("_file",)
    _attribute: str

    def __init__(self, file: "NativeFile") -> None:
        self._file = file

    @property
    def _names(self) -> list[str]:
        return list(getattr(self._file, self._attribute))

    def _same(self, one: str, other: str) -> bool:
        return one == other

    def assign(self, names: Iterable[str]) -> None:
        if isinstance(names, str):
            raise InvalidValueError(f"{self._attribute} takes a list of names, not one string")
        checked = list(map(checks.name, names))
        if checked != self._names:
            setattr(self._file, self._attribute, checked)

    def append(self, name: str) -> None:
        """Add the name at the end, unless it is there already."""
        self.insert(len(self), name)

    def extend(self, names: Iterable[str]) -> None:
        self.assign([*self, *dict.fromkeys(name for name in names if name not in self)])

    def insert(self, index: int, name: str) -> None:
        if name not in self:
            self.assign([*self[:index], name, *self[index:]])

    def remove(self, name: str) -> None:
        """Remove every entry of that name."""
        self._require(name)
        self.assign([entry for entry in self if not self._same(entry, name)])

    def replace(self, old: str, new: str) -> None:
        self._require(old)
        self.assign(dict.fromkeys(new if entry == old else entry for entry in self))

    def clear(self) -> None:
        self.assign([])

    def _require(self, name: str) -> None:
        if name not in self:
            raise NotFoundError(f"{name!r} is not among the {self._attribute}: {self}")

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and any(self._same(entry, name) for entry in self)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    @overload
    def __getitem__(self, key: int) -> str: ...
    @overload
    def __getitem__(self, key: slice) -> list[str]: ...
    def __getitem__(self, key: int | slice) -> str | list[str]:
        return self._names[key]

    def __add__(self, other: Iterable[str]) -> list[str]:
        return [*self, *other]

    def __radd__(self, other: Iterable[str]) -> list[str]:
        return [*other, *self]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, NameList | list | tuple) and self._names == list(other)

    def __repr__(self) -> str:
        return repr(self._names)


class Libraries(NameList):
    __slots__ = ()
    _attribute = "libraries"

    def _same(self, one: str, other: str) -> bool:
        return self._file.library_key(one) == self._file.library_key(other)

    def replace(self, old: str, new: str) -> None:
        """Whatever came from `old` now comes from `new`."""
        if old not in self or any(entry != new and self._same(entry, old) for entry in self):
            self._file.replace_library(checks.name(old), checks.name(new))


class Rpaths(NameList):
    __slots__ = ()
    _attribute = "rpaths"

    @property
    def inherited(self) -> bool:
        """Whether the paths also serve the dependencies' own dependencies."""
        return self._file.rpaths_inherited

    @inherited.setter
    def inherited(self, value: bool) -> None:
        self._file.rpaths_inherited = bool(value)
