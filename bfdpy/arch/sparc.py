"""SPARC: the System V ABI supplement, "Relocation".

Aligned and unaligned data have types of their own, which compute the same. A loader binds a
function by rewriting its stub's instructions, so "jump_slot" has no expression here. Only data
and calls have kinds.
"""

from bfdpy.reloc.expression import A, L, P
from bfdpy.reloc.field import Field
from bfdpy.reloc.howto import Howto, signed

ROWS = (
    Howto("call", L + A - P, Field(4, ((2, 30, 0),), 4), signed(32)),
    Howto("jump_slot"),
)
