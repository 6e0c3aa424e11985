"""The entries of .dynamic: gABI chapter 5, "Dynamic Section"."""

import os
from collections.abc import Iterator

from bfdpy.backends.elf import constants as elf
from bfdpy.codec.strings import StringTableBuilder
from bfdpy.link.job import Job
from bfdpy.link.outputs.elf.boundaries import Boundaries
from bfdpy.link.outputs.elf.loader_sections import LoaderSections
from bfdpy.link.tables import IMPORTED
from bfdpy.model import checks

Entry = tuple[int, int]

_ARRAYS = {
    ".preinit_array": (elf.DT_PREINIT_ARRAY, elf.DT_PREINIT_ARRAYSZ),
    ".init_array": (elf.DT_INIT_ARRAY, elf.DT_INIT_ARRAYSZ),
    ".fini_array": (elf.DT_FINI_ARRAY, elf.DT_FINI_ARRAYSZ),
}


def name_entries(job: Job, needed: list[str], strings: StringTableBuilder) -> list[Entry]:
    options = job.options
    names = [(elf.DT_NEEDED, name) for name in needed]
    if options.soname:
        names.append((elf.DT_SONAME, options.soname))
    if options.rpaths:
        paths = ":".join(dict.fromkeys(map(os.fspath, options.rpaths)))
        names.append((elf.DT_RPATH if options.rpaths_inherited else elf.DT_RUNPATH, paths))
    return [(tag, strings.add(checks.name(name))) for tag, name in names]


def start_up_entries(job: Job, boundaries: Boundaries) -> Iterator[Entry]:
    for tag, name in ((elf.DT_INIT, job.options.init), (elf.DT_FINI, job.options.fini)):
        if job.is_defined(name) and job.symbols.section[job.globals[name]] != IMPORTED:
            yield tag, job.address_of(job.globals[name])
    for name, (address_tag, size_tag) in _ARRAYS.items():
        start, end = boundaries.edge(name, is_end=False), boundaries.edge(name, is_end=True)
        if start and end and end[0] > start[0]:
            yield from ((address_tag, start[0]), (size_tag, end[0] - start[0]))


def table_entries(tables: LoaderSections) -> Iterator[Entry]:
    size, entry_size, count = tables.size, tables.entry_size, tables.sh_info.get
    described: dict[str, tuple[int, dict[int, int]]] = {
        ".hash": (elf.DT_HASH, {}),
        ".gnu.hash": (elf.DT_GNU_HASH, {}),
        ".dynstr": (elf.DT_STRTAB, {elf.DT_STRSZ: size(".dynstr")}),
        ".dynsym": (elf.DT_SYMTAB, {elf.DT_SYMENT: entry_size(".dynsym")}),
        ".rela.dyn": (
            elf.DT_RELA,
            {elf.DT_RELASZ: size(".rela.dyn"), elf.DT_RELAENT: entry_size(".rela.dyn")},
        ),
        ".rela.plt": (
            elf.DT_JMPREL,
            {elf.DT_PLTRELSZ: size(".rela.plt"), elf.DT_PLTREL: elf.DT_RELA},
        ),
        ".gnu.version": (elf.DT_VERSYM, {}),
        ".gnu.version_d": (elf.DT_VERDEF, {elf.DT_VERDEFNUM: count(".gnu.version_d", 0)}),
        ".gnu.version_r": (elf.DT_VERNEED, {elf.DT_VERNEEDNUM: count(".gnu.version_r", 0)}),
    }
    for name, (tag, details) in described.items():
        if size(name):
            yield tag, tables.address(name)
            yield from details.items()


def flag_entries(job: Job, flags: int) -> Iterator[Entry]:
    """`flags` has the bits of DT_FLAGS that the relocations call for."""
    options, is_library = job.options, job.options.kind == "library"
    is_symbolic = options.symbolic == "all" and not options.dynamic_lists
    flags |= elf.DF_SYMBOLIC * (is_library and is_symbolic and not options.dynamic_symbols)
    flags |= elf.DF_BIND_NOW * options.bind_now
    more = sum(elf.LOADER_FLAGS[name] for name in set(options.loader_flags))
    more |= elf.DF_1_NOW * options.bind_now | elf.DF_1_PIE * bool(options.pie and not is_library)
    if not is_library:
        yield elf.DT_DEBUG, 0
    if flags & elf.DF_TEXTREL:
        yield elf.DT_TEXTREL, 0
    yield from (entry for entry in ((elf.DT_FLAGS, flags), (elf.DT_FLAGS_1, more)) if entry[1])
