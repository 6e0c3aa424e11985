"""Applying the flags of `edits.py`, in the order given."""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import bfdpy
from bfdpy.cli.edits import EDITS, Edit
from bfdpy.cli.inputs import number
from bfdpy.cli.output import Failures
from bfdpy.cli.saving import add_changed_files, change_each

Step = tuple[Edit, list[Any]]

_READERS: dict[str, Callable[[str], Any]] = {
    "NUMBER": number,
    "HEX": bytes.fromhex,
    "YES|NO": lambda text: bool(("no", "yes").index(text.lower())),
}


class _Queue(argparse.Action):
    def __call__(self, parser: Any, options: Any, texts: Any, flag: str | None = None) -> None:
        values = []
        for name, text in zip(self.const.usage.split()[1:], texts, strict=True):
            try:
                values.append(_READERS.get(name, str)(text))
            except ValueError:
                parser.error(f"{flag} takes {name}, not {text!r}")
        options.steps = [*(options.steps or ()), (self.const, values)]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s FILE... EDIT... [-o FILE]"
    add_changed_files(parser)
    for title, edits in EDITS.items():
        group = parser.add_argument_group(title)
        for edit in edits:
            flag, *names = edit.usage.split()
            shape: dict[str, Any] = {"nargs": len(names), "metavar": tuple(names) or None}
            group.add_argument(
                flag, action=_Queue, dest="steps", const=edit, help=edit.help, **shape
            )


def run(options: argparse.Namespace, failures: Failures) -> None:
    if not options.steps:
        raise bfdpy.InvalidValueError("no edit was given (see bfdpy edit --help)")
    change_each(options, failures, partial(_apply, options.steps))


def _apply(steps: list[Step], binaries: list[bfdpy.Binary]) -> None:
    """What an edit names has to be in one of a container's binaries, not in all."""
    if not binaries:
        raise bfdpy.NotFoundError("there is no binary in it")
    for edit, values in steps:
        misses = []
        for binary in binaries:
            try:
                edit.apply(binary, *values)
            except bfdpy.NotFoundError as error:
                misses.append(error)
        if len(misses) == len(binaries):
            raise misses[0]
