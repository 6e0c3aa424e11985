"""COFF's relocation types, as the kinds of `bfdpy.arch`. Every addend is stored in place."""

from functools import cache

from bfdpy.arch import aarch64
from bfdpy.reloc.howto import NativeType

_FROM_END = 4
"""A 32-bit displacement counts from the end of its field."""

_ROWS: dict[str, tuple[str, dict[int, NativeType]]] = {
    "x86_64": (
        "AMD64",
        {
            0x0: NativeType("ABSOLUTE", "none"),
            0x1: NativeType("ADDR64", "abs64"),
            0x2: NativeType("ADDR32", "abs32"),
            0x3: NativeType("ADDR32NB", "image_relative32"),
            0x4: NativeType("REL32", "pcrel32", _FROM_END),
            **{0x4 + n: NativeType(f"REL32_{n}", "pcrel32", _FROM_END + n) for n in range(1, 6)},
            0xA: NativeType("SECTION", "section_index16", signed=False),
            0xB: NativeType("SECREL", "section_relative32"),
            0xC: NativeType("SECREL7"),
            0xD: NativeType("TOKEN"),
            0xE: NativeType("SREL32"),
            0xF: NativeType("PAIR"),
            0x10: NativeType("SSPAN32"),
        },
    ),
    "i386": (
        "I386",
        {
            0x0: NativeType("ABSOLUTE", "none"),
            0x1: NativeType("DIR16"),
            0x2: NativeType("REL16"),
            0x6: NativeType("DIR32", "abs32"),
            0x7: NativeType("DIR32NB", "image_relative32"),
            0x9: NativeType("SEG12"),
            0xA: NativeType("SECTION", "section_index16", signed=False),
            0xB: NativeType("SECREL", "section_relative32"),
            0xC: NativeType("TOKEN"),
            0xD: NativeType("SECREL7"),
            0x14: NativeType("REL32", "pcrel32", _FROM_END),
        },
    ),
    "aarch64": (
        "ARM64",
        {
            0x0: NativeType("ABSOLUTE", "none"),
            0x1: NativeType("ADDR32", "abs32"),
            0x2: NativeType("ADDR32NB", "image_relative32"),
            0x3: NativeType("BRANCH26", "call"),
            # ADRP holds its addend in bytes, not in pages.
            0x4: NativeType("PAGEBASE_REL21", "page21", addend_field=aarch64.ADR),
            0x5: NativeType("REL21", "adr21"),
            0x6: NativeType("PAGEOFFSET_12A", "lo12", signed=False),
            0x7: NativeType("PAGEOFFSET_12L", "lo12_ldst64", signed=False),
            0x8: NativeType("SECREL", "section_relative32"),
            0x9: NativeType("SECREL_LOW12A", "section_relative_lo12", signed=False),
            0xA: NativeType("SECREL_HIGH12A", "section_relative_hi12", signed=False),
            0xB: NativeType("SECREL_LOW12L", "section_relative_lo12_ldst64", signed=False),
            0xC: NativeType("TOKEN"),
            0xD: NativeType("SECTION", "section_index16", signed=False),
            0xE: NativeType("ADDR64", "abs64"),
            0xF: NativeType("BRANCH19", "branch19"),
            0x10: NativeType("BRANCH14", "branch14"),
            0x11: NativeType("REL32", "pcrel32", _FROM_END),
        },
    ),
    "arm": (
        "ARM",
        {
            0x0: NativeType("ABSOLUTE", "none"),
            0x1: NativeType("ADDR32", "abs32"),
            0x2: NativeType("ADDR32NB", "image_relative32"),
            0x3: NativeType("BRANCH24"),
            0x4: NativeType("BRANCH11"),
            0x5: NativeType("TOKEN"),
            0x8: NativeType("BLX24"),
            0x9: NativeType("BLX11"),
            0xA: NativeType("REL32", "pcrel32", _FROM_END),
            0xE: NativeType("SECTION", "section_index16", signed=False),
            0xF: NativeType("SECREL", "section_relative32"),
            0x10: NativeType("MOV32A"),
            0x11: NativeType("MOV32T"),
            0x12: NativeType("BRANCH20T"),
            0x14: NativeType("BRANCH24T"),
            0x15: NativeType("BLX23T"),
            0x16: NativeType("PAIR"),
        },
    ),
}

LOW12_PREFIXES = ("", "section_relative_")
WRITTEN_AS = {
    "call": "pcrel32",
    "plt_pcrel32": "pcrel32",
    "jump": "call",
    **{
        prefix + suffix: prefix + "lo12_ldst64"
        for prefix in LOW12_PREFIXES
        for suffix in aarch64.LO12_SUFFIXES
    },
}


@cache
def types_for(cpu: str) -> dict[int, NativeType]:
    family, rows = _ROWS.get(cpu, ("", {}))
    return {
        number: row._replace(name=f"IMAGE_REL_{family}_{row.name}") for number, row in rows.items()
    }
