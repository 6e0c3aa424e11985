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

    def __neg__(self) -> "Expression":
        return function("-", np.negative, self)

    def _combine(self, sign: str, operation: np.ufunc, other: "Expression") -> "Expression":
        return _apply(f"{self} {sign} {other}", operation, (self, other))

    def __repr__(self) -> str:
        return self.text


def term(name: str) -> Expression:
    return Expression(name, frozenset({name}), lambda terms: terms[name])


def function(name: str, compute: Callable[..., Array], *operands: Expression) -> Expression:
    """`compute` takes a uint64 column for each operand."""
    return _apply(f"{name}({', '.join(operand.text for operand in operands)})", compute, operands)


def _apply(
    text: str, compute: Callable[..., Array], operands: tuple[Expression, ...]
) -> Expression:
    return Expression(
        text,
        frozenset().union(*(operand.terms for operand in operands)),
        lambda terms: compute(*(operand.evaluate(terms) for operand in operands)),
    )


def page(address: Expression) -> Expression:
    """The address of the 4 KiB page that holds `address`."""
    return function("page", lambda values: values & ~np.uint64(0xFFF), address)


S = term("S")  # The symbol's address. That of a Thumb function is odd.
A = term("A")  # The addend.
P = term("P")  # The address of the field itself.
M = term("M")  # The address of the subtrahend.
L = term("L")  # Where a branch to the symbol goes: its stub if it has one, otherwise S.
Z = term("Z")  # The symbol's size.
FUNCTION = term("FUNCTION")  # 1 if the symbol is a function or L is a stub, otherwise 0.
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

# The engine finds these itself.
STORED = term("STORED")  # What the field holds before it is patched.
PREVIOUS = term("PREVIOUS")  # The byte before the field.
ANCHOR = term("ANCHOR")  # The value of the relocation at S, in the same section.
