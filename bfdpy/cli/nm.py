"""Symbols, as llvm-nm prints them."""

import argparse
import platform
import sys

import bfdpy
from bfdpy.cli.inputs import add_inputs, opened
from bfdpy.cli.output import Failures, escaped, note, progress
from bfdpy.model.document import Document

_FILTERS = {
    ("-g", "--extern-only"): "only external symbols",
    ("-u", "--undefined-only"): "only undefined symbols",
    ("-U", "--defined-only"): "only defined symbols",
    ("-D", "--dynamic"): "the loader's symbols",
    ("-a", "--debug-syms"): "also debug, section and file symbols",
    ("-C", "--demangle"): "demangle names",
    ("-S", "--print-size"): "also sizes",
}
_ORDERS = {
    ("-n", "--numeric-sort"): ("address", "sort by address"),
    ("-p", "--no-sort"): (None, "keep the file's order"),
}
_KEYWORDS = [long.lstrip("-").replace("-", "_") for _, long in _FILTERS]
_LINES_PER_WRITE = 4096
# Compilers put these two in names. Terminals ignore them, and scripts need them as they are.
_INERT = "\x01\x7f"
_PLAIN = bytes(range(ord(" "), ord("~") + 1)) + _INERT.encode()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser, json=False)
    for flags, text in _FILTERS.items():
        parser.add_argument(*flags, action="store_true", help=text)
    for flags, (order, text) in _ORDERS.items():
        parser.add_argument(*flags, dest="sort", action="store_const", const=order, help=text)
    parser.set_defaults(sort="name")


def run(options: argparse.Namespace, failures: Failures) -> None:
    for path in progress(options.files, "file"):
        with failures.caught(path), opened(path) as document:
            if isinstance(document, bfdpy.Universal):
                _show_slices(options, failures, document)
            else:
                _show(options, failures, document, path if len(options.files) > 1 else "")


def _show_slices(options: argparse.Namespace, failures: Failures, file: bfdpy.Universal) -> None:
    """By default only this machine's slice, if there is one."""
    host = platform.machine()
    arch = options.arch or (host if host in file.slices.names() else "all")
    chosen = list(file.slices) if arch == "all" else [file.slices[arch]]
    for part in chosen:
        suffix = f" (for architecture {part.name})" if len(chosen) > 1 else ""
        heading = file.name + suffix if arch == "all" else ""
        with failures.caught(file.name):
            _show(options, failures, part.document, heading, (f"{file.name}(", f"){suffix}"))


def _show(
    options: argparse.Namespace,
    failures: Failures,
    document: Document | None,
    heading: str,
    around_members: tuple[str, str] = ("", ""),
) -> None:
    if isinstance(document, bfdpy.Binary):
        _show_binary(options, document, heading)
    elif isinstance(document, bfdpy.Archive):
        for member in progress(document.members, "member"):
            with failures.caught(document.name):
                if member.binary:
                    _show_binary(options, member.binary, member.name.join(around_members))


def _show_binary(options: argparse.Namespace, binary: bfdpy.Binary, heading: str) -> None:
    lines = bfdpy.nm(binary, sort=options.sort, **{key: vars(options)[key] for key in _KEYWORDS})
    if heading:
        print(f"\n{escaped(heading)}:")
    if not (lines or (binary.dynamic_symbols if options.dynamic else binary.symbols)):
        note(f"{binary.name}: no symbols")
    inert = "" if sys.stdout.isatty() else _INERT
    for start in range(0, len(lines), _LINES_PER_WRITE):
        block = lines[start : start + _LINES_PER_WRITE]
        whole = "".join(block)
        if not (inert and whole.isascii()) or whole.encode().translate(None, _PLAIN):
            block = [escaped(line, inert) for line in block]
        print("\n".join(block))
