"""The libraries that a loader would bring in. The status is 1 if one that it needs is missing."""

import argparse
from collections.abc import Iterator
from functools import partial

import bfdpy
from bfdpy.cli.inputs import Facts, add_inputs, opened, print_json
from bfdpy.cli.output import Failures, escaped, progress, styled
from bfdpy.load.graph import Dependencies, Dependency

_ATTRIBUTES = ("name", "path", "rule", "is_missing", "is_system", "is_weak", "is_delayed")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser)
    parser.add_argument("--root", default="/", metavar="FOLDER", help="the target's file system")
    parser.add_argument(
        "-L",
        "--library-path",
        action="append",
        default=[],
        metavar="FOLDER",
        help="as LD_LIBRARY_PATH, DYLD_LIBRARY_PATH or PATH",
    )
    parser.add_argument("--tree", action="store_true", help="show what needs what")
    parser.add_argument("--explain", action="store_true", help="show every place that was tried")


def run(options: argparse.Namespace, failures: Failures) -> None:
    results = _results(options, failures)
    if options.json:
        print_json(map(_describe, results))
        return
    for position, found in enumerate(results):
        if options.tree:
            print("\n" * (position > 0) + found.tree())
            continue
        name = found.main.image.name
        if len(options.files) > 1 or found.main.image.source.depth:
            print("\n" * (position > 0) + styled(f"{escaped(name)}:", "bold"))
        for library in found:
            text = library.explanation if options.explain else str(library)
            print(styled(text, "red") if library.is_missing else text)


def _results(options: argparse.Namespace, failures: Failures) -> Iterator[Dependencies]:
    for path in progress(options.files, "file"):
        with failures.caught(path):
            for found in _for_each_slice(path, options):
                yield found
                if missing := [each.name for each in found.missing if not each.is_weak]:
                    failures.report(found.main.image.name, f"not found: {', '.join(missing)}")


def _for_each_slice(path: str, options: argparse.Namespace) -> Iterator[Dependencies]:
    """The first search also finds the file, whose links may lead from the top of the root."""
    source = opened(path) if path == "-" else path
    search = partial(bfdpy.dependencies, source, options.root, options.library_path)
    yield (first := search(arch=options.arch))
    if first.main.image.source.depth and not options.arch:
        file = bfdpy.open(first.main.path or source) if isinstance(source, str) else source
        if isinstance(file, bfdpy.Universal):
            yield from (search(arch=name) for name in file.slices.names()[1:])


def _describe(found: Dependencies) -> Facts:
    return {"file": found.main.image.name, "libraries": list(map(_library, found))}


def _library(library: Dependency) -> Facts:
    return {name: getattr(library, name) for name in _ATTRIBUTES} | {
        "needed_by": [user.name for user in library.needed_by],
        "tried": [attempt._asdict() for attempt in library.tried],
    }
