"""Run every benchmark in turn, and print their tables as Markdown.

Times are CPU times. One that lacks a peer or an input is skipped, with the reason.
"""

import argparse
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

from benchmarks import corpus, link, link_macho, link_pe

QUICK = {
    "read": ["--sample"],
    "edit": ["--runs=2"],
    "relocate": ["--every=5"],
    "link": ["--objects=300"],
    "load": ["--runs=1"],
    "command": ["--runs=3"],
}


class MissingError(Exception):
    """A peer or an input that this machine lacks."""


def need_modules(*names: str) -> None:
    if missing := [name for name in names if not find_spec(name)]:
        raise MissingError(f"Python cannot import {', '.join(missing)}")


def need_program(*names: str) -> None:
    """Any one of them will do."""
    if not any(map(shutil.which, names)):
        raise MissingError(f"{' or '.join(names)} is not on the PATH")


def first(paths: Iterable[Path], what: str) -> Path:
    for path in paths:
        if path.is_file():
            return path
    raise MissingError(f"there is no {what}")


def system_library(name: str) -> Path:
    need_program("gcc")
    return first(map(Path, link.system_files(name)), name).resolve()


class Arguments:
    """A method for each benchmark, which finds what it needs and gives its arguments."""

    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options, self.scratch = options, scratch
        self.paths = [options.corpus, *options.large]

    def _libpython(self) -> Path:
        folder = self.options.cpython
        return first(folder.glob("libpython3*[0-9].a"), f"static libpython in {folder}")

    def read(self) -> list[object]:
        need_modules("lief", "elftools", "pefile", "macholib")
        return [self.options.corpus]

    def lookup(self) -> list[object]:
        need_modules("lief")
        try:
            return [*self.paths, "--script", system_library("libc.so.6")]
        except MissingError as error:
            print(f"The whole script is skipped: {error}.\n")
            return self.paths

    def edit(self) -> list[object]:
        need_modules("lief")
        return self.paths

    def relocate(self) -> list[object]:
        need_modules("elftools")
        return [self._libpython()]

    def convert(self) -> list[object]:
        for program in ("objcopy", "gcc", "ld"):
            need_program(program)
        large = self.scratch / "libpython.o"
        subprocess.run(["ld", "-r", "--whole-archive", self._libpython(), "-o", large], check=True)
        return [first([self.options.cpython / "python.o"], "python.o"), large]

    def link(self) -> list[object]:
        for program in ("gcc", "clang", "ld.bfd"):
            need_program(program)
        return [self._libpython().parent]

    def link_pe(self) -> list[object]:
        for program in (link_pe.GCC, *link_pe.LINKERS.values()):
            need_program(program)
        return []

    def link_macho(self) -> list[object]:
        need_modules("ziglang")
        need_program("clang")
        need_program(*(command[0] for command in link_macho.PEERS.values()))
        return list(self.options.cpython.glob("libpython3*[0-9].a"))

    def load(self) -> list[object]:
        if not self.options.cle:
            raise MissingError("no --cle was given")
        libraries = [system_library(name) for name in ("libc.so.6", "libstdc++.so.6")]
        large = [] if self.options.quick else self.options.large
        return [*libraries, *large, "--cle", self.options.cle]

    def disassemble(self) -> list[object]:
        need_modules("capstone")
        need_program("llvm-objdump-19", "llvm-objdump")
        need_program("objdump")
        library = system_library("libstdc++.so.6")
        return [system_library("crt1.o"), f"{library}:__cxa_throw", library]

    def command(self) -> list[object]:
        need_modules("lief")
        need_program("llvm-nm-19", "llvm-nm")
        return [self.options.corpus]


NAMES = [name for name in vars(Arguments) if not name.startswith("_")]


def run(name: str, arguments: Arguments, flags: list[str]) -> bool:
    """False if the benchmark fails or misses a limit of its own."""
    print(f"## {' '.join([name, *flags])}\n", flush=True)
    start = time.perf_counter()
    try:
        words = [*getattr(arguments, name)(), *flags]
    except MissingError as error:
        print(f"Skipped: {error}.\n")
        return True
    sys.stdout.flush()
    status = subprocess.call([sys.executable, "-m", f"benchmarks.{name}", *map(str, words)])
    outcome = "failed or missed its goal, after" if status else "took"
    print(f"\nThis benchmark {outcome} {time.perf_counter() - start:.0f} s.\n")
    return not status


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("corpus", nargs="?", type=Path, default=corpus.DEFAULT_FOLDER)
    add("--quick", action="store_true", help="fewer runs, and samples for the slowest peers")
    add("--only", action="append", choices=NAMES)
    add("--large", action="append", type=Path, default=[], help="an ELF library of about 100 MB")
    add("--cle", metavar="PYTHON", help="a Python that has CLE")
    folder = sysconfig.get_config_var("LIBPL") or "."
    add("--cpython", type=Path, default=folder, help="the folder with python.o and libpython3.*.a")
    options = parser.parse_args()
    flags = QUICK if options.quick else {}
    with tempfile.TemporaryDirectory() as scratch:
        arguments = Arguments(options, Path(scratch))
        passed = [run(name, arguments, flags.get(name, [])) for name in options.only or NAMES]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
