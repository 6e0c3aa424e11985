"""Room for more program headers.

They belong right behind the file header. GNU strip keeps no other arrangement intact, and Linux
before 5.18 and qemu tell a program where they are by adding `e_phoff` to its first address. So in
order of preference:

1. they grow into padding;
2. they push aside the tables that follow them;
3. a program at a fixed address gets a new first page for them;
4. they move to the segment of tables.
"""

from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf import placement, segments
from bfdpy.backends.elf.image_plan import Bundle, ImagePlan
from bfdpy.codec.schema import Record

_MOST_PADDING = 0x1000
_LOWEST_MAPPING = 0x10000  # Linux's usual vm.mmap_min_addr.


def make_room(plan: ImagePlan) -> None:
    count = len(plan.headers) + plan.needs_segment
    if plan.moves_headers or count <= len(plan.file.opened.segments):
        return
    if not (_claim(plan, count, may_evict=False) or _claim(plan, len(plan.headers) + 1)):
        plan.lowering = _lowering(plan, count)
        plan.moves_headers = not plan.lowering


def _claim(plan: ImagePlan, count: int, may_evict: bool = True) -> bool:
    """Take the bytes for that many headers, if they are free or can be freed."""
    start = plan.phoff + plan.file.opened.segments.nbytes
    end = plan.phoff + count * plan.header_size
    home = next((load for load in plan.loads if segments.stores(load, plan.phoff)), None)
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
    others = set(range(len(opened.sections))) - {table.section for table in plan.tables}
    if any(_overlap(*opened.section_span(id, "sh_offset"), start, end) for id in others):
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
        and min(first.p_vaddr, first.p_paddr) - page >= _LOWEST_MAPPING
        and len(bytes(plan.file.header)) + count * plan.header_size <= page
    )
    return page if is_possible else 0
