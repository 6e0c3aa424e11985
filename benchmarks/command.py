"""Time the command as a whole process: `info` against importing LIEF, and `nm` against llvm-nm."""

import argparse
import shutil
import sys
import sysconfig
from pathlib import Path

import bfdpy
from benchmarks import corpus
from benchmarks.measure import costs_in_turn, print_setting, print_table

INFO_LIMIT, NM_LIMIT = 0.5, 4.0
BFDPY = [Path(sysconfig.get_path("scripts"), "bfdpy")]


def row(job: str, ours: list[object], theirs: list[object], limit: float, runs: int) -> list[str]:
    one, other = costs_in_turn([ours, theirs], runs)
    taken = one.cpu / other.cpu
    return [job, str(one), str(other), f"{taken:.2f}x", f"{limit}x" + " MISSED" * (taken > limit)]


def symbol_count(path: Path) -> int:
    return sum(len(binary.symbols) for binary in bfdpy.open(path).binaries())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    corpus.add_arguments(parser)
    parser.add_argument("--largest", type=int, default=5, help="how many libraries nm gets")
    parser.add_argument("--runs", type=int, default=7)
    options = parser.parse_args()
    paths = sorted(corpus.selected(options), key=lambda path: path.stat().st_size)
    nm = shutil.which("llvm-nm-19") or "llvm-nm"
    print_setting("lief", "numpy")
    rows, lief = [], [sys.executable, "-c", "import lief"]
    for format in ("elf", "pe", "macho"):
        for path in [each for each in paths if corpus.format_of(each) == format][:1]:
            rows.append(
                row(f"info, {format}", [*BFDPY, "info", path], lief, INFO_LIMIT, options.runs)
            )
    counts = {path: symbol_count(path) for path in paths}
    for path in [each for each in reversed(paths) if counts[each] > 1000][: options.largest]:
        job = f"nm {path.name}, {counts[path]:,} symbols"
        rows.append(row(job, [*BFDPY, "nm", path], [nm, path], NM_LIMIT, options.runs))
    print_table(["job", "bfdpy", "peer", "time taken", "limit"], rows)
    return int(any("MISSED" in each[-1] for each in rows))


if __name__ == "__main__":
    sys.exit(main())
