"""Ad-hoc signing."""

import argparse

import bfdpy
from bfdpy.cli.output import Failures
from bfdpy.cli.saving import add_changed_files, change_each, native


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_changed_files(parser)
    parser.add_argument("--identifier", help="by default the present one, or the file's name")


def run(options: argparse.Namespace, failures: Failures) -> None:
    def sign(binaries: list[bfdpy.Binary]) -> None:
        for binary in binaries:
            native(binary, "sign").sign(options.identifier)

    change_each(options, failures, sign)
