"""Relocation kinds that every CPU has: plain data, and what a loader patches."""

from bfdpy.reloc.expression import (
    DTP,
    GOT,
    IMAGE,
    MODULE,
    SECTION,
    SECTION_INDEX,
    SLIDE,
    TP,
    A,
    Expression,
    G,
    L,
    M,
    P,
    S,
    Z,
)
from bfdpy.reloc.field import ULEB128, Field, data
from bfdpy.reloc.howto import UNKNOWN, Howto, Range, Role, either, signed, unsigned


def common_rows(pointer_bits: int) -> list[Howto]:
    def row(kind: str, expression: Expression, bits: int, fits: Range | None = None) -> Howto:
        # A field as wide as a pointer wraps with the address space, so nothing overflows it.
        return Howto(kind, expression, data(bits), fits if bits < pointer_bits else None)

    widths = (8, 16, 32, 64)
    return [
        UNKNOWN,
        Howto("none"),
        *(row(f"abs{bits}", S + A, bits, either(bits)) for bits in widths),
        *(row(f"pcrel{bits}", S + A - P, bits, signed(bits)) for bits in widths),
        *(row(f"difference{bits}", S + A - M, bits, either(bits)) for bits in widths),
        *(row(f"size{bits}", Z + A, bits, signed(bits)) for bits in (32, 64)),
        *(row(f"gotoff{bits}", S + A - GOT, bits, signed(bits)) for bits in (32, 64)),
        *(row(f"gotpc{bits}", GOT + A - P, bits, signed(bits)) for bits in (32, 64)),
        *(row(f"got{bits}", G + A - GOT, bits, signed(bits)) for bits in (32, 64)),
        *(row(f"got_pcrel{bits}", G + A - P, bits, signed(bits)) for bits in (32, 64)),
        *(row(f"tpoff{bits}", S + A - TP, bits, signed(bits)) for bits in (32, 64)),
        *(row(f"dtpoff{bits}", S + A - DTP, bits, signed(bits)) for bits in (32, 64)),
        row("tpoff", S + A - TP, pointer_bits),
        row("dtpoff", S + A - DTP, pointer_bits),
        row("got_abs64", G + A, 64),
        row("plt_pcrel32", L + A - P, 32, signed(32)),
        row("image_relative32", S + A - IMAGE, 32, unsigned(32)),
        row("section_relative32", S + A - SECTION, 32, unsigned(32)),
        row("section_index16", SECTION_INDEX + A, 16, unsigned(16)),
        # At load time. The addend of "relative" and "ifunc" is the target's address as linked.
        row("relative", SLIDE + A, pointer_bits),
        row("relative32", SLIDE + A, 32, unsigned(32)),
        row("relative64", SLIDE + A, 64),
        row("ifunc", SLIDE + A, pointer_bits),
        row("got_slot", S + A, pointer_bits),
        row("jump_slot", S + A, pointer_bits),
        row("tls_module", MODULE, pointer_bits),
        Howto("tls_descriptor"),
        Howto("copy"),
    ]


def sum_rows() -> list[Howto]:
    """For CPUs whose linkers shorten code, so that no distance within it is known before.

    The distance between two labels is then two relocations at one place: an "add" or "set" of
    the first and a "sub" of the second.
    """
    fields = {"6": Field(1, ((0, 6, 0),)), "_uleb128": ULEB128}
    fields |= {str(bits): data(bits) for bits in (8, 16, 32, 64)}
    steps = (("add", S + A, Role.ADD), ("sub", -(S + A), Role.ADD), ("set", S + A, Role.SET))
    return [
        Howto(step + width, value, field, role=role)
        for step, value, role in steps
        for width, field in fields.items()
    ]
