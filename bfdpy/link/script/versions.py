"""Version scripts: which symbols a shared library exports, and under which version."""

from collections.abc import Sequence
from typing import NamedTuple

from bfdpy.link.script.globs import is_wildcard, matcher
from bfdpy.model.demangle import demangle


class VersionPattern(NamedTuple):
    text: str
    is_local: bool = False
    is_quoted: bool = False
    is_demangled: bool = False
    """It stands in `extern "C++"`."""

    @property
    def is_exact(self) -> bool:
        return self.is_quoted or not is_wildcard(self.text)


class Version(NamedTuple):
    name: str | None
    """None in a script that only says what is exported."""
    patterns: tuple[VersionPattern, ...]
    parents: tuple[str, ...] = ()


class Verdict(NamedTuple):
    version: str | None
    is_local: bool


class VersionMatcher:
    """As in GNU ld, the first exact name wins, then a wildcard, then a lone `*`.

    Among wildcards, a global one beats a local one, and then the last version wins.
    """

    def __init__(self, versions: Sequence[Version]) -> None:
        rules = [
            (pattern, Verdict(version.name, pattern.is_local))
            for version in versions
            for pattern in sorted(version.patterns, key=lambda each: each.is_local)
        ]
        self._demangles = any(pattern.is_demangled for pattern, _ in rules)
        self._exact = {
            (pattern.text, pattern.is_demangled): verdict
            for pattern, verdict in reversed(rules)
            if pattern.is_exact
        }
        wildcards = [rule for rule in reversed(rules) if not rule[0].is_exact]
        wildcards.sort(key=lambda rule: (rule[0].text == "*", rule[0].is_local))
        self._wildcards = [
            (matcher(pattern.text), pattern.is_demangled, verdict) for pattern, verdict in wildcards
        ]

    def match(self, name: str) -> Verdict | None:
        """None if the script says nothing of this symbol."""
        plain = demangle(name) if self._demangles else name
        if verdict := self._exact.get((name, False)) or self._exact.get((plain, True)):
            return verdict
        for matches, is_demangled, verdict in self._wildcards:
            if matches(plain if is_demangled else name):
                return verdict
        return None
