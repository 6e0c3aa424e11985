"""ARM64X: an ARM64 image that the loader patches into an ARM64EC one, headers and all."""

from collections.abc import Iterator, Set
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bfdpy.backends.pe import schemas
from bfdpy.backends.pe.export_tables import encode_numbers
from bfdpy.backends.pe.fixups import (
    BLOCK,
    ENTRY,
    OFFSET_MASK,
    TYPE_SHIFT,
    encode_block,
    find_blocks,
)
from bfdpy.backends.pe.memory import Memory
from bfdpy.codec.schema import layout, pack
from bfdpy.errors import LayoutError

if TYPE_CHECKING:
    from bfdpy.backends.pe.directories import ImageDirectories

_VERSION, _ARM64X = 1, 6
_HEADER_SIZE = layout(schemas.DYNAMIC_RELOCATION_TABLE).size
_VALUE, _DELTA = 1, 2
_TYPE_MASK, _SIZE_SHIFT = 3, 14
_FIELD = "dynamic relocation table"


class HybridPatch(NamedTuple):
    rva: int
    value_rva: int | None
    """Where the new value is, unless it is zero or a difference."""
    block_rva: int
    entry_rva: int
    entry: bytes
    """With its operand."""


def _table_rva(file: "ImageDirectories") -> int | None:
    section, config = file.dynamic_relocations_section, file.load_config
    if config is None or section is None or file.arch.name != "aarch64":
        return None
    return int(file.section_table.rva[section] + config.DynamicValueRelocTableOffset)


def _parts(file: "ImageDirectories", at: int) -> Iterator[tuple[int, int, bytes]]:
    """The kind, RVA and blocks of each part of the dynamic relocation table."""
    memory = file.memory
    version, size = memory.rows(schemas.DYNAMIC_RELOCATION_TABLE, at, 1, _FIELD).item()
    if version != _VERSION:
        raise file.refusal(f"read dynamic relocations of version {version}")
    at += _HEADER_SIZE
    end = at + size
    memory.offset_of(at, size, _FIELD)
    while at < end:
        symbol, size = memory.rows(schemas.DYNAMIC_RELOCATION, at, 1, _FIELD).item()
        at += layout(schemas.DYNAMIC_RELOCATION).size
        yield symbol, at, memory.read(at, size, _FIELD)
        at += size


def read_hybrid_patches(file: "ImageDirectories") -> list[HybridPatch]:
    table = _table_rva(file)
    parts = () if table is None else _parts(file, table)
    return [
        patch
        for symbol, rva, data in parts
        if symbol == _ARM64X
        for patch in _read_blocks(file.memory, rva, data)
    ]


def _read_blocks(memory: Memory, rva: int, data: bytes) -> Iterator[HybridPatch]:
    starts, blocks = find_blocks(memory, rva, data)
    halves = np.frombuffer(data, ENTRY.dtype, len(data) // ENTRY.size)["Value"].tolist()
    for start, (page, size) in zip(starts.tolist(), blocks.tolist(), strict=True):
        at = start + BLOCK.size
        while at < start + size and (entry := halves[at // ENTRY.size]):
            type, target = entry >> TYPE_SHIFT & _TYPE_MASK, page + (entry & OFFSET_MASK)
            operand = {_VALUE: 1 << (entry >> _SIZE_SHIFT), _DELTA: ENTRY.size}.get(type, 0)
            value_rva = rva + at + ENTRY.size if type == _VALUE else None
            end = at + ENTRY.size + operand
            yield HybridPatch(target, value_rva, rva + start, rva + at, data[at:end])
            at = end


def retargeted(patch: HybridPatch, rva: int) -> Iterator[tuple[int, bytes]]:
    """The writes that aim a patch at `rva`, and its whole block at that page."""
    entry = int.from_bytes(patch.entry[: ENTRY.size], "little") & ~OFFSET_MASK | rva & OFFSET_MASK
    yield patch.entry_rva, pack(schemas.number(16), Value=entry)
    yield patch.block_rva + BLOCK.offset_of("VirtualAddress"), encode_numbers([rva & ~OFFSET_MASK])


def set_apart(file: "ImageDirectories", chosen: Set[HybridPatch]) -> None:
    """Give the patches blocks of their own, after the others. The table grows a little."""
    table, id, sections = _table_rva(file), file.dynamic_relocations_section, file.section_table
    assert table is not None and id is not None
    start = end = table - sections.rva[id]
    body = b""
    for symbol, rva, data in _parts(file, table):
        end = rva + len(data) - sections.rva[id]
        if symbol == _ARM64X:
            patches = sorted(_read_blocks(file.memory, rva, data), key=chosen.__contains__)
            blocks = groupby(patches, lambda patch: (patch in chosen, patch.rva & ~OFFSET_MASK))
            data = b"".join(
                encode_block(page, b"".join(patch.entry for patch in block))
                for (_, page), block in blocks
            )
        body += pack(schemas.DYNAMIC_RELOCATION, Symbol=symbol, BaseRelocSize=len(data)) + data
    old = sections.data(id)
    if any(old[end:]):
        raise LayoutError("the ARM64X relocations have to grow, but other data follows them")
    header = pack(schemas.DYNAMIC_RELOCATION_TABLE, Version=_VERSION, Size=len(body))
    sections.set_data(id, (old[:start] + header + body).ljust(len(old), b"\0"))
    del file.hybrid_patches
