"""What the scripts of a link ask for, apart from the layout."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from bfdpy.errors import LinkError
from bfdpy.link.options import Input, Options, Path
from bfdpy.link.script.files import as_input, find, format_named, search_paths
from bfdpy.link.script.parser import Reader
from bfdpy.link.script.symbols import needed_names, settled_names
from bfdpy.link.script.syntax import Script
from bfdpy.link.script.text import read_text
from bfdpy.link.script.versions import Version


def read_scripts(options: Options) -> Script:
    """Definitions come first, so that a script can test them with DEFINED."""
    folders = search_paths(options)
    reader = Reader(folders)
    reader.script.commands += map(reader.read_definition, options.definitions)
    for given in options.scripts:
        reader.read(*_text_of(given, [*folders, *reader.script.search_paths]))
    return reader.script


def read_versions(
    scripts: Sequence[Path], earlier: Sequence[Version], options: Options
) -> list[Version]:
    """Those of version scripts, after the `earlier` ones."""
    folders = search_paths(options)
    reader = Reader(folders)
    reader.script.versions += earlier
    for given in scripts:
        reader.read_versions(*_text_of(given, folders))
    return reader.script.versions


def _text_of(script: Path, folders: list[str]) -> tuple[str, str]:
    """With the name that errors give it."""
    if path := find(os.fspath(script), ["", *folders]):
        return read_text(path), path
    if isinstance(script, str) and re.search(r"[({;\s]", script):
        return script.removeprefix("\ufeff"), "<script>"
    raise LinkError(f"cannot find linker script {script}")


def amended_options(script: Script, options: Options) -> Options:
    if (script.has_layout or script.commands) and options.kind == "object":
        raise LinkError("a relocatable link cannot take a layout or symbols from a script")
    if script.versions and options.kind == "object":
        raise LinkError("a relocatable link cannot take symbol versions from a script")
    symbols = options.symbols
    if isinstance(symbols, Mapping):
        symbols = dict.fromkeys(settled_names(script), 0) | dict(symbols)
    format = format_named(script.output_format or "elf")
    return replace(
        options,
        symbols=symbols,
        versions=[*options.versions, *script.versions],
        format=format if script.output_format and not options.format else options.format,
        entry=script.entry if options.entry is None else options.entry,
        library_paths=[*options.library_paths, *script.search_paths],
        undefined=[*options.undefined, *script.externs, *needed_names(script)],
    )


def amended_inputs(script: Script, inputs: list[Input], options: Options) -> list[Input]:
    like = Input("", static=any(each.static for each in inputs[:1]))
    first, last = (
        [as_input(each, like, options.sysroot) for each in names]
        for names in (script.startup, script.inputs)
    )
    return [*first, *inputs, *last]
