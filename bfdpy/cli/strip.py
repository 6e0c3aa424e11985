"""Stripping."""

import argparse
import os
from functools import partial

import bfdpy
from bfdpy.cli.inputs import add_file
from bfdpy.cli.output import Failures
from bfdpy.cli.saving import add_changed_files, change_each, check_apart, native


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_changed_files(parser)
    parser.add_argument("-g", "--debug-only", action="store_true", help="keep the symbols")
    add_file(parser, "--split-debug", help="ELF: keep the debug data in this file, and link to it")


def run(options: argparse.Namespace, failures: Failures) -> None:
    change_each(options, failures, partial(_strip, options))


def _strip(options: argparse.Namespace, binaries: list[bfdpy.Binary]) -> None:
    if options.split_debug:
        _split(options, binaries)
    for binary in binaries:
        if binary.kind != bfdpy.FileKind.IMPORT:
            binary.strip(options.debug_only)


def _split(options: argparse.Namespace, binaries: list[bfdpy.Binary]) -> None:
    """The debug file is written first, so that a failure never loses the data."""
    path, others = options.split_debug, [*options.files, options.output or options.files[0]]
    if len(options.files) > 1 or len(binaries) != 1:
        raise bfdpy.InvalidValueError("--split-debug takes one binary")
    check_apart("--split-debug", path, others)
    native(binaries[0], "split_debug").split_debug(os.path.basename(path)).save(path)
