"""bfdpy, walking items."""

import bfdpy


def symbol_tables(path):
    for binary in bfdpy.open(path).binaries():
        yield binary.symbols
        if binary.format == "elf":  # Elsewhere, the other libraries have no such table to list.
            yield binary.dynamic_symbols


def sections(path):
    return [(s.name, s.address, s.size) for b in bfdpy.open(path).binaries() for s in b.sections]


def symbols(path):
    return [(symbol.name, symbol.address) for table in symbol_tables(path) for symbol in table]


def linkage(path):
    binaries = bfdpy.open(path).binaries()
    return [item.name for b in binaries for table in (b.imports, b.exports) for item in table]


def fixups(path):
    return [fixup.address for binary in bfdpy.open(path).binaries() for fixup in binary.fixups]


JOBS = {
    (format, job.__name__): job
    for format in ("elf", "pe", "macho")
    for job in (sections, symbols, linkage, fixups)
}
