"""Summarise binaries, archives and universal files."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial

import bfdpy
from bfdpy.cli.output import Failures, escaped, table
from bfdpy.model.document import Document

_FACTS: dict[str, Callable[[bfdpy.Binary], object]] = {
    "entry": lambda binary: None if binary.entry is None else hex(binary.entry),
    "build id": lambda binary: binary.build_id and binary.build_id.hex(),
    "interpreter": lambda binary: binary.interpreter,
    "soname": lambda binary: binary.soname,
    "libraries": lambda binary: ", ".join(binary.libraries),
    "rpaths": lambda binary: ", ".join(binary.rpaths),
    "segments": lambda binary: len(binary.segments),
    "symbols": lambda binary: len(binary.symbols),
    "relocations": lambda binary: len(binary.relocations),
    "imports": lambda binary: len(binary.imports),
    "exports": lambda binary: len(binary.exports),
    "fixups": lambda binary: len(binary.fixups),
}
_LABEL_WIDTH = max(map(len, _FACTS))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE")


def run(options: argparse.Namespace) -> int:
    failures = Failures()
    for path in options.files:
        failures.attempt(path, partial(_show_file, path, failures))
    return failures.status


def _show_file(path: str, failures: Failures) -> None:
    with bfdpy.open(path) as document:
        _show(document, failures)


def _show(document: Document, failures: Failures) -> None:
    name = escaped(document.name)
    if isinstance(document, bfdpy.Archive):
        print(f"{name}: {document.flavor} archive, {len(document.members)} members\n")
        for member in document.members:
            failures.attempt(document.name, partial(_show_part, member, failures))
    elif isinstance(document, bfdpy.Universal):
        print(f"{name}: universal file for {', '.join(document.slices.names())}\n")
        for part in document.slices:
            failures.attempt(document.name, partial(_show_part, part, failures))
    elif isinstance(document, bfdpy.Binary):
        _show_binary(document, failures)


def _show_part(part: bfdpy.Member | bfdpy.Slice, failures: Failures) -> None:
    if part.document is None:
        print(f"{escaped(part.source.name)}: {part.source.size} bytes in no known format\n")
    else:
        _show(part.document, failures)


def _show_binary(binary: bfdpy.Binary, failures: Failures) -> None:
    """Each table is tried by itself, so that damage to one hides no other."""
    arch = binary.arch
    machine = f"{arch.name}, {arch.bits}-bit, {arch.byteorder}-endian"
    print(f"{escaped(binary.name)}: {binary.format} {binary.kind}, {machine}")
    for label in _FACTS:
        failures.attempt(binary.name, partial(_show_fact, binary, label))
    failures.attempt(binary.name, lambda: print(*_section_lines(binary), sep="\n"))
    print()


def _show_fact(binary: bfdpy.Binary, label: str) -> None:
    if value := _FACTS[label](binary):
        print(f"  {label:{_LABEL_WIDTH}}  {escaped(value)}")


def _section_lines(binary: bfdpy.Binary) -> Iterator[str]:
    yield f"  {'sections':{_LABEL_WIDTH}}  {len(binary.sections)}"
    if rows := [(each.name, each.kind, hex(each.address), each.size) for each in binary.sections]:
        yield from table([("name", "kind", "address", "size"), *rows], indent="    ")
