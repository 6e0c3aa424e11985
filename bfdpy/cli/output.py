"""Printing. Text from a file never reaches the terminal as control characters."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence

import bfdpy

_WIDEST_COLUMN = 40  # One very long name should not push every row aside.


def escaped(value: object) -> str:
    text = str(value)
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def table(rows: Iterable[Sequence[object]], indent: str = "  ") -> Iterator[str]:
    cells = [list(map(escaped, row)) for row in rows]
    widths = [min(max(map(len, column)), _WIDEST_COLUMN) for column in zip(*cells, strict=True)]
    for row in cells:
        yield (indent + "  ".join(map(str.ljust, row, widths))).rstrip()


class Failures:
    """Reports each on one line, so that the work can go on."""

    def __init__(self) -> None:
        self.status = 0

    def attempt(self, name: str, action: Callable[[], object]) -> None:
        try:
            action()
        except BrokenPipeError:
            raise
        except OSError as error:
            self._report(f"{name}: {error.strerror}")
        except bfdpy.Error as error:
            self._report(str(error) if str(error).startswith(name) else f"{name}: {error}")

    def _report(self, problem: str) -> None:
        self.status = 1
        sys.stdout.flush()
        print(f"bfdpy: {escaped(problem)}", file=sys.stderr)
