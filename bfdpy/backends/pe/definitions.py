"""Module-definition (.def) files, in Microsoft's and MinGW's dialects."""

import re
from dataclasses import dataclass, field

from bfdpy.backends.pe.constants import MOST_SHORT_COUNT
from bfdpy.backends.pe.short_import import ImportType
from bfdpy.errors import FormatError

_TOKEN = re.compile(r';.*|"[^"]*"|==|[=,"]|[^\s=,;"]+')
_CONTROL = re.compile(r"[\0-\x08\x0e-\x1f]")
_ORDINAL = re.compile(r"[0-9]{1,9}|0[xX][0-9a-fA-F]{1,8}")
_EXTENSIONS = {"LIBRARY": ".dll", "NAME": ".exe"}
_TYPES = {"DATA": ImportType.DATA, "CONSTANT": ImportType.CONST}
_ONE_LINE = ("DESCRIPTION", "HEAPSIZE", "STACKSIZE", "STUB", "VERSION")
_LISTS = ("EXPORTS", "IMPORTS", "SECTIONS", "SEGMENTS")


@dataclass
class Definition:
    name: str
    exported_as: str | None = None
    ordinal: int = 0
    is_nameless: bool = False
    is_private: bool = False
    type: ImportType = ImportType.CODE
    target: str | None = None
    """The symbol inside the DLL, or the "DLL.name" to forward to. By default `name`."""


@dataclass
class Module:
    library: str | None = None
    exports: list[Definition] = field(default_factory=list)
    statements: list[tuple[str, list[str]]] = field(default_factory=list)
    """The keyword and words of each other line, which only a linker reads."""


class _Line:
    def __init__(self, text: str, file: str, number: int) -> None:
        self._text, self._place = text, f"{file}:{number}"
        self.tokens = [token for token in _TOKEN.findall(text) if token[0] != ";"][::-1]
        """Last first."""

    def error(self, problem: str) -> FormatError:
        return FormatError(problem, self._place, field="line", value=self._text.strip()[:200])

    def take(self, *choices: str) -> str | None:
        return self.tokens.pop() if self.tokens and self.tokens[-1] in choices else None

    def name(self) -> str:
        name = self.tokens.pop().strip('"') if self.tokens else ""
        if name in ("", "=", "==", ","):
            raise self.error("a name is missing")
        return name


def read_definitions(data: bytes, file: str) -> Module:
    text = data.decode("utf-8-sig", "surrogateescape")
    if _CONTROL.search(text):
        raise FormatError("has control characters: a .def file is ASCII or UTF-8 text", file)
    module, within = Module(), None
    for number, raw in enumerate(text.splitlines(), 1):
        line = _Line(raw, file, number)
        if keyword := line.take(*_EXTENSIONS):
            if line.tokens and line.tokens[-1] != "BASE":
                name = line.name()
                module.library = name if "." in name else name + _EXTENSIONS[keyword]
            within = None
        if keyword := line.take("BASE") if keyword else line.take(*_ONE_LINE):
            module.statements.append((keyword, line.tokens[::-1]))
            continue
        within = line.take(*_LISTS) or within
        if not line.tokens:
            continue
        if within is None:
            raise line.error("expected a statement in capitals, such as LIBRARY or EXPORTS")
        if within == "EXPORTS":
            module.exports.append(_read_export(line))
        else:
            module.statements.append((within, line.tokens[::-1]))
    return module


def read_export(text: str, file: str) -> Definition:
    """As a directive has it: name[=target][,@ordinal][,NONAME][,DATA]."""
    return _read_export(_Line(text, file, 1))


def _read_export(line: _Line) -> Definition:
    export = Definition(line.name())
    if line.take("="):
        export.target = line.name()
    while line.tokens:
        word = line.tokens.pop().upper()
        if word in ("==", "EXPORTAS"):
            export.exported_as = line.name()
        elif word[0] == "@":
            export.ordinal = _ordinal(line, word[1:] or line.name())
        elif word in _TYPES:
            export.type = _TYPES[word]
        elif word == "NONAME":
            export.is_nameless = True
        elif word == "PRIVATE":
            export.is_private = True
        elif word not in (",", "RESIDENTNAME"):
            raise line.error("expected one export, then @ordinal, NONAME, DATA or PRIVATE")
    if export.is_nameless and not export.ordinal:
        raise line.error("NONAME needs an ordinal")
    return export


def _ordinal(line: _Line, text: str) -> int:
    number = int(text, 16 if "X" in text.upper() else 10) if _ORDINAL.fullmatch(text) else 0
    if not 0 < number <= MOST_SHORT_COUNT:
        raise line.error(f"an ordinal is from 1 to {MOST_SHORT_COUNT}")
    return number
