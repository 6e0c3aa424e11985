"""Finding real files. They are told apart without bfdpy, so that it cannot overlook any."""

import argparse
import sys
from collections.abc import Iterable
from pathlib import Path

DEFAULT_FOLDER = Path("corpus")
HEAD_SIZE = 8

_MACHO = [bytes.fromhex(f"feedfa{last}")[::step] for last in ("ce", "cf") for step in (1, -1)]
_MAGICS = {
    "elf": (b"\x7fELF",),
    "pe": (b"MZ",),
    "macho": tuple(_MACHO),
    "universal": (bytes.fromhex("cafebabe0000"), bytes.fromhex("cafebabf")),
    "archive": (b"!<arch>\n", b"!<thin>\n"),
}
_COFF_MACHINES = tuple(map(bytes.fromhex, ("4c01", "6486", "64aa", "41a6", "c401", "0000ffff")))


def _format(name: str, head: bytes) -> str | None:
    if name.endswith((".obj", ".o")) and head.startswith(_COFF_MACHINES):
        return "coff"
    if name.endswith(".class"):  # Java shares the magic of universal files.
        return None
    return next((format for format, magics in _MAGICS.items() if head.startswith(magics)), None)


def is_binary(name: str, head: bytes) -> bool:
    return _format(name, head) is not None


def format_of(path: Path) -> str | None:
    with path.open("rb") as stream:
        return _format(path.name, stream.read(HEAD_SIZE))


def files(paths: Iterable[Path]) -> list[Path]:
    """The binaries among some files and folders, each once however many links it has."""
    found: dict[tuple[int, int], Path] = {}
    for path in paths:
        for each in sorted(path.rglob("*")) if path.is_dir() else [path]:
            if each.is_file() and format_of(each):
                status = each.stat()
                found.setdefault((status.st_dev, status.st_ino), each)
    return list(found.values())


def by_size(paths: Iterable[Path]) -> list[Path]:
    return sorted(paths, key=lambda path: path.stat().st_size)


def label(path: Path) -> str:
    return f"{path.name} ({path.stat().st_size / 1e6:.1f} MB)"


def median_and_largest_library(paths: Iterable[Path], format: str) -> list[Path]:
    libraries = (path for path in paths if {".so", ".dylib", ".dll"} & set(path.suffixes))
    found = by_size(path for path in libraries if format_of(path) == format)
    return list(dict.fromkeys(found[len(found) // 2 :][:1] + found[-1:]))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="*", type=Path, default=[DEFAULT_FOLDER], help="files and folders"
    )
    parser.add_argument("--format", action="append", choices=[*_MAGICS, "coff"])
    parser.add_argument("--match", default="", help="only paths that contain this")
    parser.add_argument("--max-mb", type=float, default=float("inf"), help="skip larger files")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="only every Nth file")


def selected(options: argparse.Namespace) -> list[Path]:
    for path in options.paths:
        if not path.exists():
            sys.exit(f"{path} does not exist; python -m benchmarks.fetch makes the corpus")
    chosen = [
        path
        for path in files(options.paths)
        if options.match in str(path)
        and path.stat().st_size <= options.max_mb * 1e6
        and (not options.format or format_of(path) in options.format)
    ]
    return chosen[:: max(options.every, 1)] or sys.exit("no binaries match")
