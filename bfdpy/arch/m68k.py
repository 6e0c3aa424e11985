"""Motorola 68000: the System V ABI supplement, "Relocation".

A call counts from its own 32-bit operand, so a plain one has the addend 0. Only data and calls
have kinds.
"""

from bfdpy.reloc.expression import A, L, P
from bfdpy.reloc.field import data
from bfdpy.reloc.howto import Howto

DTP_BIAS = 0x8000

ROWS = (Howto("call", L + A - P, data(32)),)
