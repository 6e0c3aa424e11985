"""MIPS: the System V ABI supplement, "Relocation".

A call is not PC-relative: it replaces the low 28 bits of its delay slot's address, so it reaches
the 256 MiB region that holds the slot. Only data and calls have kinds. The addend of a HI16 is
shared with a later LO16, and a loader relocates the GOT without any records.
"""

import numpy as np

from bfdpy.reloc.expression import A, L, P, function
from bfdpy.reloc.field import Field, mask
from bfdpy.reloc.howto import Howto, unsigned

DTP_BIAS = 0x8000

_REGION = function("region", lambda place: place + np.uint64(4) & ~mask(28), P)

ROWS = (
    Howto("call", L + A - _REGION, Field(4, ((2, 26, 0),), 4), unsigned(28)),
    Howto("call_hint"),
)
