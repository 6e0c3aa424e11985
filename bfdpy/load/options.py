"""What a search for libraries is told of the target."""

import os
from collections.abc import Iterable
from typing import Any, NamedTuple

from bfdpy.errors import InvalidValueError
from bfdpy.model import checks


class Options(NamedTuple):
    root: str = "/"
    library_paths: tuple[str, ...] = ()
    preload: tuple[str, ...] = ()
    """As LD_PRELOAD and DYLD_INSERT_LIBRARIES."""
    hwcaps: tuple[str, ...] = ()
    """The glibc-hwcaps folders that the target's CPU can use, best first, as "x86-64-v3"."""
    arch: str | None = None
    """The slice to take from a universal file. By default the first."""
    system: str | None = None
    """Whose rules to follow: "glibc" or "musl", for a library that does not show it."""


def checked_options(root: Any, library_paths: Any, others: dict[str, Any]) -> Options:
    given: dict[str, Any] = others | {"root": checked_path(root), "library_paths": library_paths}
    for name, value in given.items():
        if name not in Options._fields:
            raise InvalidValueError(f"no option {name!r}; there are {', '.join(Options._fields)}")
        if Options._field_defaults[name] == ():
            if isinstance(value, str | bytes) or not isinstance(value, Iterable):
                raise InvalidValueError(f"{name} takes a list, not {value!r}")
            given[name] = tuple(map(checked_path, value))
    return Options(**given)


def checked_path(value: Any) -> str:
    return checks.name(os.fspath(value) if isinstance(value, os.PathLike) else value)
