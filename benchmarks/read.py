"""Time opening real files and listing their parts, side by side with other libraries."""

import argparse
import multiprocessing
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median

from benchmarks import corpus
from benchmarks.measure import best_time, milliseconds, print_setting, print_table, ratio
from benchmarks.readers import with_bfdpy, with_bfdpy_columns, with_lief, with_pure_python

OURS = {"items": with_bfdpy.JOBS, "columns": with_bfdpy_columns.JOBS}
PEERS = {"LIEF": with_lief.JOBS, "pure Python": with_pure_python.JOBS}
READERS = OURS | PEERS
JOBS = ("sections", "symbols", "linkage", "fixups")
FORMATS = {"elf": ("elf",), "pe": ("pe",), "macho": ("macho", "universal")}
SAMPLE_STEP, SAMPLE_MB = 3, 4
SAMPLE = f"one in {SAMPLE_STEP} of the files under {SAMPLE_MB} MB, in order of size"

Case = tuple[str, str]
Times = dict[str, dict[Path, float]]
"""Seconds, by reader and file."""


def sample(paths: list[Path]) -> list[Path]:
    small = (path for path in paths if path.stat().st_size < SAMPLE_MB * 1e6)
    return corpus.by_size(small)[::SAMPLE_STEP]


def time_case(case: Case, files: dict[str, list[Path]]) -> tuple[Times, dict[str, int]]:
    """Also counts each reader's rows, to show that they do the same work."""
    times: Times = {reader: {} for reader in files if case in READERS[reader]}
    rows = dict.fromkeys(times, 0)
    for reader in times:  # Each pays for its imports here, off the clock.
        READERS[reader][case](str(corpus.by_size(files["items"])[0]))
    for path in files["items"]:
        for reader in (each for each in times if path in files[each]):
            counts: list[int] = []
            try:
                times[reader][path] = best_time(
                    partial(_count, READERS[reader][case], path, counts)
                )
                rows[reader] += counts[0]
            except Exception as error:
                if reader in OURS:
                    raise
                print(f"left out for {reader}: {path}: {error!r}", file=sys.stderr)
    return times, rows


def _count(job, path: Path, counts: list[int]) -> None:
    counts.append(len(job(str(path))))


def total_speedup(ours: dict[Path, float], theirs: dict[Path, float]) -> float:
    return sum(theirs.values()) / sum(ours[path] for path in theirs)


def median_speedup(ours: dict[Path, float], theirs: dict[Path, float]) -> float:
    return median(theirs[path] / ours[path] for path in theirs)


def print_times(results: dict[Case, Times], readers: list[str], title: str, summary) -> None:
    rows = [
        [
            " ".join(case),
            *(milliseconds(summary(times[r].values())) if times.get(r) else "" for r in readers),
        ]
        for case, times in results.items()
    ]
    print_table([title, *readers], rows)


def print_speedups(results: dict[Case, Times], readers: list[str], title: str, speedup) -> None:
    columns = {
        f"{ours} / {peer}": {
            case: speedup(times[ours], times[peer])
            for case, times in results.items()
            if times.get(peer)
        }
        for peer in readers
        if peer in PEERS
        for ours in OURS
    }
    cells = columns.values()
    rows = [
        [" ".join(case), *(ratio(c[case]) if case in c else "" for c in cells)] for case in results
    ]
    rows.append(
        ["geometric mean", *(ratio(geometric_mean(c.values())) if c else "" for c in cells)]
    )
    print_table([title, *columns], rows)


def _kilobytes(field: str) -> int:
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def _memory_growth(reader: str, format: str, smallest: Path, largest: Path) -> str:
    job = READERS[reader][format, "sections"]
    job(str(smallest))
    before = _kilobytes("VmRSS")
    job(str(largest))
    return f"{(_kilobytes('VmHWM') - before) * 1024 / 1e6:.1f}"


def print_memory(by_format: dict[str, list[Path]], readers: list[str]) -> None:
    """The peak of a fresh process, above what it held once its imports were done."""
    rows = []
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        for format, paths in by_format.items():
            by_size = corpus.by_size(paths)
            measure = partial(
                _memory_growth, format=format, smallest=by_size[0], largest=by_size[-1]
            )
            rows.append([corpus.label(by_size[-1]), *pool.map(measure, readers)])
    print_table(["MB to list the sections of", *readers], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    corpus.add_arguments(parser)
    parser.add_argument("--job", action="append", choices=[*JOBS, "memory"])
    parser.add_argument("--peer", action="append", choices=PEERS)
    parser.add_argument(
        "--sample", action="store_true", help=f"give the pure-Python peers {SAMPLE}"
    )
    options = parser.parse_args()
    jobs, readers = options.job or [*JOBS, "memory"], [*OURS, *(options.peer or PEERS)]
    selected = corpus.selected(options)
    by_format = {
        format: paths
        for format, kinds in FORMATS.items()
        if (paths := [path for path in selected if corpus.format_of(path) in kinds])
    }
    print_setting("lief", "pyelftools", "pefile", "macholib")
    if options.sample:
        print(f"The pure-Python peers read {SAMPLE}. Their ratios are for those files.\n")
    results, counted = {}, []
    walkers = [reader for reader in readers if reader != "columns"]
    for case in ((format, job) for format in by_format for job in JOBS if job in jobs):
        files = dict.fromkeys(readers, by_format[case[0]])
        if options.sample and "pure Python" in files:
            files["pure Python"] = sample(files["items"])
        times, rows = time_case(case, files)
        if rows["items"]:  # With nothing to list, the job would only count opening once more.
            results[case] = times
        counted.append(
            [" ".join(case), len(by_format[case[0]]), *(rows.get(r, "") for r in walkers)]
        )
    if results:
        print_table(["rows listed", "files", *walkers], counted)
        print_times(results, readers, "CPU ms in total", sum)
        print_times(results, readers, "CPU ms, median file", median)
        print_speedups(results, readers, "speed-up in total", total_speedup)
        print_speedups(results, readers, "speed-up, median file", median_speedup)
    if "memory" in jobs and sys.platform == "linux":
        print_memory(by_format, readers)


if __name__ == "__main__":
    main()
