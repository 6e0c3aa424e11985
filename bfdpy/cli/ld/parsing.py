"""Reads a linker's command line, where order matters and long flags take one dash or two."""

from collections.abc import Iterable, Iterator, Sequence

from bfdpy.cli.ld.flags import Flag
from bfdpy.cli.ld.request import Request
from bfdpy.codec.limits import limits
from bfdpy.errors import Error, InvalidValueError
from bfdpy.link.script.text import read_text

_HELP_COLUMN = 38
_DYLD_PLACES = ("@rpath", "@loader_path", "@executable_path")


def expanded(arguments: Iterable[str], depth: int = 0) -> Iterator[str]:
    """With the words of each @file in its place."""
    for argument in arguments:
        if not argument.startswith("@") or argument.partition("/")[0] in _DYLD_PLACES:
            yield argument
        elif depth > limits.depth:
            raise InvalidValueError(f"{argument}: response files include one another without end")
        else:
            yield from expanded(_words_in(argument[1:]), depth + 1)


def _words_in(path: str) -> list[str]:
    import shlex

    if "\0" in (text := read_text(path)):
        raise InvalidValueError(f"@{path}: a response file must be UTF-8 text")
    try:
        return shlex.split(text)
    except ValueError as error:
        raise InvalidValueError(f"@{path}: {str(error).lower()}") from None


def by_name(flags: Iterable[Flag]) -> dict[str, Flag]:
    return {name: flag for flag in flags for name in flag.names.split()}


def parse(arguments: Iterable[str], flags: Iterable[Flag]) -> Request:
    """One error reports every bad flag, a line each."""
    request, table, errors = Request(), by_name(flags), []
    words = iter(arguments)
    for word in words:
        if not word.startswith("-"):
            request.add_file(word)
        elif not (found := _look_up(word, table)):
            errors.append(unknown(word, table))
        else:
            flag, value = found
            if flag.needs_value and value is None and (value := next(words, None)) is not None:
                word = f"{word} {value}"
            try:
                apply(flag, request, value)
                request.credit(word)
            except Error as error:
                errors.append(f"{word}: {error}")
    if errors:
        raise InvalidValueError("\n".join(errors))
    return request


def apply(flag: Flag, request: Request, value: str | None) -> None:
    if flag.needs_value and value is None:
        raise InvalidValueError(f"its {flag.value} is missing")
    if value is not None and not flag.value:
        raise InvalidValueError("it takes no value")
    flag.action(request, value or "")


def _look_up(word: str, table: dict[str, Flag]) -> tuple[Flag, str | None] | None:
    name, equals, value = word[1:].removeprefix("-").partition("=")
    if len(name) > 1 and name in table:
        return table[name], value if equals else None
    flag, joined = table.get(word[1:2]), word[2:]
    if not flag or (joined and not flag.value):
        return None
    if flag.value == "SYMBOL" and "-" in joined:  # -unknown-flag is not -u nknown-flag.
        return None
    return flag, joined or None


def unknown(word: str, table: dict[str, Flag], dash: str = "") -> str:
    import difflib

    near = difflib.get_close_matches(word.lstrip("-").partition("=")[0], table, n=1, cutoff=0.8)
    shown = (dash + name if dash else _dashed(name) for name in near)
    return f"unknown flag {word}" + "".join(f"; did you mean {name}?" for name in shown)


def _dashed(name: str) -> str:
    return f"-{name}" if len(name) <= 2 or name[0].isupper() else f"--{name}"


def described(flags: Sequence[Flag], prefix: str = "") -> Iterator[str]:
    """The lines of --help."""
    for flag in flags:
        names = (prefix + name if prefix else _dashed(name) for name in flag.names.split())
        usage = (
            ", ".join(names)
            + ("=" if prefix.endswith(" ") else " ") * flag.needs_value
            + flag.value
        )
        gap = "\n" + " " * (_HELP_COLUMN + 2) if len(usage) >= _HELP_COLUMN else ""
        yield f"  {usage:{_HELP_COLUMN}}{gap}{flag.help}"
