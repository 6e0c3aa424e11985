"""Relocations, which a linker applies, and fixups, which a loader does."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from bfdpy.codec.lazy import lazy
from bfdpy.errors import NotFoundError
from bfdpy.model import checks
from bfdpy.model.collection import Collection
from bfdpy.model.item import Item, attribute
from bfdpy.model.kinds import NO_ID, SymbolKind
from bfdpy.model.relocation_table import check_subtrahend
from bfdpy.model.symbols import Symbol, Symbols
from bfdpy.model.table import Table

if TYPE_CHECKING:
    from bfdpy.model.binary import Binary
    from bfdpy.model.item import Attribute
    from bfdpy.model.sections import Section


class Relocation(Item):
    """Addends are explicit in every format, and a pair of records is one relocation."""

    __slots__ = ()
    _owner: "Relocations"
    _shown = ("section", "offset", "kind", "symbol", "subtrahend", "addend")

    offset: "Attribute[int]" = attribute("offset", "Of the field, in its section.", checks.unsigned)
    address: "Attribute[int]" = attribute("address", "Of the field.")
    addend: "Attribute[int]" = attribute("addend", "A, with P the field's address.", checks.addend)
    kind: "Attribute[str]" = attribute("kind", 'What it computes, as "pcrel32".', str)
    type: "Attribute[str]" = attribute("type", 'The native name, as "R_X86_64_PC32".')
    number: "Attribute[int]" = attribute("number", "The native number.")

    @property
    def section(self) -> "Section":
        """The section whose bytes are patched."""
        return self._owner.symbols.sections.item(self._cell("section"))

    @property
    def symbol(self) -> Symbol | None:
        """The target. A reference to a section has a symbol of kind "section"."""
        return self._owner.symbols.optional(self._cell("symbol"))

    @symbol.setter
    def symbol(self, target: "Symbol | Section | str") -> None:
        self._assign("symbol", self._owner.target_id(target))

    @property
    def subtrahend(self) -> Symbol | None:
        """What a difference takes away from `symbol`."""
        return self._owner.symbols.optional(self._cell("subtrahend"))


class Relocations(Collection[Relocation]):
    item_type = Relocation
    column_names = (
        "section",
        "offset",
        "address",
        "symbol",
        "subtrahend",
        "addend",
        "kind",
        "type",
    )

    @lazy
    def symbols(self) -> Symbols:
        return self.binary.symbols

    def referenced(self, column: str) -> Table | None:
        if column == "section":
            return self.binary.native.section_table
        return self.binary.native.symbol_table if column in ("symbol", "subtrahend") else None

    def target_id(self, target: "Symbol | Section | str") -> int:
        symbols = self.symbols
        if not isinstance(target, Symbol | str):
            return int(symbols.table.for_section(symbols.sections.id_of(target)))
        if isinstance(target, Symbol) and target not in symbols:
            # The stand-ins for sections are not items of `symbols`.
            if target.kind != SymbolKind.SECTION or target.section is None:
                raise NotFoundError(f"{target!r} is not in this binary")
            return self.target_id(target.section)
        return symbols.id_of(target)


class SectionRelocations(Relocations):
    """The relocations of one section."""

    def __init__(self, binary: "Binary", section: int) -> None:
        super().__init__(binary, binary.native.relocation_table)
        self._section = section

    @property
    def ids(self) -> Sequence[int]:
        return self.table.where("section", self._section)  # type: ignore[no-any-return]

    def __len__(self) -> int:
        return len(self.ids)

    def __contains__(self, item: object) -> bool:
        return (
            super().__contains__(item)
            and isinstance(item, Relocation)
            and item._cell("section") == self._section
        )

    def add(
        self,
        offset: int,
        symbol: "Symbol | Section | str",
        kind: str,
        addend: int = 0,
        *,
        subtrahend: "Symbol | Section | str | None" = None,
    ) -> Relocation:
        """Add a relocation. Where the format keeps addends in place, saving writes it there."""
        self.symbols.sections.item(self._section)._check_listed()
        arch, table = self.binary.arch, self.table
        howto, offset, addend = arch.howto(kind), checks.unsigned(offset), checks.addend(addend)
        check_subtrahend(howto, subtrahend is not None)
        table.check_place(self._section, offset, howto)
        if not isinstance(symbol, Symbol | str):  # Refuse before a section's symbol is made.
            table.check_addends(self._section, table.type_for(kind), howto, np.array([addend]))
        minus = NO_ID if subtrahend is None else self.target_id(subtrahend)
        row = (self._section, offset, self.target_id(symbol), arch.howto_index[kind], addend, minus)
        return self.item(table.add(*np.array(row, np.int64).reshape(-1, 1))[0])


class Fixup(Item):
    """A relocation that is applied at load time."""

    __slots__ = ()
    _owner: "Fixups"
    _shown = ("address", "kind", "symbol", "addend")

    address: "Attribute[int]" = attribute("address", "Of the field.")
    kind: "Attribute[str]" = attribute("kind", 'What it computes, as "relative" or "abs64".')
    addend: "Attribute[int]" = attribute("addend", 'For "relative", the address pointed to.')
    type: "Attribute[str]" = attribute("type", "The native name.")
    number: "Attribute[int]" = attribute("number", "The native number.")

    @property
    def symbol(self) -> Symbol | None:
        """One of `dynamic_symbols`."""
        return self._owner.symbols.optional(self._cell("symbol"))


class Fixups(Collection[Fixup]):
    item_type = Fixup
    column_names = ("address", "kind", "symbol", "addend", "type")

    @lazy
    def symbols(self) -> Symbols:
        return self.binary.dynamic_symbols

    def referenced(self, column: str) -> Table | None:
        return self.binary.native.dynamic_symbol_table if column == "symbol" else None
