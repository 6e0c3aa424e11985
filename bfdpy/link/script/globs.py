"""Wildcards, as in `fnmatch(3)`: `*` matches a slash too."""

import fnmatch
import re
from collections.abc import Callable
from functools import lru_cache


def is_wildcard(glob: str) -> bool:
    return "*" in glob or "?" in glob or "[" in glob


@lru_cache(maxsize=4096)
def matcher(glob: str) -> Callable[[str], object]:
    """Most globs are a name or a prefix, which are not worth compiling."""
    if not is_wildcard(glob):
        return glob.__eq__
    if glob.endswith("*") and not is_wildcard(prefix := glob[:-1]):
        return lambda name: name.startswith(prefix)
    return re.compile(fnmatch.translate(glob.replace("[^", "[!"))).match
