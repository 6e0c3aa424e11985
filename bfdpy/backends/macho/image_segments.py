"""Adding, growing and removing an image's segments.

New space goes just before __LINKEDIT, which has to come last and which nothing refers to by
address. So no other address changes.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from bfdpy.backends.macho import constants as c
from bfdpy.backends.macho import fixups
from bfdpy.backends.macho.header_room import fitted
from bfdpy.backends.macho.section_kinds import name_field
from bfdpy.backends.macho.segments import LINKEDIT
from bfdpy.backends.macho.write_image import check_repacking
from bfdpy.backends.macho.write_segments import with_segments
from bfdpy.codec.arrays import align_up
from bfdpy.codec.schema import layout
from bfdpy.errors import InUseError, InvalidValueError, LayoutError
from bfdpy.model import checks, removal
from bfdpy.model.kinds import NO_ID, permissions

if TYPE_CHECKING:
    from bfdpy.backends.macho.file import MachOFile

_PROTECTIONS = {
    permissions(bits & c.VM_PROT_READ, bits & c.VM_PROT_WRITE, bits & c.VM_PROT_EXECUTE): bits
    for bits in range(c.VM_PROT_ALL + 1)
}
_LARGEST_OFFSET = 0xFFFFFFFF


def is_last(file: "MachOFile", segment: int) -> bool:
    """Whether only __LINKEDIT follows it, in the file and in memory."""
    segments = file.segment_table
    end = segments.file_offset[segment] + segments.file_size[segment]
    return (
        segments.linkedit != NO_ID
        and segments.before_linkedit[-1:] == [segment]
        and end == segments.file_offset[segments.linkedit]
        and segments.address[segment] + segments.size[segment] == _memory_end(file)
    )


def check_growth(file: "MachOFile", command_bytes: int, size: int) -> None:
    """Refuse unless the commands and the image can grow by this much."""
    linkedit = check_repacking(file)
    fitted(file, file.commands, command_bytes)
    file.bind_data  # noqa: B018 - Saving will need it, so it must not be damaged.
    size += file.segment_table.size[linkedit] + 2 * file.page_size
    if (_memory_end(file) + size) >> file.arch.bits:
        raise LayoutError(f"{size:#x} more bytes do not fit the address space")


def check_file_growth(file: "MachOFile", size: int) -> None:
    if file.content.size + size > _LARGEST_OFFSET:
        raise LayoutError(f"{size:#x} more bytes do not fit Mach-O's 32-bit file offsets")


def add_segment(
    file: "MachOFile", name: str, size: int, stored: int, protection: int, flags: int
) -> int:
    """Make a segment of zeros, once `check_growth` has passed."""
    segments, page = file.segment_table, file.page_size
    ids, linkedit, position = list(segments.ids), segments.linkedit, len(segments.before_linkedit)
    at, stored = segments.file_offset[linkedit], align_up(stored, page)
    address, start = _memory_end(file), align_up(at, page)
    _splice(file, at, 0, start - at + stored, [linkedit])
    id = segments.append(
        cmd=c.SEGMENT_COMMAND[file.arch.bits],
        segname=name_field(name),
        vmaddr=address,
        vmsize=align_up(max(size, 1), page),
        fileoff=start,
        filesize=stored,
        maxprot=protection,
        initprot=protection,
        flags=flags,
    )
    segments.arrange([*ids[:position], id, *ids[position:]])
    return id


def grow_segment(file: "MachOFile", id: int, end: int) -> None:
    """Make the last segment hold file bytes up to this address."""
    segments = file.segment_table
    old, size = segments.file_size[id], align_up(end - segments.address[id], file.page_size)
    if size > old:
        _splice(file, segments.file_offset[id] + old, 0, size - old, [segments.linkedit])
        segments.put(id, filesize=size, vmsize=max(size, segments.size[id]))


def add_plain_segment(file: "MachOFile", name: str, data: bytes, permissions: str) -> int:
    name, data, segments = checks.name(name), checks.data(data), file.segment_table
    if permissions not in _PROTECTIONS:
        raise InvalidValueError(f'permissions look like "r-x", not {permissions!r}')
    if not name_field(name)[0] or segments.find(name):
        raise InvalidValueError(f"a new segment needs a name of its own, not {name!r}")
    check_growth(file, layout(file.schemas.segment).size, len(data))
    check_file_growth(file, len(data))
    id = add_segment(file, name, len(data), len(data), _PROTECTIONS[permissions], 0)
    file.content.write(segments.file_offset[id], data)
    settle(file)
    return int(segments.address[id])


def range_user(file: "MachOFile", start: int, size: int) -> str | None:
    """Describe something that the loader needs in this range of memory."""
    if file.entry is not None and 0 <= file.entry - start < size:
        return "the entry point"
    table, exports = file.fixup_table, file.export_table
    ids = table.id_array()
    is_rebase = table.array("symbol")[ids] < 0
    addresses, targets = table.array("address")[ids], table.array("addend")[ids].view(np.uint64)
    inside = (addresses - np.uint64(start) < size) | is_rebase & (targets - np.uint64(start) < size)
    if inside.any():
        return f"the fixup at {addresses[inside][0]:#x}"
    ids = exports.id_array()
    for id in ids[exports.array("address")[ids] - np.uint64(start) < size].tolist():
        if exports.forward[id] is None:
            return f"the export {exports.name[id]!r}"
    return None


def segment_user(file: "MachOFile", id: int) -> str | None:
    segments = file.segment_table
    holds_header = segments.file_size[id] and not segments.file_offset[id]
    if holds_header or segments.name[id] in (LINKEDIT, "__PAGEZERO"):
        return "the loader"
    is_threaded = any(map(fixups.is_threaded, file.bind_data.streams.values()))
    if is_threaded and id + 1 < check_repacking(file):
        return "a threaded bind"
    return range_user(file, segments.address[id], segments.size[id])


def remove_segments(file: "MachOFile", ids: Sequence[int]) -> None:
    segments = file.segment_table
    check_repacking(file)
    for id in ids:
        if user := segment_user(file, id):
            raise InUseError(f"cannot remove segment {segments.name[id]!r}: {user} needs it")
    if sections := [section for id in ids for section in segments.sections_in(id)]:
        removal.remove_sections(file, sections)
    for id in ids:
        if segments.is_listed(id):
            drop_segment(file, id)
    settle(file)


def drop_segment(file: "MachOFile", id: int) -> None:
    """Cut an empty segment's bytes out of the file."""
    segments = file.segment_table
    start, size = segments.file_offset[id], segments.file_size[id]
    segments.drop([id])
    if size:
        file.content.write(start, bytes(size % file.page_size))
        later = [other for other in segments.ids if segments.file_offset[other] >= start + size]
        gap = min(segments.file_offset[other] for other in later) - start
        cut = gap // file.page_size * file.page_size
        _splice(file, start + gap - cut, cut, 0, later)


