"""Writing an edited image. Code and data keep their addresses.

A table that has outgrown its place moves to a segment above all others.
"""

from typing import TYPE_CHECKING

import numpy as np

from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf import header_room, placement, segments, tail
from bfdpy.backends.elf.image_plan import Bundle, ImagePlan, is_edited, packed, point
from bfdpy.backends.elf.loader_tables import DYNAMIC, loader_tables
from bfdpy.backends.elf.section_tables import SectionTables
from bfdpy.backends.elf.segment_copy import SegmentCopy
from bfdpy.backends.elf.write_dynamic import DynamicWriter
from bfdpy.codec.arrays import align_up
from bfdpy.codec.patchwork import Patchwork
from bfdpy.errors import LayoutError

if TYPE_CHECKING:
    from bfdpy.backends.elf.file import ElfFile


def write_image(file: "ElfFile") -> Patchwork:
    tables = loader_tables(file)
    dynamic = DynamicWriter(file, tables) if file.opened.dynamic_span else None
    plan = ImagePlan(file, tables)
    header_room.make_room(plan)
    sections = SectionTables(file, {table.section for table in tables if not table.size} - {0})
    copy = SegmentCopy(plan)
    _follow_copy(plan, copy, sections)
    _place_tables(plan, copy.out)
    moves = {table.section: table.distance for table in tables if table.section and table.distance}
    if dynamic:
        dynamic.finish(sections, moves)
    _store_tables(plan, sections, copy.out)
    if sections.has_headers:
        if plan.lowering:
            _keep_old_headers(plan, sections)
        sections.encode(moves)
        _append_tail(plan, sections, copy)
    out = _lower(plan, sections, copy.out) if plan.lowering else copy.out
    _write_headers(plan, sections, out)
    return out


def _follow_copy(plan: ImagePlan, copy: SegmentCopy, sections: SectionTables) -> None:
    """Give whatever lies in a segment the offset that it has in the saved file."""
    table = plan.file.section_table
    for id in filter(table.is_loaded, table.ids):
        if shift := copy.shift_at(table.address[id]):
            sections.fields["sh_offset"][id] = max(table.file_offset[id] + shift, 0)
    for header in plan.headers:
        header.p_offset += copy.shift_at(header.p_vaddr)
    for loader_table in plan.tables:
        loader_table.offset += copy.shift_at(loader_table.address)


def _place_tables(plan: ImagePlan, out: Patchwork) -> None:
    for bundle in filter(is_edited, plan.staying):
        _pack(bundle, bundle[0].address, bundle[0].offset)
    if plan.needs_segment:
        _add_table_segment(plan, out)
    for header, bundle in plan.followed.items():
        present = [table for table in bundle if table.size]
        first, last = present[0], present[-1]
        if first.distance or is_edited(bundle):
            point(header, first.address, first.offset, last.address + last.size - first.address)


