"""Completion scripts, which shtab makes from the parser."""

import argparse

import shtab

from bfdpy.cli.main import make_parser
from bfdpy.cli.output import Failures


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=shtab.SUPPORTED_SHELLS)


def run(options: argparse.Namespace, failures: Failures) -> None:
    parser = make_parser()
    _offer_paths(parser)
    print(shtab.complete(parser, options.shell))


def _offer_paths(parser: argparse.ArgumentParser) -> None:
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for child in action.choices.values():
                _offer_paths(child)
        elif "FILE" in (action.metavar or ()):
            vars(action)["complete"] = shtab.FILE
