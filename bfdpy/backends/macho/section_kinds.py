"""Neutral kinds and flags from a section's type, attributes and names, and the way back."""

import re
from functools import cache

from bfdpy.backends.macho import constants as c
from bfdpy.codec import strings
from bfdpy.errors import InvalidValueError, UnsupportedError
from bfdpy.model.kinds import USUAL_FLAGS, SectionFlag, SectionKind

DWARF = "__DWARF"
EH_FRAME = "__eh_frame"
ZERO_FILL_TYPES = (c.S_ZEROFILL, c.S_GB_ZEROFILL, c.S_THREAD_LOCAL_ZEROFILL)
LITERAL_SIZES = {
    c.S_CSTRING_LITERALS: 1,
    c.S_4BYTE_LITERALS: 4,
    c.S_8BYTE_LITERALS: 8,
    c.S_16BYTE_LITERALS: 16,
}
INDIRECT_TYPES = (
    c.S_NON_LAZY_SYMBOL_POINTERS,
    c.S_LAZY_SYMBOL_POINTERS,
    c.S_SYMBOL_STUBS,
    c.S_LAZY_DYLIB_SYMBOL_POINTERS,
    c.S_THREAD_LOCAL_VARIABLE_POINTERS,
)
"""Each entry of such a section has one in the indirect symbol table, from reserved1 on."""

_INSTRUCTIONS = c.S_ATTR_PURE_INSTRUCTIONS | c.S_ATTR_SOME_INSTRUCTIONS
_TYPES = {
    SectionKind.BSS: c.S_ZEROFILL,
    SectionKind.TLS_DATA: c.S_THREAD_LOCAL_REGULAR,
    SectionKind.TLS_BSS: c.S_THREAD_LOCAL_ZEROFILL,
    SectionKind.INIT_ARRAY: c.S_MOD_INIT_FUNC_POINTERS,
    SectionKind.FINI_ARRAY: c.S_MOD_TERM_FUNC_POINTERS,
}
_KINDS = {number: kind for kind, number in _TYPES.items()} | {c.S_GB_ZEROFILL: SectionKind.BSS}
_UNWIND_NAMES = (EH_FRAME, "__unwind_info", "__compact_unwind")
_FLAGS_BY_NAME = {
    # Coalesced, no table of contents, static symbols strippable, live support: as assemblers do.
    EH_FRAME: 0x6800000B,
    "__compact_unwind": c.S_ATTR_DEBUG,
    "__thread_vars": c.S_THREAD_LOCAL_VARIABLES,
}
_PROTECTIONS = {
    SectionFlag.ALLOC: c.VM_PROT_READ,
    SectionFlag.WRITE: c.VM_PROT_WRITE,
    SectionFlag.EXECUTE: c.VM_PROT_EXECUTE,
}


def kind_of(bits: int, segment: str, name: str, protection: int | None) -> SectionKind:
    """`protection` is that of the segment. In an object there is none, and its name decides."""
    if bits & c.SECTION_TYPE in _KINDS:
        return _KINDS[bits & c.SECTION_TYPE]
    if name in _UNWIND_NAMES:
        return SectionKind.UNWIND
    if segment == DWARF or (bits & c.S_ATTR_DEBUG and "debug" in name):
        return SectionKind.DEBUG
    if bits & _INSTRUCTIONS:
        return SectionKind.CODE
    if protection is None:
        if bits & c.S_ATTR_DEBUG or segment == "__LLVM":
            return SectionKind.OTHER
        return SectionKind.RODATA if segment == "__TEXT" else SectionKind.DATA
    if not protection:
        return SectionKind.OTHER
    return SectionKind.DATA if protection & c.VM_PROT_WRITE else SectionKind.RODATA


@cache
def flags_of(kind: SectionKind, bits: int) -> frozenset[SectionFlag]:
    flags = set() if bits & c.S_ATTR_DEBUG else set(USUAL_FLAGS[kind])
    if bits & c.SECTION_TYPE in LITERAL_SIZES:
        flags.add(SectionFlag.MERGE)
    if bits & c.SECTION_TYPE == c.S_CSTRING_LITERALS:
        flags.add(SectionFlag.STRINGS)
    if bits & c.S_ATTR_NO_DEAD_STRIP:
        flags.add(SectionFlag.RETAIN)
    return frozenset(flags)


def is_compressed(kind: SectionKind, name: str) -> bool:
    return kind == SectionKind.DEBUG and name.startswith("__zdebug_")


def bits_for(kind: SectionKind, flags: frozenset[SectionFlag], entry_size: int, name: str) -> int:
    """The type and attributes of a new section."""
    bits = _TYPES.get(kind, _FLAGS_BY_NAME.get(name, c.S_REGULAR))
    if not bits and SectionFlag.MERGE in flags:
        if SectionFlag.STRINGS in flags:
            bits = c.S_CSTRING_LITERALS if entry_size <= 1 else c.S_REGULAR
        elif entry_size > 1:
            bits = {size: type for type, size in LITERAL_SIZES.items()}.get(entry_size, bits)
    if SectionFlag.EXECUTE in flags:
        bits |= _INSTRUCTIONS
    if SectionFlag.RETAIN in flags:
        bits |= c.S_ATTR_NO_DEAD_STRIP
    return bits if SectionFlag.ALLOC in flags else bits | c.S_ATTR_DEBUG


def protection_for(flags: frozenset[SectionFlag]) -> int:
    return sum(bit for flag, bit in _PROTECTIONS.items() if flag in flags)


def usual_segment(kind: SectionKind, flags: frozenset[SectionFlag], in_image: bool = False) -> str:
    if SectionFlag.ALLOC not in flags:
        # In an image, Apple's tools take __LLVM for bitcode.
        return DWARF if kind == SectionKind.DEBUG else "__INFO" if in_image else "__LLVM"
    return "__DATA" if SectionFlag.WRITE in flags else "__TEXT"


def split_name(name: str, segment: str) -> tuple[str, str]:
    """The segment and section of "segment,section". A short name is in the given segment."""
    before, comma, after = name.partition(",")
    if not before or (comma and not after):
        raise InvalidValueError(f'a Mach-O section is named "segment,section", not {name!r}')
    return (before, after) if comma else (segment, name)


def sibling_name(segment: str, number: int) -> str:
    """For a segment that continues another, since dyld refuses two of one name."""
    suffix = f".{number}"
    return strings.decode(strings.encode(segment)[: c.NAME_SIZE - len(suffix)]) + suffix


def is_sibling(name: str, segment: str) -> bool:
    number = re.search(r"\.([0-9]{1,9})\Z", name)
    return number is not None and name == sibling_name(segment, int(number[1]))


def name_field(name: str) -> bytes:
    data = strings.encode(name)
    if len(data) > c.NAME_SIZE:
        raise UnsupportedError(
            f"Mach-O section and segment names hold {c.NAME_SIZE} bytes; {name!r} has {len(data)}"
        )
    return data.ljust(c.NAME_SIZE, b"\0")
