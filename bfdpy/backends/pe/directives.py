"""Linker options in .drectve that name symbols, and so have to follow them."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from bfdpy.backends.pe.sections import DIRECTIVES, ObjectSections
from bfdpy.codec.strings import decode, encode
from bfdpy.errors import UnsupportedError
from bfdpy.model.kinds import SectionKind
from bfdpy.model.tables import NewSection

if TYPE_CHECKING:
    from bfdpy.backends.pe.object import ObjectFile

ALIGN_COMMON, EXCLUDE = "aligncomm", "exclude-symbols"
_EXPORT, _INCLUDE, _ALTERNATE = "export", "include", "alternatename"

_WORD = re.compile(r'((?:"[^"]*"|[^ \t\r\n\0\ufeff"])+)')
_OPTION = re.compile(rf"[-/]({ALIGN_COMMON}|{EXCLUDE}|{_EXPORT}|{_INCLUDE}|{_ALTERNATE}):", re.I)
_NAME = re.compile(r'"[^"]*"|[^",=]+')
_POWER = re.compile(r",([0-9]{1,2})")
_PLAIN = re.compile(r"[\w@?$.]+", re.ASCII)


@dataclass
class _Mention:
    section: int
    word: int
    option: str
    is_bare: bool
    """MinGW's options leave out the underscore that i386 puts before a C name."""


def check_quotable(name: str) -> None:
    if not name or re.search('[",=]', name):
        raise UnsupportedError(f"a linker directive cannot name the symbol {name!r}")


def directives_in(file: "ObjectFile") -> bytes:
    sections = file.section_table
    return b" ".join(map(sections.data, sections.find(DIRECTIVES)))


def options_in(data: bytes) -> list[tuple[str, str]]:
    """The name, in lower case, and the value of each option."""
    parts = (word[1:].partition(":") for word in _WORD.findall(decode(data)))
    return [(option.lower(), value) for option, _, value in parts]


def _quoted(name: str) -> str:
    return name if _PLAIN.fullmatch(name) else f'"{name}"'


class Directives:
    def __init__(self, sections: ObjectSections, prefix: str) -> None:
        self._sections, self._prefix = sections, prefix
        self._words: dict[int, list[str]] = {}
        """Each section's text, split so that the options are at the odd positions."""
        self._mentions: dict[str, list[_Mention]] = {}
        for section in sections.find(DIRECTIVES):
            words = self._words[section] = _WORD.split(decode(sections.data(section)))
            for word in range(1, len(words), 2):
                self._index(section, word)

    def names_with(self, option: str) -> set[str]:
        return {name for name in self._mentions if self._find(option, name)}

    def alignment_of(self, name: str) -> int | None:
        texts = (self._text(mention) for mention in self._find(ALIGN_COMMON, name))
        powers = [int(found[1]) for text in texts if (found := _POWER.search(text))]
        return 1 << min(max(powers), 63) if powers else None

    def user_of(self, name: str) -> str | None:
        found = self._find(_EXPORT, name)
        return f"the directive {self._text(found[0])!r}" if found else None

    def add(self, option: str, name: str, ending: str = "") -> None:
        if not self._words:
            new = NewSection(DIRECTIVES, b"", 0, SectionKind.METADATA, frozenset())
            self._words[self._sections.add(new)] = [""]
        section, words = next(iter(self._words.items()))
        spelled = self._spelled(name, is_bare=option == EXCLUDE)
        # The last word is replaced because GNU as pads with NULs, at which a linker stops reading.
        self._store(section, len(words) - 1, " ")
        words += ["", ""]
        self._store(section, len(words) - 2, f"-{option}:{_quoted(spelled)}{ending}")
        self._index(section, len(words) - 2)

    def discard(self, option: str, name: str) -> None:
        for mention in self._find(option, name):
            self._mentions[name].remove(mention)
            self._respell(mention, name, "")

    def rename(self, old: str, new: str) -> None:
        if old in self._mentions:
            check_quotable(new)
            mentions = self._mentions.pop(old)
            self._mentions.setdefault(new, []).extend(mentions)
            for mention in mentions:
                self._respell(mention, old, _quoted(self._spelled(new, mention.is_bare)))

    def _index(self, section: int, word: int) -> None:
        text = self._words[section][word]
        if found := _OPTION.match(text):
            option = found[1].lower()
            is_bare = text[0] == "-" and option in (_EXPORT, EXCLUDE)
            mention = _Mention(section, word, option, is_bare)
            for part in self._symbol_parts(mention):
                self._mentions.setdefault(self._symbol(part[0], is_bare), []).append(mention)

    def _symbol_parts(self, mention: _Mention) -> list[re.Match[str]]:
        text = self._text(mention)
        parts = list(_NAME.finditer(text, text.index(":") + 1))
        if mention.option in (EXCLUDE, _ALTERNATE):
            return parts
        is_aliased = len(parts) > 1 and text[parts[0].end()] == "="  # /EXPORT:name=symbol
        return parts[1:2] if is_aliased else parts[:1]

    def _respell(self, mention: _Mention, name: str, spelling: str) -> None:
        text = self._text(mention)
        for part in reversed(self._symbol_parts(mention)):
            if self._symbol(part[0], mention.is_bare) == name:
                text = text[: part.start()] + spelling + text[part.end() :]
        self._store(mention.section, mention.word, "" if text.endswith(":") else text)

    def _symbol(self, spelling: str, is_bare: bool) -> str:
        name = spelling.strip('"')
        return self._prefix + name if is_bare and not name.startswith(("@", "?")) else name

    def _spelled(self, name: str, is_bare: bool) -> str:
        return name.removeprefix(self._prefix) if is_bare else name

    def _find(self, option: str, name: str) -> list[_Mention]:
        return [mention for mention in self._mentions.get(name, ()) if mention.option == option]

    def _text(self, mention: _Mention) -> str:
        return self._words[mention.section][mention.word]

    def _store(self, section: int, word: int, text: str) -> None:
        words = self._words[section]
        growth = len(encode(text)) - len(encode(words[word]))
        words[word] = text
        self._sections.set_words(section, words, self._sections.size[section] + growth)
