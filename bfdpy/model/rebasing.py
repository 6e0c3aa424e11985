"""An image's memory at another address, with its fixups applied."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bfdpy.codec.arrays import Array
from bfdpy.errors import InvalidValueError, UnsupportedError
from bfdpy.model import checks
from bfdpy.model.kinds import ABSOLUTE, UNDEFINED, SymbolKind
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


def rebased(binary: "Binary", base: int, symbols: Addresses | None) -> Rebased:
    slide = checks.unsigned(base) - binary.base_address
    segments = [s for s in binary.segments if s.size and (s.file_size or s.permissions != "---")]
    if not segments or binary.kind == "object":
        raise UnsupportedError(f"{binary.name} is not an image; relocated() serves objects")
    if slide and not binary.native.is_movable:
        raise UnsupportedError(f"{binary.name} can only be loaded at {binary.base_address:#x}")
    if not all(0 <= s.address + slide <= (1 << binary.arch.bits) - s.size for s in segments):
        raise InvalidValueError(f"at {base:#x}, {binary.name} leaves the address space")
    binary.source.check_limit("expanded_bytes", sum(s.size for s in segments), 0, "size in memory")

    segments.sort(key=lambda segment: segment.address)
    data = bytearray().join(binary.read(segment.address, segment.size) for segment in segments)
    addresses = np.array([segment.address for segment in segments], np.uint64)
    bounds = np.cumsum([0, *(segment.size for segment in segments)])

    job = _ImageJob(binary, slide, symbols or {})
    places = job.column("address")
    home = np.maximum(addresses.searchsorted(places, "right") - 1, 0)
    positions = bounds[home] + np.minimum(places - addresses[home], len(data)).astype(np.int64)
    relocate(binary.arch, data, positions, bounds[home + 1], job.column("howto"), job)

    view = memoryview(data)
    regions = [
        Region(segment.address + slide, bytes(view[start:end]), segment.permissions)
        for segment, start, end in zip(segments, bounds[:-1], bounds[1:], strict=True)
    ]
    return Rebased(regions, list(binary.fixups.items(job.pending.tolist())))


def _needs_loader(howto: Howto) -> bool:
    if howto.expression is None:
        return howto is not UNKNOWN and howto.kind != "none"
    return howto.kind == "ifunc" or not howto.expression.terms <= _KNOWN_TERMS


class _ImageJob:
    def __init__(self, binary: "Binary", slide: int, given: Addresses) -> None:
        self.binary, self.slide = binary, np.uint64(slide % (1 << 64))
        self.table, self.symbols = binary.native.fixup_table, binary.native.dynamic_symbol_table
        self.address, is_bound = self.bind(given)
        left = np.array([_needs_loader(howto) for howto in binary.arch.howtos])
        ids = self.table.id_array()
        ready = is_bound[self.table.array("symbol")[ids]] & ~left[self.table.array("howto")[ids]]
        self.ids, self.pending = ids[ready], ids[~ready]

    def bind(self, given: Addresses) -> tuple[Array, Array]:
        """Each symbol's address, and whether it has one. The last element serves NO_ID."""
        addresses, is_given = by_symbol(self.binary.dynamic_symbols, given)
        place, own = self.symbols.array("section"), self.symbols.array("address")
        own = np.where(place == ABSOLUTE, own, own + self.slide)
        addresses[:-1] = np.where(is_given[:-1], addresses[:-1], own)
        is_direct = (place != UNDEFINED) & (self.symbols.array("kind") != SymbolKind.IFUNC)
        return addresses, is_given | np.append(is_direct, True)

    def column(self, name: str) -> Array:
        return self.table.array(name)[self.ids]  # type: ignore[no-any-return]

    def term(self, name: str, rows: Array) -> Array:
        ids = self.ids[rows]
        match name:
            case "A":
                values = self.table.array("addend")[ids]
            case "P":
                values = self.table.array("address")[ids] + self.slide
            case "SLIDE":
                values = np.full(len(rows), self.slide)
            case _:
                values = self.address[self.table.array("symbol")[ids]]
        return values  # type: ignore[no-any-return]

    def site(self, row: int) -> Site:
        table, id = self.table, self.ids[row]
        symbol = symbol_name(self.binary, self.symbols, table.symbol[id])
        return Site(table.type[id], f"{self.binary.name}:{table.address[id]:#x}", symbol)
