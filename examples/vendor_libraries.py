"""Copy the libraries that a binary needs beside it, under hashed names, and point it at them.

    python examples/vendor_libraries.py BINARY... --from FOLDER... [--into FOLDER]

It works on ELF, Mach-O and PE files, from any host. A library that is in none of the folders is
taken to be the system's.
"""

import argparse
import hashlib
import os
from pathlib import Path, PurePosixPath

import bfdpy


def hashed_name(path: Path) -> str:
    stem, dot, rest = path.name.partition(".")
    return f"{stem}-{hashlib.sha256(path.read_bytes()).hexdigest()[:8]}{dot}{rest}"


def find(name: str, folders: list[Path], ignore_case: bool) -> Path | None:
    fold = str.lower if ignore_case else str
    wanted = fold(PurePosixPath(name).name)
    return next((p for f in folders for p in sorted(f.iterdir()) if fold(p.name) == wanted), None)


def vendor(source: Path, target: Path, folders: list[Path], into: Path, done: set[Path]) -> None:
    """Save `source` as `target`, and whatever it needs in the folder `into`."""
    way = Path(os.path.relpath(into, target.parent)).as_posix()
    with bfdpy.open(source) as file:
        for binary in file.binaries():  # A universal file has several.
            prefix = f"@loader_path/{way}/" if binary.format == "macho" else ""
            if target != source and binary.soname:
                binary.soname = prefix + target.name
            for name in list(binary.libraries):
                if not (library := find(name, folders, ignore_case=binary.format == "pe")):
                    continue
                copy = into / hashed_name(library)
                binary.libraries.replace(name, prefix + copy.name)
                if binary.format == "elf":  # Windows looks beside the program, or where it is told.
                    binary.rpaths.insert(0, f"$ORIGIN/{way}")
                if copy not in done:
                    done.add(copy)
                    vendor(library, copy, folders, into, done)
        file.save(target, discard_certificate=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("binaries", nargs="+", type=Path)
    parser.add_argument("--from", nargs="+", type=Path, required=True, dest="folders")
    parser.add_argument("--into", type=Path, help="by default, each binary's own folder")
    options, done = parser.parse_args(), set()
    for path in options.binaries:
        into = options.into or path.parent
        into.mkdir(parents=True, exist_ok=True)
        vendor(path, path, options.folders, into, done)
    for copy in sorted(done):
        print(copy)


if __name__ == "__main__":
    main()
