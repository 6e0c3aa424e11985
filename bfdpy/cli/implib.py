"""Making an import library."""

import argparse

import bfdpy
from bfdpy.cli.inputs import add_file
from bfdpy.cli.output import Failures
from bfdpy.cli.saving import add_output, check_apart


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file(parser, "file", help="a DLL or a .def file")
    add_output(parser)
    parser.add_argument("--arch", help="the CPU, for a .def file")
    parser.add_argument("--name", help="the DLL that programs are to load")
    parser.add_argument("--kill-at", action="store_true", help="import an i386 name@8 as name")


def run(options: argparse.Namespace, failures: Failures) -> None:
    check_apart("--output", options.output, [options.file])
    with failures.caught(options.file):
        choices = {"name": options.name, "kill_at": options.kill_at}
        bfdpy.import_library(options.file, options.arch, **choices).save(options.output)
