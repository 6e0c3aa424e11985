"""The rows that describe relocations: neutral ones by CPU, and a format's names for them."""

from enum import Enum, auto
from typing import NamedTuple

from bfdpy.reloc.expression import Expression
from bfdpy.reloc.field import Field


class Range(NamedTuple):
    """The values that fit, both ends included. It applies before any low bits are dropped."""

    low: int
    high: int


def signed(bits: int) -> Range:
    return Range(-(1 << bits - 1), (1 << bits - 1) - 1)


def unsigned(bits: int) -> Range:
    return Range(0, (1 << bits) - 1)


def either(bits: int) -> Range:
    """Whatever fits as a signed or as an unsigned number."""
    return Range(signed(bits).low, unsigned(bits).high)


def rounded(bits: int, split: int) -> Range:
    """What a signed high part reaches, with `split` signed low bits added to it."""
    return Range(*(end - (1 << split - 1) for end in signed(bits)))


class Role(Enum):
    """How a relocation's value bears on others."""

    ALONE = auto()
    ANCHOR = auto()
    """Others may name its place as their symbol, and take its value as their term ANCHOR."""
    ADD = auto()
    """Added to what is at the place, along with every other ADD there."""
    SET = auto()
    """Takes the place of the stored number as the start of such a sum."""


class Howto(NamedTuple):
    """One kind of relocation. Without an expression it only marks a place."""

    kind: str
    expression: Expression | None = None
    field: Field | None = None
    range: Range | None = None
    role: Role = Role.ALONE


UNKNOWN = Howto("unknown")


class NativeType(NamedTuple):
    """A format's relocation type, as one of its CPU's kinds."""

    name: str
    kind: str = "unknown"
    bias: int = 0
    """The stored addend less the neutral one: 4 where a format counts from the field's end."""
    addend_field: Field | None = None
    """Where an in-place addend is, if not in the bits that the result goes to."""
    signed: bool = True
    """Whether an in-place addend is sign-extended."""


def unknown_type(number: int) -> NativeType:
    return NativeType(f"unknown-{number}")
