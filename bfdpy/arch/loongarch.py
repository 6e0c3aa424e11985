"""LoongArch: the ELF psABI, "Relocations".

As on RISC-V, linkers may shorten code, so debug data states its distances as pairs of
relocations. Only data and calls have kinds.
"""

from bfdpy.arch.common import sum_rows
from bfdpy.reloc.expression import A, L, P
from bfdpy.reloc.field import instruction
from bfdpy.reloc.howto import Howto, signed

ROWS = (
    Howto("call", L + A - P, instruction((2, 16, 10), (18, 10, 0), alignment=4), signed(28)),
    *sum_rows(),
    Howto("relax"),
    Howto("align"),
)
