"""`bfdpy nm` beside llvm-nm, and `bfdpy size` beside GNU's and Apple's."""

import contextlib
import io
import os
import shutil
import subprocess
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import bfdpy
from bfdpy.cli.main import main

NM_FLAGS = (
    [],
    ["-g"],
    ["-u"],
    ["-D"],
    ["-C"],
    ["-n", "-S"],
    ["-a", "-p"],
    ["-a"],
    ["-U", "-D", "-C"],
)
APPLE_SIZE = "arm64-apple-darwin20.0.0-size"


def output_of(*arguments: object) -> tuple[int, str, str]:
    """Run bfdpy in this process, and give its status, output and errors."""
    output, errors = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(errors):
        status = main(list(map(str, arguments)))
    return status, output.getvalue(), errors.getvalue()


def _their_output(program: str, *arguments: object) -> str:
    command = [shutil.which(f"{program}-19") or program, *map(str, arguments)]
    environment = os.environ | {"LC_ALL": "C"}
    result = subprocess.run(command, capture_output=True, env=environment, check=True)
    return result.stdout.decode(errors="surrogateescape")


def nm_differences(path: Path, flags: Sequence[str]) -> Iterator[str]:
    is_elf = all(binary.format == "elf" for binary in bfdpy.open(path).binaries())
    if "-D" in flags and not is_elf:  # llvm-nm refuses it.
        return
    expected = _their_output("llvm-nm", *flags, path)
    ours, theirs = output_of("nm", *flags, path)[1].split("\n"), expected.split("\n")
    if ours == theirs:
        return
    extra, missing = Counter(ours) - Counter(theirs), Counter(theirs) - Counter(ours)
    if extra or missing:
        yield f"nm {flags}: {extra.total()} extra {[*extra][:2]}, missing {[*missing][:2]}"
    # llvm-nm's sort is not stable, so symbols of one name and value come in any order.
    elif "-p" in flags or list(map(_sort_key, ours)) != list(map(_sort_key, theirs)):
        yield f"nm {flags}: the order differs"


def _sort_key(line: str) -> tuple[str, str]:
    value, _, rest = line.partition(" ")
    name = rest[len("- 00 0000 STSYM ") :] if rest.startswith("-") else rest.lstrip()[2:]
    return value.strip("0"), name


def size_differences(path: Path) -> Iterator[str]:
    binaries = list(bfdpy.open(path).binaries())
    if any(binary.kind == "import" for binary in binaries):  # GNU's makes up sections for these.
        return
    is_apple = any(binary.format == "macho" for binary in binaries)
    expected = _their_output(*[APPLE_SIZE, "-arch", "all"] if is_apple else ["size"], path)
    ours = output_of("size", path)[1]
    columns = 6 if is_apple else 5
    for one, other in zip(ours.splitlines(), expected.splitlines(), strict=bool(binaries)):
        if one.split()[:columns] != other.split()[:columns]:
            yield f"size: {one.split()} should be {other.split()}"
