"""An image's memory at another address, with its fixups applied."""

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bfdpy.codec.arrays import Array
from bfdpy.errors import InvalidValueError, RelocationError, UnsupportedError
from bfdpy.model import checks
from bfdpy.model.addresses import file_spans
from bfdpy.model.kinds import ABSOLUTE, NO_ID, UNDEFINED, SymbolKind
from bfdpy.model.loading import FixupColumns
from bfdpy.model.relocating import Addresses, by_symbol, symbol_name
from bfdpy.model.relocations import Fixup
from bfdpy.reloc.engine import relocate
from bfdpy.reloc.faults import Site
from bfdpy.reloc.howto import UNKNOWN, Howto

if TYPE_CHECKING:
    from bfdpy.model.binary import Binary

_KNOWN_TERMS = frozenset({"S", "L", "A", "P", "SLIDE"})


class Region(NamedTuple):
    address: int
    data: bytes
    permissions: str

    def __repr__(self) -> str:
        return f"<Region {self.address:#x}+{len(self.data):#x} {self.permissions}>"


class Rebased(NamedTuple):
    regions: Sequence[Region]
    """One for each segment that takes memory."""
    pending: Sequence[Fixup]
    """The fixups that are left to a loader. Their bytes are as the file has them."""

    def read(self, address: int, size: int) -> bytes:
        address, size = checks.unsigned(address), checks.unsigned(size)
        for start, data, _ in reversed(self.regions):
            if start <= address and address + size <= start + len(data):
                return data[address - start : address - start + size]
        raise InvalidValueError(f"no region holds {size} bytes at {address:#x}")


class Memory:
    """Runs of an image's memory, end to end in one buffer. Addresses are as linked."""

    def __init__(self, binary: "Binary", runs: Sequence[range], slide: int) -> None:
        """The runs are in rising order, and start out as zeros."""
        if slide and not binary.native.is_movable:
            raise UnsupportedError(f"{binary.name} can only be loaded at {binary.base_address:#x}")
        if not all(
            -slide <= run.start and run.stop + slide <= 1 << binary.arch.bits for run in runs
        ):
            base = binary.base_address + slide
            raise InvalidValueError(f"at {base:#x}, {binary.name} leaves the address space")
        sizes = [run.stop - run.start for run in runs]
        binary.source.check_limit("memory_bytes", sum(sizes), 0, "size in memory")
        self.binary, self.runs, self.slide = binary, runs, slide
        self.data = bytearray(sum(sizes))
        self._starts = np.array([run.start for run in runs], np.uint64)
        self._bounds = np.cumsum([0, *sizes])

    def view(self, address: int, size: int, field: str) -> memoryview:
        index = bisect_right(self.runs, address, key=lambda run: run.start) - 1
        if index < 0 or address + size > self.runs[index].stop:
            raise self.binary.source.error("is an address in no segment", 0, field, address)
        start = int(self._bounds[index]) + address - self.runs[index].start
        return memoryview(self.data)[start : start + size]

    def apply(
        self, fixups: FixupColumns, terms: Mapping[str, Array], site: Callable[[int], Site]
    ) -> None:
        """Each of `terms` has a value for every symbol, and a last one for NO_ID.

        Of the fixups with a symbol at one place the last counts, and it overrides a rebase.
        """
        is_plain = fixups.symbol == NO_ID
        named = (~is_plain).nonzero()[0][::-1]
        _, last = np.unique(fixups.address[named], return_index=True)
        for rows in (is_plain.nonzero()[0], named[last]):
            job = _Job(fixups.take(rows), self.slide, terms, rows, site)
            places = job.fixups.address
            home = np.maximum(self._starts.searchsorted(places, "right") - 1, 0)
            into = np.minimum(places - self._starts[home], len(self.data)).astype(np.int64)
            positions, ends = self._bounds[home] + into, self._bounds[home + 1]
            relocate(self.binary.arch, self.data, positions, ends, job.fixups.howto, job)


class _Job(NamedTuple):
    fixups: FixupColumns
    slide: int
    terms: Mapping[str, Array]
    origins: Array
    site_of: Callable[[int], Site]

    def term(self, name: str, rows: Array) -> Array:
        slide = np.uint64(self.slide % (1 << 64))
        match name:
            case "A":
                values = self.fixups.addend[rows]
            case "P":
                values = self.fixups.address[rows] + slide
            case "SLIDE":
                values = np.full(len(rows), slide)
            case _:
                known = self.terms.get("S" if name == "L" else name)
                if known is None:
                    raise RelocationError(f"{self.site(int(rows[0]))}: only a linker applies this")
                values = known[self.fixups.symbol[rows]]
        return values

    def site(self, row: int) -> Site:
        return self.site_of(int(self.origins[row]))


def rebased(binary: "Binary", base: int, symbols: Addresses | None) -> Rebased:
    slide = checks.unsigned(base) - binary.base_address
    segments = [s for s in binary.segments if s.size and (s.file_size or s.permissions != "---")]
    if not segments or binary.kind == "object":
        raise UnsupportedError(f"{binary.name} is not an image; relocated() serves objects")
    segments.sort(key=lambda segment: segment.address)
    memory = Memory(binary, [range(s.address, s.address + s.size) for s in segments], slide)
    views = [memory.view(segment.address, segment.size, "segment") for segment in segments]
    for segment, view in zip(segments, views, strict=True):
        at = 0
        for offset, size in file_spans(binary.native.segment_table, segment.address, segment.size):
            if offset is not None:  # The zeros are there already.
                view[at : at + size] = binary.native.read_span(offset, size, "segment contents")
            at += size

    table, fixups = binary.native.fixup_table, binary.native.loading.listed_fixups()
    addresses, is_bound = _bind(binary, slide, symbols or {})
    is_left = np.array([_needs_loader(howto) for howto in binary.arch.howtos])
    is_ready = is_bound[fixups.symbol] & ~is_left[fixups.howto]
    ids = table.id_array()

    def site(row: int) -> Site:
        id = ids[is_ready][row]
        symbol = symbol_name(binary, binary.native.dynamic_symbol_table, table.symbol[id])
        return Site(table.type[id], f"{binary.name}:{table.address[id]:#x}", symbol)

    memory.apply(fixups.take(is_ready), {"S": addresses}, site)
    regions = [
        Region(segment.address + slide, bytes(view), segment.permissions)
        for segment, view in zip(segments, views, strict=True)
    ]
    return Rebased(regions, list(binary.fixups.items(ids[~is_ready].tolist())))


def _needs_loader(howto: Howto) -> bool:
    if howto.expression is None:
        return howto is not UNKNOWN and howto.kind != "none"
    return howto.kind == "ifunc" or not howto.expression.terms <= _KNOWN_TERMS


def _bind(binary: "Binary", slide: int, given: Addresses) -> tuple[Array, Array]:
    """Each symbol's address, and whether it has one. The last element serves NO_ID."""
    symbols = binary.native.dynamic_symbol_table
    addresses, is_given = by_symbol(binary.dynamic_symbols, given)
    place, own = symbols.array("section"), symbols.array("address")
    own = np.where(place == ABSOLUTE, own, own + np.uint64(slide % (1 << 64)))
    addresses[:-1] = np.where(is_given[:-1], addresses[:-1], own)
    is_direct = (place != UNDEFINED) & (symbols.array("kind") != SymbolKind.IFUNC)
    return addresses, is_given | np.append(is_direct, True)
