"""The examples of a Markdown page. As a program, it runs a page's Python examples in order."""

import contextlib
import io
import re
import shlex
import sys
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

_FENCE = re.compile(r'^```(\w*)(?: title="(.*?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
_COMMAND = re.compile(r"^(?:\$ )?((?:ld\.)?bfdpy (?!fuzz).*)", re.MULTILINE)


class Block(NamedTuple):
    language: str
    title: str | None
    text: str
    line: int


def blocks(page):
    text = page.read_text(encoding="utf-8")
    return [
        Block(*found.groups(), text.count("\n", 0, found.start(3)))
        for found in _FENCE.finditer(text)
    ]


def commands(page):
    """The shell lines that start with one of the package's own programs. Fuzzing is too slow."""
    shell = (block.text for block in blocks(page) if block.language in ("sh", "console"))
    return [shlex.split(line, comments=True) for text in shell for line in _COMMAND.findall(text)]


def run_python(page):
    """The examples share their names. A block titled Output or Error is the last one's result."""
    if "from hypothesis" in page.read_text(encoding="utf-8"):
        _quicken_hypothesis()
    names = {"__name__": "example"}
    for block, after in pairwise([*blocks(page), Block("", None, "", 0)]):
        if block.language != "python":
            continue
        code = compile("\n" * block.line + block.text, page, "exec")
        if after.title == "Error":
            error = _error_of(code, names)
            assert error == after.text.strip(), f"{page}:{after.line}: the error is {error}"
        else:
            printed = _output_of(code, names)
            is_right = after.title != "Output" or printed == after.text
            assert is_right, f"{page}:{after.line}: the example prints\n{printed}"


def _quicken_hypothesis():
    """Seeded, with few examples and no shrinking."""
    from hypothesis import HealthCheck, settings

    patient = {"deadline": None, "suppress_health_check": list(HealthCheck)}
    settings.register_profile(
        "manual", max_examples=20, derandomize=True, phases=["generate"], **patient
    )
    settings.load_profile("manual")


def _output_of(code, names):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(code, names)
        for name in [name for name in names if name.startswith("test_")]:
            names.pop(name)()
    return printed.getvalue()


def _error_of(code, names):
    try:
        _output_of(code, names)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


if __name__ == "__main__":
    run_python(Path(sys.argv[1]))
