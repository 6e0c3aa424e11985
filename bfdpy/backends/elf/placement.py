"""Giving loaded sections their addresses in an image, where nothing else may move.

Until the file is saved, an added segment's bytes wait beyond the end of `file.content`.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf.loader_tables import holds, loader_tables, table_segment
from bfdpy.codec.arrays import align_up
from bfdpy.codec.schema import Record
from bfdpy.errors import InUseError, LayoutError, UnsupportedError
from bfdpy.model.kinds import SectionFlag, SectionKind
from bfdpy.model.tables import NewSection

if TYPE_CHECKING:
    from bfdpy.backends.elf.file import ElfFile

_PLAIN_KINDS = (SectionKind.CODE, SectionKind.DATA, SectionKind.RODATA, SectionKind.BSS)
_SMALLEST_PAGE, _LARGEST_PAGE = 4 << 10, 32 << 20


def page_size(file: "ElfFile") -> int:
    """New segments keep the file's alignment, which may be for 16 or 64 KiB pages."""
    return _checked_page(max(load.p_align for load in file.program_headers.loads))


def _checked_page(alignment: int) -> int:
    if alignment > _LARGEST_PAGE:
        raise LayoutError(f"an alignment of {alignment:#x} would take too much padding")
    return max(alignment, _SMALLEST_PAGE)


def top_of(loads: Sequence[Record]) -> int:
    return max(load.p_vaddr + load.p_memsz for load in loads)  # type: ignore[no-any-return]


def place(file: "ElfFile", new: NewSection) -> dict[str, Any]:
    """Make room for a new section, and give its cells."""
    if new.kind not in _PLAIN_KINDS or SectionFlag.TLS in new.flags:
        raise file.refusal(f"add a loaded {new.kind} section")
    file.program_headers.check_growable()
    flags = elf.PF_R | elf.PF_W * ("write" in new.flags) | elf.PF_X * ("execute" in new.flags)
    load = _lasting_loads(file)[-1]
    address = align_up(load.p_vaddr + load.p_memsz, new.alignment)
    fits = load.p_flags == flags and new.alignment <= load.p_align and bool(new.data)
    if not (fits and _extend(file, load, address + new.size)):
        load = _add_load(file, new, flags)
        address = load.p_vaddr
    offset = load.p_offset + address - load.p_vaddr
    file.content.resize(max(file.content.size, offset))
    file.content.write(offset, new.data)
    return {"address": address, "file_offset": offset, "file_size": len(new.data)}


def _add_load(file: "ElfFile", new: NewSection, flags: int) -> Record:
    loads, page = _lasting_loads(file), max(page_size(file), _checked_page(new.alignment))
    # Where the file's loaded bytes end now, so that saving needs no padding.
    skew = max(load.p_offset + load.p_filesz for load in loads) % page
    address = align_up(align_up(top_of(file.program_headers.loads), page) + skew, new.alignment)
    if (address + new.size + page) >> file.arch.bits:
        raise LayoutError(f"{new.size:#x} bytes at {address:#x} do not fit the address space")
    return file.program_headers.add(
        p_type=elf.PT_LOAD,
        p_flags=flags,
        p_offset=_waiting_offset(file, address, page),
        p_vaddr=address,
        p_paddr=max(address + loads[-1].p_paddr - loads[-1].p_vaddr, 0) % (1 << file.arch.bits),
        p_filesz=len(new.data),
        p_memsz=max(new.size, 1),
        p_align=page,
    )


def replace_contents(file: "ElfFile", id: int, data: bytes) -> None:
    sections = file.section_table
    if area := file.notes.area_of(id):
        file.notes.set_data(area, data)
        return
    if len(data) != sections.size[id]:
        file.check_span(sections.file_offset[id], sections.size[id], "sh_size")
        _resize(file, id, len(data))
    file.patch(sections.file_offset[id], data.ljust(sections.size[id], b"\0"))
    if len(data) != sections.size[id]:
        sections.put(id, size=len(data), file_size=len(data))


