"""Each platform's rules for finding libraries and symbols. `base.System` is what they share."""

import errno
import os
from importlib import import_module
from typing import Any

from bfdpy import api
from bfdpy.errors import InvalidValueError, UnsupportedError
from bfdpy.load.graph import Dependency
from bfdpy.load.options import Options, checked_path
from bfdpy.load.root import Root
from bfdpy.load.systems.base import System
from bfdpy.model.binary import Binary
from bfdpy.model.containers import Universal
from bfdpy.model.document import Document
from bfdpy.model.kinds import FileKind

_SYSTEMS = {"glibc": "Glibc", "musl": "Musl", "dyld": "Dyld", "windows": "Windows"}
"""Each module's class."""


def start(source: Any, options: Options) -> System:
    """Find all that an image needs."""
    main = first_image(source, options)
    return start_with(main, options)


def start_with(main: Dependency, options: Options) -> System:
    binary = main.image
    usual = binary.native.loading.system
    if usual is None or binary.kind not in (FileKind.EXECUTABLE, FileKind.LIBRARY):
        raise UnsupportedError(
            f"{binary.name} is not a program or library ({binary.format} {binary.kind})"
        )
    rules = _rules(options.system or usual)
    if rules.format != binary.format:
        raise InvalidValueError(f"{options.system} does not load {binary.format} files")
    system = rules(main, options)
    system.walk(main)
    return system


def _rules(name: str) -> type[System]:
    if name not in _SYSTEMS:
        raise InvalidValueError(f"system is one of {', '.join(_SYSTEMS)}, not {name!r}")
    found: type[System] = getattr(import_module(f"{__name__}.{name}"), _SYSTEMS[name])
    return found


def first_image(source: Any, options: Options) -> Dependency:
    root = Root(options.root, ignores_case=False)
    if isinstance(source, str | os.PathLike):
        document, path, place = _open_path(checked_path(source), root)
    else:
        document = source if isinstance(source, Document) else api.open(source)
        path = document.source.path
        place = path and root.inside(path)
    main = Dependency(os.path.basename(place or document.name), None)
    main.binary, main.path, main.target_path = _image_of(document, options.arch), path, place
    return main


def _open_path(given: str, root: Root) -> tuple[Document, str | None, str | None]:
    """An absolute path outside the root may be the target's spelling of one within it."""
    place = root.inside(given)
    if place is None and given.startswith("/") and root.file(given):
        place = given
    path = given if place is None or root.is_host else root.host_path(place)
    if path is None:
        raise FileNotFoundError(errno.ENOENT, "No such file within the root", given)
    return api.open(path), path, place


def _image_of(document: Document, arch: str | None) -> Binary:
    found: Document | None = document
    if isinstance(document, Universal) and len(document.slices):
        found = document.slices[arch or 0].document
    if not isinstance(found, Binary):
        raise UnsupportedError(f"{document.name} is not a program or library ({document.format})")
    if not found.edited:
        return found
    saved = api.open_binary(found.to_bytes(discard_certificate=True))
    saved.source.name = found.name
    return saved
