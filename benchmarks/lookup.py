"""Time two short jobs against LIEF: finding one name in a library, and a whole script.

A lookup covers opening the file. It asks for the name in the middle of the table, and both
libraries must give the same address.
"""

import argparse
import sys
from functools import partial
from pathlib import Path

import lief

import bfdpy
from benchmarks import corpus
from benchmarks.measure import (
    best_time,
    milliseconds,
    print_setting,
    print_table,
    process_cost,
    ratio,
)
from benchmarks.readers.with_lief import parse

_WITH_BFDPY = """
import sys, bfdpy
print(*[one.name for one in bfdpy.open(sys.argv[1]).exports])
"""
_WITH_LIEF = """
import sys, lief
config = lief.ELF.ParserConfig()
for option in dir(config):
    if option.startswith("parse_"):
        setattr(config, option, option == "parse_dyn_symbols")
file = lief.ELF.parse(sys.argv[1], config)
print(*[one.name for one in file.exported_symbols])
"""
SCRIPTS = [_WITH_BFDPY, _WITH_LIEF]


def _pe_export(path: str, name: str) -> int:
    image = parse(lief.PE, path, "exports")
    return image.imagebase + image.get_export().find_entry(name).address


def _macho_symbol(path: str, name: str, *wanted: str) -> int:
    slices = parse(lief.MachO, path, *wanted)
    return slices.at(0).get_symbol(name).value


def _elf_export(path: str, name: str) -> int:
    return parse(lief.ELF, path, "dyn_symbols").get_dynamic_symbol(name).value


def _elf_symbol(path: str, name: str) -> int:
    return parse(lief.ELF, path, "symtab_symbols").get_symtab_symbol(name).value


WITH_LIEF = {
    ("elf", "exports"): _elf_export,
    ("elf", "symbols"): _elf_symbol,
    ("pe", "exports"): _pe_export,
    ("macho", "exports"): lambda path, name: _macho_symbol(path, name, "dyld_exports"),
    ("macho", "symbols"): _macho_symbol,
}


def with_bfdpy(path: Path, table: str, name: str) -> int:
    return getattr(bfdpy.open_binary(path), table)[name].address


def lookup_rows(path: Path, format: str) -> list[list[str]]:
    binary, rows = bfdpy.open_binary(path), []
    for table in ("exports", "symbols"):
        items = getattr(binary, table)
        later = items[len(items) // 2 :]
        names = (each.name for each in later if each.name and each.address)
        name = next((name for name in names if len(items.all(name)) == 1), None)
        if name is None or (format, table) not in WITH_LIEF:
            continue
        ours = partial(with_bfdpy, path, table, name)
        theirs = partial(WITH_LIEF[format, table], str(path), name)
        if ours() != theirs():
            sys.exit(f"{path}: the addresses of {name} differ")
        times = best_time(ours), best_time(theirs)
        job = f"{len(items):,} {table}"
        rows.append(
            [corpus.label(path), job, *map(milliseconds, times), ratio(times[1] / times[0])]
        )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    corpus.add_arguments(parser)
    parser.add_argument("--script", type=Path, help="the ELF library for the script, such as libc")
    options = parser.parse_args()
    paths = corpus.selected(options)
    print_setting("lief")
    rows = [
        row
        for format in ("elf", "macho", "pe")
        for path in corpus.median_and_largest_library(paths, format)
        for row in lookup_rows(path, format)
    ]
    print_table(["one name in", "among", "bfdpy, ms", "LIEF, ms", "speed-up"], rows)
    if options.script:
        ours, theirs = (process_cost([sys.executable, "-c", s, options.script]) for s in SCRIPTS)
        # A thread of numpy's spins idly after its import, so CPU time exceeds the wait.
        cells = (f"{milliseconds(cost.wall)} ms elapsed; CPU {cost}" for cost in (ours, theirs))
        row = [corpus.label(options.script), *cells, ratio(theirs.wall / ours.wall)]
        print_table(["import, open and list the exports of", "bfdpy", "LIEF", "speed-up"], [row])


if __name__ == "__main__":
    main()
