"""Room for more program headers.

Linux before 5.18, qemu and static glibc find a program's headers by adding `e_phoff` to its first
address, and strip moves whatever it can. So they are best kept early. In order of preference:

1. they grow into padding;
2. they push aside the tables that follow them;
3. a program at a fixed address gets a new first page for them;
4. a static one gives up its PT_PHDR;
5. they get a segment of their own, right behind the first;
6. they move to the segment of tables.
"""

from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf import placement, segments
from bfdpy.backends.elf.image_plan import Bundle, ImagePlan, point
from bfdpy.codec.arrays import align_up
from bfdpy.codec.schema import Record

_MOST_PADDING = 0x1000
_LOWEST_MAPPING = 0x10000  # Linux's usual vm.mmap_min_addr.


def make_room(plan: ImagePlan) -> None:
    if plan.moves_headers:
        plan.moves_headers = not _bring_back(plan)
    elif not _fit_in_place(plan):
        plan.lowering = _lowering(plan, len(plan.headers) + plan.needs_segment)
        plan.moves_headers = not (plan.lowering or _fit_without_self(plan) or _insert_segment(plan))


def _bring_back(plan: ImagePlan) -> bool:
    """patchelf moves the headers to the end, which only a library survives once it is stripped."""
    sections, start = plan.file.section_table, plan.file.header.e_ehsize
    if not (plan.is_program and len(sections) and plan.loads[0].p_offset == 0):
        return False
    unused = min((offset for offset in sections.file_offset if offset), default=start)
    if not _claim(plan, start, max(unused, start), len(plan.headers) + 1):
        return False
    plan.point_at_headers(plan.loads[0].p_vaddr + start, start)
    return True


def _fit_in_place(plan: ImagePlan) -> bool:
    count, old = len(plan.headers) + plan.needs_segment, plan.file.opened.segments
    start = plan.phoff + old.nbytes
    return (
        count <= len(old)
        or _claim(plan, plan.phoff, start, count, may_evict=False)
        or _claim(plan, plan.phoff, start, len(plan.headers) + 1)
    )


def _fit_without_self(plan: ImagePlan) -> bool:
    """PT_PHDR tells a program where it was loaded, which a static one at a fixed address knows."""
    file, headers = plan.file, plan.headers
    if file.header.e_type != elf.ET_EXEC or file.interpreter or file.opened.dynamic_span:
        return False
    plan.headers = [header for header in headers if header.p_type != elf.PT_PHDR]
    if not (fits := _fit_in_place(plan)):
        plan.headers = headers
    return fits


def _insert_segment(plan: ImagePlan) -> bool:
    """Linkers leave the rest of the first segment's last page unused in memory."""
    first, *others = plan.loads
    page, word = placement.page_size(plan.file), plan.file.arch.bits // 8
    if not (plan.is_program and others and len(plan.file.section_table)):
        return False
    address = align_up(first.p_vaddr + first.p_memsz, word)
    count = len(plan.headers) + plan.needs_segment + 1
    size = count * plan.header_size
    if first.p_filesz != first.p_memsz or address + size > others[0].p_vaddr // page * page:
        return False
    if not segments.stores(first, plan.phoff):
        return False
    offset = first.p_offset + address - first.p_vaddr
    plan.inserted = plan.new_header(**vars(first))
    point(plan.inserted, address, offset, size)
    plan.headers.insert(plan.headers.index(first) + 1, plan.inserted)
    plan.point_at_headers(address, offset)
    return True


def _claim(plan: ImagePlan, phoff: int, start: int, count: int, may_evict: bool = True) -> bool:
    """Make room for headers at `phoff`. The bytes up to `start` are theirs already."""
    end = max(phoff + count * plan.header_size, start)
    home = next((load for load in plan.loads if segments.stores(load, phoff)), None)
    if home is None or not _can_reach(plan, home, end) or not _is_spare(plan, home, start, end):
        return False
    in_the_way = [bundle for bundle in plan.staying if _is_within(bundle, start, end)]
    if any(table.is_pinned or not may_evict for bundle in in_the_way for table in bundle):
        return False
    plan.moving += in_the_way
    if end > home.p_offset + home.p_filesz:
        home.p_filesz = home.p_memsz = end - home.p_offset
    return True


def _is_within(bundle: Bundle, start: int, end: int) -> bool:
    return any(table.old and _overlap(*table.old[1:], start, end) for table in bundle)


def _can_reach(plan: ImagePlan, home: Record, end: int) -> bool:
    """Whether the segment holds the offset `end`, or can grow to hold it."""
    old_end, top = home.p_offset + home.p_filesz, home.p_vaddr + home.p_memsz
    if end <= old_end:
        return True
    is_blocked = any(
        _overlap(load.p_offset, load.p_filesz, old_end, end)
        or _overlap(load.p_vaddr, load.p_memsz, top, top + end - old_end)
        for load in plan.loads
    )
    return not is_blocked and home.p_filesz == home.p_memsz and end <= plan.file.source.size


def _is_spare(plan: ImagePlan, home: Record, start: int, end: int) -> bool:
    """Whether these bytes hold only tables and padding."""
    file, opened = plan.file, plan.file.opened
    sections = file.section_table
    others = set(range(1, sections.count)) - {table.section for table in plan.tables}
    if any(_overlap(sections.file_offset[id], sections.file_size[id], start, end) for id in others):
        return False
    tables = [table.old[1:] for table in plan.tables if table.old]
    tables.append((opened.header.e_shoff, opened.sections.nbytes))
    rest = bytearray(file.read_span(start, end - start, "e_phoff"))
    for offset, size in tables:
        if _overlap(offset, size, start, end):
            low, high = max(offset, start) - start, min(offset + size, end) - start
            rest[low:high] = bytes(high - low)
    return not any(rest) and (len(opened.sections) > 0 or _is_padding(home, tables, start, end))


def _is_padding(home: Record, tables: list[tuple[int, int]], start: int, end: int) -> bool:
    """Without section headers, loaded zeros are known to be padding only if a table follows."""
    home_end = home.p_offset + home.p_filesz
    end = min(end, home_end)
    return end <= start or any(
        end <= offset + size <= home_end and offset - end < _MOST_PADDING for offset, size in tables
    )


def _overlap(start: int, size: int, low: int, high: int) -> bool:
    return size > 0 and start < high and low < start + size


def _lowering(plan: ImagePlan, count: int) -> int:
    first, page = plan.loads[0], placement.page_size(plan.file)
    is_possible = (
        plan.file.header.e_type == elf.ET_EXEC
        and first.p_offset == 0
        and plan.phoff == len(bytes(plan.file.header))
        and min(first.p_vaddr, first.p_paddr) - page >= _LOWEST_MAPPING
        and plan.phoff + count * plan.header_size <= page
    )
    return page if is_possible else 0
