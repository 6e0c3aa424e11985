"""What lies at a virtual address."""

from collections.abc import Iterator

import numpy as np

from bfdpy.codec.arrays import Array
from bfdpy.errors import InvalidValueError
from bfdpy.model.kinds import ELSEWHERE, NO_ID, Binding, SymbolKind
from bfdpy.model.tables import SegmentTable, SymbolTable

_NOT_THINGS = (SymbolKind.SECTION, SymbolKind.FILE, SymbolKind.DEBUG, SymbolKind.TLS)
_PREFERENCE = {Binding.LOCAL: 0, Binding.WEAK: 1, Binding.GLOBAL: 2}


def file_spans(segments: SegmentTable, address: int, size: int) -> Iterator[tuple[int | None, int]]:
    """The (file offset, size) pieces that make up a range of memory. None is zero-fill."""
    end = address + size
    while address < end:
        for id in reversed(segments.ids):  # Of overlapping segments, the last one mapped wins.
            into = address - segments.address[id]
            if 0 <= into < segments.size[id]:
                break
        else:
            raise InvalidValueError(f"nothing is mapped at {address:#x}")
        stored = min(segments.file_size[id], segments.size[id])
        step = min(end - address, (stored if into < stored else segments.size[id]) - into)
        yield (segments.file_offset[id] + into if into < stored else None), step
        address += step


def symbol_at(symbols: SymbolTable, address: int, section: int | None) -> int:
    ids, starts, reach = _by_address(symbols, ELSEWHERE if section is None else section)
    nearest = index = int(starts.searchsorted(np.uint64(address), "right")) - 1
    if nearest < 0:
        return NO_ID
    while index >= 0 and address < int(reach[index]):
        id = int(ids[index])
        if address < int(starts[index]) + symbols.size[id]:
            return id
        index -= 1
    id = int(ids[nearest])
    reaches = section is not None or int(starts[nearest]) == address
    return id if reaches and not symbols.size[id] else NO_ID


def _by_address(symbols: SymbolTable, section: int) -> tuple[Array, Array, Array]:
    """A section's symbols, best last among equals; their addresses; the furthest end so far."""
    key = ("by address", section)
    if key not in symbols.memo:
        name, start_of, size = symbols.name, symbols.start_of, symbols.size
        kind, binding = symbols.kind, symbols.binding

        def rank(id: int) -> tuple[int, ...]:
            is_label = name[id].startswith(symbols.label_prefixes)
            return start_of(id), size[id] > 0, not is_label, _PREFERENCE[binding[id]], -id

        found = (id for id in symbols.where("section", section) if kind[id] not in _NOT_THINGS)
        ids = np.array(sorted(found, key=rank), np.int64)
        starts = np.fromiter(map(start_of, ids.tolist()), np.uint64)
        symbols.memo[key] = ids, starts, np.maximum.accumulate(starts + symbols.array("size")[ids])
    return symbols.memo[key]  # type: ignore[no-any-return]
