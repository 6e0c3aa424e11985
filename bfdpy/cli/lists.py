"""The commands that list a collection."""

import argparse
from functools import partial
from typing import Any

import bfdpy
from bfdpy.cli.inputs import Facts, add_inputs, print_json, rows, show_each
from bfdpy.cli.output import Failures, print_table
from bfdpy.model.parts import Parts
from bfdpy.report.listing import Listing, listing

# Names can be very long, so they come last.
_COLUMNS = {
    "sections": "name kind address size alignment file_offset file_size flags",
    "segments": "name permissions address size load_address alignment file_offset file_size",
    "symbols": "address size extent binding kind visibility is_defined section version name",
    "relocations": "section offset address kind type addend subtrahend symbol",
    "fixups": "address kind type addend symbol",
    "imports": "library ordinal version weak is_delayed address name",
    "exports": "address ordinal version weak forward name",
}
_COLLECTIONS = {"relocs": ("relocations", "fixups")}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser)
    command = parser.get_default("command")
    parser.set_defaults(demangle=False, dynamic=False)
    if command not in ("sections", "segments"):
        parser.add_argument("-C", "--demangle", action="store_true", help="demangle names")
    if command == "symbols":
        parser.add_argument("-D", "--dynamic", action="store_true", help="the loader's symbols")


def run(options: argparse.Namespace, failures: Failures) -> None:
    show_each(options, failures, partial(_describe, options), _render)


def _describe(options: argparse.Namespace, binary: bfdpy.Binary) -> Facts:
    names = _COLLECTIONS.get(options.command, (options.command,))
    found = {name: _listing(options, binary, name) for name in names}
    return {name: rows(columns) for name, columns in found.items()} if options.json else found


def _listing(options: argparse.Namespace, binary: bfdpy.Binary, name: str) -> Listing:
    collection = binary.dynamic_symbols if options.dynamic else getattr(binary, name)
    columns = listing(collection, _COLUMNS[name].split())
    if name == "segments":
        columns["sections"] = [
            [each.name for each in segment.sections] for segment in binary.segments
        ]
    if name == "exports":
        columns["address"] = [export.address for export in binary.exports]
    if options.demangle:
        last = next(reversed(columns))
        columns[last] = [each and bfdpy.demangle(each) for each in columns[last]]
    return columns


def _render(facts: Facts) -> None:
    for name in _COLUMNS:
        if name in facts and facts[name]["address"]:
            print_table(facts[name])


def print_parts(file: str, parts: Parts[Any], as_json: bool) -> None:
    """An archive's members, or a universal file's slices."""
    columns: Listing = {"size": [part.size for part in parts], "name": parts.names()}
    if as_json:
        print_json(iter([{"file": file, f"{parts.noun}s": rows(columns)}]))
    else:
        print_table(columns)
