"""Section headers for an image that has none.

A file cannot have only the header of an added section: strip discards whatever no section holds.
So the loader's tables get their usual headers, and the rest of each segment is cut into plain
sections wherever a program header starts or ends.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf import hashes, schemas
from bfdpy.backends.elf.loader_tables import DYNAMIC, INTERPRETER, NOTES, LoaderTable, loader_tables
from bfdpy.codec.schema import Record, layout
from bfdpy.model.kinds import ELSEWHERE

if TYPE_CHECKING:
    from bfdpy.backends.elf.file import ElfFile

Cells = dict[str, Any]
_LARGEST_ALIGNMENT = 64

# Each table's name and type, and the table that it links to.
_TABLES = {
    INTERPRETER: (".interp", elf.SHT_PROGBITS, None),
    NOTES: (".note", elf.SHT_NOTE, None),
    DYNAMIC: (".dynamic", elf.SHT_DYNAMIC, elf.DT_STRTAB),
    elf.DT_HASH: (".hash", elf.SHT_HASH, elf.DT_SYMTAB),
    elf.DT_GNU_HASH: (".gnu.hash", elf.SHT_GNU_HASH, elf.DT_SYMTAB),
    elf.DT_SYMTAB: (".dynsym", elf.SHT_DYNSYM, elf.DT_STRTAB),
    elf.DT_STRTAB: (".dynstr", elf.SHT_STRTAB, None),
    elf.DT_VERSYM: (".gnu.version", elf.SHT_GNU_VERSYM, elf.DT_SYMTAB),
    elf.DT_VERDEF: (".gnu.version_d", elf.SHT_GNU_VERDEF, elf.DT_STRTAB),
    elf.DT_VERNEED: (".gnu.version_r", elf.SHT_GNU_VERNEED, elf.DT_STRTAB),
    elf.DT_RELA: (".rela.dyn", elf.SHT_RELA, elf.DT_SYMTAB),
    elf.DT_REL: (".rel.dyn", elf.SHT_REL, elf.DT_SYMTAB),
}
_ENTRIES = {
    DYNAMIC: schemas.dyn,
    elf.DT_SYMTAB: schemas.sym,
    elf.DT_VERSYM: schemas.half,
    elf.DT_RELA: schemas.rela,
    elf.DT_REL: schemas.rel,
}


def describe(file: "ElfFile") -> None:
    sections = file.section_table
    tables = [table for table in loader_tables(file) if table.old and table.key in _TABLES]
    ids = {table.key: sections.count + number for number, table in enumerate(tables)}
    rows = [_table_cells(file, table, ids) for table in tables]
    for load in file.program_headers.loads:
        if load.p_offset < file.source.size:
            rows += _plain_sections(file, load, tables)
    rows += _thread_local_bss(file)
    file.dynamic_symbol_table.prepare_columns()
    for cells in rows:
        id = sections.append(**cells)
        for area in file.notes.areas:
            if cells["sh_type"] == elf.SHT_NOTE and area.address == cells["address"]:
                area.section = id
    _adopt_symbols(file)


def _extent(address: int, offset: int, size: int, sh_type: int) -> Cells:
    stored = 0 if sh_type == elf.SHT_NOBITS else size
    place = {"address": address, "file_offset": offset, "size": size, "file_size": stored}
    return place | {"sh_type": sh_type}


def _table_cells(file: "ElfFile", table: LoaderTable, ids: dict[int, int]) -> Cells:
    assert table.old
    name, sh_type, linked = _TABLES[table.key]
    symbols, versions = file.dynamic_symbol_table, file.versions
    counts = {
        elf.DT_SYMTAB: symbols.count_locals(symbols.written_order()),
        elf.DT_VERDEF: len(versions.definition_records),
        elf.DT_VERNEED: len(versions.need_records),
    }
    entry = _ENTRIES[table.key](*file.shape) if table.key in _ENTRIES else None
    if table.key == elf.DT_HASH:
        entry = hashes.sysv_element(file.opened)
    return _extent(*table.old, sh_type) | {
        "name": name,
        "sh_flags": elf.SHF_ALLOC | elf.SHF_WRITE * (table.key == DYNAMIC),
        "sh_link": ids.get(linked or elf.DT_NULL, 0),
        "sh_info": counts.get(table.key, 0),
        "alignment": _alignment(table.old.address, table.alignment),
        "entry_size": layout(entry).size if entry else 0,
    }


def _alignment(address: int, most: int) -> int:
    return min(address & -address or most, most)


def _plain_sections(file: "ElfFile", load: Record, tables: list[LoaderTable]) -> Iterator[Cells]:
    opened, bias = file.opened, load.p_vaddr - load.p_offset
    taken = [(table.old.address, table.old.size) for table in tables if table.old]
    for offset, size in (
        (0, opened.header.e_ehsize),
        (opened.header.e_phoff, opened.segments.nbytes),
    ):
        if 0 <= offset - load.p_offset < load.p_filesz:
            taken.append((offset + bias, size))
    spans = [(h.p_vaddr, size) for h in file.program_headers for size in (h.p_filesz, h.p_memsz)]
    edges = {edge for start, size in (*taken, *spans) for edge in (start, start + size)}
    inside = sorted(edge for edge in edges if 0 <= edge - load.p_vaddr <= load.p_memsz)
    for start, end in pairwise(inside):
        if any(0 <= start - address < size for address, size in taken):
            continue
        is_stored = start < load.p_vaddr + load.p_filesz
        is_padding = is_stored and end - start < _LARGEST_ALIGNMENT and end in dict(taken)
        if not is_padding or any(file.read_span(start - bias, end - start, "p_offset")):
            yield _plain_cells(file, load, start, end - start, is_stored)


def _plain_cells(file: "ElfFile", load: Record, address: int, size: int, is_stored: bool) -> Cells:
    is_code, is_writable = bool(load.p_flags & elf.PF_X), bool(load.p_flags & elf.PF_W)
    name = ".text" if is_code else ".data" if is_writable else ".rodata"
    flags = elf.SHF_ALLOC | elf.SHF_EXECINSTR * is_code | elf.SHF_WRITE * is_writable
    alignment = 1
    for tls in file.program_headers.of_type(elf.PT_TLS):
        if 0 <= address - tls.p_vaddr < tls.p_filesz:
            name, flags = ".tdata", flags | elf.SHF_TLS
            alignment = _alignment(address, max(tls.p_align, 1))
    offset = load.p_offset + min(address - load.p_vaddr, load.p_filesz)
    cells = _extent(address, offset, size, elf.SHT_PROGBITS if is_stored else elf.SHT_NOBITS)
    name = f"{name if is_stored else '.bss'}.{address:x}"
    return cells | {"name": name, "sh_flags": flags, "alignment": alignment}


def _thread_local_bss(file: "ElfFile") -> Iterator[Cells]:
    for tls in file.program_headers.of_type(elf.PT_TLS):
        if tls.p_memsz > tls.p_filesz:
            address, offset = tls.p_vaddr + tls.p_filesz, tls.p_offset + tls.p_filesz
            yield _extent(address, offset, tls.p_memsz - tls.p_filesz, elf.SHT_NOBITS) | {
                "name": ".tbss",
                "sh_flags": elf.SHF_ALLOC | elf.SHF_WRITE | elf.SHF_TLS,
                "alignment": _alignment(address, max(tls.p_align, 1)),
            }


def _adopt_symbols(file: "ElfFile") -> None:
    """Their section indices are of headers that are gone."""
    sections, symbols = file.section_table, file.dynamic_symbol_table
    thread_local = [id for id in sections.ids if "tls" in sections.flags[id]]
    for id in list(symbols.where("section", ELSEWHERE)):
        address = symbols.offset[id]
        if symbols.kind[id] == "tls":
            homes = [home for home in thread_local if sections.address[home] <= address][::-1]
        else:  # A symbol such as _end lies just past its section.
            homes = sections.holding(address) or sections.holding(max(address - 1, 0))
        if homes:
            symbols.put(id, section=homes[0], offset=address - sections.address[homes[0]])
