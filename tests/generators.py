"""Hypothesis strategies for objects, which are built through the public API alone."""

from typing import NamedTuple

from hypothesis import strategies as st

import bfdpy

FORMATS = ("elf", "coff", "macho")
ARCHES = ("x86_64", "i386", "aarch64")
SLOT = 8
"""Each relocation gets this many bytes to itself, so that no two overlap."""

_BL = bytes.fromhex("00000094")
_MACHO_SEGMENTS = {"code": "__TEXT", "rodata": "__TEXT", "data": "__DATA", "bss": "__DATA"}


class SectionPlan(NamedTuple):
    name: str
    kind: str
    alignment: int
    size: int
    data: bytes


class SymbolPlan(NamedTuple):
    name: str
    section: str | None
    offset: int
    binding: str


class RelocationPlan(NamedTuple):
    section: str
    offset: int
    symbol: str
    kind: str
    addend: int


class Plan(NamedTuple):
    """What an object is to hold, in plain values that no backend has touched."""

    format: str
    arch: str
    sections: list[SectionPlan]
    symbols: list[SymbolPlan]
    relocations: list[RelocationPlan]

    def build(self):
        binary = bfdpy.new(self.format, self.arch)
        for section in self.sections:
            add_section(binary, section)
        for name, section, offset, binding in self.symbols:
            binary.symbols.add(name, section, offset, binding=binding)
        for relocation in self.relocations:
            add_relocation(binary, relocation)
        return binary


def add_section(binary, plan):
    name = f"{_MACHO_SEGMENTS[plan.kind]},{plan.name}" if binary.format == "macho" else plan.name
    return binary.sections.add(name, plan.data, plan.kind, plan.alignment, size=plan.size)


def add_relocation(binary, plan):
    section, offset = binary.sections[plan.section], plan.offset
    if plan.kind == "call" and binary.arch.name == "aarch64":
        section.data = section.data[:offset] + _BL + section.data[offset + len(_BL) :]
    return section.relocations.add(offset, plan.symbol, plan.kind, plan.addend)


def symbol_names():
    """Short and long, and not always UTF-8. No assembler's own labels start with "g"."""
    return st.text("ab_.$@é\udcff", max_size=12).map("g{}".format)


def section_names():
    return st.text("abc_", max_size=15).map("g{}".format)


@st.composite
def sections(draw):
    kind = draw(st.sampled_from(list(_MACHO_SEGMENTS)))
    size = draw(st.integers(0, 6 * SLOT))
    data = b"" if kind == "bss" else draw(st.binary(min_size=size, max_size=size))
    return SectionPlan(draw(section_names()), kind, 1 << draw(st.integers(0, 7)), size, data)


@st.composite
def symbols(draw, homes):
    name, home = draw(symbol_names()), draw(st.sampled_from([*homes, None]))
    if home is None:
        return SymbolPlan(name, None, 0, draw(st.sampled_from(["global", "weak"])))
    binding = draw(st.sampled_from(["global", "local", "weak"]))
    return SymbolPlan(name, home.name, draw(st.integers(0, max(home.size - 1, 0))), binding)


def relocation_kinds(format, arch, section_kind):
    kinds = ["abs32" if arch == "i386" else "abs64"]
    if format != "macho":
        kinds += ["abs32", "pcrel32"]
    if section_kind == "code":
        kinds += ["call"] if arch == "aarch64" else ["call", "pcrel32"]
    return kinds


@st.composite
def relocations(draw, format, arch, homes, names):
    section = draw(st.sampled_from(homes))
    kind = draw(st.sampled_from(relocation_kinds(format, arch, section.kind)))
    offset = SLOT * draw(st.integers(0, section.size // SLOT - 1))
    if kind == "call":
        addend = 0 if arch == "aarch64" else -4
    else:
        reach = 1 << (40 if kind == "abs64" else 20)
        addend = draw(st.integers(-8, 8) | st.integers(-reach, reach))
    return RelocationPlan(section.name, offset, draw(st.sampled_from(names)), kind, addend)


def has_slots(section):
    return section.kind != "bss" and section.size >= SLOT


@st.composite
def plans(draw, format=None, arch=None):
    format = format or draw(st.sampled_from(FORMATS))
    arch = arch or draw(st.sampled_from(ARCHES))
    homes = draw(st.lists(sections(), max_size=4, unique_by=lambda plan: plan.name))
    named = draw(st.lists(symbols(homes), max_size=6, unique_by=lambda plan: plan.name))
    patched, names = list(filter(has_slots, homes)), [symbol.name for symbol in named]
    references = []
    if patched and names:
        each = relocations(format, arch, patched, names)
        references = draw(st.lists(each, min_size=1, max_size=6, unique_by=lambda plan: plan[:2]))
    return Plan(format, arch, homes, named, references)


def objects(format=None, arch=None):
    return plans(format, arch).map(Plan.build)
