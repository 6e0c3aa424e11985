"""Reads script files into a `Script`."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from lark import Lark, Token, UnexpectedInput, UnexpectedToken, v_args
from lark.exceptions import VisitError

from bfdpy.codec.limits import limits
from bfdpy.errors import LinkError
from bfdpy.link.script.builder import Builder, flatten, unquote
from bfdpy.link.script.files import find
from bfdpy.link.script.stub import InputName
from bfdpy.link.script.syntax import Assignment, Command, Description, Header, Region, Script
from bfdpy.link.script.text import Place, read_text
from bfdpy.link.script.versions import Version

_STARTS = ["script", "regions", "sections", "contents", "versions", "definition"]
_MOST_INCLUDES = 1000  # A few small files that each include the next many times would never end.
_LONGEST_EXCERPT = 40
_ARGUMENT_COUNTS = {
    "EXTERN": None,
    "FORCE_COMMON_ALLOCATION": (0,),
    "LD_FEATURE": (1,),
    "OUTPUT": (1,),
    "OUTPUT_ARCH": (1,),
    "OUTPUT_FORMAT": (1, 3),
    "REGION_ALIAS": (2,),
    "SEARCH_DIR": (1,),
    "STARTUP": (1,),
}


@cache
def _grammar() -> Lark:
    text = Path(__file__).with_name("script.lark").read_text(encoding="utf-8")
    return Lark(text, parser="lalr", start=_STARTS)


class Reader:
    """Adds file after file to one script. INCLUDE looks in `search_paths`, among other places."""

    def __init__(self, search_paths: Sequence[str] = ()) -> None:
        self.script = Script()
        self._search_paths = search_paths
        self._open_files: list[str] = []
        self._includes = 0

    def read(self, text: str, file: str) -> Script:
        self._parse(text, file, "script")
        return self.script

    def read_versions(self, text: str, file: str) -> list[Version]:
        self._parse(text, file, "versions")
        return self.script.versions

    def read_definition(self, text: str) -> Assignment:
        """The argument of `--defsym`."""
        assignment: Assignment = self._parse(text, "--defsym", "definition")
        return assignment

    def include(self, name: str, place: Place, start: str) -> Any:
        folders = ["", *self._search_paths, *self.script.search_paths, os.path.dirname(place.file)]
        path = find(name, folders)
        self._includes += 1
        if path is None:
            raise place.error(f"cannot find {name} to include")
        if os.path.realpath(path) in self._open_files:
            raise place.error(f"{name} includes itself")
        if len(self._open_files) > limits.depth:
            raise place.error(f"INCLUDE nests deeper than bfdpy.limits.depth ({limits.depth})")
        if self._includes > _MOST_INCLUDES:
            raise place.error(f"more than {_MOST_INCLUDES} files are included")
        return self._parse(read_text(path), path, start)

    def _parse(self, text: str, file: str, start: str) -> Any:
        self._open_files.append(os.path.realpath(file))
        try:
            return _Commands(file, self).transform(_grammar().parse(text, start))
        except UnexpectedInput as error:
            raise _syntax_error(error, text, file) from None
        except VisitError as error:
            raise error.orig_exc from None
        finally:
            self._open_files.pop()


def _syntax_error(error: UnexpectedInput, text: str, file: str) -> LinkError:
    rest = text[error.pos_in_stream :]
    found = repr(rest[:_LONGEST_EXCERPT].splitlines()[0]) if rest else ""
    if isinstance(error, UnexpectedToken) and error.token.type == "$END":
        found = "the end of the file"
    problem = f"syntax error at {found}"
    if rest.startswith("/*"):
        problem = "this comment is never closed"
    elif "\0" in rest[:_LONGEST_EXCERPT]:
        problem = "a script must be UTF-8 text, but this has zero bytes"
    elif isinstance(error, UnexpectedToken):
        problem += _expectation(error)
    return Place(file, error.line).error(problem)


def _expectation(error: UnexpectedToken) -> str:
    """Names the punctuation that would have closed or continued what came before."""
    marks = {"SEMICOLON": ";", "RPAR": ")", "COLON": ":", "LBRACE": "{", "RBRACE": "}"}
    expected = [f"'{mark}'" for name, mark in marks.items() if name in (error.accepts or ())]
    return f"; is {' or '.join(expected)} missing?" if expected else ""


@v_args(inline=True)
class _Commands(Builder):
    """The commands that act on the script as a whole."""

    def __init__(self, file: str, reader: Reader) -> None:
        super().__init__(file)
        self._reader = reader
        self._script = reader.script
        self._latest_layout = len(reader.script.commands)

    def _include(self, name: Token, start: str) -> Any:
        return self._reader.include(unquote(name), self.place(name), start)

    def include_commands(self, name: Token) -> None:
        self._include(name, "script")

    def include_regions(self, name: Token) -> Any:
        return self._include(name, "regions")

    def include_sections(self, name: Token) -> Any:
        return self._include(name, "sections")

    def include_contents(self, name: Token) -> Any:
        return self._include(name, "contents")

    def statement(self, command: Command) -> None:
        self._script.commands.append(command)

    def layout(self, commands: list[Command]) -> None:
        self._latest_layout = len(self._script.commands)
        self._script.commands += commands
        self._script.has_layout = True

    def memory(self, regions: list[Region]) -> None:
        self._script.regions += regions
        self._script.has_layout = True

    def headers(self, *headers: Header) -> None:
        self._script.headers += headers

    def versions(self, *versions: Version) -> None:
        self._script.versions += versions
        known: set[str | None] = set()
        for version in self._script.versions:
            if version.name in known or (known and None in {*known, version.name}):
                problem = f"version {version.name} is defined twice"
                alone = "a version without a name must be the only one"
                raise LinkError(f"{self.file}: {problem if version.name in known else alone}")
            if unknown := [parent for parent in version.parents if parent not in known]:
                raise LinkError(f"{self.file}: {version.name} follows unknown version {unknown[0]}")
            known.add(version.name)

    def entry(self, name: Token) -> list[Command]:
        self._script.entry = unquote(name)
        return []

    def files(self, *files: Token | list[InputName]) -> list[InputName]:
        return [
            InputName(unquote(each), self.file) if isinstance(each, Token) else each
            for each in flatten(files)
        ]

    def as_needed(self, files: list[InputName]) -> list[InputName]:
        return [file._replace(as_needed=True) for file in files]

    def inputs(self, files: list[InputName]) -> None:
        self._script.inputs += files

    def insert(self, _insert: Token, side: Token, name: Token) -> None:
        """Moves the latest SECTIONS next to an output section of an earlier one."""
        commands, start = self._script.commands, self._latest_layout
        names = [each.name if isinstance(each, Description) else None for each in commands[:start]]
        if unquote(name) not in names:
            raise self.place(name).error(f"INSERT needs an earlier SECTIONS that describes {name}")
        position = names.index(unquote(name)) + (side == "AFTER")
        commands[position:] = commands[start:] + commands[position:start]

    def setting(self, command: Token, *words: Token) -> None:
        if command not in _ARGUMENT_COUNTS:
            raise self.place(command).error(f"unknown or unsupported command {command}")
        if len(words) not in (_ARGUMENT_COUNTS[command] or (len(words),)):
            raise self.place(command).error(f"wrong number of arguments to {command}")
        script = self._script
        match str(command), [unquote(word) for word in words]:
            case "EXTERN", names:
                script.externs += names
            case "LD_FEATURE", [feature]:
                if feature.upper() != "SANE_EXPR":
                    raise self.place(command).error(f"unknown feature {feature}")
                script.absolute_is_number = True
            case "OUTPUT", [path]:
                script.output = path
            case "OUTPUT_FORMAT", [default, *_]:
                script.output_format = default
            case "REGION_ALIAS", [alias, region]:
                script.region_aliases[alias] = region
            case "SEARCH_DIR", paths:
                script.search_paths += paths
            case "STARTUP", [path]:
                script.startup = [InputName(path, self.file)]
