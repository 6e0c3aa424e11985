"""What the commands that change files have in common."""

import argparse
import os
from collections.abc import Callable
from typing import Any

import bfdpy
from bfdpy.arch import named_arch
from bfdpy.cli.inputs import add_file, opened, parts
from bfdpy.cli.output import Failures, progress
from bfdpy.model.document import Document


def add_output(parser: argparse.ArgumentParser, required: bool = True) -> None:
    text = "where to write" if required else "where to write; by default over the file"
    add_file(parser, "-o", "--output", required=required, help=text)


def add_changed_files(parser: argparse.ArgumentParser) -> None:
    add_file(parser, "files", nargs="+", help="binaries, archives or universal files")
    add_output(parser, required=False)
    parser.add_argument("--arch", help="only this CPU of a universal file")
    parser.add_argument(
        "--discard-certificate", action="store_true", help="allow a change that voids one"
    )


def change_each(
    options: argparse.Namespace, failures: Failures, change: Callable[[list[bfdpy.Binary]], None]
) -> None:
    """`change` gets the binaries of one file, which is saved only if all goes well."""
    if options.output and len(options.files) > 1:
        raise bfdpy.InvalidValueError("--output takes one file to change")
    for path in progress(options.files, "file", quiet=True):
        with failures.caught(path), opened(path) as document:
            change(_chosen(document, options.arch))
            if options.output or document.edited:
                target = destination(path, options.output)
                document.save(target, discard_certificate=options.discard_certificate)


def _chosen(document: Document, arch: str | None) -> list[bfdpy.Binary]:
    if arch and isinstance(document, bfdpy.Universal):
        (part,) = parts(document, arch)
        return list(part.document.binaries()) if part.document else []
    binaries = list(document.binaries())
    if arch and any(each.arch.name != named_arch(arch).name for each in binaries):
        raise bfdpy.NotFoundError(f"it is not for {arch}")
    return binaries


def destination(path: str, output: str | None = None) -> str:
    if path == "-" and not output:
        raise bfdpy.InvalidValueError("standard input cannot be changed in place")
    return output or path


def check_apart(flag: str, path: str, others: list[str]) -> None:
    """For an output that is another kind of file than the inputs, and would destroy one."""
    if os.path.realpath(path) in map(os.path.realpath, others):
        raise bfdpy.InvalidValueError(f"{flag} needs a file of its own, not {path}")


def native(binary: bfdpy.Binary, feature: str) -> Any:
    """`binary.native`, if its format has the feature."""
    if not (hasattr(type(binary.native), feature) or feature in vars(binary.native)):
        kind = f"{binary.format} {binary.kind}"
        raise bfdpy.UnsupportedError(f"{binary.name}: {feature!r} does not apply to this {kind}")
    return binary.native
