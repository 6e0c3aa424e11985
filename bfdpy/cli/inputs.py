"""The arguments that commands share, and the walk over the binaries that they name."""

import argparse
import sys
from collections.abc import Callable, Iterator
from typing import Any

import bfdpy
from bfdpy.cli.output import Failures, escaped, progress, styled
from bfdpy.model import checks
from bfdpy.model.document import Document
from bfdpy.model.parts import Part

Facts = dict[str, Any]


class Streamed(Facts):
    """Facts of which some are iterators, for `print_json`."""


def number(text: str) -> int:
    """Decimal, or hexadecimal after 0x."""
    return checks.unsigned(int(text, 0))


def add_file(parser: argparse.ArgumentParser, *names: str, **options: Any) -> None:
    """An argument that a shell completes with paths. `completion.py` goes by the metavar."""
    parser.add_argument(*names, metavar="FILE", **options)


def add_inputs(parser: argparse.ArgumentParser, json: bool = True) -> None:
    add_file(parser, "files", nargs="+", help="binaries, archives or universal files; - is stdin")
    parser.add_argument("--arch", help="only this CPU of a universal file, as arm64 or x86_64")
    if json:
        add_json(parser)


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def opened(path: str) -> bfdpy.Binary | bfdpy.Archive | bfdpy.Universal:
    return bfdpy.open(sys.stdin.buffer if path == "-" else path)


def parts(document: Document, arch: str | None = None) -> list[Part]:
    """What a container holds directly."""
    if isinstance(document, bfdpy.Universal):
        return [document.slices[arch]] if arch else list(document.slices)
    return list(document.members) if isinstance(document, bfdpy.Archive) else []


def each_document(options: argparse.Namespace, failures: Failures) -> Iterator[Document]:
    """Each file, and after a container whatever it holds. One that fails to open is reported."""

    def inside(document: Document) -> Iterator[Document]:
        yield document
        for part in progress(parts(document, options.arch), "member"):
            with failures.caught(document.name):
                if part.document is not None:
                    yield from inside(part.document)

    for path in progress(options.files, "file"):
        with failures.caught(path), opened(path) as document:
            yield from inside(document)


def each_binary(options: argparse.Namespace, failures: Failures) -> Iterator[bfdpy.Binary]:
    return (each for each in each_document(options, failures) if isinstance(each, bfdpy.Binary))


def each_described(
    options: argparse.Namespace, failures: Failures, describe: Callable[[bfdpy.Binary], Facts]
) -> Iterator[Facts]:
    for binary in each_binary(options, failures):
        with failures.caught(binary.name):
            yield {"file": binary.name, **describe(binary)}


def show_each(
    options: argparse.Namespace,
    failures: Failures,
    describe: Callable[[bfdpy.Binary], Facts],
    render: Callable[[Facts], None],
) -> None:
    """Print each binary's facts: with --json in one array, and otherwise through `render`."""
    described = each_described(options, failures, describe)
    if options.json:
        print_json(described)
        return
    gap = ""
    for facts in described:
        if options.files != [facts["file"]]:
            print(gap + styled(escaped(facts["file"]) + ":", "bold"))
            gap = "\n"
        render(facts)


def print_json(entries: Iterator[Facts]) -> None:
    """An array with one entry a line, written as they come. It is all ASCII."""
    from json import JSONEncoder

    sys.stdout.writelines(_pieces(entries, JSONEncoder(default=_plain).encode))
    print()


def _pieces(value: Any, encode: Callable[[Any], str]) -> Iterator[str]:
    """An iterator becomes an array that is never whole in memory."""
    if isinstance(value, Iterator):
        separator = "[\n"
        for each in value:
            yield separator
            yield from _pieces(each, encode)
            separator = ",\n"
        yield "[]" if separator == "[\n" else "\n]"
    elif isinstance(value, Streamed):
        for position, (key, each) in enumerate(value.items()):
            yield f"{', ' if position else '{'}{encode(key)}: "
            yield from _pieces(each, encode)
        yield "}"
    else:
        yield encode(value)


def _plain(value: Any) -> Any:
    return value.hex() if isinstance(value, bytes) else list(value)


def rows(columns: dict[str, list[Any]]) -> list[Facts]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
