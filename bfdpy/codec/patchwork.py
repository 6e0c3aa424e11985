"""A file in the making: new bytes laid over spans that still live in their source."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from bfdpy.codec.arrays import Buffer, align_up
from bfdpy.codec.source import Source

_CHUNK = 1 << 18  # Small enough to stay in the CPU's cache between reading and writing.
_ZEROS = memoryview(bytes(_CHUNK))


class _Piece(NamedTuple):
    source: Source | None
    """None stands for zeros."""
    offset: int
    size: int


class Patchwork:
    """Writing past the end grows it, with zeros in any gap. Spans are read only when asked for."""

    def __init__(self, source: Source | None = None) -> None:
        self.size = 0
        self._starts: list[int] = []
        self._pieces: list[_Piece] = []
        if source is not None:
            self.write(0, source)

    def slice(self, offset: int, size: int) -> "Patchwork":
        part = Patchwork()
        for piece in self._cut(offset, size):
            part._push(piece)
        return part

    def copy(self) -> "Patchwork":
        return self.slice(0, self.size)

    def write(self, offset: int, data: "Buffer | Source | Patchwork") -> None:
        """A read-only view is kept rather than copied, so its bytes must not change."""
        if not isinstance(data, Source | Patchwork):
            data = Source(data if isinstance(data, memoryview) and data.readonly else bytes(data))
        if not data.size:
            return
        pieces = [_Piece(data, 0, data.size)] if isinstance(data, Source) else data._pieces.copy()
        end = offset + data.size
        if end > self.size:
            self.resize(end)
        first, last = self._split(offset), self._split(end)
        starts = []
        for piece in pieces:
            starts.append(offset)
            offset += piece.size
        self._starts[first:last] = starts
        self._pieces[first:last] = pieces

    def append(self, data: "Buffer | Source | Patchwork", alignment: int = 1) -> int:
        """Write at the next aligned offset past the end, and return that offset."""
        offset = align_up(self.size, alignment)
        self.resize(offset)
        self.write(offset, data)
        return offset

    def resize(self, size: int) -> None:
        if size > self.size:
            self._push(_Piece(None, 0, size - self.size))
        elif size < self.size:
            kept = self._split(size)
            del self._starts[kept:], self._pieces[kept:]
            self.size = size

    def read(self, offset: int, size: int) -> bytes:
        return b"".join(_chunks(self._cut(offset, size)))

    def chunks(self) -> Iterator[Buffer]:
        return _chunks(self._pieces)

    def sources(self) -> set[Source]:
        return {piece.source for piece in self._pieces if piece.source}

    def changes(self, original: Source) -> Iterator[tuple[int, int]]:
        """The (offset, size) of each span that is not `original`'s own, in its own place."""
        for start, (source, offset, size) in zip(self._starts, self._pieces, strict=True):
            if (
                source is None
                or source.backing is not original.backing
                or source.start + offset != original.start + start
                or start + size > original.size
            ):
                yield start, size

    def _push(self, piece: _Piece) -> None:
        self._starts.append(self.size)
        self._pieces.append(piece)
        self.size += piece.size

    def _cut(self, offset: int, size: int) -> Iterator[_Piece]:
        assert 0 <= offset <= offset + size <= self.size
        end = offset + size
        for index in range(bisect_right(self._starts, offset) - 1, bisect_left(self._starts, end)):
            if size:
                start, piece = self._starts[index], self._pieces[index]
                low, high = max(start, offset), min(start + piece.size, end)
                yield _Piece(piece.source, piece.offset + low - start, high - low)

    def _split(self, offset: int) -> int:
        """Make a piece start at `offset`, and return its index."""
        if offset == self.size:
            return len(self._pieces)
        index = bisect_right(self._starts, offset) - 1
        before = offset - self._starts[index]
        if not before:
            return index
        source, at, size = self._pieces[index]
        self._pieces[index : index + 1] = [
            _Piece(source, at, before),
            _Piece(source, at + before, size - before),
        ]
        self._starts.insert(index + 1, offset)
        return index + 1


def _chunks(pieces: Iterable[_Piece]) -> Iterator[Buffer]:
    for source, offset, size in pieces:
        for at in range(0, size, _CHUNK):
            part = min(_CHUNK, size - at)
            yield _ZEROS[:part] if source is None else source.view(offset + at, part, "contents")
