"""Names as source code spells them."""

import re

# Rust's older scheme is Itanium's, with a hash as the last part and punctuation escaped.
_RUST_LEGACY = re.compile(r"_ZN.*17h[0-9a-f]{16}E(\..*)?")
_RUST_ESCAPE = re.compile(r"(?:(?<![^:])_(?=\$))?\$(\w\w?|u[0-9a-f]{2,5})\$|\.\.")
_RUST_PUNCTUATION = dict(
    zip(["SP", "BP", "RF", "LT", "GT", "LP", "RP", "C"], "@*&<>(),", strict=True)
)


def demangle(name: str) -> str:
    import pycxxfilt

    # Mach-O and 32-bit Windows put one more underscore before every name.
    mangled = name[1:] if name.startswith(("__Z", "__R")) else name
    if not mangled.startswith(("_Z", "_R", "?", "___Z")):
        return name
    try:
        plain = pycxxfilt.demangle(mangled) or name
    except ValueError:
        return name
    return _RUST_ESCAPE.sub(_unescape, plain) if _RUST_LEGACY.fullmatch(mangled) else plain


def _unescape(match: re.Match[str]) -> str:
    code = match[1]
    if code is None:
        return "::"
    if code[0] == "u" and len(code) > 2:
        return chr(int(code[1:], 16))
    return _RUST_PUNCTUATION.get(code, match[0])
