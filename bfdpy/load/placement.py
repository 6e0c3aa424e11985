"""Choosing each image's address."""

from collections.abc import Iterable, Mapping, Sequence

from bfdpy.codec.arrays import align_up
from bfdpy.errors import InvalidValueError, LayoutError
from bfdpy.load.graph import Dependency
from bfdpy.load.module import page_runs
from bfdpy.model.loading import PAGE

USUAL_BASE = 0x40_0000
"""For an image that is linked at 0, so that a null pointer points to nothing."""
_GRANULE = 0x1_0000  # Windows' allocation granularity, and the largest page in use.
_LARGEST_ALIGNMENT = 1 << 30


def place(
    images: Sequence[Dependency], given: Mapping[Dependency, int], occupied: Iterable[range]
) -> dict[Dependency, int]:
    """Those with no choice go first. The others keep a linked address if that is free."""
    taken, bases = list(occupied), {}
    for image in sorted(
        images, key=lambda each: each not in given and each.image.native.is_movable
    ):
        binary, runs = image.image, page_runs(image)
        linked = binary.base_address
        reach = range(runs[0].start - linked, runs[-1].stop - linked)
        base = given.get(image, linked)
        if (base - linked) % PAGE:
            raise InvalidValueError(
                f"the base {base:#x} is not a multiple of the page size, {PAGE:#x}"
            )
        clash = overlap(base + reach.start, base + reach.stop, taken)
        if image not in given and binary.native.is_movable and (clash or not linked):
            alignment = max(_GRANULE, *(segment.alignment for segment in binary.segments))
            alignment = min(1 << alignment.bit_length() - 1, _LARGEST_ALIGNMENT)
            base = free_address(reach.stop, alignment, taken, binary.arch.bits) + linked % PAGE
        elif clash:
            raise LayoutError(
                f"at {base:#x}, {binary.name} overlaps what is at {clash.start:#x}-{clash.stop:#x}"
            )
        bases[image] = base
        taken.append(range(base + reach.start, base + reach.stop))
    return bases


def overlap(start: int, stop: int, taken: Iterable[range]) -> range | None:
    return next((span for span in taken if span.start < stop and start < span.stop), None)


def free_address(size: int, alignment: int, taken: Sequence[range], bits: int) -> int:
    """The first room after the first thing taken, or failing that, anywhere."""
    spans = sorted(taken, key=lambda span: span.start)
    for lowest in (taken[0].start if taken else USUAL_BASE, _GRANULE):
        address = align_up(max(lowest, _GRANULE), alignment)
        for span in spans:
            if span.start < address + size and address < span.stop:
                address = align_up(span.stop, alignment)
        if address + size <= 1 << bits:
            return address
    raise LayoutError(f"the address space has no room for {size:#x} more bytes")
