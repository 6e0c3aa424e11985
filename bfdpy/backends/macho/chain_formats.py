"""The pointer formats of <mach-o/fixup-chains.h>. Each fixup is a word that links to the next."""

from typing import NamedTuple

import numpy as np

from bfdpy.codec.arrays import Array, Buffer, words


class Bits(NamedTuple):
    low: int = 0
    width: int = 0
    """Zero for a field that the format lacks, which then reads as 0."""

    def of(self, values: Array) -> Array:
        field: Array = values >> np.uint64(self.low) & np.uint64((1 << self.width) - 1)
        return field


class PointerFormat(NamedTuple):
    name: str
    size: int
    stride: int
    next: Bits
    target: Bits
    is_offset: bool
    """Whether a plain target counts from the header. An authenticated one always does."""
    high8: Bits = Bits()
    auth: Bits = Bits()
    auth_target: Bits = Bits(0, 32)
    bind: Bits = Bits()
    ordinal: Bits = Bits()
    addend: Bits = Bits()
    segment: Bits = Bits()


def _arm64e(name: str, stride: int, is_offset: bool, ordinal_width: int = 16) -> PointerFormat:
    return PointerFormat(
        *(name, 8, stride, Bits(51, 11), Bits(0, 43), is_offset, Bits(43, 8), Bits(63, 1)),
        bind=Bits(62, 1),
        ordinal=Bits(0, ordinal_width),
        addend=Bits(32, 19),
    )


def _plain64(name: str, is_offset: bool) -> PointerFormat:
    return PointerFormat(
        *(name, 8, 4, Bits(51, 12), Bits(0, 36), is_offset, Bits(36, 8)),
        bind=Bits(63, 1),
        ordinal=Bits(0, 24),
        addend=Bits(24, 8),
    )


_PLAIN32 = PointerFormat("32", 4, 4, Bits(26, 5), Bits(0, 26), False)
_KERNEL_CACHE = PointerFormat("64_KERNEL_CACHE", 8, 4, Bits(51, 12), Bits(0, 30), True)
_SEGMENTED = PointerFormat("ARM64E_SEGMENTED", 8, 4, Bits(51, 12), Bits(0, 28), False)
_SHARED_CACHE = PointerFormat("ARM64E_SHARED_CACHE", 8, 8, Bits(52, 11), Bits(0, 34), True)
_CACHE_V3 = PointerFormat("ARM64E_SHARED_CACHE_V3", 8, 8, Bits(51, 11), Bits(0, 43), False)

DYLD_CHAINED_PTR_ARM64E = 1
POINTER_FORMATS = {
    DYLD_CHAINED_PTR_ARM64E: _arm64e("ARM64E", 8, False),
    2: _plain64("64", False),
    3: _PLAIN32._replace(bind=Bits(31, 1), ordinal=Bits(0, 20), addend=Bits(20, 6)),
    4: PointerFormat("32_CACHE", 4, 4, Bits(30, 2), Bits(0, 30), True),
    5: _PLAIN32._replace(name="32_FIRMWARE", next=Bits(26, 6)),
    6: _plain64("64_OFFSET", True),
    7: _arm64e("ARM64E_KERNEL", 4, True),
    8: _KERNEL_CACHE,
    9: _arm64e("ARM64E_USERLAND", 8, True),
    10: _arm64e("ARM64E_FIRMWARE", 4, False),
    11: _KERNEL_CACHE._replace(name="X86_64_KERNEL_CACHE", stride=1),
    12: _arm64e("ARM64E_USERLAND24", 8, True, 24),
    13: _SHARED_CACHE._replace(high8=Bits(34, 8), auth=Bits(63, 1), auth_target=Bits(0, 34)),
    14: _SEGMENTED._replace(segment=Bits(28, 4)),
    15: _CACHE_V3._replace(high8=Bits(43, 8), auth=Bits(63, 1)),
    16: PointerFormat("SHARED_CACHE_V2", 8, 4, Bits(40, 16), Bits(0, 40), True, Bits(56, 8)),
}
_HIGH8_SHIFT = np.uint64(56)
_SIGNED_ADDEND_WIDTH = 19


class Pointers(NamedTuple):
    ordinal: Array
    """The index of a bind's import, and -1 for a rebase."""
    value: Array
    """A bind's addend or a rebase's target address, as int64."""


def walk(data: Buffer, starts: Array, format: PointerFormat) -> Array | None:
    """The offset of every link of the chains, or None if they leave `data` or run together."""
    found: list[int] = []
    stored = words(data, format.size, "little")
    # Every step in the data is worked out at once, which leaves the loop one look-up a link.
    grain = format.stride if not (starts % format.stride).any() else 1
    steps = (format.next.of(stored[::grain]).astype(np.uint32) * (format.stride // grain)).data
    try:
        for at in (starts // grain).tolist():
            found.append(at)
            while step := steps[at]:
                at += step
                found.append(at)
            if len(found) > len(steps):
                return None
    except IndexError:
        return None
    return np.array(found, np.int64) * grain


def decode_pointers(raw: Array, format: PointerFormat, base: int, segments: Array) -> Pointers:
    """`segments` holds the address of each, for the format that counts from them."""
    is_auth, is_bind = format.auth.of(raw) != 0, format.bind.of(raw) != 0
    plain = format.target.of(raw) + np.uint64(base if format.is_offset else 0)
    if format.segment.width:
        plain += segments.astype(np.uint64).take(format.segment.of(raw).view(np.int64), mode="clip")
    plain |= format.high8.of(raw) << _HIGH8_SHIFT
    target = np.where(is_auth, format.auth_target.of(raw) + np.uint64(base), plain)
    addend = np.where(is_auth, 0, format.addend.of(raw).view(np.int64))
    if format.addend.width == _SIGNED_ADDEND_WIDTH:
        addend = addend << 64 - _SIGNED_ADDEND_WIDTH >> 64 - _SIGNED_ADDEND_WIDTH
    ordinal = np.where(is_bind, format.ordinal.of(raw).view(np.int64), -1)
    return Pointers(ordinal, np.where(is_bind, addend, target.view(np.int64)))


def as_rebase(word: int, format: PointerFormat, target: int, base: int) -> int | None:
    """A link with the same successor that points at `target`, if the format can say so."""
    # On arm64, C++ marks a type's name as not unique with the top bit of the pointer to it.
    high8, target = divmod(target % (1 << 64), 1 << int(_HIGH8_SHIFT))
    value = target - base if format.is_offset else target
    is_auth = format.auth.width and word >> format.auth.low & 1
    if is_auth or high8 >> format.high8.width or not 0 <= value < 1 << format.target.width:
        return None
    successor = word & ((1 << format.next.width) - 1 << format.next.low)
    return successor | high8 << format.high8.low | value
