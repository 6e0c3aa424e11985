"""Everything that holds a section's or a symbol's index, and so has to follow a renumbering.

| holder                                  | holds             | renumbered in          |
|-----------------------------------------|-------------------|------------------------|
| `e_shstrndx`, `sh_link`, some `sh_info` | sections          | section_tables         |
| `st_shndx`, SHT_SYMTAB_SHNDX            | sections          | symbols                |
| groups                                  | sections, symbols | groups                 |
| REL, RELA and CREL sections             | symbols           | relocations            |
| SHT_LLVM_ADDRSIG                        | symbols           | section_tables         |
| fixups, versions, hash tables           | dynamic symbols   | write_dynamic          |

Any other section that links to a symbol table may hold indices too, so it stops them changing.
"""

from collections.abc import Iterator, Set
from typing import TYPE_CHECKING

import numpy as np

from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf import schemas
from bfdpy.backends.elf.fixups import PLAIN_FORMS
from bfdpy.backends.elf.headers import Headers
from bfdpy.codec.arrays import Array
from bfdpy.errors import UnsupportedError
from bfdpy.model.kinds import ELSEWHERE

if TYPE_CHECKING:
    from bfdpy.backends.elf.file import ElfFile

_SERVE_THE_SYMBOLS = (elf.SHT_SYMTAB_SHNDX, elf.SHT_LLVM_ADDRSIG)
# The call graph names its symbols through relocations.
_KNOWN_HOLDERS = (
    *elf.RELOCATION_SECTIONS,
    *_SERVE_THE_SYMBOLS,
    elf.SHT_GROUP,
    elf.SHT_LLVM_CALL_GRAPH_PROFILE,
)
_CODE_TAGS = (elf.DT_INIT, elf.DT_FINI, elf.DT_INIT_ARRAY, elf.DT_FINI_ARRAY, elf.DT_PLTGOT)


def extended_indices(opened: Headers, symbol_section: int, count: int) -> Array:
    """Each symbol's entry in SHT_SYMTAB_SHNDX."""
    indices = np.full(count, ELSEWHERE)
    if opened.has_sound_sections:
        rows = opened.sections
        serves = (rows["sh_type"] == elf.SHT_SYMTAB_SHNDX) & (rows["sh_link"] == symbol_section)
        for id in serves.nonzero()[0][:1].tolist():
            found = opened.section_rows(id, schemas.word(*opened.shape))["value"][:count]
            indices[: len(found)] = found
    return indices


def companions(file: "ElfFile", id: int) -> Iterator[int]:
    sections = file.section_table
    types, flags = sections.values("sh_type"), sections.values("sh_flags")
    yield from (other for other in sections.where("described", id) if not sections.is_loaded(other))
    for other in sections.where("sh_link", id):
        follows = flags[other] & elf.SHF_LINK_ORDER and not sections.is_loaded(other)
        if follows or types[other] in _SERVE_THE_SYMBOLS:
            yield other
    if types[id] == elf.SHT_SYMTAB:
        names = sections.values("sh_link")[id]
        is_private = names != sections.names_section and len(sections.where("sh_link", names)) == 1
        if is_private and sections.is_listed(names) and not sections.is_loaded(names):
            yield names


def section_user(file: "ElfFile", id: int, leaving: Set[int]) -> str | None:
    sections = file.section_table
    if id == sections.names_section:
        return "the file header"
    is_symbol_table = sections.values("sh_type")[id] == elf.SHT_SYMTAB
    for other in (*sections.where("sh_link", id), *sections.where("described", id)):
        # A static program's IFUNC relocations link to the symbol table, but use no symbol.
        if other not in leaving and not (is_symbol_table and sections.is_loaded(other)):
            return f"section {sections.name[other]!r}"
    if sections.values("sh_type")[id] == elf.SHT_SYMTAB_SHNDX:
        return None if sections.values("sh_link")[id] in leaving else "the symbol table"
    if sections.is_loaded(id):
        return _loader_use(file, id)
    for header in file.program_headers:
        if header.p_filesz and header.p_offset == sections.file_offset[id] != 0:
            return f"the program header of type {header.p_type:#x}"
    return None


def _loader_use(file: "ElfFile", id: int) -> str | None:
    sections, symbols, fixups = file.section_table, file.dynamic_symbol_table, file.fixup_table
    start, size = sections.address[id], sections.size[id]
    if sections.is_table(id):
        return "the loader"
    for symbol in symbols.where("section", id):
        return f"dynamic symbol {symbols.name[symbol]!r}"
    if file.notes.area_of(id):
        return None
    if 0 <= (file.entry or -1) - start < size:
        return "the entry point"
    for tag in _CODE_TAGS:
        if 0 <= int(file.dynamic.get(tag) or -1) - start < size:
            return "the dynamic section"
    for header in file.program_headers:
        if header.p_type != elf.PT_LOAD and 0 <= start - header.p_vaddr < header.p_memsz:
            return f"the program header of type {header.p_type:#x}"
    is_relative = fixups.array("howto") == file.arch.howto_index["relative"]
    for addresses in (fixups.array("address"), fixups.array("addend")[is_relative]):
        if (addresses.astype(np.uint64) - np.uint64(start) < size).any():
            return "a fixup"
    return None


def opaque_symbol_holder(file: "ElfFile", leaving: Set[int] = frozenset()) -> str | None:
    sections = file.section_table
    for id in file.symbol_table.opaque_holders:
        if sections.is_listed(id) and id not in leaving:
            return f"section {sections.name[id]!r}, whose format is unknown,"
    return None


def find_opaque_holders(opened: Headers) -> list[int]:
    rows, table = opened.sections, opened.first_section(elf.SHT_SYMTAB)
    holds = (rows["sh_link"] == table) & ~np.isin(rows["sh_type"], _KNOWN_HOLDERS)
    return holds.nonzero()[0].tolist() if table else []


def check_symbols_may_move(file: "ElfFile") -> None:
    if holder := opaque_symbol_holder(file):
        raise UnsupportedError(f"cannot renumber the symbols: {holder} may hold their indices")


def check_dynamic_symbols_may_move(file: "ElfFile") -> None:
    if elf.DT_SYMTAB not in file.opened.tags:
        raise UnsupportedError(f"{file.source.name} has no dynamic symbol table")
    if file.opened.header.e_machine == elf.EM_MIPS:
        raise UnsupportedError("cannot renumber the dynamic symbols: the MIPS GOT follows them")
    for stream in file.fixup_table.streams:
        if stream.form not in (*PLAIN_FORMS, elf.SHT_RELR):
            raise UnsupportedError("cannot renumber the dynamic symbols: packed fixups name them")
