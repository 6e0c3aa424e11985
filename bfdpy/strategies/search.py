"""The search behind `bfdpy fuzz`: find a file that a command fails on, then shrink it."""

import contextlib
import hashlib
import math
import time
from collections.abc import Iterable
from random import Random

from hypothesis import Phase, Verbosity, find, settings
from hypothesis import strategies as st
from hypothesis.configuration import set_hypothesis_home_dir
from hypothesis.errors import NoSuchExample

from bfdpy.errors import InvalidValueError
from bfdpy.model.document import Document
from bfdpy.strategies import ODDITIES, Damaged, archives, damaged, images, objects, universals
from bfdpy.strategies.trial import Failure, Trial

_LINES_SHOWN = 12
_DAMAGED_PER_VALID = 7


def keep_caches_in(folder: str) -> None:
    """Otherwise Hypothesis leaves a folder wherever the command is run."""
    set_hypothesis_home_dir(folder)


def _valid(files: str, format: str | None, arch: str | None) -> st.SearchStrategy[Document]:
    if files == "universals":
        if arch or format not in (None, "macho"):
            raise InvalidValueError("universal files are Mach-O, for several CPUs")
        return universals()
    if files == "archives":
        return archives(format, arch)
    make = images if files == "images" or format == "pe" else objects
    return make(format, arch, oddities=ODDITIES)


def generated(
    files: str, format: str | None, arch: str | None, only_valid: bool
) -> st.SearchStrategy[Damaged]:
    valid = _valid(files, format, arch)
    whole = valid.map(lambda each: Damaged(each.to_bytes(), ()))
    mixed = st.sampled_from([whole, *[damaged(valid)] * _DAMAGED_PER_VALID])
    return whole if only_valid else mixed.flatmap(lambda files: files)


def given(paths: Iterable[str]) -> st.SearchStrategy[Damaged]:
    return st.one_of([damaged(path) for path in paths])


def _size(file: Damaged) -> tuple[int, int]:
    return len(file.data), len(file.changes)


class Search:
    def __init__(self, trial: Trial, shrink_time: float) -> None:
        self.smallest: Damaged | None = None
        self._trial, self._shrink_time = trial, shrink_time
        self._failure: Failure | None = None
        self._deadline = math.inf
        # Each file is run once, so a command that fails only at times still looks consistent.
        self._results: dict[bytes, Failure | None] = {}

    @property
    def count(self) -> int:
        return len(self._results)

    def run(self, files: st.SearchStrategy[Damaged], runs: int, seed: int) -> None:
        rules = settings(
            max_examples=runs,
            database=None,
            deadline=None,
            derandomize=False,
            phases=[Phase.generate, Phase.shrink],
            verbosity=Verbosity.quiet,
        )
        with contextlib.suppress(NoSuchExample):
            find(files, self._fails, settings=rules, random=Random(seed))

    def _fails(self, file: Damaged) -> bool:
        """Once there is a failure, only its own kind counts."""
        key = hashlib.sha256(file.data).digest()
        if key not in self._results and time.monotonic() < self._deadline:
            self._results[key] = self._trial.run(file.data)
        failure = self._results.get(key)
        if not failure or failure.kind != (self._failure or failure).kind:
            return False
        self._deadline = min(self._deadline, time.monotonic() + self._shrink_time)
        if self.smallest is None or _size(file) <= _size(self.smallest):
            self.smallest, self._failure = file, failure
        return True

    def describe(self) -> list[str]:
        assert self.smallest and self._failure
        changes = [f"changed {each}" for each in self.smallest.changes] or ["the file is valid"]
        output = self._failure.output.splitlines()[-_LINES_SHOWN:]
        return [self._failure.kind, *changes, *(f"  | {line}" for line in output)]
