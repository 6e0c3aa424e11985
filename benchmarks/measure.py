"""Timing and tables, for every benchmark."""

import gc
import os
import platform
import time
from collections.abc import Callable, Iterable, Sequence
from importlib.metadata import version


def cpu_seconds() -> float:
    """Of this process and of the children that it has waited for."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def best_time(
    action: Callable[[], object],
    clock: Callable[[], float] = cpu_seconds,
    runs: int = 5,
    budget: float = 0.2,
) -> float:
    """The quickest of several runs, or of fewer once they have taken `budget` seconds."""
    times: list[float] = []
    while len(times) < runs and sum(times) < budget:
        start = clock()
        action()
        times.append(clock() - start)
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
