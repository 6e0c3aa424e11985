"""Arithmetic on values that may be numbers, absolute addresses or offsets into a section.

The rules are those of "The Section of an Expression" in GNU ld's manual.
"""

import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bfdpy.link.layout import OutputSection
from bfdpy.model.kinds import SectionKind, SymbolKind

BITS = 64
MODULUS = 1 << BITS
ABSOLUTE = OutputSection("*ABS*", np.empty(0, np.int64), SectionKind.OTHER, frozenset())


class Value(NamedTuple):
    offset: int
    section: OutputSection | None = None
    """None for a plain number."""
    kind: SymbolKind = SymbolKind.NONE
    """That of the symbol whose value this is, unchanged."""
    follows_image: bool = False
    """An absolute value that came from the location counter, and so moves with the image."""

    @property
    def address(self) -> int:
        return (self.offset + (self.section.address if self.section else 0)) % MODULUS


def align(value: int, alignment: int) -> int:
    return value + -value % alignment if alignment else value


def _signed(value: int) -> int:
    return value - MODULUS if value >> (BITS - 1) else value


def _quotient(left: int, right: int) -> int:
    left, right = _signed(left), _signed(right)
    return abs(left) // abs(right) * (-1 if (left < 0) != (right < 0) else 1)


Operation = Callable[[int, int], int]
UNARY: dict[str, Callable[[int], int]] = {
    "+": operator.pos,
    "-": operator.neg,
    "~": operator.invert,
    "!": lambda value: int(not value),
}
_ARITHMETIC: dict[str, Operation] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _quotient,
    "%": lambda left, right: left - _quotient(left, right) * right,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<<": lambda left, right: left << right % BITS,
    ">>": lambda left, right: left >> right % BITS,
}
_TESTS: dict[str, Operation] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
    "&&": lambda left, right: bool(left and right),
    "||": lambda left, right: bool(left or right),
}
_CHOICES: dict[str, Operation] = {"MAX": max, "MIN": min, "ALIGN": align}


def combine(function: str, left: Value, right: Value, numbers: OutputSection | None) -> Value:
    """`numbers` is the section that a plain result belongs to here, if any."""
    follows_image = left.follows_image or right.follows_image
    if left.section and right.section and left.section is not right.section:
        moving = [each.follows_image or each.section is not ABSOLUTE for each in (left, right)]
        follows_image = any(moving) and not (function == "-" and all(moving))
        left, right = Value(left.address, ABSOLUTE), Value(right.address, ABSOLUTE)
    elif function == "-" and right.follows_image:
        follows_image = False
    if function in _TESTS:
        return Value(int(_TESTS[function](left.offset, right.offset)))
    section = left.section or right.section
    if function in _ARITHMETIC and left.section is right.section:
        section = numbers
    result = (_ARITHMETIC.get(function) or _CHOICES[function])(left.offset, right.offset)
    return Value(result % MODULUS, section, follows_image=follows_image)
