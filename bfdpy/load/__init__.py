"""The dynamic linker's work, without running anything. `systems/` holds each platform's rules."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bfdpy.link.options import Linkable
    from bfdpy.load.graph import Dependencies
    from bfdpy.load.space import AddressSpace

__all__ = ["dependencies", "load"]

Path = str | os.PathLike[str]


def dependencies(
    path: "Linkable", root: Path = "/", library_paths: Iterable[Path] = (), **options: Any
) -> "Dependencies":
    """The libraries that an image's loader would bring in, in that order.

    `root` is the top of the target's file system, and no search leaves it. `library_paths` serves
    as LD_LIBRARY_PATH, DYLD_LIBRARY_PATH or PATH. `bfdpy.load.options.Options` lists the others.
    """
    from bfdpy.load.options import checked_options
    from bfdpy.load.systems import start

    return start(path, checked_options(root, library_paths, options)).dependencies()


def load(
    source: "Linkable | Iterable[Linkable]",
    base: int | None = None,
    root: Path = "/",
    library_paths: Iterable[Path] = (),
    symbols: Mapping[str, int] | Callable[[str], int | None] | None = None,
    *,
    bases: Mapping[str, int] | None = None,
    lazy: bool = False,
    **options: Any,
) -> "AddressSpace":
    """Map, relocate and bind an image with its dependencies, or a list of objects.

    `base` is where the image starts, and `bases` places libraries by name. A mapping as `symbols`
    decides the imports that it names; a function is asked for those that nothing defines. What is
    still lacking is listed in the result's `missing` and `unresolved`.
    """
    from bfdpy.load.options import checked_options
    from bfdpy.load.space import new_space

    search = checked_options(root, library_paths, options)
    return new_space(source, search, base, {} if symbols is None else symbols, bases or {}, lazy)
