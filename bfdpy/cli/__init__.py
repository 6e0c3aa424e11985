"""The `bfdpy` command. Each module in `COMMANDS` has `add_arguments` and `run`."""

import argparse
import io
import os
import sys
from collections.abc import Sequence

from bfdpy.cli import info

COMMANDS = {"info": info}


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="bfdpy", description="Work with ELF, PE/COFF and Mach-O files."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in COMMANDS.items():
        module.add_arguments(
            commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        )
    options = parser.parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status: int = COMMANDS[options.command].run(options)
        sys.stdout.flush()
    except BrokenPipeError:  # As under `| head`. Python would flush again, and fail, on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    return status
