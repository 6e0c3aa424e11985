"""ARM64X: an ARM64 image that the loader patches into an ARM64EC one, headers and all."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bfdpy.backends.pe import schemas
from bfdpy.backends.pe.fixups import BLOCK, ENTRY, OFFSET_MASK, TYPE_SHIFT, find_blocks
from bfdpy.backends.pe.memory import Memory
from bfdpy.codec.schema import layout

if TYPE_CHECKING:
    from bfdpy.backends.pe.directories import ImageDirectories

_ARM64X = 6
_VALUE, _DELTA = 1, 2
_TYPE_MASK, _SIZE_SHIFT = 3, 14
_FIELD = "dynamic relocation table"


class HybridPatch(NamedTuple):
    rva: int
    value_rva: int | None
    """Where the new value is, unless it is zero or a difference."""


def read_hybrid_patches(file: "ImageDirectories") -> list[HybridPatch]:
    section, config = file.dynamic_relocations_section, file.load_config
    if config is None or section is None or file.arch.name != "aarch64":
        return []
    memory, at = file.memory, file.section_table.rva[section] + config.DynamicValueRelocTableOffset
    version, size = memory.rows(schemas.DYNAMIC_RELOCATION_TABLE, at, 1, _FIELD).item()
    if version != 1:
        raise file.refusal(f"read dynamic relocations of version {version}")
    at += layout(schemas.DYNAMIC_RELOCATION_TABLE).size
    end, patches = at + size, []
    memory.offset_of(at, size, _FIELD)
    while at < end:
        symbol, size = memory.rows(schemas.DYNAMIC_RELOCATION, at, 1, _FIELD).item()
        at += layout(schemas.DYNAMIC_RELOCATION).size
        if symbol == _ARM64X:
            patches += _read_blocks(memory, at, memory.read(at, size, _FIELD))
        at += size
    return patches


def _read_blocks(memory: Memory, rva: int, data: bytes) -> list[HybridPatch]:
    starts, blocks = find_blocks(memory, rva, data)
    halves = np.frombuffer(data, ENTRY.dtype, len(data) // ENTRY.size)["Value"].tolist()
    patches = []
    for start, (page, size) in zip(starts.tolist(), blocks.tolist(), strict=True):
        at = start + BLOCK.size
        while at < start + size and (entry := halves[at // ENTRY.size]):
            at += ENTRY.size
            type = entry >> TYPE_SHIFT & _TYPE_MASK
            value_rva = rva + at if type == _VALUE else None
            patches.append(HybridPatch(page + (entry & OFFSET_MASK), value_rva))
            at += {_VALUE: 1 << (entry >> _SIZE_SHIFT), _DELTA: ENTRY.size}.get(type, 0)
    return patches
