"""Section types and flags, to and from their neutral forms."""

from functools import cache

from bfdpy.backends.elf import constants as elf
from bfdpy.model.kinds import SectionFlag, SectionKind

FLAG_BITS = {
    SectionFlag.ALLOC: elf.SHF_ALLOC,
    SectionFlag.WRITE: elf.SHF_WRITE,
    SectionFlag.EXECUTE: elf.SHF_EXECINSTR,
    SectionFlag.TLS: elf.SHF_TLS,
    SectionFlag.MERGE: elf.SHF_MERGE,
    SectionFlag.STRINGS: elf.SHF_STRINGS,
    SectionFlag.COMPRESSED: elf.SHF_COMPRESSED,
    SectionFlag.RETAIN: elf.SHF_GNU_RETAIN,
    SectionFlag.EXCLUDE: elf.SHF_EXCLUDE,
}

# fmt: off
TABLE_TYPES = frozenset({
    elf.SHT_SYMTAB, elf.SHT_STRTAB, elf.SHT_RELA, elf.SHT_HASH, elf.SHT_DYNAMIC, elf.SHT_REL,
    elf.SHT_DYNSYM, elf.SHT_GROUP, elf.SHT_SYMTAB_SHNDX, elf.SHT_RELR, elf.SHT_CREL,
    elf.SHT_ANDROID_REL, elf.SHT_ANDROID_RELA, elf.SHT_ANDROID_RELR, elf.SHT_LLVM_ADDRSIG,
    elf.SHT_GNU_HASH, elf.SHT_GNU_VERDEF, elf.SHT_GNU_VERNEED, elf.SHT_GNU_VERSYM,
})
# fmt: on
"""Sections whose bytes are encoded from the model."""

_KIND_OF_TYPE = {
    **dict.fromkeys(TABLE_TYPES, SectionKind.METADATA),
    elf.SHT_NOTE: SectionKind.NOTE,
    elf.SHT_INIT_ARRAY: SectionKind.INIT_ARRAY,
    elf.SHT_FINI_ARRAY: SectionKind.FINI_ARRAY,
}
_TYPE_OF_KIND = {
    SectionKind.BSS: elf.SHT_NOBITS,
    SectionKind.TLS_BSS: elf.SHT_NOBITS,
    SectionKind.NOTE: elf.SHT_NOTE,
    SectionKind.INIT_ARRAY: elf.SHT_INIT_ARRAY,
    SectionKind.FINI_ARRAY: elf.SHT_FINI_ARRAY,
}
_DEBUG_NAMES = (".debug", ".zdebug", ".gnu.debuglto_", ".stab", ".line", ".gdb_index", ".mdebug")
_UNWIND_NAMES = (".eh_frame", ".ARM.exidx", ".ARM.extab", ".sframe")


@cache
def flags_of(sh_flags: int) -> frozenset[SectionFlag]:
    return frozenset(flag for flag, bit in FLAG_BITS.items() if sh_flags & bit)


def bits_of(flags: frozenset[SectionFlag]) -> int:
    return sum(FLAG_BITS[flag] for flag in flags)


def type_of(kind: SectionKind) -> int:
    return _TYPE_OF_KIND.get(kind, elf.SHT_PROGBITS)


def kind_of(sh_type: int, sh_flags: int, name: str) -> SectionKind:
    if not sh_flags & elf.SHF_ALLOC:
        if name.startswith(_DEBUG_NAMES):
            return SectionKind.DEBUG
        return _KIND_OF_TYPE.get(sh_type, SectionKind.OTHER)
    if sh_type in _KIND_OF_TYPE:
        return _KIND_OF_TYPE[sh_type]
    is_empty = sh_type == elf.SHT_NOBITS
    if sh_flags & elf.SHF_TLS:
        return SectionKind.TLS_BSS if is_empty else SectionKind.TLS_DATA
    if sh_flags & elf.SHF_EXECINSTR:
        return SectionKind.CODE
    if name.startswith(_UNWIND_NAMES):
        return SectionKind.UNWIND
    if sh_flags & elf.SHF_WRITE:
        return SectionKind.BSS if is_empty else SectionKind.DATA
    return SectionKind.METADATA if name == ".interp" else SectionKind.RODATA
