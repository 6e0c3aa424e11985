"""i386: System V psABI, "Relocation Types".

Only branches are PC-relative, so position-independent code reaches data from a register that
holds the GOT's address. Addresses wrap at 32 bits, and nothing of that width overflows.
"""

import numpy as np

from bfdpy.codec.arrays import Array, Buffer
from bfdpy.reloc.expression import G_DESC, G_GD, G_LD, G_TLV, G_TP, GOT, TP, A, G, L, M, P, S
from bfdpy.reloc.field import data
from bfdpy.reloc.howto import Howto

ROWS = (
    Howto("call", L + A - P, data(32)),
    Howto("got32_relax", G + A - GOT, data(32)),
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
