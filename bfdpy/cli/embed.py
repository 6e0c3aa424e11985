"""Wrapping any file in an object."""

import argparse

import bfdpy
from bfdpy.cli.convert import add_target, target_options
from bfdpy.cli.inputs import number
from bfdpy.cli.output import Failures


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_target(parser, "elf, coff or macho")
    parser.add_argument("--arch", required=True, help="the CPU, as x86_64 or aarch64")
    parser.add_argument("--name", help="defines NAME_start, NAME_end and NAME_size")
    parser.add_argument("--alignment", type=number, default=16, help="in bytes; by default 16")
    parser.add_argument("--writable", action="store_true", help="put it in a writable section")


def run(options: argparse.Namespace, failures: Failures) -> None:
    target = options.to, options.arch, options.name
    extras = target_options(options) | {
        "alignment": options.alignment,
        "writable": options.writable,
    }
    bfdpy.embed(options.file, *target, **extras).save(options.output)
