"""Opening and making files."""

import inspect
import os
from typing import IO, Any, cast

from bfdpy import backends
from bfdpy.arch import Arch, named_arch
from bfdpy.codec.arrays import Buffer
from bfdpy.codec.source import Source
from bfdpy.errors import InvalidValueError, UnsupportedError
from bfdpy.model import checks, registry
from bfdpy.model.binary import Binary
from bfdpy.model.containers import Archive, Universal

Openable = str | os.PathLike[str] | Buffer | IO[bytes]

for _backend in backends.BUILT_IN:
    registry.register(_backend)


def open(source: Openable) -> Binary | Archive | Universal:
    """Open a path, a bytes-like object, or a binary file from its current position.

    Only headers are read now; each table is decoded when it is first used.
    """
    return cast("Binary | Archive | Universal", registry.open_source(as_source(source)))


def open_binary(source: Openable) -> Binary:
    """Like `open`, for a file that must not be a container."""
    opened = open(source)
    if not isinstance(opened, Binary):
        raise UnsupportedError(
            f"{opened.name} is a container ({opened.format}), not one binary:"
            " use bfdpy.open(...).binaries()"
        )
    return opened


def open_raw(source: Openable, address: int = 0, arch: str | Arch | None = None) -> Binary:
    """Take any bytes as an image that is loaded at `address`."""
    from bfdpy.backends.raw.file import RawFile

    file = RawFile(as_source(source), checks.unsigned(address))
    checks.unsigned(address + max(file.source.size - 1, 0))
    if arch is not None:
        file.arch = named_arch(arch)
    return Binary(file)


def new(format: str, arch: str | Arch, **options: Any) -> Binary:
    """An empty "elf", "coff" or "macho" object, with the markers that its platform expects.

    Mach-O takes `platform` and `minimum_os`.
    """
    backend = registry.backend_named(format)
    if backend.new is None:
        raise UnsupportedError(f"{format} is not an object format")
    if unknown := options.keys() - inspect.signature(backend.new).parameters.keys():
        raise InvalidValueError(f"{format} takes no option {min(unknown)!r}")
    return backend.new(named_arch(arch), **options)


def as_source(source: Openable) -> Source:
    if isinstance(source, (str, os.PathLike)):
        return Source.from_path(os.fsdecode(source))
    if not hasattr(source, "readline"):
        return Source(checks.data(source))
    if hasattr(source, "encoding"):
        raise InvalidValueError('the file is open as text; open it with mode "rb"')
    stream = cast(IO[bytes], source)
    return Source(stream.read(), str(getattr(stream, "name", "<stream>")))
