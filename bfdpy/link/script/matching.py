"""Which input section description takes each input section, and in what order."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from bfdpy.codec.arrays import Array
from bfdpy.link.job import Job, Object
from bfdpy.link.layout import init_priority
from bfdpy.link.script.globs import is_wildcard, matcher
from bfdpy.link.script.syntax import DISCARD, Description, Pattern, Selection
from bfdpy.model.kinds import NO_ID, SectionFlag

_FLAGS = {
    "SHF_WRITE": SectionFlag.WRITE,
    "SHF_ALLOC": SectionFlag.ALLOC,
    "SHF_EXECINSTR": SectionFlag.EXECUTE,
    "SHF_MERGE": SectionFlag.MERGE,
    "SHF_STRINGS": SectionFlag.STRINGS,
    "SHF_TLS": SectionFlag.TLS,
    "SHF_EXCLUDE": SectionFlag.EXCLUDE,
    "SHF_GNU_RETAIN": SectionFlag.RETAIN,
}


class Slot(NamedTuple):
    """The neighbouring patterns of a selection that sort alike. Their sections intermingle."""

    selection: Selection
    patterns: tuple[Pattern, ...]


def _names_file(glob: str, file: Object | None, *, or_its_archive: bool) -> bool:
    """`glob` is `file`, `archive:member`, `archive:` or `:file`. None is the linker itself."""
    if file is None:
        return glob == "*"
    archive, colon, member = glob.rpartition(":")
    if colon and not member.startswith("\\"):  # Not a drive letter.
        is_inside = matcher(archive)(file.archive or "") and bool(archive) == bool(file.archive)
        return bool(is_inside and matcher(member or "*")(file.path))
    names = [file.path, file.archive] if or_its_archive and file.archive else [file.path]
    return any(map(matcher(glob), names))


class _Candidates:
    """The sections that no description has taken yet."""

    def __init__(self, job: Job, ids: Array) -> None:
        self._job = job
        self._by_name = defaultdict[str, list[int]](list)
        for id, name in zip(ids.tolist(), job.sections.name[ids].tolist(), strict=True):
            self._by_name[name].append(id)
        self._names = sorted(self._by_name)

    def _named(self, glob: str) -> Iterator[int]:
        prefix, matches = re.split(r"[*?\[]", glob)[0], matcher(glob)
        for index in range(bisect_left(self._names, prefix), len(self._names)):
            if not (name := self._names[index]).startswith(prefix):
                break
            if matches(name):
                yield from self._by_name[name]

    def matching(self, slot: Slot) -> Array:
        sections, found = self._job.sections, []
        for pattern in slot.patterns:
            ids = np.fromiter(self._named(pattern.glob), np.int64)
            ids = ids[sections.slot[ids] == NO_ID]
            found.append(self._in_files(ids, slot.selection.files, pattern.excluded_files))
        ids = np.concatenate(found)
        for name in slot.selection.flags:
            if (flag := _FLAGS.get(name.lstrip("!"))) is None:
                raise slot.selection.place.error(f"cannot select sections by {name}")
            ids = ids[sections.having(flag)[ids] != name.startswith("!")]
        return ids

    def _in_files(self, ids: Array, files: Pattern, excluded: tuple[str, ...]) -> Array:
        excluded += files.excluded_files
        if files.glob == "*" and not excluded:
            return ids

        def admits(number: int) -> bool:
            file = None if number == NO_ID else self._job.objects[number]
            if any(_names_file(glob, file, or_its_archive=True) for glob in excluded):
                return False
            return _names_file(files.glob, file, or_its_archive=not is_wildcard(files.glob))

        numbers = self._job.sections.file[ids]
        chosen: Array = ids[np.isin(numbers, list(filter(admits, set(numbers.tolist()))))]
        return chosen


class Matcher:
    def __init__(self, descriptions: list[Description]) -> None:
        self.slots: list[Slot] = []
        self.numbers: dict[int, range] = {}
        """The slots of each selection, by its `id`."""
        self.in_force = dict.fromkeys(descriptions, True)
        """False where an ONLY_IF_RO or ONLY_IF_RW does not hold."""
        self._has_judged = False
        for selection in (each for d in descriptions for each in _selections(d)):
            first = len(self.slots)
            runs = groupby(selection.sections, lambda pattern: pattern.sorts)
            self.slots += (Slot(selection, tuple(run)) for _, run in runs)
            self.numbers[id(selection)] = range(first, len(self.slots))

    def assign(self, job: Job, ids: Array) -> Array:
        """Give the orphans back."""
        sections, candidates = job.sections, _Candidates(job, ids)
        sections.slot[ids] = NO_ID
        for description in self.in_force:
            numbers = [n for each in _selections(description) for n in self.numbers[id(each)]]
            if description.only_if_writable is not None and not self._has_judged:
                found = (id for n in numbers for id in candidates.matching(self.slots[n]))
                is_writable = any(SectionFlag.WRITE in sections.flags[id] for id in found)
                self.in_force[description] = is_writable == description.only_if_writable
            for number in numbers if self.in_force[description] else ():
                taken = candidates.matching(self.slots[number])
                sections.slot[taken] = number
                if description.name == DISCARD:
                    sections.live[taken] = False
                elif self.slots[number].selection.keep:
                    sections.keep[taken] = True
        self._has_judged = True
        orphans: Array = ids[sections.slot[ids] == NO_ID]
        return orphans

    def ordered(self, job: Job, number: int, ids: Array) -> Array:
        """The sections of one slot, given in the order of the inputs, as its SORTs want them."""
        selection, (pattern, *_) = self.slots[number]
        for sorts, by_file in ((pattern.sorts, False), (selection.files.sorts, True)):
            keys = [sort for sort in sorts if sort not in ("REVERSE", "SORT_NONE")]
            for sort in reversed(keys or ["SORT_BY_NAME"] * ("REVERSE" in sorts)):
                cells = _file_names(job, ids) if by_file else _sort_keys(job, sort, ids)
                order = sorted(range(len(ids)), key=cells.__getitem__, reverse="REVERSE" in sorts)
                ids = ids[order]
        return ids

    def absent_files(self, job: Job) -> Iterator[str]:
        """GNU ld would load a file that only a selection names."""
        known = {file.path for file in job.objects}
        for selection, _ in self.slots:
            name = selection.files.glob
            if not (is_wildcard(name) or ":" in name or name.endswith(".a") or name in known):
                yield f"{selection.place}: {name} is not among the inputs, under that very name"


def _selections(description: Description) -> list[Selection]:
    return [each for each in description.contents if isinstance(each, Selection)]


def _sort_keys(job: Job, sort: str, ids: Array) -> list[Any]:
    if sort == "SORT_BY_ALIGNMENT":
        return list(-job.sections.alignment[ids])
    names: list[str] = job.sections.name[ids].tolist()
    return names if sort == "SORT_BY_NAME" else [(init_priority(name), name) for name in names]


def _file_names(job: Job, ids: Array) -> list[Any]:
    names = [(file.archive or file.path, file.path) for file in job.objects] + [("", "")]
    return [names[number] for number in job.sections.file[ids].tolist()]
