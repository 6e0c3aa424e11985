"""Mach-O's relocation types as neutral kinds: <mach-o/reloc.h> and each CPU's reloc.h."""

from typing import NamedTuple

from bfdpy.backends.macho import constants as c
from bfdpy.backends.macho.relocation_records import type_id
from bfdpy.reloc.field import data
from bfdpy.reloc.howto import NativeType


class Family(NamedTuple):
    """One CPU's relocations. The sets hold r_type numbers."""

    names: tuple[str, ...]
    types: dict[int, NativeType]
    subtractor: int | None = None
    """Comes before the UNSIGNED that names the symbol to add."""
    addend: int | None = None
    """Comes before the record whose addend it holds."""
    pair: int | None = None
    """Comes after the record that it completes."""
    takes_addend: tuple[int, ...] = ()
    not_in_place: tuple[int, ...] = ()
    """The bytes hold no addend."""
    takes_sections: tuple[int, ...] = ()
    """Linkers accept a section in place of a symbol."""
    differences: tuple[int, ...] = ()
    """Their PAIR holds the address to take away."""


def _names(prefix: str, names: str) -> tuple[str, ...]:
    return tuple(f"{prefix}_RELOC_{name}" for name in names.split())


def _words(names: tuple[str, ...], number: int, kind: str, *sizes: int) -> dict[int, NativeType]:
    return {type_id(number, size): NativeType(names[number], f"{kind}{8 * size}") for size in sizes}


UNSIGNED = 0
X86_64_SIGNED, X86_64_BRANCH, X86_64_GOT_LOAD, X86_64_GOT, X86_64_SUBTRACTOR = range(1, 6)
X86_64_SIGNED_BEFORE = {1: 6, 2: 7, 4: 8}
"""By the bytes of immediate that follow the field."""
X86_64_TLV = 9
ARM64_SUBTRACTOR, ARM64_BRANCH26, ARM64_PAGE21, ARM64_PAGEOFF12 = range(1, 5)
ARM64_POINTER_TO_GOT, ARM64_ADDEND, ARM64_AUTHENTICATED_POINTER = 7, 10, 11
GENERIC_PAIR, GENERIC_SECTDIFF, GENERIC_LOCAL_SECTDIFF, GENERIC_TLV = 1, 2, 4, 5
FIELD_END = 4
"""x86 counts from the end of a 32-bit field."""


def _x86_64() -> Family:
    names = _names(
        "X86_64", "UNSIGNED SIGNED BRANCH GOT_LOAD GOT SUBTRACTOR SIGNED_1 SIGNED_2 SIGNED_4 TLV"
    )
    signed = (X86_64_SIGNED, *X86_64_SIGNED_BEFORE.values())
    relative = dict.fromkeys(signed, "pcrel32") | {
        X86_64_BRANCH: "call",
        X86_64_GOT_LOAD: "got_pcrel32_relax_rex",
        X86_64_GOT: "got_pcrel32",
        X86_64_TLV: "tlv",
    }
    types = {
        **_words(names, UNSIGNED, "abs", 8),
        type_id(UNSIGNED, 4): NativeType(names[UNSIGNED], "abs32", signed=False),
        **_words(names, X86_64_SUBTRACTOR, "difference", 4, 8),
        **{
            type_id(number, 4, True): NativeType(names[number], kind, FIELD_END)
            for number, kind in relative.items()
        },
    }
    return Family(names, types, X86_64_SUBTRACTOR, takes_sections=(UNSIGNED, *signed))


def _arm64() -> Family:
    names = _names(
        "ARM64",
        "UNSIGNED SUBTRACTOR BRANCH26 PAGE21 PAGEOFF12 GOT_LOAD_PAGE21 GOT_LOAD_PAGEOFF12"
        " POINTER_TO_GOT TLVP_LOAD_PAGE21 TLVP_LOAD_PAGEOFF12 ADDEND AUTHENTICATED_POINTER",
    )
    kinds = ("call", "page21", "lo12", "got_page21", "got_lo12", "got_pcrel32")
    others = dict(enumerate((*kinds, "tlv_page21", "tlv_lo12"), ARM64_BRANCH26))
    types = {
        **_words(names, UNSIGNED, "abs", 4, 8),
        **_words(names, ARM64_SUBTRACTOR, "difference", 4, 8),
        **_words(names, ARM64_POINTER_TO_GOT, "got_abs", 8),
        **{
            type_id(number, 4, not kind.endswith("lo12")): NativeType(names[number], kind)
            for number, kind in others.items()
        },
        type_id(ARM64_AUTHENTICATED_POINTER, 8): NativeType(names[-1], addend_field=data(32)),
    }
    return Family(
        *(names, types, ARM64_SUBTRACTOR, ARM64_ADDEND),
        takes_addend=(ARM64_BRANCH26, ARM64_PAGE21, ARM64_PAGEOFF12),
        not_in_place=tuple(others),
        takes_sections=(UNSIGNED,),
    )


def _classic(names: tuple[str, ...]) -> Family:
    """CPUs with scattered relocations. Only their plain data has neutral kinds."""
    types = _words(names, UNSIGNED, "abs", 1, 2, 4, 8)
    for number, name in enumerate(names):
        if name.endswith(("RELOC_SECTDIFF", "LOCAL_SECTDIFF")):
            types |= _words(names, number, "difference", 2, 4, 8)
    return Family(
        names,
        types,
        pair=GENERIC_PAIR,
        takes_sections=tuple(range(len(names))),
        differences=tuple(n for n, name in enumerate(names) if name.endswith("SECTDIFF")),
    )


def _i386() -> Family:
    family = _classic(_names("GENERIC", "VANILLA PAIR SECTDIFF PB_LA_PTR LOCAL_SECTDIFF TLV"))
    vanilla, tlv = family.names[UNSIGNED], family.names[GENERIC_TLV]
    for size in (1, 2, 4):
        family.types[type_id(UNSIGNED, size, True)] = NativeType(vanilla, f"pcrel{8 * size}")
    family.types[type_id(GENERIC_TLV, 4)] = NativeType(tlv, "tlv")
    family.types[type_id(GENERIC_TLV, 4, True)] = NativeType(tlv, "tlv_difference", FIELD_END)
    return family._replace(takes_sections=(UNSIGNED, GENERIC_SECTDIFF, GENERIC_LOCAL_SECTDIFF))


_ARM_NAMES = (
    *_names("ARM", "VANILLA PAIR SECTDIFF LOCAL_SECTDIFF PB_LA_PTR BR24"),
    *("ARM_THUMB_RELOC_BR22", "ARM_THUMB_32BIT_BRANCH"),
    *_names("ARM", "HALF HALF_SECTDIFF"),
)
_PPC_NAMES = _names(
    "PPC",
    "VANILLA PAIR BR14 BR24 HI16 LO16 HA16 LO14 SECTDIFF PB_LA_PTR HI16_SECTDIFF LO16_SECTDIFF"
    " HA16_SECTDIFF JBSR LO14_SECTDIFF LOCAL_SECTDIFF",
)
FAMILIES = {
    c.CPU_TYPE_X86_64: _x86_64(),
    c.CPU_TYPE_X86: _i386(),
    c.CPU_TYPE_ARM: _classic(_ARM_NAMES),
    **dict.fromkeys((c.CPU_TYPE_ARM64, c.CPU_TYPE_ARM64_32), _arm64()),
    **dict.fromkeys((c.CPU_TYPE_POWERPC, c.CPU_TYPE_POWERPC64), _classic(_PPC_NAMES)),
}
UNKNOWN_FAMILY = Family((), {})
