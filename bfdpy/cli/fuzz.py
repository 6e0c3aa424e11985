"""Feeding generated and damaged files to another parser."""

import argparse
import re
import secrets
import shlex
import tempfile
from pathlib import Path

import bfdpy
from bfdpy.cli.inputs import number
from bfdpy.cli.output import Failures, escaped

_FILES = ("objects", "images", "archives", "universals")
_CRASH_TEXT = r"Traceback \(most recent call last\)|Sanitizer|runtime error: |panicked at|^panic: "


def _positive(text: str) -> float:
    if not 0 < float(text) < 1e6:
        raise ValueError(text)
    return float(text)


def _count(text: str) -> int:
    return int(_positive(str(int(text))))


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text, re.MULTILINE)
    except re.error as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("words", nargs="+", metavar="COMMAND", help="{} is the file; without it, standard input is")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--files", choices=_FILES, default="objects", help="what to generate")
    source.add_argument("--input", action="append", help="damage this file instead; may repeat")
    add("--format", help="elf, coff, pe or macho; by default all")
    add("--arch", help="the CPU; by default all")
    add("--valid", action="store_true", help="do no damage")
    add("--runs", type=_count, default=1000, help="how many files to try; by default 1000")
    add("--seed", type=number, help="repeats a search; by default a new one")
    add("--timeout", type=_positive, default=5, help="the seconds that make a hang; by default 5")
    add("--shrink-time", type=_positive, default=60, help="in seconds; by default 60")
    add("--fail-on-error", action="store_true", help="any status but 0 is a failure")
    add(
        "--crash-text",
        type=_pattern,
        default=_CRASH_TEXT,
        metavar="REGEX",
        help="what marks a crash in standard error; by default a traceback, sanitizer or panic",
    )
    add("-o", "--output", default=".", metavar="FOLDER", help="where to save the failing file")


def run(options: argparse.Namespace, failures: Failures) -> None:
    try:
        from bfdpy.strategies import search
    except ModuleNotFoundError as error:
        raise bfdpy.UnsupportedError(str(error)) from None
    from bfdpy.strategies.trial import Trial

    seed = secrets.randbits(32) if options.seed is None else options.seed
    with tempfile.TemporaryDirectory() as scratch:
        search.keep_caches_in(scratch)
        if not options.input:
            files = search.generated(options.files, options.format, options.arch, options.valid)
        elif options.valid or options.format or options.arch:
            raise bfdpy.InvalidValueError("--input takes no --valid, --format or --arch")
        else:
            files = search.given(options.input)
        Path(options.output).mkdir(parents=True, exist_ok=True)
        print(f"seed {seed}", flush=True)
        rules = options.timeout, options.crash_text, options.fail_on_error
        hunt = search.Search(Trial(options.words, Path(scratch), *rules), options.shrink_time)
        try:
            hunt.run(files, options.runs, seed)
        finally:  # An interrupted search keeps what it has found.
            if hunt.smallest:
                _save(options, seed, hunt.smallest.data, hunt.describe())
    if hunt.smallest:
        failures.status = 1
    else:
        print(f"no failure in {hunt.count} files")


def _save(options: argparse.Namespace, seed: int, data: bytes, lines: list[str]) -> None:
    stem = Path(options.output, f"fuzz-{seed}")
    report = [*lines, f"command: {shlex.join(options.words)}"]
    stem.with_suffix(".bin").write_bytes(data)
    text = "".join(f"{escaped(line)}\n" for line in report)
    stem.with_suffix(".txt").write_text(f"seed {seed}\n{text}", "utf-8")
    print(f"{text}saved {len(data)} bytes as {escaped(str(stem))}.bin")
