"""Where each module's block lies: "ELF Handling For Thread-Local Storage", section 3."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from bfdpy.arch import Arch
from bfdpy.model.loading import TlsTemplate

# Where blocks lie above the thread pointer: the bytes reserved first, and the pointer's bias.
_ABOVE = {
    "aarch64": (16, 0),
    "arm": (8, 0),
    **dict.fromkeys(("riscv32", "riscv64", "loongarch32", "loongarch64"), (0, 0)),
    **dict.fromkeys(("ppc", "ppc64", "mips", "mips64", "m68k"), (0, 0x7000)),
}


class TlsBlock(NamedTuple):
    id: int
    """ELF's module id, or Windows' TLS index."""
    offset: int | None
    """From the thread pointer. Only ELF has such a fixed distance."""
    size: int
    alignment: int
    template: int
    """The address of its first `data_size` bytes. The rest are zero."""
    data_size: int


class TlsDescriptor(NamedTuple):
    """Its argument is stored. The function, which is to return that, is the caller's to supply."""

    function_slot: int
    offset: int


def static_offsets(arch: Arch, templates: Iterable[TlsTemplate], fills_gaps: bool) -> Iterator[int]:
    """A block is congruent with its template. glibc reuses the largest gap that this leaves."""
    is_above = arch.name in _ABOVE
    used, bias = _ABOVE.get(arch.name, (0, 0))
    gap_start = gap_end = 0
    for address, _, size, alignment, _ in templates:
        # Distances count away from the thread pointer, to the block's nearer edge.
        residue = address if is_above else -address - size
        near = gap_start + (residue - gap_start) % alignment
        if fills_gaps and near + size <= gap_end:
            gap_start = near + size
        else:
            near = used + (residue - used) % alignment
            if near - used > gap_end - gap_start:
                gap_start, gap_end = used, near
            used = near + size
        yield near - bias if is_above else -near - size
