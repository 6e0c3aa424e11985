"""Summaries of binaries, archives and universal files."""

import argparse
import shutil
import sys
import textwrap
from collections.abc import Callable
from functools import partial
from typing import Any

import bfdpy
from bfdpy.cli.inputs import Facts, add_inputs, each_document, print_json
from bfdpy.cli.output import Failures, cell, escaped, styled
from bfdpy.model.document import Document
from bfdpy.report.summary import FACTS

_COUNTED = ("segments", "symbols", "dynamic_symbols", "relocations", "imports", "exports", "fixups")
_IN_HEADING = ("file", "format", "kind", "arch", "bits", "byteorder", "flavor", "slices")
_LABEL_WIDTH = max(map(len, _COUNTED))
_INDENT = " " * (_LABEL_WIDTH + 4)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser)


def run(options: argparse.Namespace, failures: Failures) -> None:
    entries = (_describe(document, failures) for document in each_document(options, failures))
    if options.json:
        print_json(entries)
        return
    for position, facts in enumerate(entries):
        print("\n" * (position > 0) + styled(escaped(facts["file"]) + ":", "bold"), _heading(facts))
        for label, value in (facts | (facts.get("native") or {})).items():
            if value and label not in (*_IN_HEADING, "native", "members"):
                _print_fact(label, value)


def _describe(document: Document, failures: Failures) -> Facts:
    """A fact that cannot be read is None."""
    facts: Facts = {"file": document.name, "format": document.format, "size": document.source.size}
    readers: dict[str, Callable[[Any], Any]] = {}
    if isinstance(document, bfdpy.Archive):
        readers = {
            "flavor": lambda archive: archive.flavor,
            "members": lambda archive: len(archive.members),
            "other_members": _other_members,
        }
    elif isinstance(document, bfdpy.Universal):
        readers = {"slices": lambda universal: universal.slices.names()}
    elif isinstance(document, bfdpy.Binary):
        readers = FACTS | {"sections": lambda binary: binary.sections.names()}
        readers |= {name: partial(_count, name) for name in _COUNTED}
    for label, read in readers.items():
        facts[label] = None
        with failures.caught(document.name):
            facts[label] = read(document)
    return facts


def _count(collection: str, binary: bfdpy.Binary) -> int:
    return len(getattr(binary, collection))


def _other_members(archive: bfdpy.Archive) -> list[str]:
    """Those in no known format. The damaged ones are reported when their turn comes."""
    names = []
    for member in archive.members:
        try:
            names += [member.name] * (member.document is None)
        except (bfdpy.Error, OSError):
            continue
    return names


def _heading(facts: Facts) -> str:
    if "slices" in facts:
        return f"universal file for {', '.join(facts['slices'] or ())}"
    if "flavor" in facts:
        return f"{facts['flavor']} archive, {facts['members']} members"
    return "{format} {kind}, {arch}, {bits}-bit, {byteorder}-endian".format_map(facts)


def _print_fact(label: str, value: object) -> None:
    text = cell(label, value)
    if label in ("libraries", "rpaths") and isinstance(value, list):
        text = f"\n{_INDENT}".join(map(escaped, value))
    elif isinstance(value, list) and sys.stdout.isatty():
        width = max(shutil.get_terminal_size().columns - len(_INDENT), _LABEL_WIDTH)
        text = f"\n{_INDENT}".join(textwrap.wrap(text, width, break_on_hyphens=False))
    print(" ", styled(label.replace("_", " ").ljust(_LABEL_WIDTH + 1), "dim"), text)
