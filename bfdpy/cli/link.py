"""Linking."""

import argparse
import os
from typing import Any

import bfdpy
from bfdpy.cli.inputs import add_file, number
from bfdpy.cli.output import Failures
from bfdpy.cli.saving import add_output, check_apart
from bfdpy.cli.wording import naming_flags
from bfdpy.link.options import Input

_LIST = {"action": "append"}
_SWITCH = {"action": "store_true"}
# By the name that `bfdpy.link` gives each option.
_OPTIONS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "kind": ("--kind", "executable (the default), library, object or flat", {}),
    "format": ("--format", "by default that of the inputs", {}),
    "entry": ("-e --entry", "the symbol to start at", {"metavar": "SYMBOL"}),
    "scripts": ("-T --script", "a GNU linker script", _LIST | {"metavar": "FILE"}),
    "library_paths": ("-L", "where -l looks", _LIST | {"metavar": "FOLDER"}),
    "definitions": ("--define", "as stack=0x8000", _LIST | {"metavar": "NAME=VALUE"}),
    "undefined": ("-u --undefined", "keep it, as if used", _LIST | {"metavar": "SYMBOL"}),
    "address": ("--address", "where the image starts", {"type": number}),
    "gc": ("--gc", "leave out the sections that nothing reaches", _SWITCH),
    "strip": ("--strip", "what to leave out", {"choices": ["debug", "all"]}),
    "map_file": ("--map", "describe the layout there", {"metavar": "FILE"}),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file(parser, "files", nargs="+", help="objects and archives")
    add_output(parser)
    parser.add_argument("-l", dest="libraries", action="append", default=[], metavar="LIBRARY")
    for name, (flags, text, details) in _OPTIONS.items():
        parser.add_argument(*flags.split(), dest=name, help=text, default=None, **details)


def run(options: argparse.Namespace, failures: Failures) -> None:
    check_apart("--output", options.output, options.files)
    inputs = [*options.files, *(Input(name, search=True) for name in options.libraries)]
    given = {name: value for name in _OPTIONS if (value := vars(options)[name]) is not None}
    with naming_flags({name: flags.split()[-1] for name, (flags, _, _) in _OPTIONS.items()}):
        linked = bfdpy.link(inputs, output_name=os.path.basename(options.output), **given)
    linked.save(options.output)
