"""Encoding import tables from plain data."""

from collections.abc import Sequence
from typing import NamedTuple

from bfdpy.backends.pe import schemas
from bfdpy.backends.pe.area import Area
from bfdpy.codec.schema import layout, pack, pack_rows
from bfdpy.codec.strings import encode

HINT = layout(schemas.number(16))


class Thunk(NamedTuple):
    name: str | None
    number: int = 0
    """The ordinal if there is no name, and otherwise a hint at the name's index in the DLL."""


class Descriptor(NamedTuple):
    """The RVAs of what one library's entry points at."""

    name: int
    lookup: int
    slots: int


def ordinal_flag(bits: int) -> int:
    return 1 << bits - 1


def encode_thunks(values: Sequence[int], bits: int) -> bytes:
    return pack_rows(schemas.number(bits), len(values) + 1, {"Value": [*values, 0]})


def add_thunks(area: Area, thunks: Sequence[Thunk], bits: int) -> tuple[int, bytes]:
    """Add the names and their lookup table. Return its RVA, and the bytes that slots start as."""
    values = [
        ordinal_flag(bits) | number
        if name is None
        else area.add(pack(schemas.number(16), Value=number) + encode(name) + b"\0", HINT.size)
        for name, number in thunks
    ]
    table = encode_thunks(values, bits)
    return area.add(table, bits // 8), table


def add_descriptors(area: Area, descriptors: Sequence[Descriptor]) -> tuple[int, int]:
    """Return the import directory's RVA and size."""
    table = b"".join(
        pack(schemas.IMPORT_DESCRIPTOR, OriginalFirstThunk=lookup, Name=name, FirstThunk=slots)
        for name, lookup, slots in [*descriptors, Descriptor(0, 0, 0)]
    )
    return area.add(table, layout(schemas.number(32)).size), len(table)
