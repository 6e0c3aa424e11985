"""Names as source code spells them."""

import re
from collections.abc import Callable
from functools import cache

# Rust's older scheme is Itanium's, with a hash as the last part and punctuation escaped.
_RUST_LEGACY = re.compile(r"__?ZN.*17h[0-9a-f]{16}E(\..*)?")
_RUST_ESCAPE = re.compile(r"(?:(?<![^:])_(?=\$))?\$(\w\w?|u[0-9a-f]{2,5})\$|\.\.")
_RUST_PUNCTUATION = dict(
    zip(["SP", "BP", "RF", "LT", "GT", "LP", "RP", "C"], "@*&<>(),", strict=True)
)


def demangle(name: str) -> str:
    """A C++ or Rust name as source code spells it. Any other name comes back as it is."""
    plain = demangle_literally(name)
    is_rust = plain != name and _RUST_LEGACY.fullmatch(name)
    return _RUST_ESCAPE.sub(_unescape, plain) if is_rust else plain


def demangle_literally(name: str) -> str:
    """As LLVM's tools do, which take Rust's older scheme for C++."""
    # Mach-O and 32-bit Windows put one more underscore before every name.
    mangled = name[1:] if name.startswith(("__Z", "__R")) else name
    if not mangled.startswith(("_Z", "_R", "?", "___Z")):
        return name
    return _expander()(mangled) or name


@cache
def _expander() -> Callable[[str], str]:
    from bfdpy.model.demangler import expand

    return expand


def _unescape(match: re.Match[str]) -> str:
    code = match[1]
    if code is None:
        return "::"
    if code[0] == "u" and len(code) > 2:
        return chr(int(code[1:], 16))
    return _RUST_PUNCTUATION.get(code, match[0])