def _add_table_segment(plan: ImagePlan, out: Patchwork) -> None:
    file = plan.file
    file.program_headers.check_growable()
    # The dynamic strings grow most often, so they go last.
    bundles = sorted(plan.moving, key=lambda b: (b[0].key == elf.DT_STRTAB, b[0].key))
    tables = [table for bundle in bundles for table in bundle]
    alignment = max([file.arch.bits // 8, *(table.alignment for table in tables)])
    address, offset = _table_segment_start(plan, align_up(out.size, alignment))
    file.source.check_limit("expanded_bytes", offset - out.size, 0, "padding before the tables")
    is_writable = any(table.key == DYNAMIC for table in tables)
    load = plan.new_header(
        p_type=elf.PT_LOAD,
        p_flags=elf.PF_R | elf.PF_W * is_writable,
        p_align=placement.page_size(file),
    )
    segments.insert(plan.headers, load)
    used = align_up(_move_headers(plan, address, offset), alignment) if plan.moves_headers else 0
    end = _pack(tables, address + used, offset + used)
    if end >> file.arch.bits:
        raise LayoutError("there is no room above the image's last segment")
    point(load, address, offset, end - address)
    out.resize(offset + end - address)


def _table_segment_start(plan: ImagePlan, least_offset: int) -> tuple[int, int]:
    first, page = plan.loads[0], placement.page_size(plan.file)
    address = align_up(placement.top_of(plan.loads), page) + least_offset % page
    if not plan.moves_headers or not plan.is_program:
        return address, least_offset
    bias = first.p_vaddr - first.p_offset  # So that the first address plus e_phoff finds them.
    offset = max(least_offset, address - bias)
    return offset + bias, offset


def _move_headers(plan: ImagePlan, address: int, offset: int) -> int:
    """Gives their size."""
    if not any(header.p_type == elf.PT_PHDR for header in plan.headers):
        word = plan.file.arch.bits // 8
        plan.headers.insert(0, plan.new_header(p_type=elf.PT_PHDR, p_flags=elf.PF_R, p_align=word))
    plan.point_at_headers(address, offset)
    return len(plan.headers) * plan.header_size


def _pack(tables: Bundle, address: int, offset: int) -> int:
    """Place the tables one after another, and give the address of their end."""
    end = address
    for table, start in packed(tables, address):
        table.address, table.offset, end = start, offset + start - address, start + table.size
    return end


def _store_tables(plan: ImagePlan, sections: SectionTables, out: Patchwork) -> None:
    for table in plan.tables:
        if table.data is not None:
            out.write(table.offset, table.data)
        elif table.old:
            out.write(table.offset, plan.file.content.slice(*table.old[1:]))
        if table.section and table.size:
            cells = {"sh_addr": table.address, "sh_offset": table.offset, "sh_size": table.size}
            for field, value in cells.items():
                sections.fields[field][table.section] = value


def _append_tail(plan: ImagePlan, sections: SectionTables, copy: SegmentCopy) -> None:
    moved = tail.append_sections(plan.file, sections, copy.out, copy.fixed)
    for header in plan.headers:  # PT_RISCV_ATTRIBUTES points at a section that is not loaded.
        is_mapped = header.p_vaddr or header.p_type in (elf.PT_LOAD, elf.PT_PHDR)
        if header.p_filesz and not is_mapped:
            header.p_offset = moved.get(header.p_offset, header.p_offset)


def _keep_old_headers(plan: ImagePlan, sections: SectionTables) -> None:
    """Static glibc reads them through __ehdr_start, and strip keeps only what a section holds."""
    size = plan.phoff + plan.file.opened.segments.nbytes
    header = {"sh_type": elf.SHT_PROGBITS, "sh_flags": elf.SHF_ALLOC, "sh_addralign": 1}
    sections.add(".linked_headers", sh_addr=plan.loads[0].p_vaddr, sh_size=size, **header)


def _lower(plan: ImagePlan, sections: SectionTables, out: Patchwork) -> Patchwork:
    """Put a new page for the headers before the first segment, in the file and in memory."""
    first, extra = plan.loads[0], plan.lowering
    sections.fields["sh_offset"][1:] += np.uint64(extra)
    for header in plan.headers:
        if header is not first and (header.p_offset or header.p_filesz):
            header.p_offset += extra
    for field, step in (("p_vaddr", -1), ("p_paddr", -1), ("p_filesz", 1), ("p_memsz", 1)):
        setattr(first, field, getattr(first, field) + step * extra)
    plan.point_at_headers(first.p_vaddr + plan.phoff, plan.phoff)
    lowered = Patchwork()
    lowered.write(extra, out)
    return lowered


def _write_headers(plan: ImagePlan, sections: SectionTables, out: Patchwork) -> None:
    file, count = plan.file, len(plan.headers)
    fields = {"e_phnum": count, "e_phoff": plan.phoff}
    if sections.has_headers:
        table, counts = sections.header_table(count)
        fields |= counts | {"e_shoff": out.append(table, file.arch.bits // 8)}
    for header in plan.headers:
        if header.p_type == elf.PT_PHDR:
            header.p_filesz = header.p_memsz = count * plan.header_size
    out.write(plan.phoff, b"".join(map(bytes, plan.headers)))
    out.write(0, file.header.encode(**fields))
