"""Symbols."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from bfdpy.codec.arrays import Array
from bfdpy.codec.lazy import lazy
from bfdpy.errors import InvalidValueError
from bfdpy.model import checks, removal
from bfdpy.model.addresses import symbol_at
from bfdpy.model.collection import NamedCollection
from bfdpy.model.demangle import demangle
from bfdpy.model.extents import extents
from bfdpy.model.item import Item, attribute
from bfdpy.model.kinds import (
    ABSOLUTE,
    COMMON,
    NO_ID,
    UNDEFINED,
    Binding,
    SymbolKind,
    Visibility,
    member,
)
from bfdpy.model.table import Table
from bfdpy.model.tables import NewSymbol

if TYPE_CHECKING:
    from bfdpy.model.item import Attribute
    from bfdpy.model.sections import Section, Sections


class Symbol(Item):
    """A name for a place or a value, or a request for one."""

    __slots__ = ()
    _owner: "Symbols"
    _shown = ("name", "binding", "kind", "section", "address")

    name: "Attribute[str]" = attribute("name", "The name, exactly as stored.", checks.name)
    address: "Attribute[int]" = attribute("address", "The virtual address, or absolute value.")
    size: "Attribute[int]" = attribute("size", "0 where the file records none.", checks.unsigned)
    kind: "Attribute[SymbolKind]" = attribute("kind", "What it names.", partial(member, SymbolKind))
    visibility: "Attribute[Visibility]" = attribute(
        "visibility", "Whether other images can see it.", partial(member, Visibility)
    )
    alignment: "Attribute[int]" = attribute("alignment", "Of a common symbol; otherwise 0.")
    is_defined: "Attribute[bool]" = attribute("is_defined", "False if another file must define it.")
    version: "Attribute[str | None]" = attribute("version", 'As "GLIBC_2.34".')
    is_default_version: "Attribute[bool]" = attribute(
        "is_default_version", "False for a version that only older programs bind to."
    )
    library: "Attribute[str | None]" = attribute("library", "Where the file says it is defined.")

    def _set_binding(self, value: str) -> None:
        binding = member(Binding, value)
        if binding != self.binding:
            _check_binding(self.name, self._cell("section"), binding)
        self._assign("binding", binding)

    binding: "Attribute[Binding]" = attribute("binding", "Local, global or weak.").setter(
        _set_binding
    )

    @property
    def demangled(self) -> str:
        """The Itanium, MSVC or Rust name as source code spells it; otherwise `name`."""
        return demangle(self.name)

    @property
    def section(self) -> "Section | None":
        """None if the symbol is undefined, absolute or common. Assigning None undefines it."""
        section = self._cell("section")
        return self._owner.sections.item(section) if section >= 0 else None

    @section.setter
    def section(self, section: "Section | str | None") -> None:
        if section is None:
            _check_binding(self.name, UNDEFINED, self.binding)
            self._move(UNDEFINED, 0)
        else:
            self._move(self._owner.sections.id_of(section), self.offset)

    def _set_offset(self, offset: int) -> None:
        _check_offset(self.name, self._cell("section"), checks.unsigned(offset))
        self._move(self._cell("section"), checks.unsigned(offset))

    offset: "Attribute[int]" = attribute(
        "offset", "From the start of its section. For an absolute symbol, its value."
    ).setter(_set_offset)

    @property
    def extent(self) -> int:
        """`size` or, where the file records none, the distance to the next symbol."""
        return int(self._owner.extents(np.array([self._id]))[0])

    @property
    def is_absolute(self) -> bool:
        return bool(self._cell("section") == ABSOLUTE)

    @property
    def is_common(self) -> bool:
        return bool(self._cell("section") == COMMON)

    def _move(self, section: int, offset: int) -> None:
        self._check_listed()
        if (section, offset) != (self._cell("section"), self.offset):
            self._owner.table.move(self._id, section, offset)


def _check_binding(name: str, section: int, binding: Binding) -> None:
    if binding == Binding.LOCAL and section in (UNDEFINED, COMMON):
        raise InvalidValueError(f"{name!r} cannot be local without a definition in this file")


def _check_offset(name: str, section: int, offset: int) -> None:
    if offset and section in (UNDEFINED, COMMON):
        raise InvalidValueError(f"{name!r} cannot have an offset without a section")


class Symbols(NamedCollection[Symbol]):
    item_type = Symbol
    column_names = (
        *("name", "section", "offset", "address", "size", "extent"),
        *("binding", "kind", "visibility", "is_defined", "version"),
    )

    @lazy
    def sections(self) -> "Sections":
        return self.binary.sections

    def extents(self, ids: Array) -> Array:
        return extents(self.table, self.sections.table, ids)

    def cells(self, column: str) -> Array:
        if column == "extent":
            return self.extents(np.arange(self.table.count))
        return super().cells(column)

    def optional(self, id: int) -> Symbol | None:
        return None if id == NO_ID else self.item(id)

    def referenced(self, column: str) -> Table | None:
        return self.binary.native.section_table if column == "section" else None

    def add(
        self,
        name: str,
        section: "Section | str | None" = None,
        offset: int = 0,
        size: int = 0,
        binding: str = Binding.GLOBAL,
        kind: str = SymbolKind.NONE,
        visibility: str = Visibility.DEFAULT,
    ) -> Symbol:
        """Add a symbol. Without a section it is undefined."""
        place = UNDEFINED if section is None else self.sections.id_of(section)
        return self._add(name, place, offset, size, binding, kind, visibility)

    def add_absolute(self, name: str, value: int, binding: str = Binding.GLOBAL) -> Symbol:
        return self._add(name, ABSOLUTE, value, 0, binding, SymbolKind.NONE)

    def add_common(self, name: str, size: int, alignment: int = 1) -> Symbol:
        """Add zero-filled storage that a linker merges with others of the same name."""
        if not size:
            raise InvalidValueError(f"the common symbol {name!r} needs a size")
        alignment = checks.alignment(alignment)
        return self._add(
            name, COMMON, 0, size, Binding.GLOBAL, SymbolKind.DATA, alignment=alignment
        )

    def _add(
        self,
        name: str,
        section: int,
        offset: int,
        size: int,
        binding: str,
        kind: str,
        visibility: str = Visibility.DEFAULT,
        alignment: int = 0,
    ) -> Symbol:
        new = NewSymbol(
            checks.name(name),
            section,
            checks.unsigned(offset),
            checks.unsigned(size),
            member(Binding, binding),
            member(SymbolKind, kind),
            member(Visibility, visibility),
            alignment,
        )
        _check_binding(name, section, new.binding)
        _check_offset(name, section, new.offset)
        return self.item(self.table.add([new])[0])

    def remove(self, *items: Symbol | str) -> None:
        """Raises `InUseError` if a relocation or anything else refers to one of them."""
        if ids := self._distinct_ids(items):
            removal.remove_symbols(self.binary.native, self.table, ids)

    def at(self, address: int, section: "Section | str | None" = None) -> Symbol | None:
        """The symbol that covers the address. One without a size reaches to the next symbol.

        Sections of an object may share addresses: then say which `section` is meant.
        """
        home = self.sections.at(address) if section is None else section
        place = None if home is None else self.sections.id_of(home)
        return self.optional(symbol_at(self.table, checks.unsigned(address), place))
