"""Copy relocations: a program that needs a library's variable at a known address gives it one.

The loader copies the initial value there, and the library then uses the program's variable too.
"""

import numpy as np

from bfdpy.backends.elf import constants as elf
from bfdpy.codec.arrays import Array
from bfdpy.link.job import Job
from bfdpy.link.outputs.elf.libraries import Libraries, Source
from bfdpy.link.tables import IMPORTED, Relocations
from bfdpy.model.kinds import Binding, SectionKind, SymbolKind

_LARGEST_ALIGNMENT = 1 << 16
_LARGEST_SIZE = 1 << 40


def may_stand_in(source: Source, kind: SymbolKind) -> bool:
    """Whether a copy or stub can take its place. A protected symbol's library would not see it."""
    has_extent = kind == SymbolKind.FUNCTION or 0 < source.record["st_size"] < _LARGEST_SIZE
    return bool(has_extent and source.record["st_other"] & 3 == elf.STV_DEFAULT)


def add_copies(job: Job, libraries: Libraries, ids: Array) -> tuple[Relocations, list[int]]:
    """The relocations for the loader, and the symbols that the program now defines."""
    symbols, copied, defined = job.symbols, [], []
    for id in ids.tolist():
        if symbols.section[id] != IMPORTED:  # It is an alias of an earlier one.
            continue
        source = libraries.sources[id]
        names = _names_at(job, libraries, source)
        largest = max(names, key=lambda each: (symbols.size[each], each == id))
        symbols.section[names] = _add_room(job, source, int(symbols.size[largest]))
        symbols.binding[names] = Binding.GLOBAL
        copied.append(largest)
        defined += names
    columns = {"section": symbols.section[copied], "symbol": copied}
    return Relocations(len(copied), howto=job.arch.howto_index["copy"], **columns), defined


def _names_at(job: Job, libraries: Libraries, source: Source) -> list[int]:
    """The library may use the variable by another name, as glibc does `environ`."""
    library, record, symbols = source.library, source.record, job.symbols
    records, ids = library.symbols.records, []
    is_same = (records["st_value"] == record["st_value"]) & (
        records["st_shndx"] == record["st_shndx"]
    )
    for row in (is_same & (records["st_info"] & 0xF != elf.STT_TLS)).nonzero()[0].tolist():
        name, size = library.symbols.name[row], Source(library, row).size
        if library.rows.get(name) == row and name not in job.globals:
            cells = {"section": IMPORTED, "size": size, "kind": library.symbols.kind[row]}
            job.globals[name] = int(symbols.append(name=name, **cells)[0])
            libraries.sources[job.globals[name]] = Source(library, row)
        for spelling in (name, f"{name}@{library.symbols.version[row]}"):
            if libraries.sources.get(job.globals.get(spelling, -1)) == (library, row):
                ids.append(job.globals[spelling])
    return ids


def _add_room(job: Job, source: Source, size: int) -> int:
    """As aligned as the original may need to be, and read-only in the end if that is."""
    opened, address = source.library.file.opened, int(source.record["st_value"])
    alignment = min(address & -address or _LARGEST_ALIGNMENT, _LARGEST_ALIGNMENT)
    if opened.has_sound_sections and source.record["st_shndx"] < len(opened.sections):
        stated = int(opened.sections["sh_addralign"][source.record["st_shndx"]])
        alignment = min(alignment, stated & -stated or 1)
    segments = opened.segments
    is_around = np.uint64(address) - segments["p_vaddr"] < segments["p_memsz"]
    if (is_around & (segments["p_flags"] & elf.PF_W == 0)).any():  # PT_GNU_RELRO counts too.
        return job.add_section(".data.rel.ro", SectionKind.DATA, size, alignment=alignment)
    return job.add_section(".bss", SectionKind.BSS, size, alignment=alignment)
