"""What an object is to hold, in plain values that no backend has touched."""

from typing import NamedTuple

from bfdpy.api import new, open_binary
from bfdpy.arch import Arch
from bfdpy.model.binary import Binary
from bfdpy.model.kinds import USUAL_FLAGS, SectionKind
from bfdpy.model.sections import Section
from bfdpy.model.symbols import Symbol

ABSOLUTE, COMMON = "*absolute*", "*common*"
"""What a symbol has in place of a section's name."""
_ADDED_NAMES = (".weak.", "ltmp", "@feat")
"""A weak external's default, a label for a Mach-O relocation to count from, and a marker."""


def is_bookkeeping(symbol: Symbol) -> bool:
    """Whether a format added it to those of the plan."""
    return symbol.kind == "section" or symbol.name.startswith(_ADDED_NAMES)


class SectionPlan(NamedTuple):
    name: str
    kind: str
    alignment: int
    size: int
    data: bytes
    flags: tuple[str, ...] = ()
    """Those beyond the usual ones for its kind."""
    entry_size: int = 0

    def add_to(self, binary: Binary) -> Section:
        flags = {*USUAL_FLAGS[SectionKind(self.kind)], *self.flags}
        return binary.sections.add(
            *(self.name, self.data, self.kind, self.alignment),
            size=self.size,
            flags=flags,
            entry_size=self.entry_size,
        )


class SymbolPlan(NamedTuple):
    name: str
    section: str | None
    offset: int = 0
    size: int = 0
    binding: str = "global"
    kind: str = "none"
    visibility: str = "default"

    def add_to(self, binary: Binary) -> Symbol:
        if self.section == ABSOLUTE:
            return binary.symbols.add_absolute(self.name, self.offset, self.binding)
        if self.section == COMMON:
            return binary.symbols.add_common(self.name, self.size)
        return binary.symbols.add(*self)


class RelocationPlan(NamedTuple):
    section: str
    offset: int
    symbol: str
    """A symbol's name, or a section's in square brackets."""
    kind: str
    addend: int
    subtrahend: str | None = None


class GroupPlan(NamedTuple):
    symbol: str
    sections: tuple[str, ...]
    selection: str


class Plan(NamedTuple):
    """No two sections share a name, and no two symbols."""

    format: str
    arch: Arch
    sections: list[SectionPlan]
    symbols: list[SymbolPlan]
    relocations: list[RelocationPlan]
    groups: list[GroupPlan]

    def build(self) -> Binary:
        """The object, made through the public API and not yet saved."""
        binary = new(self.format, self.arch)
        sections = {each.name: each.add_to(binary) for each in self.sections}
        symbols = {each.name: each.add_to(binary) for each in self.symbols}
        targets: dict[str, Symbol | Section] = {f"[{name}]": sections[name] for name in sections}
        targets |= symbols
        for section, offset, symbol, kind, addend, subtrahend in self.relocations:
            minus = None if subtrahend is None else symbols[subtrahend]
            sections[section].relocations.add(
                offset, targets[symbol], kind, addend, subtrahend=minus
            )
        for symbol, members, selection in self.groups:
            binary.groups.add(symbols[symbol], [sections[name] for name in members], selection)
        return binary

    def open(self) -> Binary:
        """The object, saved and opened again."""
        return open_binary(self.build().to_bytes())
