"""Reading an image by RVA, as the loader would map it."""

import weakref
from bisect import bisect_right
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bfdpy.backends.pe.names import read_through_nul, split_names
from bfdpy.codec.arrays import Array, align_up, groups, words
from bfdpy.codec.schema import Schema, layout
from bfdpy.codec.source import Source
from bfdpy.codec.strings import decode
from bfdpy.errors import FormatError

if TYPE_CHECKING:
    from bfdpy.backends.pe.headers import ImageHeaders

_USUAL_ROWS = 128


class Span(NamedTuple):
    start: int
    end: int
    offset: int
    stored: int
    """How many of its bytes the file holds. The rest are zero."""


class Memory:
    """Each method takes `field`, the name of whatever gave the RVA, for its errors."""

    def __init__(self, file: "ImageHeaders") -> None:
        self._file: Any = weakref.proxy(file)
        table, headers = file.section_table, file.headers_size
        starts, sizes, offsets, stored = table.rva, table.size, table.file_offset, table.file_size
        spans = [Span(0, headers, 0, headers)]
        for id in table.ids:
            if size := align_up(sizes[id], file.section_alignment):
                spans.append(
                    Span(starts[id], starts[id] + size, offsets[id], min(stored[id], size))
                )
        self._spans = sorted(spans)
        self._starts = [span.start for span in self._spans]

    def span_at(self, rva: int, field: str) -> Span:
        span = self._spans[bisect_right(self._starts, rva) - 1]
        if not 0 <= rva < span.end:
            raise self.error("is an address in no section", rva, field)
        return span

    def error(self, problem: str, rva: int, field: str) -> FormatError:
        span = self._spans[bisect_right(self._starts, rva) - 1]
        is_stored = 0 <= rva - span.start < span.stored
        offset = span.offset + rva - span.start if is_stored else self._file.section_headers_offset
        return FormatError(problem, self._file.source.name, offset, field, rva)

    def offset_of(self, rva: int, size: int, field: str) -> int:
        """For bytes that are to be overwritten, which the file therefore has to hold."""
        span = self.span_at(rva, field)
        offset = span.offset + rva - span.start
        if rva + size > span.start + span.stored or offset + size > self._file.content.size:
            raise self.error("has no bytes in the file", rva, field)
        return offset

    def read(self, rva: int, size: int, field: str) -> bytes:
        if not size:
            return b""
        span = self.span_at(rva, field)
        if rva + size > span.end:
            raise self.error(f"starts {size:#x} bytes that run past their section", rva, field)
        into = rva - span.start
        stored = max(min(size, span.stored - into), 0)
        if size - stored > self._file.source.size:
            raise self.error(f"starts {size:#x} bytes that the file does not hold", rva, field)
        data: bytes = self._file.read_span(span.offset + into, stored, field) if stored else b""
        return data.ljust(size, b"\0")

    def _locate(self, rva: int, size: int, field: str) -> tuple[Source, int]:
        """Where to read the same bytes: the file itself, if it still holds them all."""
        if size and not self._file.edited:
            start, _, offset, stored = self.span_at(rva, field)
            if rva + size <= start + stored:
                return self._file.source, offset + rva - start
        return Source(self.read(rva, size, field)), 0

    def part(self, rva: int, size: int, field: str) -> Source:
        source, offset = self._locate(rva, size, field)
        return source.window(offset, size, field)

    def rows(self, schema: Schema, rva: int, count: int, field: str) -> Array:
        source, offset = self._locate(rva, count * layout(schema).size, field)
        return source.rows(schema, offset, count, field)

    def rows_until_zero(self, schema: Schema, key: str, rva: int, field: str) -> Array:
        """A table that ends before the first row whose `key` is 0."""
        span, shape = self.span_at(rva, field), layout(schema)
        size = shape.size
        stored = max(span.start + span.stored - rva, 0)
        room = min((span.end - rva) // size, stored // size + 2)  # The first row of zeros ends it.
        count = min(stored // size, _USUAL_ROWS) or 1
        while room:
            ahead = min(count, room) * size
            source, offset = self._locate(rva, ahead, field)
            keys = np.frombuffer(source.read(offset, ahead, field), shape.dtype)[key]
            if not keys.item(end := int(keys.argmin())):
                return source.rows(schema, offset, end, field)
            if count >= room:
                break
            count *= 8
        raise self.error("starts a table that has no end", rva, field)

    def string(self, rva: int, field: str) -> str:
        return decode(self._through_nul(rva, rva, field).partition(b"\0")[0])

    def strings(self, rvas: Array, field: str) -> list[str]:
        parts, total = [], 0
        for rows, first, last in self.by_section(rvas, field):
            data = self._through_nul(first, last, field)
            names = split_names(data, rvas[rows] - first, self._file.source.name, field)
            if len(names) == len(rvas):
                return names
            parts.append((rows, names))
            total += sum(map(len, names))  # Sections can be views of the same bytes.
            self._file.source.check_limit("name_bytes", total, 0, field)
        found = np.empty(len(rvas), object)
        for rows, names in parts:
            found[rows] = names
        return found.tolist()

    def numbers(self, rvas: Array, size: int, field: str) -> Array:
        found = np.zeros(len(rvas), np.uint64)
        for rows, first, last in self.by_section(rvas, field):
            data = self.read(first, last + size - first, field)
            found[rows] = words(data, size, "little")[rvas[rows] - first]
        return found

    def by_section(self, rvas: Array, field: str) -> Iterator[tuple[Array | slice, int, int]]:
        """The positions of the RVAs in each section, and the lowest and highest of them."""
        if not len(rvas):
            return
        first, last = rvas.item(rvas.argmin()), rvas.item(rvas.argmax())
        if self.span_at(first, field) is self.span_at(last, field):
            yield slice(None), first, last
            return
        for _, rows in groups(np.searchsorted(self._starts, rvas, "right")):
            first, last = int(rvas[rows].min()), int(rvas[rows].max())
            self.span_at(last, field)
            yield rows, first, last

    def _through_nul(self, first: int, last: int, field: str) -> bytes:
        end = self.span_at(first, field).end
        return read_through_nul(lambda rva, size: self.read(rva, size, field), first, last, end)
