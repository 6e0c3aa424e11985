"""The members of a thin archive, which are files of their own."""

import filecmp
import os
from collections.abc import Iterable

from bfdpy.backends.archive import ARMAG, THINMAG
from bfdpy.backends.archive.entries import Entry, EntryReader
from bfdpy.codec.source import Source
from bfdpy.errors import UnsupportedError

ADVICE = 'assign archive.flavor = "gnu" to store the members in the archive'


class ThinFiles:
    def __init__(self, archive: Source) -> None:
        self._archive = archive
        self._folder = _folder_of(archive.path) if archive.path else None
        self._nested: dict[str, tuple[Source, dict[int, Entry]]] = {}

    def open(self, entry: Entry) -> Source:
        name = f"{self._archive.name}({entry.name})"
        if entry.origin is None:
            source = self._open_file(entry)
            return source.window(0, source.size, "ar_size", name)
        if entry.name not in self._nested:
            source = self._open_file(entry)
            found = list(EntryReader(source, is_thin=False)) if _starts(source, ARMAG) else []
            self._nested[entry.name] = source, {each.offset: each for each in found}
        source, by_offset = self._nested[entry.name]
        if entry.origin not in by_offset:
            raise self._error(f"it has no member at offset {entry.origin}", entry)
        inner = by_offset[entry.origin]
        return source.window(inner.start, inner.size, "ar_size", f"{name}({inner.name})")

    def check_destination(self, path: str, names: Iterable[str]) -> None:
        folder = _folder_of(path)
        if self._folder is None or folder == self._folder:
            return
        for name in set(names):
            old, new = os.path.join(self._folder, name), os.path.join(folder, name)
            if not (os.path.isfile(old) and os.path.isfile(new) and filecmp.cmp(old, new, False)):
                raise UnsupportedError(
                    f"saved as {path}, the thin archive would not find {name!r}: {ADVICE}"
                )

    def _open_file(self, entry: Entry) -> Source:
        if self._folder is None:
            raise UnsupportedError(
                f"{self._archive.name} is a thin archive: open it by its path to reach its members"
            )
        path = os.path.join(self._folder, entry.name)
        if not os.path.isfile(path):  # Opening a pipe could wait for ever.
            raise self._error("the thin archive's member is missing, or is not a file", entry)
        try:
            source = Source.from_path(path)
        except OSError as error:
            raise self._error(f"cannot read the member: {error.strerror}", entry) from None
        if _starts(source, THINMAG):  # ar flattens these, and they could form a cycle.
            raise self._error("a thin archive cannot be a member of one", entry)
        return source

    def _error(self, problem: str, entry: Entry) -> Exception:
        return self._archive.error(problem, entry.offset, "ar_name", entry.name)


def _folder_of(path: str) -> str:
    return os.path.realpath(os.path.dirname(path))


def _starts(source: Source, magic: bytes) -> bool:
    return source.read(0, min(source.size, len(magic)), "magic") == magic
