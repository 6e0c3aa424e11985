"""Names as source code spells them."""

import re
from collections import Counter
from collections.abc import Callable

# Rust's older scheme is Itanium's, with a hash as the last part and punctuation escaped.
_RUST_LEGACY = re.compile(r"__?ZN.*17h[0-9a-f]{16}E(\..*)?")
_RUST_ESCAPE = re.compile(r"(?:(?<![^:])_(?=\$))?\$(\w\w?|u[0-9a-f]{2,5})\$|\.\.")
_RUST_PUNCTUATION = dict(
    zip(["SP", "BP", "RF", "LT", "GT", "LP", "RP", "C"], "@*&<>(),", strict=True)
)
_LONGEST_MANGLED = 1 << 13
"""LLVM's demanglers recurse without a bound, and may take a stack frame for each character."""
_LONGEST_PLAIN = 1 << 20
_SUBSTITUTION = re.compile(r"S[0-9A-Z]{1,3}_")


def demangle(name: str) -> str:
    plain = demangle_literally(name)
    is_rust = plain != name and _RUST_LEGACY.fullmatch(name)
    return _RUST_ESCAPE.sub(_unescape, plain) if is_rust else plain


def demangle_literally(name: str) -> str:
    """As LLVM's tools do, which take Rust's older scheme for C++."""
    import pycxxfilt

    # Mach-O and 32-bit Windows put one more underscore before every name.
    mangled = name[1:] if name.startswith(("__Z", "__R")) else name
    if not mangled.startswith(("_Z", "_R", "?", "___Z")) or len(name) > _LONGEST_MANGLED:
        return name
    try:
        if len(name) << name.count("S") > _LONGEST_PLAIN and _explodes(mangled, pycxxfilt.demangle):
            return name
        return pycxxfilt.demangle(mangled) or name
    except ValueError:
        return name


def _explodes(mangled: str, expand: Callable[[str], str | None]) -> bool:
    """Whether Itanium's substitutions, each of which can double the text, make it too long.

    The demangler cannot be stopped, so they are let in a few at a time, the earliest first. One
    that is used n times makes the text at most n + 1 times as long.
    """
    uses = Counter(_SUBSTITUTION.findall(mangled) if "Z" in mangled[:4] else ())
    waiting, size = set(uses), len(mangled)

    def stand_in(found: re.Match[str]) -> str:
        """Of the same length, in case it is part of an identifier."""
        return f"S{'0' * (len(found[0]) - 2)}_" if found[0] in waiting else found[0]

    for reference in sorted(uses, key=lambda each: int(each[1:-1], 36)):
        if size * (uses[reference] + 1) > _LONGEST_PLAIN:
            size = len(expand(_SUBSTITUTION.sub(stand_in, mangled)) or "")
        size *= uses[reference] + 1
        if size > _LONGEST_PLAIN:
            return True
        waiting.remove(reference)
    return False


def _unescape(match: re.Match[str]) -> str:
    code = match[1]
    if code is None:
        return "::"
    if code[0] == "u" and len(code) > 2:
        return chr(int(code[1:], 16))
    return _RUST_PUNCTUATION.get(code, match[0])
