"""Converting a file to another format."""

import argparse
from typing import Any

import bfdpy
from bfdpy.cli.inputs import add_file, opened
from bfdpy.cli.output import Failures, note
from bfdpy.cli.saving import add_output

_TARGET_OPTIONS = {"platform": "for Mach-O, as macos or ios", "minimum_os": "for Mach-O, as 11.0"}


def add_target(parser: argparse.ArgumentParser, formats: str) -> None:
    add_file(parser, "file")
    add_output(parser)
    parser.add_argument("-t", "--to", required=True, metavar="FORMAT", help=formats)
    for name, text in _TARGET_OPTIONS.items():
        parser.add_argument(f"--{name.replace('_', '-')}", help=text)


def target_options(options: argparse.Namespace) -> dict[str, Any]:
    return {name: vars(options)[name] for name in _TARGET_OPTIONS if vars(options)[name]}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_target(parser, "elf, coff or macho for objects; raw, ihex, srec or pe (EFI) for images")
    parser.add_argument(
        "--allow-foreign-abi", action="store_true", help="vouch that the code suits the target"
    )


def run(options: argparse.Namespace, failures: Failures) -> None:
    with failures.caught(options.file), opened(options.file) as source:
        if isinstance(source, bfdpy.Universal):
            raise bfdpy.UnsupportedError("take one slice out first, with bfdpy lipo extract")
        extras = target_options(options)
        result = bfdpy.convert(source, options.to, options.allow_foreign_abi, **extras)
        result.save(options.output)
        if result.left_out:
            note(f"{options.file}: left out {', '.join(result.left_out)}")
