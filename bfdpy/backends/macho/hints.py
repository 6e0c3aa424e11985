"""Tables that describe an object's instructions by address: data in code, and linker hints."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bfdpy.backends.macho.linkedit import padded
from bfdpy.codec.arrays import Array
from bfdpy.codec.leb128 import Cursor, uleb

if TYPE_CHECKING:
    from bfdpy.backends.macho.file import MachOFile


class Hint(NamedTuple):
    """Instructions that a linker may shorten together, such as an ADRP and its ADD."""

    kind: int
    addresses: tuple[int, ...]


def _is_edited_object(file: "MachOFile") -> bool:
    return file.is_object and file.edited


def data_in_code(file: "MachOFile") -> Array:
    """The entries where they are now. Those of bytes that are gone are left out."""
    entries: Array = file.table_rows("data_in_code", file.schemas.data_in_code).copy()
    if not len(entries) or not _is_edited_object(file):
        return entries
    sections = file.section_table
    owners = sections.opened_at(entries["offset"])
    offsets = entries["offset"] - sections.records["addr"].astype(np.uint64)[owners]
    fits = offsets + entries["length"] <= sections.array("size")[owners]
    entries["offset"] = sections.array("address")[owners] + offsets
    entries = entries[fits & (sections.positions()[owners] >= 0)]
    return np.sort(entries, order="offset")


def optimization_hints(file: "MachOFile") -> list[Hint]:
    """The hints where they are now. Those of code that was changed are no longer promised."""
    cursor = Cursor(file.source, *file.table_span("optimization_hints"), "optimization hints")
    hints = []
    while cursor and (kind := cursor.uleb()):
        hints.append(Hint(kind, tuple(cursor.uleb() for _ in range(cursor.uleb()))))
        if max(hints[-1].addresses, default=1 << 64) >> 64:
            raise cursor.error("a hint has no valid address")
    if not hints or not _is_edited_object(file):
        return hints
    sections = file.section_table
    shifts = {
        id: sections.address[id] - opened
        for id, opened in enumerate(sections.records["addr"].tolist())
        if sections.is_intact(id) and id not in file.relocation_table.edited_sections
    }
    owners = sections.opened_at(np.array([hint.addresses[0] for hint in hints], np.uint64))
    return [
        Hint(kind, tuple(max(address + shifts[owner], 0) for address in addresses))
        for (kind, addresses), owner in zip(hints, owners.tolist(), strict=True)
        if owner in shifts
    ]


def encode_hints(hints: list[Hint], alignment: int) -> bytes:
    numbers = (n for kind, addresses in hints for n in (kind, len(addresses), *addresses))
    return padded(b"".join(map(uleb, numbers)), alignment)