def settle(file: "MachOFile") -> None:
    """Bring __LINKEDIT, the order of sections and the commands into line with the tables."""
    segments, sections = file.segment_table, file.section_table
    if segments.edited:
        segments.put(segments.linkedit, vmaddr=_memory_end(file))
    positions, owners = segments.positions(), sections.values("segment")
    order = sorted(sections.ids, key=lambda id: positions[owners[id]])
    if order != list(sections.ids):
        sections.arrange(order)
    file.commands = tuple(with_segments(file, file.commands, {}))


def _memory_end(file: "MachOFile") -> int:
    segments = file.segment_table
    ids = segments.before_linkedit
    ends = (segments.address[id] + segments.size[id] for id in ids if segments.size[id])
    return int(align_up(max(ends, default=0), file.page_size))


def _splice(file: "MachOFile", at: int, removed: int, inserted: int, later: Sequence[int]) -> None:
    """Put zeros in place of some bytes of the file, which moves the `later` segments in it."""
    segments, sections, content = file.segment_table, file.section_table, file.content
    for id in later:
        segments.put(id, fileoff=segments.file_offset[id] + inserted - removed)
        for section in segments.sections_in(id):
            if sections.file_offset[section]:
                sections.put(section, offset=sections.file_offset[section] + inserted - removed)
    rest = content.slice(at + removed, content.size - at - removed)
    content.resize(at)
    content.resize(at + inserted)
    content.append(rest)
