"""Turns the parts of a parse tree into `syntax`. Each method has the name of a grammar rule."""

import re
from collections.abc import Iterable
from typing import Any

from lark import Token, Transformer_NonRecursive, v_args

from bfdpy.link.script.syntax import (
    DOT,
    Assertion,
    Assignment,
    Call,
    Command,
    Content,
    Data,
    Description,
    Expression,
    Fill,
    Header,
    Number,
    Pattern,
    Query,
    Region,
    Selection,
)
from bfdpy.link.script.text import Place
from bfdpy.link.script.versions import Version, VersionPattern

Option = tuple[Token, Expression | None]
Placement = dict[str, Any]

_DATA_SIZES = {"BYTE": 1, "SHORT": 2, "LONG": 4, "QUAD": 8, "SQUAD": 8}
_SCALES = {"k": 1 << 10, "m": 1 << 20, "": 1}
_NUMBER_FORMS = {
    r"(?:0x|\$)([0-9a-f]+)([km]?)": 16,
    r"(0[0-7]*)([km]?)": 8,
    r"([1-9][0-9]*)([km]?)": 10,
    r"([0-9a-f]+)[hx]()": 16,
    r"([0-7]+)o()": 8,
    r"([01]+)b()": 2,
    r"([0-9]+)d()": 10,
}
_LONGEST_NUMBER = 1024
_ARGUMENT_COUNTS = {
    "ABSOLUTE": (1,),
    "ALIGN": (1, 2),
    "BLOCK": (1,),
    "DATA_SEGMENT_ALIGN": (2,),
    "DATA_SEGMENT_END": (1,),
    "DATA_SEGMENT_RELRO_END": (2,),
    "ASSERT": (2,),
    "LOG2CEIL": (1,),
    "MAX": (2,),
    "MIN": (2,),
    "NEXT": (1,),
}
_OPTION_FIELDS = {"AT": "load_address", "ALIGN": "alignment", "SUBALIGN": "input_alignment"}
_SWITCHES = {
    "ALIGN_WITH_INPUT": ("align_with_input", True),
    "ONLY_IF_RO": ("only_if_writable", False),
    "ONLY_IF_RW": ("only_if_writable", True),
}


def unquote(word: str) -> str:
    return word.strip('"')


def flatten(items: Iterable[Any]) -> list[Any]:
    """INCLUDE and OVERLAY each give a list of what they stand for."""
    return [each for item in items for each in (item if isinstance(item, list) else [item])]


