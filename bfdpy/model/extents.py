"""How far each symbol reaches, also in the formats that record no sizes."""

import numpy as np

from bfdpy.codec.arrays import Array
from bfdpy.model.kinds import SectionKind, SymbolKind
from bfdpy.model.tables import SectionTable, SymbolTable

_MARKERS = frozenset({SymbolKind.SECTION, SymbolKind.FILE, SymbolKind.DEBUG})
_FAR = np.iinfo(np.uint64).max


def extents(symbols: SymbolTable, sections: SectionTable, ids: Array) -> Array:
    """The recorded size, or else the distance to the next symbol or the section's end."""
    if "reaches" not in symbols.memo:
        symbols.memo["reaches"] = _reaches(symbols, sections)
    sizes, homes = symbols.array("size")[ids], symbols.array("section")[ids]
    if not sections.count:
        return sizes
    ends = np.minimum(symbols.memo["reaches"][ids], sections.array("size")[np.maximum(homes, 0)])
    return np.where(sizes, sizes, ends - np.minimum(starts(symbols)[ids], ends))


def starts(symbols: SymbolTable) -> Array:
    """Each symbol's offset, without the flag that its address may carry."""
    if "starts" not in symbols.memo:
        found, addresses = symbols.array("offset").copy(), symbols.array("address")
        odd = (addresses & np.uint64(1)).nonzero()[0]
        found[odd] -= addresses[odd] - np.fromiter(map(symbols.start_of, odd.tolist()), np.uint64)
        symbols.memo["starts"] = found
    return symbols.memo["starts"]  # type: ignore[no-any-return]


def things(symbols: SymbolTable) -> Array:
    """The ids of the symbols that name a place in a section."""
    ids = symbols.id_array()
    is_marker = np.fromiter(map(_MARKERS.__contains__, symbols.kind), bool)
    found: Array = ids[(symbols.array("section")[ids] >= 0) & ~is_marker[ids]]
    return found


def are_labels(symbols: SymbolTable, ids: Array) -> Array:
    names, prefixes = symbols.name, symbols.label_prefixes
    return np.array([names[id].startswith(prefixes) for id in ids.tolist()], bool)


def _reaches(symbols: SymbolTable, sections: SectionTable) -> Array:
    """The offset of the next symbol. In code, a label does not end the function around it."""
    ids, reaches = things(symbols), np.zeros(symbols.count, np.uint64)
    in_code = (sections.array("kind") == SectionKind.CODE)[symbols.array("section")[ids]]
    for chosen in (ids, ids[~(in_code & are_labels(symbols, ids))]):
        reaches[chosen] = _following(symbols.array("section")[chosen], starts(symbols)[chosen])
    return reaches


def _following(homes: Array, offsets: Array) -> Array:
    """For each place, the next greater offset in its section."""
    order = np.lexsort((offsets, homes))
    homes, offsets = homes[order], offsets[order]
    is_new = np.ones(len(order), bool)
    is_new[1:] = (homes[1:] != homes[:-1]) | (offsets[1:] != offsets[:-1])
    after = np.append(is_new.nonzero()[0], len(order))[is_new.cumsum()]
    following = np.empty(len(order), np.uint64)
    is_near = np.append(homes, -1)[after] == homes
    following[order] = np.where(is_near, np.append(offsets, np.uint64(0))[after], _FAR)
    return following
