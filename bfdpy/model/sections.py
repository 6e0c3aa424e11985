"""Sections, and the segments and groups that gather them."""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

from bfdpy.codec.limits import limits
from bfdpy.errors import AmbiguousNameError, InvalidValueError
from bfdpy.model import checks, removal
from bfdpy.model.collection import NamedCollection
from bfdpy.model.item import Item, attribute
from bfdpy.model.kinds import (
    NO_ID,
    USUAL_FLAGS,
    ZERO_FILLED,
    SectionFlag,
    SectionKind,
    Selection,
    member,
)
from bfdpy.model.relocations import SectionRelocations
from bfdpy.model.table import Table
from bfdpy.model.tables import NewSection

if TYPE_CHECKING:
    from bfdpy.model.item import Attribute
    from bfdpy.model.relocating import Addresses, GivenTerms
    from bfdpy.model.symbols import Symbol


def _flags(flags: Iterable[str]) -> frozenset[SectionFlag]:
    return frozenset(member(SectionFlag, flag) for flag in flags)


class Section(Item):
    """A named run of code or data."""

    __slots__ = ()
    _shown = ("name", "kind", "address", "size")

    name: "Attribute[str]" = attribute("name", "The name, exactly as stored.", checks.name)
    address: "Attribute[int]" = attribute(
        "address", "The virtual address. In an object it is provisional.", checks.unsigned
    )
    alignment: "Attribute[int]" = attribute("alignment", "In bytes.", checks.alignment)
    kind: "Attribute[SectionKind]" = attribute(
        "kind", "What the section holds.", partial(member, SectionKind)
    )
    flags: "Attribute[frozenset[SectionFlag]]" = attribute(
        "flags", 'A set, as in `"write" in section.flags`.', _flags
    )
    entry_size: "Attribute[int]" = attribute(
        "entry_size", "The size of each entry of a table, or 0.", checks.unsigned
    )
    file_offset: "Attribute[int]" = attribute("file_offset", "Where it was in the file as opened.")
    file_size: "Attribute[int]" = attribute("file_size", "The bytes that it took there.")

    @property
    def data(self) -> bytes:
        """The contents, decompressed. Empty where the file has none, as for bss."""
        return self._owner.table.data(self._id)  # type: ignore[no-any-return]

    @data.setter
    def data(self, value: bytes) -> None:
        self._check_listed()
        data = checks.data(value)
        if self.kind in ZERO_FILLED:
            _check_zeros(self.kind, data)
            self.size = len(data) or self.size
        elif len(data) != self.size or data != self.data:
            removal.check_shrinking(self._owner.binary.native, self._id, len(data))
            self._owner.table.set_data(self._id, data)

    def _resize(self, value: int) -> None:
        size = checks.unsigned(value)
        if self.kind in ZERO_FILLED:
            removal.check_shrinking(self._owner.binary.native, self._id, size)
            self._assign("size", size)
        elif size != self.size:
            self.data = _padded(self.data[:size], size)

    size: "Attribute[int]" = attribute(
        "size", "The size in memory. Assigning cuts the end off, or pads it with zeros."
    ).setter(_resize)

    @property
    def relocations(self) -> SectionRelocations:
        return SectionRelocations(self._owner.binary, self._id)

    def relocated(
        self,
        sections: "Addresses | None" = None,
        symbols: "Addresses | None" = None,
        terms: "GivenTerms | None" = None,
    ) -> bytes:
        """`data` with the relocations applied. See `Binary.relocated`."""
        return self._owner.binary.relocated([self], sections, symbols, terms)[0]

    @property
    def symbols(self) -> "list[Symbol]":
        """The symbols defined in the section."""
        symbols = self._owner.binary.symbols
        return list(symbols.items(symbols.table.where("section", self._id)))

    @property
    def group(self) -> "Group | None":
        group = self._cell("group")
        return None if group == NO_ID else self._owner.binary.groups.item(group)