@v_args(inline=True)
class Builder(Transformer_NonRecursive[Token, Any]):
    def __init__(self, file: str) -> None:
        super().__init__(visit_tokens=False)
        self.file = file

    def place(self, token: Token) -> Place:
        return Place(self.file, token.line or 1)

    # Expressions

    def number(self, token: Token) -> Number:
        for form, base in _NUMBER_FORMS.items():
            if len(token) <= _LONGEST_NUMBER and (match := re.fullmatch(form, token.lower())):
                is_plain_hex = token.lower().startswith("0x") and not match[2]
                return Number(int(match[1], base) * _SCALES[match[2]], len(match[1]) * is_plain_hex)
        raise self.place(token).error(f"{token[:40]} is not a number")

    def symbol(self, name: Token) -> Expression:
        is_size = name in ("SIZEOF_HEADERS", "sizeof_headers")
        return Call("SIZEOF_HEADERS", ()) if is_size else unquote(name)

    def unary(self, operator: Token, operand: Expression) -> Call:
        return Call(str(operator), (operand,))

    def binary(self, left: Expression, operator: Token, right: Expression) -> Call:
        return Call(str(operator), (left, right))

    def choose(self, *operands: Expression) -> Call:
        return Call("?", operands)

    def call(self, name: Token, *arguments: Expression) -> Call:
        if name not in _ARGUMENT_COUNTS:
            raise self.place(name).error(f"unknown function {name}")
        if len(arguments) not in _ARGUMENT_COUNTS[name]:
            raise self.place(name).error(f"wrong number of arguments to {name}")
        return Call(str(name), arguments)

    def query(self, function: Token, name: Token, default: Expression | None = None) -> Query:
        if (default is None) == (function == "SEGMENT_START"):
            raise self.place(function).error(f"wrong number of arguments to {function}")
        return Query(str(function), unquote(name), default)

    # Statements

    def assign(self, target: Token, operator: Token, value: Expression) -> Assignment:
        name = unquote(target)
        if operator != "=":
            value = Call(operator[:-1], (name, value))
        return Assignment(self.place(target), name, value)

    def wrapped(self, keyword: Token, _left: Token, inner: Assignment, _right: Token) -> Assignment:
        if inner.name == DOT:
            raise inner.place.error(f"{keyword} cannot set the location counter")
        return inner._replace(provide="PROVIDE" in keyword, hidden="HIDDEN" in keyword)

    def check(self, condition: Expression, message: Token) -> Assertion:
        return Assertion(self.place(message), condition, unquote(message))

    # The contents of an output section

    def data(self, keyword: Token, _left: Token, value: Expression, _right: Token) -> Data:
        return Data(self.place(keyword), _DATA_SIZES[keyword], value)

    def fill(self, keyword: Token, _left: Token, value: Expression, _right: Token) -> Fill:
        return Fill(self.place(keyword), value)

    def pattern(self, glob: Token) -> tuple[Place, Pattern]:
        return self.place(glob), Pattern(unquote(glob))

    def sorted_pattern(self, keyword: Token, inner: tuple[Place, Pattern]) -> tuple[Place, Pattern]:
        place, pattern = inner
        sort = "SORT_BY_NAME" if keyword == "SORT" else str(keyword)
        return place, pattern._replace(sorts=(sort, *pattern.sorts))

    def excluding_pattern(self, *parts: Any) -> tuple[Place, Pattern]:
        *globs, (place, pattern) = parts
        excluded = (*map(unquote, globs), *pattern.excluded_files)
        return place, pattern._replace(excluded_files=excluded)

    def patterns(self, *patterns: tuple[Place, Pattern]) -> tuple[Pattern, ...]:
        return tuple(pattern for _, pattern in patterns)

    def flag_filter(self, flags: Token) -> tuple[str, ...]:
        return tuple("".join(flags.split()).split("&"))

    def selection(
        self,
        flags: tuple[str, ...] | None,
        files: tuple[Place, Pattern],
        sections: tuple[Pattern, ...] | None,
    ) -> Selection:
        return Selection(*files, sections or (Pattern("*"),), flags or ())

    def keep(self, selection: Selection) -> Selection:
        return selection._replace(keep=True)

    def contents(self, *contents: Content | list[Content]) -> list[Content]:
        """ELF has no use for `SORT(CONSTRUCTORS)`, which would read as a file's name."""
        return [
            each
            for each in flatten(contents)
            if not (isinstance(each, Selection) and each.files.glob == "CONSTRUCTORS")
        ]

    # Output sections

    def option(self, keyword: Token, *parenthesised: Expression) -> Option:
        return keyword, parenthesised[1] if parenthesised else None

    header_option = option

    def _fields(self, options: Iterable[Option]) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for keyword, value in options:
            if keyword == "NOCROSSREFS":
                raise self.place(keyword).error("NOCROSSREFS is not supported")
            fields.update([_SWITCHES.get(keyword) or (_OPTION_FIELDS[keyword], value)])
        return fields

    def header_names(self, *names: Token) -> tuple[str, ...]:
        return tuple(map(unquote, names))

    def placement(
        self,
        region: Token | None,
        load_region: Token | None,
        headers: tuple[str, ...],
        fill: Expression | None,
    ) -> Placement:
        fields = {
            "region": region and unquote(region),
            "load_region": load_region and unquote(load_region),
            "headers": headers,
            "fill": fill,
        }
        return {name: value for name, value in fields.items() if value}

    def section(
        self, name: Token, address: Expression | None, kind: Token | None, *parts: Any
    ) -> Description:
        *options, contents, placement = parts
        fields = self._fields(options) | placement
        if "load_address" in fields and "load_region" in fields:
            raise self.place(name).error(f"{name} has both a load address and a load region")
        section_type = (kind or "").strip("() \t\r\n") or None
        return Description(
            self.place(name), unquote(name), contents, address, section_type, **fields
        )

    def overlaid(self, name: Token, contents: list[Content], placement: Placement) -> Description:
        return Description(self.place(name), unquote(name), contents, **placement)

    def overlay(self, address: Expression | None, *parts: Any) -> list[Command]:
        """The sections share one address, and are stored one after another."""
        sections = [each for each in parts if isinstance(each, Description)]
        shared = self._fields(each for each in parts if isinstance(each, tuple)) | parts[-1]
        names = tuple(section.name for section in sections)
        commands: list[Command] = []
        for previous, section in zip((None, *names), sections, strict=False):
            for name, value in shared.items():
                setattr(section, name, getattr(section, name) or value)
            section.overlay = names
            section.address = Query("ADDR", names[0]) if previous else address
            if previous and not section.load_region:
                section.load_address = _load_end(previous)
            commands += [section, *_overlay_symbols(section)]
        return commands

    def sections(self, *commands: Command | list[Command]) -> list[Command]:
        return flatten(commands)

    # MEMORY and PHDRS

    def region(
        self, name: Token, attributes: Token | None, origin: Expression, length: Expression
    ) -> Region:
        letters = "".join((attributes or "")[1:-1].lower().split())
        if unknown := letters.strip("rwxail!"):
            raise self.place(name).error(f"unknown memory attribute {unknown[0]}")
        return Region(self.place(name), unquote(name), letters, origin, length)

    def regions(self, *regions: Region | list[Region]) -> list[Region]:
        return flatten(regions)

    def header(self, name: Token, kind: Token, *options: Option) -> Header:
        given = {str(keyword): value for keyword, value in options}
        return Header(
            self.place(name),
            unquote(name),
            self.number(kind).value if kind.type == "NUMBER" else str(kind),
            "FILEHDR" in given,
            "PHDRS" in given,
            given.get("AT"),
            given.get("FLAGS"),
        )

    # Versions

    def extern(self, language: Token, *globs: Token) -> list[VersionPattern]:
        if unquote(language).upper() not in ("C", "C++"):
            raise self.place(language).error(f"unknown language {language}")
        return [_version_pattern(glob, is_demangled="++" in language) for glob in globs]

    def version(self, name: Token | None, *parts: Token | list[VersionPattern]) -> Version:
        patterns, parents, is_local = [], [], False
        for part in flatten(parts):
            if isinstance(part, VersionPattern):
                patterns.append(part._replace(is_local=is_local))
            elif part.type == "SCOPE":
                is_local = part.startswith("local")
            elif part.type == "VERSION_GLOB":
                patterns.append(_version_pattern(part)._replace(is_local=is_local))
            else:
                parents.append(unquote(part))
        return Version(unquote(name) if name else None, tuple(patterns), tuple(parents))


def _version_pattern(glob: str, is_demangled: bool = False) -> VersionPattern:
    return VersionPattern(unquote(glob), is_quoted=glob[0] == '"', is_demangled=is_demangled)


def _load_end(name: str) -> Call:
    return Call("+", (Query("LOADADDR", name), Query("SIZEOF", name)))


def _overlay_symbols(section: Description) -> list[Assignment]:
    stem = re.sub(r"\W", "", section.name)
    values: dict[str, Expression] = {
        "start": Query("LOADADDR", section.name),
        "stop": _load_end(section.name),
    }
    return [
        Assignment(section.place, f"__load_{edge}_{stem}", value, provide=True)
        for edge, value in values.items()
    ]
