"""The files that scripts name, and their formats."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace

from bfdpy.errors import LinkError
from bfdpy.link.options import Input, Options
from bfdpy.link.script.stub import InputName, read_stub
from bfdpy.link.script.text import decode

_RAW_FORMATS = {"binary": "raw", "ihex": "ihex", "srec": "srec"}


def format_named(name: str) -> str:
    """From GNU's name, such as elf32-littlearm."""
    if name not in _RAW_FORMATS and not name.startswith("elf"):
        raise LinkError(f"cannot write {name}; the format may be ELF, {', '.join(_RAW_FORMATS)}")
    return _RAW_FORMATS.get(name, "elf")


def rooted(path: str, sysroot: str) -> str:
    prefix = next((each for each in ("=", "$SYSROOT") if path.startswith(each)), None)
    return sysroot + path.removeprefix(prefix) if prefix else path


def search_paths(options: Options) -> list[str]:
    return [rooted(os.fspath(path), options.sysroot) for path in options.library_paths]


def find(name: str, folders: Iterable[str]) -> str | None:
    return next(filter(os.path.isfile, (os.path.join(each, name) for each in folders)), None)


def inputs_of(text: bytes, name: str, like: Input, options: Options) -> list[Input]:
    """What a script that was given as an input stands for."""
    decoded, folders = decode(text), list[str]()
    names = read_stub(decoded, name)
    if names is None:
        from bfdpy.link.script.parser import Reader

        script = Reader(search_paths(options)).read(decoded, name)
        symbols = script.commands or script.entry or script.externs or script.versions
        if symbols or script.has_layout or script.startup:
            raise LinkError(f"{name} does more than name inputs, so give it as a script (with -T)")
        names, folders = script.inputs, script.search_paths
    return [as_input(each, like, options.sysroot, folders) for each in names]


def as_input(file: InputName, like: Input, sysroot: str, folders: Sequence[str] = ()) -> Input:
    """A script within the sysroot means absolute paths within it too."""
    like = replace(like, as_needed=like.as_needed or file.as_needed)
    if file.name.startswith("-l"):
        return replace(like, source=file.name.removeprefix("-l"), search=True)
    path = rooted(file.name, sysroot)
    root = os.path.join(os.path.realpath(sysroot), "")
    if sysroot and os.path.isabs(file.name) and os.path.realpath(file.script).startswith(root):
        path = sysroot + file.name
    near = [os.path.dirname(file.script), "", *(rooted(each, sysroot) for each in folders)]
    return replace(like, source=find(path, near) or path, search=False)
