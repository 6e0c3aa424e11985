"""Imports from DLLs and from short import libraries.

The members of a GNU import library are ordinary objects with parts of ".idata". The tables that
are made here take the same section names, and so join theirs.
"""

import os
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from bfdpy.backends.pe.area import Area
from bfdpy.backends.pe.import_library import definitions_of
from bfdpy.backends.pe.import_tables import Descriptor, Thunk, add_descriptors, add_thunks
from bfdpy.backends.pe.short_import import ImportType, ShortImport
from bfdpy.errors import LinkError
from bfdpy.link import slots
from bfdpy.link.job import Job, Library
from bfdpy.link.tables import IMPORTED
from bfdpy.model.binary import Binary
from bfdpy.model.kinds import Format, SectionKind

SLOT_PREFIX = "__imp_"
DESCRIPTORS, SLOTS, _NAMES = ".idata$2", ".idata$5", ".idata$6"
_WORD = 8


class Import(NamedTuple):
    library: str
    thunk: Thunk


class Imports:
    def __init__(self, job: Job) -> None:
        self.job = job
        self._offered: dict[str, Import] = {}
        self._functions: set[str] = set()
        """The names that mean a stub. The others mean a slot."""
        self._used: dict[str, list[Thunk]] = {}
        self._sections: list[int] = []

    def offer(self, library: Library) -> list[str]:
        names = []
        for symbol, type, wanted in _entries(library.binary):
            own = [SLOT_PREFIX + symbol, *[symbol] * (type != ImportType.DATA)]
            if type == ImportType.CODE and symbol not in self._offered:
                self._functions.add(symbol)
            for name in own:
                self._offered.setdefault(name, wanted)
            names += own
        return names

    def synthesize(self, roots: Iterable[int]) -> None:
        """Define the imported symbols that are still in use, at their slots and stubs."""
        job, symbols = self.job, self.job.symbols
        is_used = np.zeros(symbols.count, np.bool_)
        is_used[job.relocations.symbol], is_used[list(roots)] = True, True
        ids = (is_used & (symbols.section == IMPORTED)).nonzero()[0]
        ids = ids[np.array([name in self._offered for name in symbols.name[ids]], np.bool_)]
        names = symbols.name[ids].tolist()
        if not names and not len(job.sections.named(DESCRIPTORS)):
            return
        offsets = self._allot([self._offered[name] for name in names])
        self._sections = [
            job.add_section(name, SectionKind.DATA, len(data), alignment=alignment)
            for name, data, alignment in zip(
                (DESCRIPTORS, SLOTS, _NAMES), self._encode(0, 0), (4, _WORD, _WORD), strict=True
            )
        ]
        symbols.section[ids], symbols.offset[ids] = self._sections[1], offsets
        if functions := [row for row, name in enumerate(names) if name in self._functions]:
            text = job.add_section(".text", SectionKind.CODE, 0)
            places = symbols.append(
                len(functions), section=self._sections[1], offset=symbols.offset[ids[functions]]
            )
            stubs = slots.add_stubs(
                job, text, job.cpu.jump_through_slot, places, [""] * len(places)
            )
            for column in (symbols.section, symbols.offset, symbols.kind):
                column[ids[functions]] = column[stubs]

    def _allot(self, wanted: list[Import]) -> list[int]:
        """The offset of each one's slot. Windows takes a DLL's name in any letter case."""
        libraries: dict[str, dict[Import, None]] = {}
        for each in wanted:
            libraries.setdefault(each.library.lower(), {})[each] = None
        offsets: dict[Import, int] = {}
        for ended, imports in enumerate(libraries.values()):
            self._used[next(iter(imports)).library] = [each.thunk for each in imports]
            for each in imports:
                offsets[each] = (len(offsets) + ended) * _WORD
        return [offsets[each] for each in wanted]

    def _encode(self, slots_rva: int, names_rva: int) -> list[bytearray]:
        directory, table, names, descriptors = Area(0), Area(slots_rva), Area(names_rva), []
        for library, thunks in self._used.items():
            lookup, initial = add_thunks(names, thunks, self.job.arch.bits)
            descriptors.append(Descriptor(names.add_string(library), lookup, table.add(initial)))
        add_descriptors(directory, descriptors)
        return [directory.data, table.data, names.data]

    def fill(self, base: int) -> None:
        if self._sections:
            sections = self.job.sections
            tables = self._encode(*(sections.address[self._sections[1:]] - base).tolist())
            for id, data in zip(self._sections, tables, strict=True):
                sections.set_contents(id, data)


def _entries(binary: Binary) -> list[tuple[str, int, Import]]:
    file = binary.native
    if isinstance(file, ShortImport):
        table = file.import_table
        thunk = Thunk(table.name[0], file.header.OrdinalOrHint)
        return [(file.symbol, file.import_type, Import(file.libraries[0], thunk))]
    if binary.format != Format.PE:
        raise LinkError(f"a PE image cannot import from {binary.name} ({binary.format})")
    path = binary.source.path
    if not (name := os.path.basename(path) if path else binary.soname):
        raise LinkError(f"{binary.name} has no name to be loaded by: link it with soname=")
    return [
        (each.name, each.type, Import(name, Thunk(each.name))) for each in definitions_of(binary)
    ]
