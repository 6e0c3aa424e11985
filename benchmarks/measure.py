"""Timing and tables, for every benchmark."""

import gc
import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from importlib.metadata import version
from typing import NamedTuple

# A child's peak memory starts at its parent's, so a bare interpreter stands in between.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
figures = usage.ru_utime + usage.ru_stime, time.perf_counter() - start, usage.ru_maxrss
print("\\n", *figures, file=sys.stderr)
sys.exit(bool(status))
"""
_MOST_SECONDS = 15
_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


class Cost(NamedTuple):
    """What a whole process took, in seconds and peak resident memory."""

    cpu: float
    wall: float
    megabytes: float
    output: str

    def __str__(self) -> str:
        return f"{milliseconds(self.cpu)} ms, {self.megabytes:.0f} MB"


def process_cost(
    command: Iterable[object], runs: int = 5, budget: float = 2, keep_output: bool = False
) -> Cost:
    """The cheapest of several runs, or of fewer once they have taken `budget` seconds."""
    launch = [sys.executable, "-IS", "-c", _LAUNCHER, *map(str, command)]
    stdout = subprocess.PIPE if keep_output else subprocess.DEVNULL
    costs: list[Cost] = []
    while len(costs) < runs and sum(cost.cpu for cost in costs) < budget:
        result = subprocess.run(
            launch, stdout=stdout, stderr=subprocess.PIPE, errors="replace", check=False
        )
        if result.returncode:
            raise ChildProcessError(f"{launch[4]} failed: {result.stderr}")
        cpu, wall, peak = map(float, result.stderr.split()[-3:])
        costs.append(Cost(cpu, wall, peak * _RSS_UNIT / 1e6, result.stdout or ""))
    return min(costs)


def costs_in_turn(commands: Sequence[Iterable[object]], rounds: int = 15) -> list[Cost]:
    """The cheapest run of each. They take turns, so that a slow spell of the machine hits all."""
    costs: list[list[Cost]] = []
    while len(costs) < rounds and sum(cost.cpu for each in costs for cost in each) < _MOST_SECONDS:
        costs.append([process_cost(command, runs=1) for command in commands])
    return [min(runs) for runs in zip(*costs, strict=True)]


def best_time(action: Callable[[], object], runs: int = 5, budget: float = 0.2) -> float:
    """The least CPU time of several runs, or of fewer once they have taken `budget` seconds."""
    times: list[float] = []
    while len(times) < runs and sum(times) < budget:
        start = time.process_time()
        action()
        times.append(time.process_time() - start)
    if sum(times) >= budget:
        gc.collect()  # The next contender should not pay for this one's garbage.
    return min(times)


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:,.{0 if seconds >= 0.1 else 2}f}"


def ratio(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1}f}x"


def print_table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """In Markdown, aligned so that it reads well in a terminal too."""
    cells = [list(map(str, row)) for row in (heading, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    for row in cells:
        print("|", " | ".join(map(str.ljust, row, widths)), "|")
    print(flush=True)


def print_setting(*packages: str) -> None:
    versions = ", ".join(f"{name} {version(name)}" for name in ("bfdpy", *packages))
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} CPUs"
    print(f"Python {platform.python_version()} on {machine}; {versions}\n", flush=True)
