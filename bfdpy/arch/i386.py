"""i386: System V psABI, "Relocation Types".

Only branches are PC-relative, so position-independent code reaches data from a register that
holds the GOT's address. An instruction without a base register takes a slot's own address
instead, under the same type. Addresses wrap at 32 bits, and nothing of that width overflows.
"""

import numpy as np

from bfdpy.codec.arrays import Array, Buffer
from bfdpy.reloc.expression import (
    G_DESC,
    G_GD,
    G_LD,
    G_TLV,
    G_TP,
    GOT,
    PREVIOUS,
    TP,
    A,
    G,
    L,
    M,
    P,
    S,
    function,
)
from bfdpy.reloc.field import data
from bfdpy.reloc.howto import Howto, signed

_MODRM_ADDRESSING, _NO_BASE_REGISTER = 0xC7, 0x05


def _base_register(got: Array, modrm: Array) -> Array:
    return np.where(modrm & _MODRM_ADDRESSING == _NO_BASE_REGISTER, 0, got)


_SLOT = G + A - function("base_register", _base_register, GOT, PREVIOUS)

ROWS = (
    Howto("call", L + A - P, data(32)),
    Howto("pcrel16", S + A - P, data(16), signed(17)),  # 16-bit code wraps within its segment.
    Howto("got32", _SLOT, data(32)),
    Howto("got32_relax", _SLOT, data(32)),
    Howto("tpoff32_negated", TP - S + A, data(32)),
    Howto("tls_gd", G_GD + A - GOT, data(32)),
    Howto("tls_ld", G_LD + A - GOT, data(32)),
    Howto("tls_ie", G_TP + A - GOT, data(32)),
    Howto("tls_ie_abs", G_TP + A, data(32)),
    Howto("tls_desc", G_DESC + A - GOT, data(32)),
    Howto("tls_desc_call"),
    Howto("tlv", G_TLV + A, data(32)),
    Howto("tlv_difference", G_TLV + A - M, data(32)),
)

_CALL, _JUMP, _ESCAPE, _CONDITIONAL_JUMP = 0xE8, 0xE9, 0x0F, 0x80


def follows_branch(code: Buffer, offsets: Array) -> Array:
    """Which 32-bit fields are the operand of a direct branch, in 32-bit or 64-bit code.

    For formats with one type for calls and loads. A RIP-relative operand follows a ModRM byte
    below 0x40, which none of these opcodes is.
    """
    octets = np.frombuffer(code, np.uint8)
    last, before = octets[np.maximum(offsets, 1) - 1], octets[np.maximum(offsets, 2) - 2]
    direct = (last == _CALL) | (last == _JUMP)
    conditional = (before == _ESCAPE) & (last & 0xF0 == _CONDITIONAL_JUMP)
    found: Array = direct & (offsets >= 1) | conditional & (offsets >= 2)
    return found
