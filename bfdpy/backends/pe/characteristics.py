"""A section's Characteristics as a neutral kind, flags and alignment, and back.

COFF has no bits for debug data, thread-local data or constructors: linkers go by the name.
"""

import re
from functools import lru_cache

from bfdpy.backends.pe import constants as c
from bfdpy.errors import UnsupportedError
from bfdpy.model.kinds import ZERO_FILLED, SectionFlag, SectionKind

_BY_NAME = re.compile(
    r"(?P<debug>\.z?debug|\.stab)"
    r"|(?P<tls_data>\.tls(\$|$))"
    r"|(?P<init_array>\.CRT\$X[CI]|\.ctors)"
    r"|(?P<fini_array>\.CRT\$X[PT]|\.dtors)"
    r"|(?P<unwind>\.([px]data|eh_frame?)([$.]|$))"
    r"|(?P<metadata>\.(reloc|drectve|llvm_addrsig|symtab)$)"
)
_NAME_NEEDED = {
    SectionKind.TLS_DATA: '".tls$"',
    SectionKind.TLS_BSS: '".tls$", and hold its zeros as tls_data',
    SectionKind.INIT_ARRAY: '".CRT$XCU" or ".ctors"',
    SectionKind.FINI_ARRAY: '".CRT$XTU" or ".dtors"',
}
_FLAG_BITS = {
    SectionFlag.WRITE: c.SCN_MEM_WRITE,
    SectionFlag.EXECUTE: c.SCN_MEM_EXECUTE,
    SectionFlag.EXCLUDE: c.SCN_LNK_REMOVE,
}
_CONTENTS = c.SCN_CNT_CODE | c.SCN_CNT_INITIALIZED_DATA | c.SCN_CNT_UNINITIALIZED_DATA
_FOR_LINKER = c.SCN_LNK_INFO | c.SCN_LNK_REMOVE
MEANING = _CONTENTS | _FOR_LINKER | c.SCN_MEM_DISCARDABLE | c.SCN_MEM_WRITE | c.SCN_MEM_EXECUTE
"""The bits that a kind and flags decide."""
_DEFAULT_ALIGNMENT, _LARGEST_ALIGNMENT = 16, 8192


def _named_kind(name: str) -> SectionKind | None:
    found = _BY_NAME.match(name)
    return SectionKind(str(found.lastgroup)) if found else None


def _is_loaded(name: str, bits: int) -> bool:
    if bits & _FOR_LINKER or name == ".drectve":
        return False
    in_use = bits & (c.SCN_MEM_WRITE | c.SCN_MEM_EXECUTE) or name in (".reloc", ".rsrc")
    return bool(in_use or not bits & c.SCN_MEM_DISCARDABLE)


def _telling_part(name: str) -> str:
    """What follows the first two letters after a "$" is mostly a symbol, and decides nothing."""
    return name[: at + 3] if (at := name.find("$")) >= 0 else name


def kind_of(name: str, bits: int, in_file: bool) -> SectionKind:
    return _kind(_telling_part(name), bits, in_file)


@lru_cache
def _kind(name: str, bits: int, in_file: bool) -> SectionKind:
    named = _named_kind(name)
    if bits & c.SCN_CNT_UNINITIALIZED_DATA and not in_file:
        return SectionKind.BSS
    if bits & c.SCN_MEM_EXECUTE or bits & _CONTENTS == c.SCN_CNT_CODE:
        return SectionKind.CODE
    if not _is_loaded(name, bits):
        if named in (SectionKind.DEBUG, SectionKind.METADATA):
            return named
        return SectionKind.METADATA if bits & c.SCN_LNK_INFO else SectionKind.OTHER
    if named and named != SectionKind.DEBUG:
        return named
    return SectionKind.DATA if bits & c.SCN_MEM_WRITE else SectionKind.RODATA


def flags_of(name: str, bits: int) -> frozenset[SectionFlag]:
    return _flags(_telling_part(name), bits & MEANING)


@lru_cache
def _flags(name: str, bits: int) -> frozenset[SectionFlag]:
    is_loaded, is_tls = _is_loaded(name, bits), _named_kind(name) == SectionKind.TLS_DATA
    present = {flag: bool(bits & bit) for flag, bit in _FLAG_BITS.items()}
    present |= {SectionFlag.ALLOC: is_loaded, SectionFlag.TLS: is_tls}
    return frozenset(flag for flag in present if present[flag])


def bits_for(name: str, kind: SectionKind, flags: frozenset[SectionFlag]) -> int:
    """Flags that only permit a saving (merge, strings) or that always hold (retain) have no bit."""
    if SectionFlag.TLS in flags and kind not in _NAME_NEEDED:
        kind = SectionKind.TLS_DATA
    if kind in _NAME_NEEDED and _named_kind(name) != kind:
        raise UnsupportedError(f"a {kind} section in COFF must be named like {_NAME_NEEDED[kind]}")
    if SectionFlag.COMPRESSED in flags:
        raise UnsupportedError("COFF has no compressed sections")
    bits = sum(bit for flag, bit in _FLAG_BITS.items() if flag in flags)
    if SectionFlag.ALLOC not in flags:
        if kind == SectionKind.METADATA:
            return bits | _FOR_LINKER
        bits |= c.SCN_MEM_DISCARDABLE
    if kind in ZERO_FILLED:
        return bits | c.SCN_MEM_READ | c.SCN_CNT_UNINITIALIZED_DATA
    is_code = SectionFlag.EXECUTE in flags
    return bits | c.SCN_MEM_READ | (c.SCN_CNT_CODE if is_code else c.SCN_CNT_INITIALIZED_DATA)


def alignment_of(bits: int) -> int:
    if power := (bits & c.SCN_ALIGN_MASK) >> c.SCN_ALIGN_SHIFT:
        return 1 << power - 1
    return 1 if bits & c.SCN_TYPE_NO_PAD else _DEFAULT_ALIGNMENT


def with_alignment(bits: int, alignment: int) -> int:
    if alignment > _LARGEST_ALIGNMENT:
        raise UnsupportedError(f"COFF aligns to at most {_LARGEST_ALIGNMENT}, not {alignment}")
    bits &= ~(c.SCN_ALIGN_MASK | c.SCN_TYPE_NO_PAD)
    return bits | alignment.bit_length() << c.SCN_ALIGN_SHIFT
