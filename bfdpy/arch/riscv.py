"""RISC-V: the ELF psABI, "Relocations".

An address takes two instructions: LUI or AUIPC sets the high 20 bits, and another adds the low
12 as a signed number, so the high part is rounded. The low part of a PC-relative pair does not
name the target. It names a label on its AUIPC, and takes its value from the relocation there.
A call is such a pair in one 8-byte field.

Linkers may shorten code, so even distances within a section are relocations. "relax" marks where
they may. "align" marks as many bytes of NOPs as its addend says, of which a linker deletes those
that the alignment does not need; code that keeps them all still runs, but is not aligned.
"""

from bfdpy.arch.common import sum_rows
from bfdpy.reloc.expression import ANCHOR, G_DESC, G_GD, G_TP, TP, A, Expression, G, L, P, S
from bfdpy.reloc.field import Rounded, instruction
from bfdpy.reloc.howto import Howto, Role, rounded, signed

DTP_BIAS = 0x800

U_TYPE = Rounded(4, ((12, 20, 12),), byteorder="little")
I_TYPE = instruction((0, 12, 20))
S_TYPE = instruction((0, 5, 7), (5, 7, 25))
B_TYPE = instruction((1, 4, 8), (5, 6, 25), (11, 1, 7), (12, 1, 31), alignment=2)
J_TYPE = instruction((1, 10, 21), (11, 1, 20), (12, 8, 12), (20, 1, 31), alignment=2)
CB_TYPE = instruction((1, 2, 3), (3, 2, 10), (5, 1, 2), (6, 2, 5), (8, 1, 12), alignment=2, size=2)
CJ_TYPE = instruction(
    *((1, 3, 3), (4, 1, 11), (5, 1, 2), (6, 1, 7), (7, 1, 6), (8, 2, 9), (10, 1, 8), (11, 1, 12)),
    alignment=2,
    size=2,
)
AUIPC_JALR = Rounded(8, ((12, 20, 12), (0, 12, 32 + 20)), byteorder="little")

_PAIR_RANGE = rounded(32, 12)


def _auipc(kind: str, address: Expression) -> Howto:
    return Howto(kind, address + A - P, U_TYPE, _PAIR_RANGE, Role.ANCHOR)


def _low_parts(prefix: str, value: Expression) -> list[Howto]:
    return [Howto(f"{prefix}lo12_i", value, I_TYPE), Howto(f"{prefix}lo12_s", value, S_TYPE)]


ROWS = (
    Howto("call", L + A - P, AUIPC_JALR, _PAIR_RANGE),
    Howto("jump", L + A - P, J_TYPE, signed(21)),
    Howto("branch", L + A - P, B_TYPE, signed(13)),
    Howto("compressed_jump", L + A - P, CJ_TYPE, signed(12)),
    Howto("compressed_branch", L + A - P, CB_TYPE, signed(9)),
    Howto("hi20", S + A, U_TYPE, _PAIR_RANGE),
    *_low_parts("", S + A),
    Howto("tpoff_hi20", S + A - TP, U_TYPE, _PAIR_RANGE),
    *_low_parts("tpoff_", S + A - TP),
    Howto("tpoff_add"),
    _auipc("pcrel_hi20", S),
    _auipc("got_hi20", G),
    _auipc("tls_ie_hi20", G_TP),
    _auipc("tls_gd_hi20", G_GD),
    _auipc("tls_desc_hi20", G_DESC),
    *_low_parts("pcrel_", ANCHOR),
    Howto("tls_desc_load_lo12", ANCHOR, I_TYPE),
    Howto("tls_desc_add_lo12", ANCHOR, I_TYPE),
    Howto("tls_desc_call"),
    *sum_rows(),
    Howto("relax"),
    Howto("align"),
)
