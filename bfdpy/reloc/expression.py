"""What a relocation computes, over whole columns, in wrapping 64-bit arithmetic."""

from collections.abc import Callable, Mapping

import numpy as np

from bfdpy.codec.arrays import Array

Terms = Mapping[str, Array]


class Expression:
    def __init__(
        self, text: str, terms: frozenset[str], evaluate: Callable[[Terms], Array]
    ) -> None:
        self.text = text
        self.terms = terms
        """The names of the terms it needs, which also tells a linker what slots to make."""
        self.evaluate = evaluate

    def __add__(self, other: "Expression") -> "Expression":
        return self._combine("+", np.add, other)

    def __sub__(self, other: "Expression") -> "Expression":
        return self._combine("-", np.subtract, other)

    def _combine(self, sign: str, operation: np.ufunc, other: "Expression") -> "Expression":
        return Expression(
            f"{self} {sign} {other}",
            self.terms | other.terms,
            lambda terms: operation(self.evaluate(terms), other.evaluate(terms)),
        )

    def __repr__(self) -> str:
        return self.text


def term(name: str) -> Expression:
    return Expression(name, frozenset({name}), lambda terms: terms[name])


def page(address: Expression) -> Expression:
    """The address of the 4 KiB page that holds `address`."""
    return Expression(
        f"page({address})", address.terms, lambda terms: address.evaluate(terms) & ~np.uint64(0xFFF)
    )


S = term("S")  # The symbol's address.
A = term("A")  # The addend.
P = term("P")  # The address of the field itself.
M = term("M")  # The address of the subtrahend.
L = term("L")  # Where a branch to the symbol goes: its stub if it has one, otherwise S.
Z = term("Z")  # The symbol's size.
SLIDE = term("SLIDE")  # The load address less the address that the image was linked for.
IMAGE = term("IMAGE")  # The image's base address.
SECTION = term("SECTION")  # The address of the output section that holds the symbol.
SECTION_INDEX = term("SECTION_INDEX")  # That section's number, counted from 1.
GOT = term("GOT")  # The global offset table's address.
G = term("G")  # The address of the slot that holds S.
TP = term("TP")  # Where the thread pointer would be if the TLS template were a thread's block.
DTP = term("DTP")  # The same for the origin of module-relative TLS offsets.
MODULE = term("MODULE")  # The TLS module id of the symbol's image.
G_TP = term("G_TP")  # The address of the slot that holds S - TP.
G_GD = term("G_GD")  # The address of the slots that hold MODULE and S - DTP.
G_LD = term("G_LD")  # The address of the slots that hold MODULE and 0.
G_DESC = term("G_DESC")  # The address of the symbol's TLS descriptor.
G_TLV = term("G_TLV")  # The address of the slot that points to a thread-local variable's record.