class Sections(NamedCollection[Section]):
    item_type = Section
    column_names = (
        *("name", "address", "size", "alignment", "kind", "flags"),
        *("entry_size", "file_offset", "file_size"),
    )

    def add(
        self,
        name: str,
        data: bytes = b"",
        kind: str = SectionKind.DATA,
        alignment: int = 1,
        *,
        size: int | None = None,
        flags: Iterable[str] | None = None,
        entry_size: int = 0,
    ) -> Section:
        """Add a section at the end. `flags` default to those usual for `kind`.

        `size` pads `data` with zeros, and is all that a bss section needs.
        """
        kind, data = member(SectionKind, kind), checks.data(data)
        size = len(data) if size is None else checks.unsigned(size)
        if size < len(data):
            raise InvalidValueError(f"{len(data)} bytes of data do not fit the size {size}")
        if kind in ZERO_FILLED:
            _check_zeros(kind, data)
        new = NewSection(
            checks.name(name),
            b"" if kind in ZERO_FILLED else _padded(data, size),
            size,
            kind,
            USUAL_FLAGS[kind] if flags is None else _flags(flags),
            checks.alignment(alignment),
            checks.unsigned(entry_size),
        )
        return self.item(self.table.add(new))

    def remove(self, *items: Section | str) -> None:
        """Remove sections with their relocations and local symbols.

        Raises `InUseError` if anything that stays refers to them, or they define a global symbol.
        """
        if ids := self._distinct_ids(items):
            removal.remove_sections(self.binary.native, ids)

    def at(self, address: int) -> Section | None:
        """The loaded section that holds the address."""
        table = self.table
        found = table.holding(checks.unsigned(address))
        if len(found) > 1:
            names = ", ".join(repr(table.name[id]) for id in found[:4])
            raise AmbiguousNameError(f"several sections lie at {address:#x}: {names}")
        return self.item(found[0]) if found else None


def _check_zeros(kind: SectionKind, data: bytes) -> None:
    if data.count(0) != len(data):
        raise InvalidValueError(f"a {kind} section holds only zeros")


def _padded(data: bytes, size: int) -> bytes:
    if size - len(data) > limits.memory_bytes:
        raise InvalidValueError(f"{size:#x} bytes are more than bfdpy.limits.memory_bytes allows")
    return data.ljust(size, b"\0")


class Segment(Item):
    """A range that the loader maps."""

    __slots__ = ()
    _shown = ("name", "address", "size", "permissions")

    name: "Attribute[str]" = attribute("name", "Empty where segments have no names.")
    address: "Attribute[int]" = attribute("address", "The virtual address.")
    load_address: "Attribute[int]" = attribute("load_address", "Where a ROM image stores it.")
    size: "Attribute[int]" = attribute("size", "The size in memory.")
    permissions: "Attribute[str]" = attribute("permissions", 'As "r-x".')
    alignment: "Attribute[int]" = attribute("alignment", "In bytes.")
    file_offset: "Attribute[int]" = attribute("file_offset", "Where its bytes are in the file.")
    file_size: "Attribute[int]" = attribute("file_size", "How many; the rest is zero-filled.")

    @property
    def sections(self) -> list[Section]:
        return list(self._owner.binary.sections.items(self._owner.table.sections_in(self._id)))


class Segments(NamedCollection[Segment]):
    item_type = Segment
    column_names = (
        *("name", "address", "load_address", "size", "permissions"),
        *("alignment", "file_offset", "file_size"),
    )


class Group(Item):
    """Sections that a linker keeps or discards together: a COMDAT."""

    __slots__ = ()
    _shown = ("name", "selection")

    selection: "Attribute[Selection]" = attribute(
        "selection", "Which of several groups of this name is kept.", partial(member, Selection)
    )
    name: "Attribute[str]" = attribute("name", "The signature: its symbol's name.")

    @property
    def symbol(self) -> "Symbol | None":
        return self._owner.binary.symbols.optional(self._cell("symbol"))

    @property
    def sections(self) -> list[Section]:
        sections = self._owner.binary.sections
        return list(sections.items(sections.table.where("group", self._id)))


class Groups(NamedCollection[Group]):
    item_type = Group
    column_names = ("name", "address", "symbol", "selection")

    def add(
        self,
        symbol: "Symbol | str",
        sections: Iterable[Section | str],
        selection: str = Selection.ANY,
    ) -> Group:
        members = self.binary.sections._distinct_ids(sections)
        if not members or any(self.binary.sections.table.group[id] != NO_ID for id in members):
            raise InvalidValueError("a group takes one or more sections that are in no other group")
        signature = self.binary.symbols.id_of(symbol)
        return self.item(self.table.add(signature, members, member(Selection, selection)))

    def referenced(self, column: str) -> Table | None:
        return self.binary.native.symbol_table if column == "symbol" else None
