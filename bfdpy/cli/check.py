"""Checking files."""

import argparse
from collections.abc import Iterator

import bfdpy
from bfdpy.cli.inputs import Facts, add_file, add_json, opened, print_json
from bfdpy.cli.output import Failures, escaped, progress, styled


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file(parser, "files", nargs="+")
    add_json(parser)
    parser.add_argument("-q", "--quiet", action="store_true", help="print only the faults")


def run(options: argparse.Namespace, failures: Failures) -> None:
    results = _results(options, failures)
    if options.json:
        print_json(results)
        return
    for result in results:
        for fault in result["faults"]:
            failures.report("", fault)
        if not (result["faults"] or options.quiet):
            print(f"{escaped(result['file'])}: {styled('ok', 'green')}")


def _results(options: argparse.Namespace, failures: Failures) -> Iterator[Facts]:
    for path in progress(options.files, "file", options.quiet):
        with failures.caught(path):
            try:
                with opened(path) as document:
                    faults = bfdpy.check(document)
            except bfdpy.FormatError as error:
                faults = [str(error)]
            failures.status |= bool(faults)
            yield {"file": path, "faults": faults}
