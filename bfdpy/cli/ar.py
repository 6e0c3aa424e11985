"""Archives."""

import argparse
import os
from collections import Counter
from pathlib import Path, PureWindowsPath

import bfdpy
from bfdpy.cli.inputs import add_file, add_json, opened
from bfdpy.cli.lists import print_parts
from bfdpy.cli.output import Failures, progress
from bfdpy.cli.saving import destination
from bfdpy.codec.save import save

_NEW_FILE_MODE = 0o666


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    def action(names: str, text: str, function: object) -> argparse.ArgumentParser:
        name, *letters = names.split()
        child = actions.add_parser(name, aliases=letters, help=text, description=text)
        child.set_defaults(action=function)
        add_file(child, "archive")
        return child

    add_json(action("list t", "List the members.", _list))
    adding = action("add r rc rcs", "Add or replace members, making the archive if needed.", _add)
    add_file(adding, "files", nargs="*")
    adding.add_argument("--flavor", choices=list(map(str, bfdpy.Flavor)), help="convert it")
    action("remove d", "Remove members.", _remove).add_argument("members", nargs="+")
    extracting = action("extract x", "Write members, or all, to a folder.", _extract)
    extracting.add_argument("members", nargs="*")
    extracting.add_argument("-C", "--folder", default=".", help="by default the current one")


def run(options: argparse.Namespace, failures: Failures) -> None:
    with failures.caught(options.archive):
        is_new = options.action is _add and not os.path.exists(options.archive)
        with bfdpy.Archive.new() if is_new else opened(options.archive) as archive:
            if not isinstance(archive, bfdpy.Archive):
                raise bfdpy.UnsupportedError(
                    f"it is in the {archive.format} format, not an archive"
                )
            options.action(options, failures, archive)


def _list(options: argparse.Namespace, failures: Failures, archive: bfdpy.Archive) -> None:
    print_parts(archive.name, archive.members, options.json)


def _add(options: argparse.Namespace, failures: Failures, archive: bfdpy.Archive) -> None:
    """A file replaces a member that was there before, never another of the files."""
    if options.flavor:
        archive.flavor = options.flavor
    earlier = {name: archive.members.all(name) for name in set(archive.members.names())}
    for path in map(Path, progress(options.files, "file", quiet=True)):
        if same := earlier.get(path.name):
            same.pop(0).data = path.read_bytes()
        else:
            archive.add(path.name, path.read_bytes())
    archive.save(destination(options.archive))


def _chosen(options: argparse.Namespace, archive: bfdpy.Archive) -> list[bfdpy.Member]:
    members, names = archive.members, dict.fromkeys(options.members)
    return [each for name in names for each in members.all(name) or [members[name]]] or [*members]


def _remove(options: argparse.Namespace, failures: Failures, archive: bfdpy.Archive) -> None:
    archive.remove(*_chosen(options, archive))
    archive.save(destination(options.archive))


def _extract(options: argparse.Namespace, failures: Failures, archive: bfdpy.Archive) -> None:
    if archive.flavor == bfdpy.Flavor.THIN:
        raise bfdpy.UnsupportedError("a thin archive holds no contents to extract")
    members = _chosen(options, archive)
    os.makedirs(options.folder, exist_ok=True)
    uses: Counter[str] = Counter()
    for member in progress(members, "member", quiet=True):
        with failures.caught(archive.name):
            path = Path(options.folder, _unused(_file_name(member.name), uses))
            if path.is_symlink() or (path.exists() and not path.is_file()):
                raise bfdpy.UnsupportedError(f"{path} is there already, and is no plain file")
            save(str(path), member.layout(), _NEW_FILE_MODE, [archive.source])


def _file_name(member: str) -> str:
    """Without folders or a drive, which could lead anywhere."""
    name = PureWindowsPath(member).name.replace(":", "_")
    if not name.strip(". ") or "\0" in name:
        raise bfdpy.InvalidValueError(f"the member {member!r} has no name that a file can take")
    return name


def _unused(name: str, uses: Counter[str]) -> str:
    """A second "a.o" becomes "a.2.o". Some file systems ignore case."""
    stem, suffix = os.path.splitext(name)
    found = name
    while uses[found.lower()]:
        uses[name.lower()] += 1
        found = f"{stem}.{uses[name.lower()]}{suffix}"
    uses[found.lower()] += 1
    return found
