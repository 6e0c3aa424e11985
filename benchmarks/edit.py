"""Time one edit and save of real libraries, side by side with the tools that people use for it.

The edit adds an rpath, or in a PE file replaces an imported DLL. Every run is a fresh process.
Ratios are of elapsed time, since a thread of numpy's spins idly for a while after its import.
"""

import argparse
import shutil
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from benchmarks import corpus
from benchmarks.measure import milliseconds, print_setting, print_table, process_cost, ratio

RPATH = "/a/folder/for/the/benchmark"
DLL = "a-longer-name-than-the-old-one-0123456789.dll"
APPLE_TOOLS = ("install_name_tool", "arm64-apple-darwin20.0.0-install_name_tool")


class EditCost(NamedTuple):
    edit: float
    """Seconds to open, edit and save. For a native tool, that is the whole process."""
    edit_cpu: float
    process_cpu: float
    megabytes: float
    """The whole process's peak resident memory, which bounds its private memory."""


def with_bfdpy(bfdpy, format: str, source: str, target: str) -> None:
    binary = bfdpy.open_binary(source)
    if format == "pe":
        binary.libraries.replace(binary.libraries[0], DLL)
    else:
        binary.rpaths.append(RPATH)
    binary.save(target, discard_certificate=True)


def with_lief(lief, format: str, source: str, target: str) -> None:
    lief.logging.disable()
    binary, options = lief.parse(source), []
    if format == "pe":
        next(iter(binary.imports)).name = DLL
        options = [lief.PE.Builder.config_t()]
        options[0].imports = True
    elif format == "macho":
        binary.add(lief.MachO.RPathCommand.create(RPATH))
    else:
        binary.add(lief.ELF.DynamicEntryRunPath(RPATH))
    binary.write(target, *options)


LIBRARIES = {"bfdpy": with_bfdpy, "lief": with_lief}


def work(library: str, *arguments: str) -> None:
    module = import_module(library)
    wall, cpu = time.perf_counter(), time.process_time()
    LIBRARIES[library](module, *arguments)
    print(time.perf_counter() - wall, time.process_time() - cpu)


def commands(format: str, source: Path, target: Path) -> dict[str, list]:
    worker = "import sys, benchmarks.edit as e; e.work(*sys.argv[1:])"
    found = {
        name: [sys.executable, "-c", worker, name, format, source, target] for name in LIBRARIES
    }
    apple = next(filter(None, map(shutil.which, APPLE_TOOLS)), None)
    if format == "elf" and shutil.which("patchelf"):
        found["patchelf"] = ["patchelf", "--add-rpath", RPATH, "--output", target, source]
    if format == "macho" and apple:
        found["install_name_tool"] = [apple, "-add_rpath", RPATH, target]
    return found | {"cp": ["cp", source, target]}


def measure(name: str, command: list, source: Path, target: Path) -> EditCost | None:
    """None if the tool fails."""
    target.unlink(missing_ok=True)
    if source not in command:  # It edits in place.
        shutil.copyfile(source, target)
    try:
        cost = process_cost(command, runs=1, keep_output=True)
    except ChildProcessError:
        return None
    edit = map(float, cost.output.split()) if name in LIBRARIES else (cost.wall, cost.cpu)
    return EditCost(*edit, cost.cpu, cost.megabytes)


def took_effect(target: Path) -> bool:
    data = target.read_bytes()
    return RPATH.encode() in data or DLL.encode() in data


def rows_for(source: Path, target: Path, runs: int) -> list[list]:
    rows, ours = [], None
    for name, command in commands(corpus.format_of(source), source, target).items():
        costs = [measure(name, command, source, target) for _ in range(runs)]
        if not all(costs) or took_effect(target) == (name == "cp"):
            rows.append([name, "failed", "", "", "", ""])
            continue
        best = EditCost(*map(min, zip(*costs, strict=True)))
        ours = best if name == "bfdpy" else ours
        slower = ratio(best.edit / ours.edit) if ours else ""
        rows.append([name, *map(milliseconds, best[:3]), f"{best.megabytes:.0f}", slower])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    corpus.add_arguments(parser)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    paths = corpus.selected(options)
    print_setting("lief")
    with tempfile.TemporaryDirectory() as folder:
        for format in ("elf", "macho", "pe"):
            for path in corpus.median_and_largest_library(paths, format):
                heading = ["edit ms", "edit CPU", "process CPU", "peak MB", "ms / bfdpy's"]
                rows = rows_for(path, Path(folder, "edited"), options.runs)
                print_table([corpus.label(path), *heading], rows)


if __name__ == "__main__":
    main()
