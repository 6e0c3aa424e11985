"""Adding, replacing and removing an image's sections, without changing any address."""

from collections.abc import Sequence
from itertools import count
from typing import TYPE_CHECKING, NamedTuple

from bfdpy.backends.macho import constants as c
from bfdpy.backends.macho import image_segments as space
from bfdpy.backends.macho import section_kinds as kinds
from bfdpy.backends.macho.segments import LINKEDIT
from bfdpy.codec.arrays import align_up
from bfdpy.codec.schema import layout
from bfdpy.codec.strings import decode_padded
from bfdpy.errors import InUseError, LayoutError, UnsupportedError
from bfdpy.model.kinds import ZERO_FILLED, SectionFlag
from bfdpy.model.tables import NewSection

if TYPE_CHECKING:
    from bfdpy.backends.macho.file import MachOFile

_TEXT = "__TEXT"
_LINKERS_OWN = (_TEXT, "__DATA", "__AUTH", "__OBJC", "__IMPORT")
_READ_WRITE = c.VM_PROT_READ | c.VM_PROT_WRITE


class _Home(NamedTuple):
    """What a new segment for a section would be."""

    name: str
    protection: int
    flags: int = 0


def add_section(file: "MachOFile", new: NewSection) -> int:
    sections, segments = file.section_table, file.segment_table
    cells = sections.new_fields(new)
    name, stored = decode_padded(cells["segname"]), len(new.data)
    if SectionFlag.TLS in new.flags or name in (LINKEDIT, "__PAGEZERO"):
        raise file.refusal(f"add a thread-local section, or one in {LINKEDIT} or __PAGEZERO,")
    if new.alignment > file.page_size:
        raise UnsupportedError(f"dyld aligns an image only to its {file.page_size}-byte pages")
    home, is_zero_fill = _home(file, name, kinds.protection_for(new.flags)), new.kind in ZERO_FILLED
    place = _free_place(file, name, home.protection, new)
    needed = layout(file.schemas.section).size + (not place) * layout(file.schemas.segment).size
    space.check_growth(file, needed, new.size)
    space.check_file_growth(file, stored)
    if place:
        segment, address = place
        if not is_zero_fill and space.is_last(file, segment):
            space.grow_segment(file, segment, address + max(stored, 1))
    else:
        segment = space.add_segment(
            file, home.name, new.size, max(stored, not is_zero_fill), *home[1:]
        )
        address = segments.address[segment]
    offset = (
        0 if is_zero_fill else segments.file_offset[segment] + address - segments.address[segment]
    )
    protection = segments.values("initprot")[segment]
    cells["segname"] = kinds.name_field(segments.name[segment])  # dyld checks that they match.
    id: int = sections.append(
        addr=address,
        offset=offset,
        file_size=stored,
        segment=segment,
        protection=protection,
        **cells,
    )
    file.content.write(offset, new.data)
    space.settle(file)
    return id


def _suits(protection: int, wanted: int) -> bool:
    return not wanted & ~protection and bool(wanted) == bool(protection)


def _home(file: "MachOFile", name: str, protection: int) -> _Home:
    """dyld takes __TEXT for the header's segment, and wants __DATA and its kin to be writable."""
    segments = file.segment_table
    siblings = (kinds.sibling_name(name, number) for number in count(1))
    sibling = next(each for each in siblings if not segments.find(each))
    for id in segments.find(name) if name != _TEXT else ():
        if _suits(segments.values("initprot")[id], protection):
            return _Home(sibling, segments.values("initprot")[id], segments.values("flags")[id])
    if name == "__DATA" and _suits(_READ_WRITE, protection) and not segments.find(name):
        return _Home(name, _READ_WRITE)
    is_taken = name in (_TEXT, "__DATA", "__DATA_CONST") or segments.find(name)
    return _Home(sibling if is_taken else name, protection)


def _free_place(
    file: "MachOFile", name: str, protection: int, new: NewSection
) -> tuple[int, int] | None:
    """A segment with room after its sections, and the address there."""
    sections, segments = file.section_table, file.segment_table
    for id in segments.ids:
        present = segments.sections_in(id)
        is_kin = segments.name[id] == name or kinds.is_sibling(segments.name[id], name)
        if not present or not is_kin:
            continue
        if not _suits(segments.values("initprot")[id], protection):
            continue
        if present[-1] != sections.ids[-1] and not _can_renumber(file):
            continue
        address = align_up(
            max(sections.address[one] + sections.size[one] for one in present), new.alignment
        )
        if new.kind in ZERO_FILLED:
            fits = address + new.size <= segments.address[id] + segments.size[id]
            fits = fits and _is_blank(file, id, address, new.size)
        else:
            fits = not any(map(sections.is_zero_fill, present)) and _has_room(
                file, id, address, max(new.size, 1)
            )
        if fits:
            return id, address
    return None


