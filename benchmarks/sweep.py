"""Check real files: both exact round trips, and agreement with independent tools."""

import argparse
import multiprocessing
import sys
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path

import bfdpy
from benchmarks import corpus
from benchmarks.measure import print_table
from bfdpy.cli.output import escaped

_ORACLES = {"elf": "elf", "coff": "pe", "pe": "pe", "macho": "macho", "universal": "macho"}
_FAULTS_SHOWN = 5


def exact_faults(path: Path, rebuild: bool) -> Iterator[str]:
    if bfdpy.open(path).to_bytes(rebuild=rebuild) != path.read_bytes():
        yield "the bytes differ"


def oracle_faults(path: Path) -> Iterator[str]:
    for binary in bfdpy.open(path).binaries():
        oracle = import_module(f"benchmarks.oracles.{_ORACLES[binary.format]}")
        inside = binary.name.removeprefix(str(path))
        for difference in oracle.differences(binary, binary.to_bytes()):
            yield f"{inside} {difference}".strip()


def index_faults(path: Path) -> Iterator[str]:
    """An index made afresh must offer every symbol that the archive's own does."""
    archive = bfdpy.open(path)
    stored = archive.symbol_index()
    archive.remove(archive.add("edit", b""))
    fresh = archive.symbol_index()
    if archive.flavor != "thin" and bfdpy.open(archive.to_bytes()).symbol_index().keys() != set(
        fresh
    ):
        yield "the saved index is not the fresh one"
    yield from (f"a fresh index lacks {name}" for name in stored.keys() - fresh.keys())


def edit_faults(path: Path) -> Iterator[str]:
    oracle = import_module(f"benchmarks.oracles.{_ORACLES[corpus.format_of(path)]}_edits")
    yield from oracle.edit_faults(path)


CHECKS: dict[str, Callable[[Path], Iterator[str]]] = {
    "copy": partial(exact_faults, rebuild=False),
    "rebuild": partial(exact_faults, rebuild=True),
    "oracle": oracle_faults,
    "index": index_faults,
    "edits": edit_faults,
}


def applies(check: str, format: str | None) -> bool:
    return {"index": format == "archive", "edits": format != "archive"}.get(check, True)


def serve(connection: Connection) -> None:
    while True:
        check, path = connection.recv()
        try:
            faults = list(CHECKS[check](path))
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            faults = [f"{type(error).__name__}: {error} ({frame.filename}:{frame.lineno})"]
        connection.send(faults)


class Worker:
    """A child process, replaced whenever an oracle takes it down."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._start()

    def _start(self) -> None:
        self._connection, theirs = multiprocessing.Pipe()
        self._process = multiprocessing.Process(target=serve, args=(theirs,), daemon=True)
        self._process.start()
        theirs.close()

    def faults(self, check: str, path: Path) -> list[str]:
        self._connection.send((check, path))
        try:
            if self._connection.poll(self._timeout):
                return self._connection.recv()
            self._process.kill()
            fault = f"no answer in {self._timeout} s"
        except EOFError:
            self._process.join()
            fault = f"the process ended with status {self._process.exitcode}"
        self._start()
        return [fault]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    corpus.add_arguments(parser)
    parser.add_argument("--edits", action="store_true", help="also edit each file, and check that")
    parser.add_argument("--check", action="append", choices=CHECKS, help="only this check")
    parser.add_argument("--timeout", type=float, default=600, help="seconds for each check")
    options = parser.parse_args()
    checks = options.check or [check for check in CHECKS if check != "edits" or options.edits]
    worker, tried, passed = Worker(options.timeout), Counter(), Counter()
    for path in corpus.selected(options):
        format = corpus.format_of(path)
        for check in (check for check in checks if applies(check, format)):
            faults = worker.faults(check, path)
            tried[format, check] += 1
            passed[format, check] += not faults
            if len(faults) > _FAULTS_SHOWN:
                faults[_FAULTS_SHOWN:] = [f"and {len(faults) - _FAULTS_SHOWN} more"]
            for fault in faults:
                print(escaped(f"{path}: {check}: {fault}"), flush=True)
    cells = {key: f"{passed[key]}/{count}" for key, count in tried.items()}
    formats = sorted({format for format, _ in tried})
    rows = [[format, *(cells.get((format, check), "") for check in checks)] for format in formats]
    print_table(["files passing", *checks], rows)
    return int(passed != tried)


if __name__ == "__main__":
    sys.exit(main())
