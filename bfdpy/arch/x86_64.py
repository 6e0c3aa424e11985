"""x86-64: System V psABI, section 4.4, "Relocation Types".

Every field is a whole little-endian word. The CPU counts a displacement from the end of the
instruction but P is the field's own address, so a plain call or load has the addend -4, and
less when an immediate follows. The "_relax" kinds also promise a linker what the instruction is.
"""

from bfdpy.reloc.expression import G_DESC, G_GD, G_LD, G_TLV, G_TP, GOT, A, G, L, P, S
from bfdpy.reloc.field import data
from bfdpy.reloc.howto import Howto, signed, unsigned

ROWS = (
    Howto("abs32", S + A, data(32), unsigned(32)),
    Howto("abs32_signed", S + A, data(32), signed(32)),
    Howto("call", L + A - P, data(32), signed(32)),
    Howto("pltoff64", L + A - GOT, data(64)),
    Howto("got_pcrel32_relax", G + A - P, data(32), signed(32)),
    Howto("got_pcrel32_relax_rex", G + A - P, data(32), signed(32)),
    Howto("tls_gd", G_GD + A - P, data(32), signed(32)),
    Howto("tls_ld", G_LD + A - P, data(32), signed(32)),
    Howto("tls_ie", G_TP + A - P, data(32), signed(32)),
    Howto("tls_desc", G_DESC + A - P, data(32), signed(32)),
    Howto("tls_desc_call"),
    Howto("tlv", G_TLV + A - P, data(32), signed(32)),
)
