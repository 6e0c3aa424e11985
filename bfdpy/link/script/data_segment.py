"""DATA_SEGMENT_ALIGN and its two companions, whose values depend on a trial layout."""

from collections.abc import Sequence
from dataclasses import dataclass

from bfdpy.link.layout import OutputSection
from bfdpy.link.script.values import align


@dataclass
class DataSegment:
    start: int = 0
    end: int = 0
    relro_end: int = 0
    """Where the part that becomes read-only ends, or 0."""
    _chosen_start: int | None = None
    _dot: int = 0
    _page: int = 1
    _common_page: int = 1
    _has_relro: bool = False
    _relro_overhang: int = 0

    def begin(self, dot: int, page: int, common_page: int, has_relro: bool) -> int:
        self._dot, self._has_relro = dot, has_relro
        self._page, self._common_page = page or 1, common_page or 1
        trial = align(dot, self._page) + (0 if has_relro else dot % self._page)
        self.start = trial if self._chosen_start is None else self._chosen_start
        return self.start

    def end_relro(self, overhang: int, address: int) -> int:
        """`overhang` bytes of what follows become read-only too."""
        if not self._has_relro:
            return address
        self._relro_overhang = overhang
        self.relro_end = address + overhang
        if self._chosen_start is not None:
            self.relro_end = align(self.relro_end, self._page)
        return self.relro_end - overhang

    def improve(self, outputs: Sequence[OutputSection]) -> bool:
        """Choose a better start than the trial's, if there is one."""
        if self.end and self.relro_end:
            self._chosen_start = self._start_ending_relro_on_a_page(outputs)
        elif self.end and self._can_save_a_page():
            within = align(self._dot, self._common_page) % self._page
            self._chosen_start = align(self._dot, self._page) + within
        return self._chosen_start is not None

    def _start_ending_relro_on_a_page(self, outputs: Sequence[OutputSection]) -> int:
        limit = align(self.relro_end, self._page) - self._relro_overhang
        for output in reversed(outputs):
            is_inside = self.start <= output.address < self.relro_end - self._relro_overhang
            if is_inside and output.is_loaded and output.size:
                limit -= output.size * output.takes_memory
                limit -= limit % output.alignment
        return max(limit, self.start)

    def _can_save_a_page(self) -> bool:
        page = self._common_page
        head, tail = -self.start % page, self.end % page
        spans_pages = self.start // page != self.end // page
        return bool(head and tail and spans_pages and head + tail <= page)
