"""What changed between two files. As with diff, the status is 1 for a change and 2 for trouble."""

import argparse

import bfdpy
from bfdpy.cli.inputs import add_file, add_json, opened, print_json
from bfdpy.cli.output import Failures, cell, escaped, styled
from bfdpy.report.changes import Change

_MARKS = {"added": ("+", "green"), "removed": ("-", "red"), "changed": ("~", "yellow")}
_TROUBLE = 2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file(parser, "old")
    add_file(parser, "new")
    add_json(parser)
    parser.add_argument("--addresses", action="store_true", help="also symbols that only moved")


def run(options: argparse.Namespace, failures: Failures) -> None:
    changes = []
    with failures.caught(), opened(options.old) as old, opened(options.new) as new:
        changes = bfdpy.diff(old, new, addresses=options.addresses)
    if failures.status:
        failures.status = _TROUBLE
        return
    failures.status = int(bool(changes))
    if options.json:
        print_json(change._asdict() for change in changes)
        return
    for change in changes:
        mark, colour = _MARKS[change.action]
        print(styled(f"{mark} {escaped(_sentence(change))}", colour))


def _sentence(change: Change) -> str:
    text = " ".join(
        filter(None, [change.inside and f"{change.inside}:", change.subject, change.name])
    )
    if change.attribute is None:
        return text
    if change.action != "changed":
        return f"{text}: {change.new}"
    if change.old is None and change.new is None:
        return f"{text}: {change.attribute}"
    old, new = (cell(change.attribute, each) or "none" for each in (change.old, change.new))
    return f"{text}: {change.attribute} {old} -> {new}"
