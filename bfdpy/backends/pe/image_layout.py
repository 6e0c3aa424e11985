"""Where an image's parts go in the file. Addresses are fixed, but file offsets may shift."""

from typing import TYPE_CHECKING, NamedTuple

from bfdpy.backends.pe.constants import Directory
from bfdpy.codec.arrays import align_up
from bfdpy.codec.patchwork import Patchwork
from bfdpy.errors import LayoutError, UnsupportedError

if TYPE_CHECKING:
    from bfdpy.backends.pe.image import ImageFile

_LARGEST_FILE_ALIGNMENT = 1 << 16
_BUNDLE_MARK = bytes.fromhex("8b1202b96a612038727b930214d7a03213f5b9e6efae3318ee3b2dce24b36aae")
"""In the host of a single-file .NET application, after the file offset of its bundle."""


def check_layout(file: "ImageFile") -> None:
    """Refuse an image whose parts cannot be shifted."""
    sections, source = file.section_table, file.source
    alignments = {"FileAlignment": file.file_alignment, "SectionAlignment": file.section_alignment}
    for field, value in alignments.items():
        if value.bit_count() != 1 or file.file_alignment > _LARGEST_FILE_ALIGNMENT:
            raise source.error("is no usable alignment", file.signature_offset, field, value)
    source.check(0, file.sections_end, "SizeOfRawData")
    if file.symbol_records.count and sections.records["NumberOfLinenumbers"].any():
        raise file.refusal("move COFF line numbers")
    start, end = file.overlay_span()
    if start < end and _holds_bundle(file):
        raise UnsupportedError("cannot move a single-file .NET bundle, which holds file offsets")


def _holds_bundle(file: "ImageFile") -> bool:
    sections = file.section_table
    for id in sections.find(".data"):
        before, mark, _ = sections.data(id).partition(_BUNDLE_MARK)
        if mark and any(before[-8:]):
            return True
    return False


def first_section_offset(file: "ImageFile") -> int:
    records = file.section_records
    offsets = records["PointerToRawData"][records["SizeOfRawData"] > 0]
    return int(min(offsets[offsets > 0], default=file.headers_size))


def bound_imports_span(file: "ImageFile") -> tuple[int, int]:
    """They follow the section headers, and only save the loader time."""
    start, size = file.directory(Directory.BOUND_IMPORT)
    is_inside = start + size <= min(file.headers_size, file.source.size)
    return (start, start + size) if is_inside else (0, 0)


def headers_size_for(file: "ImageFile", count: int) -> int:
    """SizeOfHeaders with `count` section headers."""
    sections = file.section_table
    old_end, end = sections.headers_end(len(sections.records)), sections.headers_end(count)
    if end <= old_end:
        return int(file.optional_header.SizeOfHeaders)
    size = max(file.headers_size, align_up(end, file.file_alignment))
    limit = int(min(sections.records["VirtualAddress"], default=size))
    if size > limit or old_end > first_section_offset(file):
        raise LayoutError(
            f"the headers are {max(end - limit, 1)} bytes short of room for {count} sections"
        )
    taken = bytearray(file.read_span(0, min(end, first_section_offset(file)), "headers"))
    start, stop = bound_imports_span(file)
    taken[start:stop] = bytes(len(taken[start:stop]))
    if any(taken[old_end:]):
        raise LayoutError("unknown data follows the section headers, where another has to go")
    return size


class Splice(NamedTuple):
    """Replaces `size` bytes of the file as opened."""

    offset: int
    size: int
    data: Patchwork
    alignment: int = 1


class Spliced:
    """A file with splices made. Those at one offset keep their order."""

    def __init__(
        self, file: "ImageFile", content: Patchwork, splices: dict[object, Splice]
    ) -> None:
        self.out = Patchwork()
        self.starts: dict[object, int] = {}
        """Where each splice's data went."""
        self._kept: list[tuple[int, int, int]] = []
        done = 0
        ordered = sorted(splices.items(), key=lambda pair: (pair[1].offset, pair[1].size > 0))
        for key, (offset, size, data, alignment) in ordered:
            if offset < done:
                raise LayoutError("cannot rearrange an image whose parts overlap in the file")
            self._keep(file, content, done, offset)
            self.starts[key] = self.out.append(data, alignment if data.size else 1)
            done = offset + size
        self._keep(file, content, done, file.source.size)

    def _keep(self, file: "ImageFile", content: Patchwork, start: int, end: int) -> None:
        if start < end:
            if end > content.size:
                raise LayoutError("cannot rearrange an image with a part that lies past its end")
            if start < file.sections_end:  # Sections follow, and stay aligned.
                self.out.resize(
                    self.out.size + (start - self.out.size) % max(file.file_alignment, 1)
                )
            self._kept.append((start, end, self.out.append(content.slice(start, end - start))))

    def moved(self, offset: int, size: int, what: str) -> int:
        if not self.starts:
            return offset
        for start, end, new in self._kept:
            if start <= offset and offset + size <= end:
                return new + offset - start
        raise LayoutError(f"{what} lies in a part of the file that is being replaced")
