"""Base relocations: blocks of 16-bit entries, each a type and an offset in the block's page."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from bfdpy.backends.pe import constants as c
from bfdpy.backends.pe import schemas
from bfdpy.backends.pe.constants import Directory
from bfdpy.backends.pe.export_tables import encode_numbers
from bfdpy.backends.pe.memory import Memory
from bfdpy.codec.arrays import Array, align_up, groups
from bfdpy.codec.schema import layout, pack
from bfdpy.model.relocation_table import FixupTable
from bfdpy.model.table import stored
from bfdpy.reloc.howto import NativeType

if TYPE_CHECKING:
    from bfdpy.backends.pe.headers import ImageHeaders

BLOCK = layout(schemas.BASE_RELOCATION)
ENTRY = layout(schemas.number(16))
TYPE_SHIFT, OFFSET_MASK = 12, 0xFFF
POINTER_SIZES = {c.REL_BASED_HIGHLOW: 4, c.REL_BASED_DIR64: 8}
_BLOCK_ALIGNMENT = 4
_FIELD = "base relocation table"
_NAMES = {1: "HIGH", 2: "LOW", 3: "HIGHLOW", 4: "HIGHADJ", 10: "DIR64"}
_ARM_NAMES = {5: "ARM_MOV32", 7: "THUMB_MOV32"}


@cache
def _types(cpu: str, bits: int) -> dict[int, NativeType]:
    kinds = {c.REL_BASED_HIGHLOW: "relative32", c.REL_BASED_DIR64: "relative"}
    if bits == 32:
        kinds = {c.REL_BASED_HIGHLOW: "relative"}
    return {
        number: NativeType(f"IMAGE_REL_BASED_{name}", kinds.get(number, "unknown"), signed=False)
        for number, name in (_NAMES | (_ARM_NAMES if cpu == "arm" else {})).items()
    }


def find_blocks(memory: Memory, rva: int, data: bytes) -> tuple[Array, Array]:
    """Each block's offset in `data`, and its header."""
    headers = np.ndarray(max(len(data) - BLOCK.size + 1, 0), BLOCK.dtype, data, strides=1)
    size_at, starts, at, end = headers["SizeOfBlock"].item, [], 0, len(headers)
    while at < end and (size := size_at(at)):
        if size < BLOCK.size or size % ENTRY.size or at + size > len(data):
            raise memory.error(f"is {size:#x}, which no block here can be", rva + at, "SizeOfBlock")
        starts.append(at)
        at += size
    found = np.array(starts, np.int64)
    return found, headers[found]


def _entries(rvas: Array, types: Array) -> Array:
    entries: Array = types << TYPE_SHIFT | rvas
    return entries


def encode_block(page: int, entries: bytes) -> bytes:
    entries = entries.ljust(align_up(len(entries), _BLOCK_ALIGNMENT), b"\0")
    size = BLOCK.size + len(entries)
    return pack(schemas.BASE_RELOCATION, VirtualAddress=page, SizeOfBlock=size) + entries


def encode_base_relocations(rvas: Array, types: Array) -> bytes:
    entries = _entries(rvas & OFFSET_MASK, types)
    return b"".join(
        encode_block(page * c.PAGE, encode_numbers(entries[rows], 16))
        for page, rows in groups(rvas // c.PAGE)
    )


class BaseRelocations(FixupTable):
    def __init__(self, file: "ImageHeaders") -> None:
        self._rva, size = file.directory(Directory.BASE_RELOCATION)
        data = file.memory.read(self._rva, size, _FIELD)
        self._starts, self._blocks = find_blocks(file.memory, self._rva, data)
        lengths = self._blocks["SizeOfBlock"] // ENTRY.size
        self._halves = np.frombuffer(data, ENTRY.dtype, int(lengths.sum()))["Value"]
        is_entry = self._halves > OFFSET_MASK  # Type 0 is padding.
        is_entry[self._header_slots()] = False
        is_adjusted = is_entry & (self._halves >> TYPE_SHIFT == c.REL_BASED_HIGHADJ)
        for slot in is_adjusted.nonzero()[0].tolist():
            if is_entry[slot]:  # The next slot is the low half of its value.
                is_entry[slot + 1 : slot + 2] = False
        self._slots = is_entry.nonzero()[0]
        self._pages = self._blocks["VirtualAddress"].repeat(lengths)[self._slots].astype(np.int64)
        entries = self._halves[self._slots]
        rvas = self._pages + (entries & OFFSET_MASK)
        super().__init__(file, len(entries), rva=rvas, type_id=entries >> TYPE_SHIFT)

    def _header_slots(self) -> Array:
        slots: Array = self._starts[:, None] // ENTRY.size + np.arange(BLOCK.size // ENTRY.size)
        return slots.ravel()

    @property
    def types(self) -> Mapping[int, NativeType]:
        return _types(self.file.arch.name, self.file.arch.bits)

    @stored
    def address(self) -> Array:
        return self.array("rva").view(np.uint64) + np.uint64(self.file.image_base)

    @stored
    def addend(self) -> Array:
        values = np.zeros(self.count, np.int64)
        for size, ids in self.pointers():
            values[ids] = self.file.memory.numbers(self.array("rva")[ids], size, "base relocation")
        return values

    def pointers(self) -> Iterator[tuple[int, Array]]:
        """The ids of the fixups that adjust a whole pointer, by its size."""
        ids = self.id_array()
        for type, rows in groups(self.array("type_id")[ids]):
            if type in POINTER_SIZES:
                yield POINTER_SIZES[type], ids[rows]

    def encode(self) -> bytes:
        ids = self.id_array()
        return encode_base_relocations(self.array("rva")[ids], self.array("type_id")[ids])

    def rebuilt(self) -> Iterator[tuple[int, bytes]]:
        """The table in its own blocks, with their padding."""
        halves = self._halves.copy()
        halves[self._header_slots()] = np.frombuffer(self._blocks.tobytes(), halves.dtype)
        halves[self._slots] = _entries(self.array("rva") - self._pages, self.array("type_id"))
        yield self._rva, halves.tobytes()
