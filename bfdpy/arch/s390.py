"""s390 and s390x: the ELF ABI supplement, "Relocation".

Instructions lie at even addresses, so their PC-relative operands count halfwords. They count
from the instruction's start, two bytes before the field: a plain call has the addend 2. Only
data and those operands have kinds.
"""

from bfdpy.reloc.expression import A, L, P, S
from bfdpy.reloc.field import Field
from bfdpy.reloc.howto import Howto, signed

HALFWORDS = Field(4, ((1, 32, 0),), 2)

ROWS = (
    Howto("call", L + A - P, HALFWORDS, signed(33)),
    Howto("pcrel32_halved", S + A - P, HALFWORDS, signed(33)),
)
