"""AArch64: AAELF64, section 5.7, "Relocation".

Instructions are little-endian whatever the order of data. An address takes two of them: ADRP
finds its 4 KiB page, and an ADD, load or store supplies the low 12 bits. A load or store scales
that offset by the size it accesses, so each size is a kind of its own.
"""

import numpy as np

from bfdpy.codec.arrays import Array, Buffer, words
from bfdpy.reloc.expression import (
    DTP,
    G_DESC,
    G_GD,
    G_LD,
    G_TLV,
    G_TP,
    GOT,
    SECTION,
    TP,
    A,
    Expression,
    G,
    L,
    P,
    S,
    page,
)
from bfdpy.reloc.field import Field, data, instruction
from bfdpy.reloc.howto import Howto, either, signed, unsigned

ADR = instruction((0, 2, 29), (2, 19, 5))
ADRP = instruction((12, 2, 29), (14, 19, 5))
IMM12 = instruction((0, 12, 10))
HIGH12 = instruction((12, 12, 10))
IMM14 = instruction((2, 14, 5), alignment=4)
IMM19 = instruction((2, 19, 5), alignment=4)
IMM26 = instruction((2, 26, 0), alignment=4)

LO12_SUFFIXES = ("lo12", "lo12_ldst16", "lo12_ldst32", "lo12_ldst64", "lo12_ldst128")
"""The ending of a low-12-bits kind, by `access_scales`. Byte accesses share ADD's."""


class ScaledOffset(Field):
    """Fewer bits of the value than the immediate has, whose others must be 0."""

    def pack(self, values: Array, stored: Array) -> Array:
        return super().pack(values, IMM12.pack(np.zeros_like(values), stored))


def scaled_offset(scale: int, bits: int = 12) -> Field:
    """The offset of a load or store of `1 << scale` bytes, holding `bits` of the value."""
    return ScaledOffset(4, ((scale, bits - scale, 10),), 1 << scale, "little")


def access_scales(code: Buffer, offsets: Array) -> Array:
    """Log2 of the size that each instruction accesses, and 0 for an ADD.

    For formats that have one type for them all (Arm ARM, "Load/store register, unsigned
    immediate").
    """
    found = words(code, 4, "little")[offsets]
    is_access = found & 0x3B000000 == 0x39000000
    is_vector128 = found & 0x04800000 == 0x04800000
    return np.where(is_access, np.where(is_vector128, 4, found >> 30), 0).clip(max=4)


def _low_bits(prefix: str, value: Expression) -> list[Howto]:
    return [
        Howto(prefix + suffix, value, scaled_offset(scale))
        for scale, suffix in enumerate(LO12_SUFFIXES)
    ]


def _page_of(kind: str, address: Expression) -> Howto:
    return Howto(kind, page(address) - page(P), ADRP, signed(33))


class SignedMove(Field):
    """A MOVZ, or for a negative value a MOVN of its complement. A MOVK stays a MOVK."""

    _KEEP, _ZERO = 29, 30  # Bits of the opcode: MOVN has neither and MOVK both.

    def pack(self, values: Array, stored: Array) -> Array:
        negate = values >> 63 & ~(stored >> self._KEEP)
        opcode = stored & ~np.uint64(1 << self._ZERO) | (negate ^ 1) << self._ZERO
        return super().pack(np.where(negate, ~values, values), opcode)


def _moves(prefix: str, value: Expression, is_signed: bool) -> list[Howto]:
    """Moves build a number 16 bits at a time; "_nc" parts have higher ones beside them."""
    rows = []
    for part in range(4):
        plain, top = instruction((16 * part, 16, 5)), 16 * part + 16
        field = SignedMove(4, plain.slices, byteorder="little") if is_signed else plain
        fits = None if top == 64 else signed(top + 1) if is_signed else unsigned(top)
        rows.append(Howto(f"{prefix}_g{part}", value, field, fits))
        if fits:
            rows.append(Howto(f"{prefix}_g{part}_nc", value, plain))
    return rows


ROWS = (
    Howto("pcrel16", S + A - P, data(16), either(16)),
    Howto("pcrel32", S + A - P, data(32), either(32)),
    Howto("call", L + A - P, IMM26, signed(28)),
    Howto("jump", L + A - P, IMM26, signed(28)),
    Howto("branch19", L + A - P, IMM19, signed(21)),
    Howto("branch14", L + A - P, IMM14, signed(16)),
    Howto("literal19", S + A - P, IMM19, signed(21)),
    Howto("adr21", S + A - P, ADR, signed(21)),
    _page_of("page21", S + A),
    Howto("page21_nc", page(S + A) - page(P), ADRP),
    *_low_bits("", S + A),
    *_moves("abs", S + A, is_signed=False),
    *_moves("abs_signed", S + A, is_signed=True),
    *_moves("pcrel", S + A - P, is_signed=True),
    _page_of("got_page21", G + A),
    Howto("got_lo12", G + A, scaled_offset(3)),
    Howto("got_lo15", G + A - page(GOT), scaled_offset(3, 15), unsigned(15)),
    Howto("got_literal19", G + A - P, IMM19, signed(21)),
    Howto("section_relative_hi12", S + A - SECTION, HIGH12, unsigned(24)),
    *_low_bits("section_relative_", S + A - SECTION),
    Howto("tpoff_hi12", S + A - TP, HIGH12, unsigned(24)),
    Howto("tpoff12", S + A - TP, IMM12, unsigned(12)),
    *_low_bits("tpoff_", S + A - TP),
    *_moves("tpoff", S + A - TP, is_signed=True),
    *_moves("dtpoff", S + A - DTP, is_signed=True),
    Howto("dtpoff_hi12", S + A - DTP, HIGH12, unsigned(24)),
    *_low_bits("dtpoff_", S + A - DTP),
    _page_of("tls_ie_page21", G_TP + A),
    Howto("tls_ie_lo12", G_TP + A, scaled_offset(3)),
    Howto("tls_ie_literal19", G_TP + A - P, IMM19, signed(21)),
    _page_of("tls_gd_page21", G_GD + A),
    Howto("tls_gd_lo12", G_GD + A, IMM12),
    _page_of("tls_ld_page21", G_LD + A),
    Howto("tls_ld_lo12", G_LD + A, IMM12),
    _page_of("tls_desc_page21", G_DESC + A),
    Howto("tls_desc_lo12", G_DESC + A, IMM12),
    Howto("tls_desc_lo12_ldst64", G_DESC + A, scaled_offset(3)),
    Howto("tls_desc_literal19", G_DESC + A - P, IMM19, signed(21)),
    Howto("tls_desc_adr21", G_DESC + A - P, ADR, signed(21)),
    Howto("tls_desc_call"),
    _page_of("tlv_page21", G_TLV + A),
    Howto("tlv_lo12", G_TLV + A, scaled_offset(3)),
)
