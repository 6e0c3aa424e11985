"""What the loader maps: the headers, and then each section. A segment's id is its section's + 1."""

from typing import TYPE_CHECKING, Any

from bfdpy.backends.pe import constants as c
from bfdpy.model.kinds import permissions
from bfdpy.model.tables import SegmentTable

if TYPE_CHECKING:
    from bfdpy.backends.pe.headers import ImageHeaders


def _columns(file: "ImageHeaders") -> dict[str, list[Any]]:
    sections, headers = file.section_table, file.headers_size
    access = [
        permissions(bits & c.SCN_MEM_READ, bits & c.SCN_MEM_WRITE, bits & c.SCN_MEM_EXECUTE)
        for bits in sections.values("Characteristics")
    ]
    return {
        "name": ["", *sections.name],
        "address": [file.image_base, *sections.address],
        "size": [headers, *sections.size],
        "permissions": ["r--", *access],
        "alignment": [max(file.section_alignment, 1), *sections.alignment],
        "file_offset": [0, *sections.file_offset],
        "file_size": [headers, *map(min, sections.file_size, sections.size)],
    }


class ImageSegments(SegmentTable):
    def __init__(self, file: "ImageHeaders") -> None:
        super().__init__(
            file, file.section_table.count + 1, records=None, listed=None, **_columns(file)
        )
        if file.section_table.edited:
            self._follow_order()

    def follow_sections(self) -> None:
        columns = _columns(self.file)
        for id, cells in enumerate(zip(*columns.values(), strict=True)):
            row = dict(zip(columns, cells, strict=True))
            if id < self.count:
                self.put(id, **row)
            else:
                self.append(**row)
        self._follow_order()

    def _follow_order(self) -> None:
        self.arrange([0, *(id + 1 for id in self.file.section_table.ids)])
