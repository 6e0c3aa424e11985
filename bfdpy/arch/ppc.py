"""PowerPC, 32-bit and 64-bit: the ELF ABI supplements, "Relocation Types".

Instructions follow the byte order of data, and a 16-bit immediate is relocated as a halfword of
its own. The low half of an address is added as a signed number, so "ha16" is rounded. In the
64-bit ABI's second version, a call within a module goes to the callee's local entry point, which
is then L. Only data, calls and halves of addresses have kinds.
"""

from bfdpy.reloc.expression import A, L, P, S
from bfdpy.reloc.field import Field, Rounded, data
from bfdpy.reloc.howto import Howto, rounded, signed

DTP_BIAS = 0x8000

ROWS = (
    Howto("call", L + A - P, Field(4, ((2, 24, 2),), 4), signed(26)),
    Howto("lo16", S + A, data(16)),
    Howto("ha16", S + A, Rounded(2, ((16, 16, 0),)), rounded(32, 16)),
)
