"""Makes a valid plan from any choices."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple, TypeVar

from bfdpy.api import new
from bfdpy.arch import Arch
from bfdpy.codec.arrays import align_up
from bfdpy.codec.strings import encode
from bfdpy.errors import Error
from bfdpy.model.kinds import ZERO_FILLED
from bfdpy.strategies.dialects import INSTRUCTIONS, Dialect, SectionShape
from bfdpy.strategies.plan import (
    ABSOLUTE,
    COMMON,
    GroupPlan,
    Plan,
    RelocationPlan,
    SectionPlan,
    SymbolPlan,
)

Option = TypeVar("Option")

_SLOT = 8
"""Each relocation gets this many bytes to itself, so that no two overlap."""
_INSTRUCTION_ALIGNMENT = 4
_FARTHEST = 1 << 20  # Mach-O's scattered records hold less than a field does.
_POINTER_LISTS = ("init_array", "fini_array")
PROGRAM = ("code", "data", "rodata", "bss")


class SymbolChoice(NamedTuple):
    name: str
    binding: str
    place: int
    variety: int


class SectionChoice(NamedTuple):
    shape: SectionShape
    suffix: str
    alignment: int
    data: bytes
    symbols: list[SymbolChoice]
    relocations: list[tuple[int, int, int]]
    """Which kind, which symbol, and the addend."""
    selection: str | None


def pick(options: Sequence[Option], index: int) -> Option:
    return options[index % len(options)]


def make_plan(
    dialect: Dialect, arch: Arch, sections: list[SectionChoice], others: list[SymbolChoice]
) -> Plan:
    planner = Planner(dialect, arch)
    named = {planner.section_name(choice): choice for choice in sections}
    for name, choice in named.items():
        planner.add_section(name, choice)
    for symbol in others:
        planner.add_homeless(symbol)
    for name, choice in named.items():
        planner.add_relocations(name, choice)
    found = list(planner.sections.values()), list(planner.symbols.values())
    return Plan(dialect.format, arch, *found, planner.relocations, planner.groups)


@cache
def _is_writable(format: str, arch: Arch, kind: str) -> bool:
    binary = new(format, arch)
    try:
        binary.relocations.table.type_for(kind)
    except Error:
        return False
    return kind in arch.howto_index


class Planner:
    def __init__(self, dialect: Dialect, arch: Arch) -> None:
        self.dialect, self.arch = dialect, arch
        self.sections: dict[str, SectionPlan] = {}
        self.symbols: dict[str, SymbolPlan] = {}
        self._starts: dict[str, SymbolPlan] = {}
        """Each section, as the target of a relocation."""
        self.relocations: list[RelocationPlan] = []
        self.groups: list[GroupPlan] = []

    def section_name(self, choice: SectionChoice) -> str:
        name = choice.shape.stem + choice.suffix * choice.shape.has_suffix
        return encode(name)[: self.dialect.longest_section_name].decode(errors="ignore")

    def add_section(self, name: str, choice: SectionChoice) -> None:
        shape, data, alignment = choice.shape, choice.data, choice.alignment
        if shape.contents:
            data = shape.contents(data, self.arch)
        elif shape.kind in _POINTER_LISTS:
            data = bytes(len(choice.relocations) * self.arch.bits // 8)
        elif shape.kind not in ZERO_FILLED:
            data = data.ljust(len(choice.relocations) * _SLOT, b"\0")
        if self.dialect.is_portable:  # Linkers want whole instructions, and aligned pointers.
            data = data.ljust(align_up(len(data) or 1, _SLOT), b"\0")
            alignment = max(alignment, _SLOT)
        self.sections[name] = section = SectionPlan(
            *(name, shape.kind, shape.alignment or alignment, len(data)),
            *(b"" if shape.kind in ZERO_FILLED else data, shape.flags, shape.entry_size),
        )
        self._starts[f"[{name}]"] = SymbolPlan(f"[{name}]", name, binding="local")
        for symbol in () if shape.contents else choice.symbols:
            self.symbols.setdefault(symbol.name, self._definition(section, symbol))
        if choice.selection and shape.kind in PROGRAM:
            self._add_group(name, choice.selection)

    def _definition(self, section: SectionPlan, choice: SymbolChoice) -> SymbolPlan:
        dialect, variety = self.dialect, choice.variety
        offset = choice.place % max(section.size, 1)
        kind = "tls" if section.kind.startswith("tls") else "data"
        if section.kind == "code":
            offset -= offset % _INSTRUCTION_ALIGNMENT
            kind = pick(dialect.code_kinds, variety)
        size = variety % (section.size - offset + 1) * dialect.has_sizes
        is_plain = choice.binding == "local" or self.arch.name in dialect.always_visible
        visibility = "default" if is_plain else pick(dialect.visibilities, variety)
        return SymbolPlan(choice.name, section.name, offset, size, choice.binding, kind, visibility)

    def _add_group(self, section: str, selection: str) -> None:
        for each in self.symbols.values():
            if each.section == section and each.binding == "global":
                self.groups.append(GroupPlan(each.name, (section,), selection))
                return

    def add_homeless(self, choice: SymbolChoice) -> None:
        name, binding, place, variety = choice
        is_weak = binding == "weak" and not self.dialect.is_portable
        options = [
            SymbolPlan(name, None, binding="weak" if is_weak else "global"),
            SymbolPlan(name, COMMON, size=place + 1, kind="data"),
            SymbolPlan(name, ABSOLUTE, place, binding="global" if is_weak else binding),
        ]
        self.symbols.setdefault(name, pick(options[: 3 - self.dialect.is_portable], variety))

    def add_relocations(self, name: str, choice: SectionChoice) -> None:
        section = self.sections[name]
        if choice.shape.contents or not (kinds := self._kinds_for(section)):
            return
        slot = self.arch.bits // 8 if section.kind in _POINTER_LISTS else _SLOT
        for number, (which, target, addend) in enumerate(choice.relocations):
            kind = pick(kinds, which)
            if symbols := self._targets_for(section, kind):
                add = self._add_instruction if section.kind == "code" else self._add_word
                add(RelocationPlan(name, number * slot, pick(symbols, target).name, kind, addend))

    def _kinds_for(self, section: SectionPlan) -> list[str]:
        kinds = [f"abs{self.arch.bits}"]
        if section.kind == "code":
            kinds = list(INSTRUCTIONS.get(self.arch.name, ()))
            kinds = [kind for kind in kinds if not (self.dialect.is_portable and "got" in kind)]
        elif section.kind in ZERO_FILLED or (self.dialect.is_portable and section.kind != "data"):
            kinds = []
        elif section.kind not in _POINTER_LISTS:
            kinds += self.dialect.data_kinds
        return [kind for kind in kinds if _is_writable(self.dialect.format, self.arch, kind)]

    def _targets_for(self, section: SectionPlan, kind: str) -> list[SymbolPlan]:
        """An undefined symbol stands for a function, which may be in a library."""
        homes = {name for name, each in self.sections.items() if each.kind in PROGRAM and each.size}
        placed = [each for each in self.symbols.values() if each.section in homes]
        undefined = [each for each in self.symbols.values() if each.section is None]
        if kind in ("call", "jump") or section.kind in _POINTER_LISTS:
            return [each for each in placed if each.kind != "data"] + undefined
        if kind.startswith("got"):
            return [each for each in placed if each.binding != "local"] + undefined
        if kind.startswith("difference"):
            return placed
        placed += [each for each in self._starts.values() if each.section in homes]
        if section.kind == "code" or not kind.startswith("abs"):
            return placed
        common = [each for each in self.symbols.values() if each.section == COMMON]
        return placed + undefined + common

    def _add_instruction(self, wish: RelocationPlan) -> None:
        code, field, addend, reach = INSTRUCTIONS[self.arch.name][wish.kind]
        self._patch(wish, bytes.fromhex(code))
        addend += self._within_target(wish, abs(wish.addend) % (reach + 1))
        self.relocations.append(wish._replace(offset=wish.offset + field, addend=addend))

    def _add_word(self, wish: RelocationPlan) -> None:
        field = self.arch.howto(wish.kind).field
        assert field is not None
        self._patch(wish, bytes(field.size))
        bits = min(field.bits, self.arch.bits)  # r_addend is no wider than an address.
        reach = 1 << bits - 1 if bits != 32 else _FARTHEST
        addend = abs(wish.addend) % reach
        if wish.addend < 0 and (field.bits == 64 or self.dialect.has_negative_addresses):
            addend = -addend
        subtrahend = None
        if wish.kind.startswith("difference"):
            subtrahend = self._targets_for(self.sections[wish.section], wish.kind)[0].name
        addend = self._within_target(wish, addend)
        self.relocations.append(wish._replace(addend=addend, subtrahend=subtrahend))

    def _within_target(self, wish: RelocationPlan, addend: int) -> int:
        """A portable object points only at what linkers keep together with the symbol."""
        if not self.dialect.is_portable:
            return addend
        symbol = (self.symbols | self._starts)[wish.symbol]
        home = self.sections.get(symbol.section or "")
        return addend % (home.size - symbol.offset) if home and symbol.binding != "weak" else 0

    def _patch(self, wish: RelocationPlan, patch: bytes) -> None:
        section = self.sections[wish.section]
        data = section.data[: wish.offset] + patch + section.data[wish.offset + len(patch) :]
        self.sections[wish.section] = section._replace(data=data)