def _can_renumber(file: "MachOFile") -> bool:
    return not file.table_span("split_info")[1]


def _is_blank(file: "MachOFile", segment: int, address: int, size: int) -> bool:
    segments = file.segment_table
    into = address - segments.address[segment]
    stored = min(size, segments.file_size[segment] - into)
    offset = segments.file_offset[segment] + into
    return stored <= 0 or not file.read_span(offset, stored, "fileoff").strip(b"\0")


def _has_room(file: "MachOFile", segment: int, address: int, size: int) -> bool:
    segments = file.segment_table
    stored, mapped = segments.file_size[segment], segments.size[segment]
    can_grow = segments.file_offset[segment] and stored == mapped and space.is_last(file, segment)
    into = address - segments.address[segment]
    fits = into + size <= min(stored, mapped) or (can_grow and into <= mapped)
    return into >= 0 and bool(fits) and _is_blank(file, segment, address, size)


def replace_section(file: "MachOFile", id: int, data: bytes) -> None:
    sections = file.section_table
    address, old, offset = sections.address[id], sections.size[id], sections.file_offset[id]
    if not offset or sections.file_size[id] != old:
        raise file.refusal("give contents to a section that the file leaves out")
    if len(data) != old:
        file.check_span(offset, old, "size of the section")
        sections.check_resizable(id)
    file.check_patch(offset, data[:old])
    if len(data) > old:
        _make_room(file, id, len(data))
    elif len(data) < old and (user := space.range_user(file, address + len(data), old - len(data))):
        raise InUseError(f"cannot cut section {sections.name[id]!r}: {user} refers to its end")
    file.patch(offset, data.ljust(old, b"\0"))
    sections.put(id, size=len(data), file_size=len(data))
    space.settle(file)


def _make_room(file: "MachOFile", id: int, size: int) -> None:
    sections, segments = file.section_table, file.segment_table
    segment, start, old = sections.values("segment")[id], sections.address[id], sections.size[id]
    present = segments.sections_in(segment)
    later = [sections.address[other] for other in present[present.index(id) + 1 :]]
    if min(later, default=start + size) < start + size or not _has_room(
        file, segment, start + old, size - old
    ):
        raise LayoutError(
            f"section {sections.name[id]!r} cannot grow to {size:#x} bytes without moving what"
            " follows it; add a section instead"
        )
    if space.is_last(file, segment):
        space.check_growth(file, 0, size)
        space.check_file_growth(file, size)
        space.grow_segment(file, segment, start + size)


def section_user(file: "MachOFile", id: int) -> str | None:
    sections = file.section_table
    if sections.section_type[id] in kinds.INDIRECT_TYPES:
        return "the indirect symbol table"
    if SectionFlag.ALLOC not in sections.flags[id]:
        return None
    return space.range_user(file, sections.address[id], sections.size[id])


def remove_sections(file: "MachOFile", ids: Sequence[int]) -> None:
    sections, segments = file.section_table, file.segment_table
    file.symbol_table.check_editable()
    if not _can_renumber(file) and min(ids) < len(sections.records):
        raise file.refusal("renumber sections beside LC_SEGMENT_SPLIT_INFO")
    erased = [id for id in ids if _is_erasable(file, id)]
    owners = sections.values("segment")
    emptied = [
        segment
        for segment in dict.fromkeys(owners[id] for id in erased)
        if set(segments.sections_in(segment)) <= set(erased)
        and not space.segment_user(file, segment)
    ]
    sections.drop(ids)
    for id in erased:
        file.content.write(sections.file_offset[id], bytes(sections.file_size[id]))
    for segment in emptied:
        space.drop_segment(file, segment)
    space.settle(file)


def _is_erasable(file: "MachOFile", id: int) -> bool:
    """Code reaches its own image with no record of it, so bytes that it may use stay mapped."""
    sections, segments = file.section_table, file.segment_table
    if id >= len(sections.records) or SectionFlag.ALLOC not in sections.flags[id]:
        return True
    name, is_sibling, _ = segments.name[sections.values("segment")[id]].partition(".")
    is_linkers = name.startswith(_LINKERS_OWN) and not is_sibling
    return not is_linkers and not file.symbol_table.where("section", id)
