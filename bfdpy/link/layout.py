"""What a layout decides, and the steps that every layout shares."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from bfdpy.codec.arrays import Array
from bfdpy.model.kinds import ZERO_FILLED, SectionFlag, SectionKind

if TYPE_CHECKING:
    from bfdpy.link.job import Job
    from bfdpy.link.tables import Sections

PLACEMENT_FLAGS = frozenset(
    {SectionFlag.ALLOC, SectionFlag.WRITE, SectionFlag.EXECUTE, SectionFlag.TLS}
)


class Fill(NamedTuple):
    """A pattern, repeated over part of an output section before its members are copied in."""

    offset: int
    size: int
    pattern: bytes


@dataclass(eq=False)
class OutputSection:
    name: str
    members: Array
    """The ids of its input sections, by rising address."""
    kind: SectionKind
    flags: frozenset[SectionFlag]
    alignment: int = 1
    address: int = 0
    """0 if it is not loaded, so that its members' addresses are their offsets."""
    load_address: int | None = None
    """Where its bytes are stored, if not at `address`."""
    size: int = 0
    fills: list[Fill] = field(default_factory=list)
    """Padding and literal data, in the order to write them. Code is first padded with NOPs."""
    file_offset: int = 0
    """The output format sets it."""

    @property
    def is_loaded(self) -> bool:
        return SectionFlag.ALLOC in self.flags

    @property
    def has_bytes(self) -> bool:
        return self.kind not in ZERO_FILLED

    @property
    def takes_memory(self) -> bool:
        """Thread-local bss is only a size: whatever follows it has the same address."""
        return self.is_loaded and self.kind != SectionKind.TLS_BSS

    @property
    def end(self) -> int:
        return self.address + self.size

    @property
    def stored_at(self) -> int:
        return self.address if self.load_address is None else self.load_address


@dataclass(eq=False)
class Segment:
    type: int
    """The format's own number: ELF's `p_type`."""
    sections: list[OutputSection] = field(default_factory=list)
    flags: int | None = None
    """The format's own permission bits. By default, what the sections need."""
    load_address: int | None = None
    has_file_header: bool = False
    has_program_headers: bool = False


class Layout(Protocol):
    """The passes call these in order. Faults go to `job.errors`."""

    def define(self, job: "Job") -> None:
        """Declare its symbols with `job.define`. The inputs' symbols are resolved by now."""

    def assign(self, job: "Job", ids: Array) -> None:
        """Give each of these sections a `slot`, and perhaps set `keep`, or clear `live`.

        Called for the inputs before dead code is removed, then for what the linker has made.
        Pieces, merged sections and thunks take the slot, name and file of a section they are by.
        """

    def place(self, job: "Job") -> None:
        """Make `job.outputs` afresh from the live sections, and give everything its address.

        It may also set `job.segments` and `job.maps_headers`. Called again whenever sections
        have been added, resized or reranked, or `job.header_size` has grown.
        """

    def check(self, job: "Job") -> None:
        """Report what is wrong with the last placement."""


def new_output(sections: "Sections", name: str, members: Array) -> OutputSection:
    """An output section with the kind, flags and alignment that its members call for."""
    flags = PLACEMENT_FLAGS & frozenset().union(*set(sections.flags[members].tolist()))
    kinds = set(sections.kind[members].tolist())
    alignment = int(sections.alignment[members].max(initial=1))
    return OutputSection(name, members, _common_kind(kinds, flags), flags, alignment)


def _common_kind(kinds: set[SectionKind], flags: frozenset[SectionFlag]) -> SectionKind:
    if len(kinds) == 1:
        return kinds.pop()
    if SectionFlag.ALLOC not in flags:
        return SectionKind.OTHER
    if SectionFlag.TLS in flags:
        return SectionKind.TLS_DATA
    if SectionFlag.EXECUTE in flags:
        return SectionKind.CODE
    return SectionKind.DATA if SectionFlag.WRITE in flags else SectionKind.RODATA


def pack(sections: "Sections", ids: Array, address: int) -> int:
    """Give sections addresses one after another from `address`, and return the end."""
    alignments, sizes = sections.alignment[ids], sections.size[ids]
    offsets, rows = sizes.cumsum() - sizes, (alignments > 1).nonzero()[0]
    shift, pads, padding = address, [], np.zeros(len(ids), np.int64)
    for offset, alignment in zip(offsets[rows].tolist(), alignments[rows].tolist(), strict=True):
        pads.append(pad := -(offset + shift) % alignment)
        shift += pad
    padding[rows] = pads
    start = np.uint64(address % (1 << 64)).view(np.int64)
    sections.address[ids] = offsets + padding.cumsum() + start
    return shift + sum(sizes.tolist())


_NO_PRIORITY, _MOST_DIGITS = 65536, 18


def init_priority(name: str) -> int:
    """The order of constructor tables. The older ".ctors" and ".dtors" count downwards."""
    stem, _, number = name.rpartition(".")
    if not (number.isascii() and number.isdigit() and len(number) <= _MOST_DIGITS):
        return _NO_PRIORITY
    return _NO_PRIORITY - 1 - int(number) if stem in (".ctors", ".dtors") else int(number)
