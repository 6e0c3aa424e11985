""".eh_frame and its index: LSB Core, "Exception Frames".

Each record becomes a section. An FDE is owned by the code that it describes and refers to its
CIE by a relocation, so the other passes keep, drop and patch records like anything else.
"""

from functools import cache
from typing import Literal

import numpy as np
from construct import Bytes, FormatField, Struct

from bfdpy.codec.arrays import Array, words
from bfdpy.codec.schema import Schema, layout, pack, pack_rows
from bfdpy.link.job import Job
from bfdpy.link.pieces import split
from bfdpy.model.kinds import NO_ID, SectionKind

NAME, HEADER_NAME = ".eh_frame", ".eh_frame_hdr"
_WORD = 4
_CIE_POINTER, _PC_BEGIN = 4, 8  # Where a record has them. A CIE has 0 as its CIE pointer.
_UDATA4, _SDATA4, _PCREL, _DATAREL = 0x03, 0x0B, 0x10, 0x30
_FORMATS = bytes([1, _PCREL | _SDATA4, _UDATA4, _DATAREL | _SDATA4])
"""The version, then the encodings of the two fields and of the table."""


@cache
def _schemas(byteorder: str) -> tuple[Schema, Schema]:
    order: Literal["<", ">"] = "<" if byteorder == "little" else ">"
    distance = FormatField(order, "l")
    return (
        Struct(formats=Bytes(4), eh_frame_ptr=distance, fde_count=FormatField(order, "L")),
        Struct(initial_location=distance, address=distance),
    )


def _frames(job: Job) -> Array:
    return (job.sections.live & (job.sections.name == NAME)).nonzero()[0]  # type: ignore[no-any-return]


def split_frames(job: Job) -> None:
    sections, ids = job.sections, _frames(job)
    if not len(ids):
        return
    # A gap would read as the terminator.
    alignment = sections.alignment[ids].max()
    sections.alignment[ids], sections.keep[ids], sections.group[ids] = 1, True, NO_ID
    stored = words(sections.joined(ids), _WORD, job.arch.byteorder)
    starts, parents = _records(job, ids, stored)
    pieces = split(job, parents, starts - sections.start[parents]).new_sections
    sections.alignment[ids[0]] = alignment

    is_terminator = stored[starts] == 0
    sections.keep[pieces] = is_terminator
    starts, pieces = starts[~is_terminator], pieces[~is_terminator]
    pointers = stored[starts + _CIE_POINTER].astype(np.int64)
    is_fde = pointers != 0
    _own_by_code(job, pieces[is_fde])
    cie_starts, wanted = starts[~is_fde], (starts + _CIE_POINTER - pointers)[is_fde]
    found = cie_starts.searchsorted(wanted)
    for fde in pieces[is_fde][np.append(cie_starts, len(stored))[found] != wanted][:1]:
        job.errors.append(f"{job.describe(fde)}: an FDE points to no CIE")
        job.check()
    cies = _first_equals(job, pieces[~is_fde])[found]
    job.relocations.append(
        len(cies),
        section=pieces[is_fde],
        offset=_CIE_POINTER,
        symbol=job.anchors(pieces[is_fde]),
        addend=_CIE_POINTER,
        subtrahend=job.anchors(cies),
        howto=job.arch.howto_index["difference32"],
    )


def _records(job: Job, ids: Array, stored: Array) -> tuple[Array, Array]:
    """Where each record starts in the joined sections, and its section."""
    sections, starts, counts, length_at = job.sections, [], [0], stored.item
    spans = zip(
        ids.tolist(), sections.start[ids].tolist(), sections.size[ids].tolist(), strict=True
    )
    for id, at, size in spans:
        end = at + size
        while at + _WORD <= end:
            length = length_at(at)
            if 0 < length < _WORD or length > end - at - _WORD:
                break
            starts.append(at)
            at += _WORD + length
        if at != end:
            job.errors.append(f"{job.describe(id, at + size - end)}: the record is cut short")
            job.check()
        counts.append(len(starts))
    return np.array(starts, np.int64), ids.repeat(np.diff(counts))


def pc_rows(job: Job, fdes: Array) -> Array:
    table, is_fde = job.relocations, job.sections.mask(fdes)
    return (is_fde[table.section] & (table.offset == _PC_BEGIN)).nonzero()[0]  # type: ignore[no-any-return]


def _own_by_code(job: Job, fdes: Array) -> None:
    """An FDE for code that is not in its own file describes a definition that lost."""
    sections, table, rows = job.sections, job.relocations, pc_rows(job, fdes)
    described, code = table.section[rows], job.symbols.section[table.symbol[rows]]
    is_own = (code >= 0) & (sections.file[code.clip(0)] == sections.file[described])
    sections.owner[described[is_own]] = code[is_own]
    sections.live[fdes] = sections.owner[fdes] != NO_ID


def _first_equals(job: Job, cies: Array) -> Array:
    """For each CIE, the first with the same bytes and personality routine. The others go."""
    sections, table = job.sections, job.relocations
    rows = sections.mask(cies)[table.section].nonzero()[0]
    targets: dict[int, tuple[int, ...]] = {}
    for cie, *target in np.stack([table.section[rows], table.symbol[rows], table.addend[rows]]).T:
        targets[cie] = (*targets.get(cie, ()), *target)
    firsts: dict[object, int] = {}
    traits = zip(cies.tolist(), sections.slot[cies].tolist(), sections.contents(cies), strict=True)
    equals = np.array(
        [firsts.setdefault((slot, bytes(data), targets.get(id)), id) for id, slot, data in traits],
        np.int64,
    )
    sections.live[cies] = equals == cies
    return equals


def live_fdes(job: Job) -> Array:
    ids = _frames(job)
    return ids[job.sections.owner[ids] != NO_ID]  # type: ignore[no-any-return]


def add_header(job: Job) -> int | None:
    if not (count := len(live_fdes(job))):
        return None
    header, entry = (layout(schema).size for schema in _schemas(job.arch.byteorder))
    return job.add_section(HEADER_NAME, SectionKind.UNWIND, header + count * entry, alignment=_WORD)


def fill_header(job: Job, id: int) -> None:
    """The table by which an unwinder finds the FDE for an address."""
    sections, table, fdes = job.sections, job.relocations, live_fdes(job)
    rows = pc_rows(job, fdes)
    rows = rows[np.unique(table.section[rows], return_index=True)[1]]
    origin = sections.address[id]
    code = job.symbol_addresses()[table.symbol[rows]] + table.addend[rows] - origin
    order = np.argsort(code, kind="stable")
    entries = {
        "initial_location": code[order],
        "address": sections.address[table.section[rows[order]]] - origin,
    }
    frames = job.outputs[sections.output[fdes[0]]]
    start = int(sections.address[frames.members[sections.name[frames.members] == NAME][0]] - origin)
    header, entry = _schemas(job.arch.byteorder)
    start -= layout(header).offset_of("eh_frame_ptr")
    head = pack(header, formats=_FORMATS, eh_frame_ptr=start, fde_count=len(rows))
    sections.set_contents(id, head + pack_rows(entry, len(rows), entries))
