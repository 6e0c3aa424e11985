"""The target's file system. Paths are spelt as its loader would spell them, and never leave it."""

import os
import posixpath
import re
from fnmatch import fnmatchcase
from pathlib import PurePath

from bfdpy.codec.source import Source
from bfdpy.errors import InvalidValueError

_MOST_LINKS = 40  # Linux's MAXSYMLINKS.
_LONGEST_PATH = 4096  # PATH_MAX.
_MAGIC = re.compile(r"[*?[]")


class Root:
    def __init__(self, top: str, ignores_case: bool) -> None:
        if not os.path.isdir(top):
            raise InvalidValueError(f"the root {top!r} is not a folder")
        self._top = os.path.realpath(top)
        self.is_host = os.path.dirname(self._top) == self._top
        self._ignores_case = ignores_case
        self._listings: dict[str, dict[str, str]] = {}

    def inside(self, host_path: str) -> str | None:
        """The target's spelling of a path of this machine, or None if that lies elsewhere."""
        path = PurePath(os.path.join(os.getcwd(), host_path))
        # This machine follows the links and dots up to the root, and the target those within it.
        for start in (*reversed(path.parents), path):
            if (real := PurePath(os.path.realpath(start))).is_relative_to(self._top):
                parts = (*real.relative_to(self._top).parts, *path.relative_to(start).parts)
                return posixpath.join("/", *parts)
        return None

    def given(self, path: str) -> str:
        """Callers may spell a place as this machine does, or as the target does."""
        return path if self.is_host and os.name != "nt" else self.inside(path) or path

    def real(self, path: str) -> str | None:
        """The path without links or dots, as under chroot, or None if nothing is there."""
        if self.is_host and not path.startswith("/"):
            path = self.inside(path) or path
        pending, links = path.split("/")[::-1], 0
        done: list[str] = []
        while pending and links <= _MOST_LINKS and len(path) < _LONGEST_PATH:
            folder, part = os.path.join(self._top, *done), pending.pop()
            if part in ("", ".", ".."):
                if not os.path.isdir(folder):
                    return None
                done = done[:-1] if part == ".." else done
            elif (entry := self._entry(folder, part)) is None:
                return None
            elif os.path.islink(place := os.path.join(folder, entry)):
                target, links = os.readlink(place), links + 1
                done = [] if target.startswith("/") else done
                pending += target.split("/")[::-1]
            else:
                done.append(entry)
        return None if pending else posixpath.join("/", *done)

    def _entry(self, folder: str, name: str) -> str | None:
        # On a Windows host, a name with a drive or a backslash would be a path of its own.
        if os.path.basename(name) == name and os.path.lexists(os.path.join(folder, name)):
            return name
        return self._listing(folder).get(name.lower()) if self._ignores_case else None

    def _listing(self, folder: str) -> dict[str, str]:
        if folder not in self._listings:
            self._listings[folder] = {name.lower(): name for name in _names_in(folder)}
        return self._listings[folder]

    def host_path(self, path: str) -> str | None:
        """What to open on this machine, or None if nothing is there."""
        if self.is_host and not self._ignores_case:
            return path if os.path.exists(path) else None
        real = self.real(path)
        return real and os.path.join(self._top, *real.split("/"))

    def file(self, path: str) -> str | None:
        """Like `host_path`, for a regular file: opening a pipe or a device could block."""
        found = self.host_path(path)
        return found if found and os.path.isfile(found) else None

    def has_folder(self, path: str) -> bool:
        return os.path.isdir(self.host_path(path) or "")

    def source(self, path: str) -> Source | None:
        found = self.file(path)
        return Source.from_path(found) if found and os.access(found, os.R_OK) else None

    def text(self, path: str) -> str | None:
        if (source := self.source(path)) is None:
            return None
        return source.read(0, source.size, "text").decode("utf-8-sig", "surrogateescape")

    def glob(self, pattern: str) -> list[str]:
        folder, name = posixpath.split(pattern)
        if not _MAGIC.search(name):
            return [pattern]
        names = _names_in(self.host_path(folder) or "")
        return [posixpath.join(folder, each) for each in names if fnmatchcase(each, name)]


def _names_in(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []
