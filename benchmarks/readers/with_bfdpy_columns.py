"""bfdpy, through `names()` and `columns()`: the same facts, in a list or array for each column."""

import bfdpy
from benchmarks.readers.with_bfdpy import symbol_tables


def _named(collection, *wanted):
    columns = collection.columns()
    return [collection.names(), *(columns[name] for name in wanted)]


def sections(path):
    return [_named(binary.sections, "address", "size") for binary in bfdpy.open(path).binaries()]


def symbols(path):
    return [_named(table, "address") for table in symbol_tables(path)]


def linkage(path):
    return [(b.imports.names(), b.exports.names()) for b in bfdpy.open(path).binaries()]


def fixups(path):
    return [binary.fixups.columns()["address"] for binary in bfdpy.open(path).binaries()]


JOBS = {
    (format, job.__name__): job
    for format in ("elf", "pe", "macho")
    for job in (sections, symbols, linkage, fixups)
}
