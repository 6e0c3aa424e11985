"""The neutral vocabulary. Members equal their lower-case names, and plain strings are accepted."""

from enum import StrEnum, auto
from typing import TypeVar

from bfdpy.errors import InvalidValueError


class Format(StrEnum):
    ELF = auto()
    COFF = auto()
    PE = auto()
    MACHO = auto()
    ARCHIVE = auto()
    UNIVERSAL = auto()


class FileKind(StrEnum):
    OBJECT = auto()
    EXECUTABLE = auto()
    LIBRARY = auto()
    CORE = auto()
    IMPORT = auto()
    """A short member of a Windows import library."""
    OTHER = auto()


class SectionKind(StrEnum):
    CODE = auto()
    DATA = auto()
    RODATA = auto()
    BSS = auto()
    TLS_DATA = auto()
    TLS_BSS = auto()
    INIT_ARRAY = auto()
    FINI_ARRAY = auto()
    UNWIND = auto()
    NOTE = auto()
    DEBUG = auto()
    METADATA = auto()
    """A table of the format's own: symbols, strings, relocations, linker directives."""
    OTHER = auto()
    """Anything else that is not loaded."""


class SectionFlag(StrEnum):
    ALLOC = auto()
    WRITE = auto()
    EXECUTE = auto()
    TLS = auto()
    MERGE = auto()
    STRINGS = auto()
    COMPRESSED = auto()
    RETAIN = auto()
    """Kept by a linker even if nothing refers to it."""
    EXCLUDE = auto()
    """Left out by a linker."""


class Binding(StrEnum):
    LOCAL = auto()
    GLOBAL = auto()
    WEAK = auto()


class SymbolKind(StrEnum):
    NONE = auto()
    FUNCTION = auto()
    DATA = auto()
    TLS = auto()
    IFUNC = auto()
    SECTION = auto()
    FILE = auto()
    DEBUG = auto()


class Visibility(StrEnum):
    DEFAULT = auto()
    HIDDEN = auto()
    PROTECTED = auto()
    INTERNAL = auto()


class Selection(StrEnum):
    """Which of several groups of one name a linker keeps."""

    ANY = auto()
    UNIQUE = auto()
    SAME_SIZE = auto()
    SAME_CONTENTS = auto()
    LARGEST = auto()
    ALL = auto()


# What a symbol's "section" column holds in place of a section's id.
UNDEFINED, ABSOLUTE, COMMON, ELSEWHERE = -1, -2, -3, -4
NO_ID = -1

ZERO_FILLED = frozenset({SectionKind.BSS, SectionKind.TLS_BSS})

_READ_ONLY = frozenset({SectionFlag.ALLOC})
_WRITABLE = _READ_ONLY | {SectionFlag.WRITE}
USUAL_FLAGS: dict[SectionKind, frozenset[SectionFlag]] = {
    **dict.fromkeys(SectionKind, frozenset[SectionFlag]()),
    SectionKind.CODE: _READ_ONLY | {SectionFlag.EXECUTE},
    SectionKind.DATA: _WRITABLE,
    SectionKind.RODATA: _READ_ONLY,
    SectionKind.BSS: _WRITABLE,
    SectionKind.TLS_DATA: _WRITABLE | {SectionFlag.TLS},
    SectionKind.TLS_BSS: _WRITABLE | {SectionFlag.TLS},
    SectionKind.INIT_ARRAY: _WRITABLE,
    SectionKind.FINI_ARRAY: _WRITABLE,
    SectionKind.UNWIND: _READ_ONLY,
}

Member = TypeVar("Member", bound=StrEnum)


def member(enumeration: type[Member], value: str) -> Member:
    try:
        return enumeration(value)
    except ValueError:
        choices = ", ".join(enumeration)
        raise InvalidValueError(f"{value!r} is no {enumeration.__name__}: {choices}") from None


def permissions(read: object, write: object, execute: object) -> str:
    return ("r" if read else "-") + ("w" if write else "-") + ("x" if execute else "-")
