"""The shared libraries among the inputs: what they offer, and which of them the image needs."""

import os
from itertools import compress
from typing import NamedTuple

import numpy as np

from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf.file import ElfFile
from bfdpy.errors import LinkError
from bfdpy.link.files import reopened
from bfdpy.link.job import Job, Library
from bfdpy.link.outputs.elf.symtab import are_hidden
from bfdpy.link.tables import IMPORTED
from bfdpy.model.demangle import demangle
from bfdpy.model.kinds import UNDEFINED, Binding, SymbolKind, Visibility


class SharedLibrary:
    def __init__(self, file: ElfFile, name: str) -> None:
        self.file, self.name = file, name
        self.symbols = symbols = file.dynamic_symbol_table
        self.is_optional = True
        """Whether every mention of it was as-needed."""
        records, versyms, names = symbols.records, symbols.array("versym"), symbols.name
        binding, is_defined = records["st_info"] >> 4, records["st_shndx"] != elf.SHN_UNDEF
        is_offered = is_defined & (binding != elf.STB_LOCAL) & (versyms != elf.VER_NDX_LOCAL)
        defaults = (is_offered & (versyms & elf.VERSYM_HIDDEN == 0)).nonzero()[0].tolist()
        self.rows = {names[row]: row for row in defaults}
        """Its definitions, as NAME for the default version and as NAME@VERSION for every one."""
        for row in (is_offered & (versyms > elf.VER_NDX_GLOBAL)).nonzero()[0].tolist():
            self.rows[f"{names[row]}@{symbols.version[row]}"] = row
        is_wanted = ~is_defined & (binding == elf.STB_GLOBAL) & (versyms <= elf.VER_NDX_GLOBAL)
        self.wanted = list(compress(names, is_wanted.tolist()))
        """What it cannot do without. A reference with a version already has its library."""


class Source(NamedTuple):
    """Where an imported symbol is defined."""

    library: SharedLibrary
    row: int

    @property
    def record(self) -> np.void:
        record: np.void = self.library.symbols.records[self.row]
        return record

    @property
    def size(self) -> int:
        """As the linker's signed columns hold it."""
        return int(self.record["st_size"].astype(np.int64))


class Libraries:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.by_name: dict[str, SharedLibrary] = {}
        self.needed: list[SharedLibrary] = []
        self.sources: dict[int, Source] = {}
        """By symbol."""

    def open(self, library: Library) -> SharedLibrary:
        binary, input = library
        if not isinstance(binary.native, ElfFile) or binary.kind != "library":
            raise LinkError(
                f"{binary.name} is not an object or an ELF library ({binary.format} {binary.kind});"
                " to use its addresses as they are, pass it as `symbols`"
            )
        if input.static:
            raise LinkError(f"{binary.name} is a shared library, but is named after -static")
        name = binary.soname or (os.path.basename(binary.name) if input.search else binary.name)
        if not binary.soname and not binary.source.path:
            raise LinkError(f"{name} has neither a soname nor a path for the loader to find it by")
        if name not in self.by_name:
            self.by_name[name] = SharedLibrary(_as_saved(library), name)
        self.by_name[name].is_optional &= input.as_needed
        return self.by_name[name]

    def bind(self) -> None:
        """Decide which libraries are needed, and import from those alone."""
        job, symbols = self.job, self.job.symbols
        ids = job.global_ids()
        ids = ids[(symbols.section[ids] == UNDEFINED) | (symbols.section[ids] == IMPORTED)]
        symbols.section[ids] = UNDEFINED
        ids = ids[symbols.visibility[ids] == Visibility.DEFAULT]
        self._choose(set(symbols.name[ids[symbols.binding[ids] != Binding.WEAK]].tolist()))
        for id, name in zip(ids.tolist(), symbols.name[ids].tolist(), strict=True):
            if library := next((each for each in self.needed if name in each.rows), None):
                self.sources[id] = source = Source(library, library.rows[name])
                kind = library.symbols.kind[source.row]
                symbols.kind[id] = SymbolKind.FUNCTION if kind == SymbolKind.IFUNC else kind
                symbols.section[id], symbols.size[id] = IMPORTED, source.size

    def _choose(self, missing: set[str]) -> None:
        """An optional library also stays for the sake of another that forgot to name it."""
        chosen = [each for each in self.by_name.values() if not each.is_optional]
        chosen += (each for each in self._providers(missing) if each.is_optional)
        for library in chosen:  # The list grows.
            implied = {name for each in chosen for name in (each.name, *each.file.libraries)}
            missing = {name for name in library.wanted if not self._is_own(name)}
            chosen += [each for each in self._providers(missing) if each.name not in implied]
        self.needed = [each for each in self.by_name.values() if each in chosen]

    def _providers(self, names: set[str]) -> list[SharedLibrary]:
        """Each library that is the first to offer one of the names."""
        providers = []
        for library in self.by_name.values():
            if offered := names & library.rows.keys():
                providers.append(library)
                names = names - offered
        return providers

    def _is_own(self, name: str) -> bool:
        return self.job.is_defined(name) and not are_hidden(self.job, self.job.globals[name])

    def mentioned(self) -> set[str]:
        """What a library would take from the program, if the program had it."""
        return {name for library in self.by_name.values() for name in library.symbols.name}

    def report_undefined(self) -> None:
        """Nothing can be said of a library that needs one which is not among the inputs."""
        for library in self.needed:
            if not self.by_name.keys() >= set(library.file.libraries):
                continue
            for name in library.wanted:
                if name not in self.job.imports and not self._is_own(name):
                    problem = "hidden" if self.job.is_defined(name) else "undefined"
                    self.job.errors.append(
                        f"{problem} symbol: {demangle(name)}\n  referenced by {library.name}"
                    )


def _as_saved(library: Library) -> ElfFile:
    file = (reopened(library.binary) if library.binary.edited else library.binary).native
    assert isinstance(file, ElfFile)
    return file
