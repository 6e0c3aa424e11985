"""Printing. Text from a file never reaches the terminal as control characters."""

import os
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import bfdpy
from bfdpy.cli.wording import with_advice_for_shell
from bfdpy.model.display import cell as cell
from bfdpy.model.display import escaped as escaped
from bfdpy.model.obstacles import ObstacleError

Value = TypeVar("Value")

_STYLES = {
    "bold": 1,
    "dim": 2,
    "red": 31,
    "green": 32,
    "yellow": 33,
    "blue": 34,
    "magenta": 35,
    "cyan": 36,
}
_ROWS_PER_BLOCK = 2000  # Each block is aligned by itself, so that a long table starts at once.
_WIDEST_CELL = 48
_PATIENCE = 1.0
_bars: list[Any] = []


def in_colour() -> bool:
    is_refused = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    return not is_refused and sys.stdout.isatty()


def styled(text: str, style: str) -> str:
    """`text` must be escaped already."""
    return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if text and in_colour() else text


def print_table(columns: Mapping[str, Sequence[Any]]) -> None:
    """Aligned in a terminal, without the empty columns; tab-separated in a pipe."""
    if sys.stdout.isatty():
        for start in range(0, len(next(iter(columns.values()))), _ROWS_PER_BLOCK):
            block = slice(start, start + _ROWS_PER_BLOCK)
            _print_aligned({name: cells[block] for name, cells in columns.items()})
        return
    texts = [[name, *(cell(name, each) for each in cells)] for name, cells in columns.items()]
    print("\n".join(map("\t".join, zip(*texts, strict=True))))


def _print_aligned(columns: Mapping[str, Sequence[Any]]) -> None:
    from tabulate import tabulate

    texts = {name: [cell(name, each) for each in cells] for name, cells in columns.items()}
    texts = {name: cells for name, cells in texts.items() if any(cells)}
    sides = [
        "right" if any(type(each) in (int, float) for each in columns[name]) else "left"
        for name in texts
    ]
    for name in list(texts)[:-1]:  # One very long name should not push every row aside.
        texts[name] = [shortened(text, _WIDEST_CELL) for text in texts[name]]
    rows = [tuple(texts), *zip(*texts.values(), strict=True)]
    table = tabulate(rows, tablefmt="plain", disable_numparse=True, colalign=sides)
    heading, _, body = table.partition("\n")
    print(styled(heading, "dim"), body, sep="\n")


def shortened(text: str, width: int) -> str:
    return text if len(text) <= width else text[: max(width - 3, 0)] + "..."


def note(text: str) -> None:
    """One line on standard error."""
    for bar in _bars:
        bar.clear()
    print(f"bfdpy: {escaped(text)}", file=sys.stderr)


def progress(items: Collection[Value], unit: str, quiet: bool = False) -> Iterable[Value]:
    """A bar, once the work has taken a while. Output to the terminal shows progress by itself,
    so there only `quiet` work gets one."""
    is_wanted = len(items) > 1 and sys.stderr.isatty() and (quiet or not sys.stdout.isatty())
    return _with_bar(items, unit) if is_wanted else items


def _with_bar(items: Collection[Value], unit: str) -> Iterator[Value]:
    from tqdm import tqdm

    with tqdm(items, unit=unit, delay=_PATIENCE, leave=False) as bar:
        _bars.append(bar)
        try:
            yield from bar
        finally:
            _bars.pop()


class Failures:
    """Reports each on one line, so that the work can go on. `status` is the process's."""

    def __init__(self) -> None:
        self.status = 0

    @contextmanager
    def caught(self, file: str = "") -> Iterator[None]:
        try:
            yield
        except BrokenPipeError:
            raise
        except OSError as error:
            self.report(str(error.filename or file), error.strerror or str(error))
        except ObstacleError as error:
            for problem, remedy in error.obstacles:
                self.report(error.name, f"cannot go to {error.format}: {problem}. Remedy: {remedy}")
        except bfdpy.LinkError as error:  # It lists every fault, each with indented details.
            for line in re.sub(r"\n[ \t]+", "; ", str(error)).split("\n"):
                self.report("", line)
        except bfdpy.Error as error:
            self.report(file, str(error))

    def report(self, file: str, problem: str) -> None:
        self.status = 1
        problem = with_advice_for_shell(problem)
        note(problem if problem.startswith(file) else f"{file}: {problem}")