def _resize(file: "ElfFile", id: int, size: int) -> None:
    sections, name = file.section_table, file.section_table.name[id]
    start, old_size = sections.address[id], sections.size[id]
    load = file.program_headers.load_at(start)
    if load is None or sections.kind[id] not in _PLAIN_KINDS:
        raise UnsupportedError(f"the loader's tables record the size of section {name!r}")
    if size < old_size:
        cut = file.fixup_table.array("address") - np.uint64(start + size)
        if (cut < old_size - size).any():
            raise InUseError(f"cannot cut section {name!r} to {size:#x} bytes: a fixup lies beyond")
        return
    # By offset, since Go keeps a section that is not loaded inside a segment.
    offset, end = sections.file_offset[id], load.p_offset + load.p_filesz
    others = (other for other in sections.ids if other != id and sections.file_size[other])
    later = [
        at for other in others if offset + old_size <= (at := sections.file_offset[other]) < end
    ]
    room = min([*later, end]) - offset
    if size > room and (later or not _extend(file, load, start + size)):
        raise LayoutError(
            f"section {name!r} has room for {room} bytes, {size - room} too few, and in a linked"
            " image no address can change; add a new section instead"
        )


def release(file: "ElfFile", ids: Sequence[int]) -> None:
    """Unmap sections that edits had added. Any other stays mapped, since code may use it."""
    sections, headers = file.section_table, file.program_headers
    for id in ids:
        if area := file.notes.area_of(id):
            file.notes.set_data(area, b"")
    for load in added_loads(file):
        held = _sections_in(file, load)
        leaving = [id for id in held if id in ids and not file.notes.area_of(id)]
        if not leaving:
            continue
        file.touch()
        for id in leaving:
            file.content.write(sections.file_offset[id], bytes(sections.file_size[id]))
        ends = [sections.address[id] + sections.size[id] for id in held if id not in leaving]
        if ends:
            load.p_memsz = max(ends) - load.p_vaddr
            load.p_filesz = min(load.p_filesz, load.p_memsz)
        else:
            headers.records.remove(load)


def _lasting_loads(file: "ElfFile") -> list[Record]:
    rebuilt = table_segment(file, loader_tables(file))
    return [load for load in file.program_headers.loads if load is not rebuilt]


def _sections_in(file: "ElfFile", load: Record) -> list[int]:
    return [id for id in file.section_table.ids if holds(file, load, id)]


def added_loads(file: "ElfFile") -> list[Record]:
    return [load for load in file.program_headers.loads[1:] if _was_added(file, load)]


def _was_added(file: "ElfFile", load: Record) -> bool:
    """Added sections are listed after the section names, and lie above the linker's bss."""
    sections, held = file.section_table, _sections_in(file, load)
    bss = max((sections.address[id] for id in sections.find(".bss")), default=0)
    for header in file.program_headers:
        if header is not load and 0 <= header.p_vaddr - load.p_vaddr < load.p_memsz:
            return False
    return bool(held) and min(held) > sections.names_section and load.p_vaddr > bss


def _extend(file: "ElfFile", load: Record, end: int) -> bool:
    """Grow the highest added segment up to the address `end`, if nothing is in the way."""
    above = [other.p_vaddr for other in file.program_headers.loads if other.p_vaddr > load.p_vaddr]
    if (
        load is not _lasting_loads(file)[-1]
        or load.p_filesz != load.p_memsz
        or end > min(above, default=(1 << file.arch.bits) - 1)
        or not _was_added(file, load)
    ):
        return False
    file.touch()
    if load.p_offset < file.source.size or load.p_offset + load.p_filesz < file.content.size:
        offset = _waiting_offset(file, load.p_vaddr, load.p_align)
        file.content.write(offset, file.content.slice(load.p_offset, load.p_filesz))
        for id in _sections_in(file, load):
            file.section_table.put(
                id, file_offset=offset + file.section_table.address[id] - load.p_vaddr
            )
        load.p_offset = offset
    load.p_filesz = load.p_memsz = end - load.p_vaddr
    file.content.resize(load.p_offset + load.p_filesz)
    return True


def _waiting_offset(file: "ElfFile", address: int, page: int) -> int:
    return congruent(file.content.size, address, page)


def congruent(least: int, other: int, page: int) -> int:
    """A segment's offset and address must be equal modulo its alignment."""
    return least + (other - least) % _checked_page(page)
