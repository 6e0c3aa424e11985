"""Universal files."""

import argparse
from collections.abc import Iterator

import bfdpy
from bfdpy.cli.inputs import add_file, add_json, opened
from bfdpy.cli.lists import print_parts
from bfdpy.cli.output import Failures
from bfdpy.cli.saving import add_output, destination
from bfdpy.model.parts import Contents


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    def action(name: str, text: str, function: object) -> argparse.ArgumentParser:
        child = actions.add_parser(name, help=text, description=text)
        child.set_defaults(action=function)
        add_file(child, "file")
        return child

    add_json(action("list", "List the slices.", _list))
    creating = action("create", "Join Mach-O files, archives or universal files.", _create)
    add_file(creating, "others", nargs="*")
    add_output(creating)
    extracting = action("extract", "Write one slice as a file of its own.", _extract)
    extracting.add_argument("cpu", help="as arm64 or x86_64")
    add_output(extracting)
    removing = action("remove", "Remove slices.", _remove)
    removing.add_argument("cpus", nargs="+")
    add_output(removing, required=False)
    replacing = action("replace", "Put files in the slices for their CPUs.", _replace)
    add_file(replacing, "others", nargs="+")
    add_output(replacing, required=False)


def run(options: argparse.Namespace, failures: Failures) -> None:
    with failures.caught(options.file if options.action is not _create else ""):
        options.action(options)


def _universal(path: str) -> bfdpy.Universal:
    document = opened(path)
    if not isinstance(document, bfdpy.Universal):
        raise bfdpy.UnsupportedError(f"it is in the {document.format} format, not a universal file")
    return document


def _thin_files(paths: list[str]) -> Iterator[tuple[str, Contents]]:
    for path in paths:
        document = opened(path)
        if isinstance(document, bfdpy.Universal):
            yield from ((path, part.data) for part in document.slices)
        else:
            yield path, document


def _list(options: argparse.Namespace) -> None:
    print_parts(options.file, _universal(options.file).slices, options.json)


def _create(options: argparse.Namespace) -> None:
    universal = bfdpy.Universal.new()
    for path, contents in _thin_files([options.file, *options.others]):
        try:
            universal.add(contents)
        except bfdpy.Error as error:
            raise bfdpy.InvalidValueError(f"{path}: {error}") from None
    universal.save(options.output)


def _extract(options: argparse.Namespace) -> None:
    _universal(options.file).extract(options.cpu).save(options.output)


def _remove(options: argparse.Namespace) -> None:
    universal = _universal(options.file)
    universal.remove(*options.cpus)
    if not universal.slices:
        raise bfdpy.InvalidValueError("that would leave no slice")
    universal.save(destination(options.file, options.output))


def _replace(options: argparse.Namespace) -> None:
    universal = _universal(options.file)
    for _, contents in _thin_files(options.others):
        universal.replace(contents)
    universal.save(destination(options.file, options.output))
