"""The formats that bfdpy knows. More can be registered from outside the package."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from bfdpy.codec.source import Source
from bfdpy.errors import UnsupportedError

if TYPE_CHECKING:
    from bfdpy.arch import Arch
    from bfdpy.model.binary import Binary
    from bfdpy.model.document import Document
    from bfdpy.model.platform import Platform

HEAD_SIZE = 64


class Backend(NamedTuple):
    """A file format: how to tell it, open it and make it."""

    format: str
    recognises: Callable[[bytes], bool]
    """Judges the file's first `HEAD_SIZE` bytes, or fewer if it is shorter."""
    open: Callable[[Source], "Document"]
    new: Callable[..., "Binary"] | None = None
    """Makes an empty object from an `Arch` and the format's own keyword options."""
    platform: Callable[["Arch"], "Platform"] | None = None
    """Describes its conventions, for converting objects. Without it, `Platform()` does."""
    from_image: Callable[["Binary"], "Binary"] | None = None
    """Makes a file of this format from a linked image."""


_backends: dict[str, Backend] = {}


def register(backend: Backend) -> None:
    """Add a format. Files are offered to the backends in the order that they were registered."""
    _backends[backend.format] = backend


def backend_named(format: str) -> Backend:
    if format not in _backends:
        raise UnsupportedError(f"unknown format {format!r}; there are {', '.join(_backends)}")
    return _backends[format]


def platform_of(format: str, arch: "Arch") -> "Platform":
    from bfdpy.model.platform import Platform

    describe = backend_named(format).platform
    return describe(arch) if describe else Platform()


def backend_for(source: Source) -> Backend | None:
    head = source.read(0, min(source.size, HEAD_SIZE), "magic")
    for backend in _backends.values():
        if backend.recognises(head):
            return backend
    return None


def open_source(source: Source) -> "Document":
    backend = backend_for(source)
    if backend is None:
        magic = source.read(0, min(source.size, 8), "magic")
        problem = (
            f"not in a known format ({', '.join(_backends)})" if magic else "the file is empty"
        )
        raise source.error(problem, 0, "magic", magic)
    return backend.open(source)
