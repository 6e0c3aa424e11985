"""Finding and opening the inputs."""

import codecs
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace

from bfdpy.codec.limits import limits
from bfdpy.codec.source import Source
from bfdpy.errors import LinkError
from bfdpy.link.options import Input, Options
from bfdpy.model import checks, registry
from bfdpy.model.binary import Binary
from bfdpy.model.containers import Archive, Universal
from bfdpy.model.document import Document
from bfdpy.model.members import Member

Opened = tuple[Binary | Archive, Input]

_READ_WHOLE = 1 << 16
"""A larger object is read in parts, as they are needed."""
_BITCODE = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")
LTO_PROBLEM = "holds link-time optimisation code, not machine code; compile it without -flto"
# fmt: off
_LIBRARY_NAMES = {
    "elf": [("lib{}.so", True), ("lib{}.a", False)],
    "macho": [("lib{}.tbd", True), ("lib{}.dylib", True), ("lib{}.so", True), ("lib{}.a", False)],
    "pe": [
        ("lib{}.dll.a", True), ("{}.dll.a", True), ("lib{}.a", False), ("{}.lib", False),
        ("lib{}.lib", False), ("lib{}.dll", True), ("{}.dll", True),
    ],
}
"""By output format, what a search tries in each folder, and whether that is a shared library."""
# fmt: on
_LIBRARY_NAMES["coff"] = _LIBRARY_NAMES["pe"]


def set_aside_def_files(inputs: list[Input], options: Options) -> tuple[list[Input], Options]:
    paths = {
        index: each.source
        for index, each in enumerate(inputs)
        if isinstance(each.source, str | os.PathLike) and not each.search
        if os.fsdecode(each.source).lower().endswith(".def")
    }
    others = [each for index, each in enumerate(inputs) if index not in paths]
    return others, replace(options, def_files=[*options.def_files, *paths.values()])


def open_inputs(inputs: Iterable[Input], options: Options) -> list[Opened]:
    errors: list[str] = []
    inputs = list(inputs)
    opened = list(_open_all(inputs, _guided(inputs, options), errors, depth=0))
    if errors:
        raise LinkError("\n".join(errors))
    return opened


def open_found(inputs: Iterable[Input], options: Options) -> Iterator[Opened]:
    """Passes over those that cannot be opened."""
    return _open_all(inputs, options, [], depth=0)


def _guided(inputs: list[Input], options: Options) -> Options:
    """The first object tells which names, slices and targets of libraries are meant."""
    if options.format not in (None, "macho") or (options.arch and options.platform):
        return options
    named = open_found((each for each in inputs if not each.search), options)
    first = next((binary for document, _ in named for binary in document.binaries()), None)
    if first is None:
        return options
    if (format := options.format or first.format) != "macho":
        return replace(options, format=format)
    platform = options.platform or getattr(first.native, "platform", None)
    return replace(options, format="macho", arch=options.arch or first.arch.name, platform=platform)


def _open_all(
    inputs: Iterable[Input], options: Options, errors: list[str], depth: int
) -> Iterator[Opened]:
    for input in inputs:
        try:
            found = _open(input, options, depth)
        except (LinkError, OSError) as error:
            is_own = isinstance(error, LinkError)
            errors.append(str(error) if is_own else f"cannot open an input: {error}")
        else:
            if isinstance(found, list):
                yield from _open_all(found, options, errors, depth + 1)
            else:
                yield found, input


def _open(input: Input, options: Options, depth: int) -> Binary | Archive | list[Input]:
    """A file in no binary format is a script that names further inputs."""
    document = reopened(input.source) if isinstance(input.source, Member) else input.source
    if not isinstance(document, Document):
        if isinstance(document, str | os.PathLike):
            source = Source.from_path(_find(input, os.fsdecode(document), options, depth > 0))
        else:
            source = Source(checks.data(document))
        if _is_text_stub(source):
            from bfdpy.link.outputs.macho.tbd import open_stub

            return open_stub(source, options)
        backend = registry.backend_for(source)
        if backend is None or (_is_text(source) and backend.format != "archive"):
            return _named_by_script(source, input, options, depth)
        document = backend.open(source)
    if isinstance(document, Universal):
        if options.arch is None:
            raise LinkError(f"{document.name} is for several CPUs; choose one with arch=")
        document = document.extract(options.arch)
    assert isinstance(document, Binary | Archive)
    return document


def _is_text(source: Source) -> bool:
    return b"\0" not in source.read(0, min(source.size, registry.HEAD_SIZE), "magic")


def _is_text_stub(source: Source) -> bool:
    head = source.read(0, min(source.size, registry.HEAD_SIZE), "magic")
    is_yaml = head.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"---")
    return is_yaml or (source.name.endswith(".tbd") and _is_text(source))


def _named_by_script(source: Source, input: Input, options: Options, depth: int) -> list[Input]:
    from bfdpy.link.script import inputs_of

    if not _is_text(source):
        raise _unreadable(source)
    if depth >= limits.depth:
        raise LinkError(f"{source.name}: scripts name each other more than {limits.depth} deep")
    return inputs_of(source.read(0, source.size, "script"), source.name, input, options)


def _unreadable(source: Source) -> LinkError:
    is_bitcode = source.read(0, min(source.size, 4), "magic") in _BITCODE
    problem = LTO_PROBLEM if is_bitcode else "is not an object, an archive or a linker script"
    return LinkError(f"{source.name} {problem}")


def _find(input: Input, name: str, options: Options, is_from_script: bool) -> str:
    if not input.search and (os.path.exists(name) or not is_from_script):
        return name
    if not input.search or name.startswith(":"):
        candidates = [name.removeprefix(":")]
    else:
        patterns = _LIBRARY_NAMES.get(options.format or "", _LIBRARY_NAMES["elf"])
        candidates = [
            p.format(name) for p, is_shared in patterns if not (is_shared and input.static)
        ]
    folders = [os.fsdecode(folder) for folder in options.library_paths]
    folders = [options.sysroot + each[1:] if each.startswith("=") else each for each in folders]
    for folder in folders:
        for candidate in candidates:
            if os.path.isfile(path := os.path.join(folder, candidate)):
                return path
    shown = f"library -l{name}" if input.search else name
    raise LinkError(f"cannot find {shown} in: {', '.join(folders) or 'no library paths'}")


def reopened(part: Binary | Member) -> Binary:
    """The file as it would be saved. The caller's own is left alone."""
    source = part.source
    if part.edited:
        source = Source(part.data if isinstance(part, Member) else part.to_bytes(), source.name)
    elif source.size <= _READ_WHOLE:
        source = Source(source.read(0, source.size, "contents"), source.name)
    backend = registry.backend_for(source)
    binary = backend.open(source) if backend else None
    if not isinstance(binary, Binary):
        raise _unreadable(source)
    return binary


def first_binary(opened: Iterable[Opened]) -> Binary:
    """The one that says which format and CPU the link is for."""
    documents = sorted((document for document, _ in opened), key=lambda d: isinstance(d, Archive))
    for document in documents:
        for binary in document.binaries():
            return binary
    raise LinkError("there are no objects to link")
