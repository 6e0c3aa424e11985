"""The `bfdpy` command. `commands.py` lists the modules, each with `add_arguments` and `run`."""

import argparse
import os
import sys
from collections.abc import Iterable, Sequence
from importlib import import_module
from typing import Any, NoReturn

from bfdpy.cli.commands import COMMANDS
from bfdpy.cli.output import Failures, escaped
from bfdpy.cli.streams import prepare_streams

_INTERRUPTED, _BROKEN_PIPE = 130, 141  # What a shell shows for a death by SIGINT and SIGPIPE.


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {escaped(message)} (see {self.prog} --help)\n")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        failures = Failures()
        with failures.caught():
            print(parser.prog, version("bfdpy"))
        parser.exit(failures.status)


def make_parser(complete: Iterable[str] = COMMANDS) -> argparse.ArgumentParser:
    """Only the `complete` commands get their arguments, which means importing them."""
    parser = _Parser(
        prog="bfdpy",
        description="Look at and change ELF, PE/COFF and Mach-O files, and archives of them.",
        epilog="Each command's --help has examples.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        child = commands.add_parser(name, help=command.summary, description=command.summary)
        if name in complete:
            child.formatter_class = argparse.RawDescriptionHelpFormatter
            child.epilog = "\n  bfdpy ".join(["examples:", *command.examples])
            module = import_module(f"bfdpy.cli.{command.module or name}")
            child.set_defaults(command=name, run=module.run)
            module.add_arguments(child)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    prepare_streams()
    arguments = sys.argv[1:] if arguments is None else arguments
    parser = make_parser(arguments[:1])
    if not arguments:
        parser.print_help(sys.stderr)
        return 2
    options, failures = parser.parse_args(arguments), Failures()
    try:
        with failures.caught():
            options.run(options, failures)
            sys.stdout.flush()
    except BrokenPipeError:  # As under `| head`. Python would flush again, and fail, on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BROKEN_PIPE
    except KeyboardInterrupt:
        return _INTERRUPTED
    return failures.status
