"""LIEF, with every part of its parser that the job does not need turned off."""

from functools import cache

import lief

lief.logging.disable()


@cache
def _config(module, *wanted):
    config = module.ParserConfig()
    for option in dir(config):
        if option.startswith("parse_"):
            setattr(config, option, option.removeprefix("parse_") in wanted)
    return config


def parse(module, path, *wanted):
    return module.parse(path, _config(module, *wanted))


def _sections(binary):
    return [(section.name, section.virtual_address, section.size) for section in binary.sections]


def _symbols(binary):
    return [(symbol.name, symbol.value) for symbol in binary.symbols]


def elf_linkage(path):
    binary = parse(lief.ELF, path, "dyn_symbols")
    return [symbol.name for symbol in binary.dynamic_symbols]


def elf_fixups(path):
    binary = parse(lief.ELF, path, "dyn_symbols", "relocations")  # It needs both to give any.
    return [relocation.address for relocation in binary.relocations]


def pe_linkage(path):
    binary = parse(lief.PE, path, "imports", "exports")
    tables = [*binary.imports, *binary.delay_imports]
    if binary.has_exports:
        tables.append(binary.get_export())
    return [entry.name for table in tables for entry in table.entries]


def pe_fixups(path):
    binary = parse(lief.PE, path, "reloc")
    return [entry.address for block in binary.relocations for entry in block.entries]


def _each_slice(job, *wanted):
    def run(path):
        slices = parse(lief.MachO, path, *wanted)
        return [row for binary in slices for row in job(binary)]

    return run


def _macho_linkage(binary):
    tables = (binary.imported_symbols, binary.exported_symbols)
    return [symbol.name for table in tables for symbol in table]


def _macho_fixups(binary):
    return [fixup.address for table in (binary.relocations, binary.bindings) for fixup in table]


JOBS = {
    ("elf", "sections"): lambda path: _sections(parse(lief.ELF, path)),
    ("elf", "symbols"): lambda path: _symbols(
        parse(lief.ELF, path, "dyn_symbols", "symtab_symbols")
    ),
    ("elf", "linkage"): elf_linkage,
    ("elf", "fixups"): elf_fixups,
    ("pe", "sections"): lambda path: _sections(parse(lief.PE, path)),
    ("pe", "symbols"): lambda path: _symbols(parse(lief.PE, path)),
    ("pe", "linkage"): pe_linkage,
    ("pe", "fixups"): pe_fixups,
    ("macho", "sections"): _each_slice(_sections),
    ("macho", "symbols"): _each_slice(_symbols),
    ("macho", "linkage"): _each_slice(_macho_linkage, "dyld_exports"),
    ("macho", "fixups"): _each_slice(_macho_fixups, "dyld_bindings", "dyld_rebases"),
}
