"""pyelftools, pefile and macholib. pefile reads no symbols, and macholib no fixups."""

import pefile
from elftools.elf.elffile import ELFFile
from elftools.elf.relocation import RelocationSection, RelrRelocationSection
from macholib.mach_o import LC_SEGMENT, LC_SEGMENT_64
from macholib.MachO import MachO
from macholib.SymbolTable import SymbolTable


def _elf(job):
    def run(path):
        with open(path, "rb") as stream:
            return job(list(ELFFile(stream).iter_sections()))

    return run


def _elf_symbols(sections, *types):
    tables = (section for section in sections if section["sh_type"] in types)
    return (symbol for table in tables for symbol in table.iter_symbols())


@_elf
def elf_sections(sections):
    return [(section.name, section["sh_addr"], section["sh_size"]) for section in sections]


@_elf
def elf_symbols(sections):
    return [(s.name, s["st_value"]) for s in _elf_symbols(sections, "SHT_SYMTAB", "SHT_DYNSYM")]


@_elf
def elf_linkage(sections):
    return [symbol.name for symbol in _elf_symbols(sections, "SHT_DYNSYM")]


@_elf
def elf_fixups(sections):
    tables = (s for s in sections if isinstance(s, RelocationSection | RelrRelocationSection))
    return [relocation["r_offset"] for table in tables for relocation in table.iter_relocations()]


def _pe(path, *directories):
    image = pefile.PE(path, fast_load=True, max_symbol_exports=1 << 16)
    if directories:
        numbers = [pefile.DIRECTORY_ENTRY[f"IMAGE_DIRECTORY_ENTRY_{name}"] for name in directories]
        image.parse_data_directories(numbers)
    return image  # Not closed: pefile would run the garbage collector, on the clock.


def pe_sections(path):
    return [(s.Name, s.VirtualAddress, s.Misc_VirtualSize) for s in _pe(path).sections]


def pe_linkage(path):
    found = vars(_pe(path, "IMPORT", "DELAY_IMPORT", "EXPORT"))
    libraries = found.get("DIRECTORY_ENTRY_IMPORT", []) + found.get(
        "DIRECTORY_ENTRY_DELAY_IMPORT", []
    )
    exports = found["DIRECTORY_ENTRY_EXPORT"].symbols if "DIRECTORY_ENTRY_EXPORT" in found else []
    return [
        item.name for table in [*(each.imports for each in libraries), exports] for item in table
    ]


def pe_fixups(path):
    blocks = getattr(_pe(path, "BASERELOC"), "DIRECTORY_ENTRY_BASERELOC", [])
    return [entry.rva for block in blocks for entry in block.entries]


def macho_sections(path):
    return [
        (section.sectname, section.addr, section.size)
        for header in MachO(path).headers
        for command, _, sections in header.commands
        if command.cmd in (LC_SEGMENT, LC_SEGMENT_64)
        for section in sections
    ]


def _macho_tables(path):
    file = MachO(path)
    return [SymbolTable(file, header) for header in file.headers]


def macho_symbols(path):
    return [(name, row.n_value) for table in _macho_tables(path) for row, name in table.nlists]


def macho_linkage(path):
    return [name for each in _macho_tables(path) for _, name in each.undefsyms + each.extdefsyms]


JOBS = {
    ("elf", "sections"): elf_sections,
    ("elf", "symbols"): elf_symbols,
    ("elf", "linkage"): elf_linkage,
    ("elf", "fixups"): elf_fixups,
    ("pe", "sections"): pe_sections,
    ("pe", "linkage"): pe_linkage,
    ("pe", "fixups"): pe_fixups,
    ("macho", "sections"): macho_sections,
    ("macho", "symbols"): macho_symbols,
    ("macho", "linkage"): macho_linkage,
}
