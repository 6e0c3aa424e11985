"""The sections, or failing those the segments, and their bytes."""

from bisect import bisect_right
from typing import Any, NamedTuple

from bfdpy.codec.lazy import lazy
from bfdpy.model.code_map import CodeMap
from bfdpy.model.kinds import ELSEWHERE, FileKind, SectionFlag


class Region(NamedTuple):
    section: int
    """Its id, or ELSEWHERE for a segment."""
    name: str
    start: int
    stop: int
    stored_stop: int
    """Where the bytes that the file holds end."""
    file_offset: int | None
    """None if the bytes are not in the file as they are."""
    is_code: bool


class Regions:
    def __init__(self, code_map: CodeMap) -> None:
        self._sections = code_map.sections
        self._file: Any = code_map.file
        self._is_all_code = not code_map.tells_code_from_data
        self._contents: dict[int, bytes] = {}
        self.is_object = self._file.kind == FileKind.OBJECT

    def of_section(self, id: int) -> Region:
        table = self._sections
        start, size, flags = table.address[id], table.size[id], table.flags[id]
        if self._file.edited or SectionFlag.COMPRESSED in flags:
            if id not in self._contents:
                self._contents[id] = table.data(id)
            stored, offset = len(self._contents[id]), None
        else:
            stored, offset = min(size, table.file_size[id]), table.file_offset[id]
        is_code = SectionFlag.EXECUTE in flags or self._is_all_code
        return Region(id, table.name[id], start, start + size, start + stored, offset, is_code)

    @lazy
    def loaded(self) -> list[Region]:
        """In the file's order."""
        table = self._sections
        found = [self.of_section(id) for id in table.ids if table.takes_memory(id)]
        return found or list(map(self._of_segment, self._file.segment_table.ids))

    def _of_segment(self, id: int) -> Region:
        table = self._file.segment_table
        start, size, is_code = table.address[id], table.size[id], "x" in table.permissions[id]
        stored_stop, offset = start + min(size, table.file_size[id]), table.file_offset[id]
        return Region(ELSEWHERE, table.name[id], start, start + size, stored_stop, offset, is_code)

    @lazy
    def _by_address(self) -> tuple[list[int], list[Region]]:
        ordered = sorted(self.loaded, key=lambda region: (region.start, region.stop))
        return [region.start for region in ordered], ordered

    def at(self, address: int) -> Region | None:
        starts, ordered = self._by_address
        index = bisect_right(starts, address) - 1
        return ordered[index] if index >= 0 and address < ordered[index].stop else None

    def read(self, region: Region, address: int, size: int) -> bytes:
        """Fewer bytes where the region ends."""
        size, into = min(size, region.stored_stop - address), address - region.start
        if size <= 0 or into < 0:
            return b""
        if region.file_offset is None:
            return self._contents[region.section][into : into + size]
        field = f"contents of {region.name!r}"
        return self._file.read_span(region.file_offset + into, size, field)  # type: ignore[no-any-return]
