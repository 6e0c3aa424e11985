"""A file on disk that is read span by span.

It is not mapped: a mapped file that shrinks kills the process, and Windows cannot replace one.
"""

import io
import os
import threading
import weakref
from operator import attrgetter

from bfdpy.errors import SourceChangedError

_MOST_DESCRIPTORS = 128
_BLOCK = 1 << 13
_LARGEST_READ = 1 << 30  # Systems cap one read at about 2 GiB.
_holding: "weakref.WeakSet[LargeFile]" = weakref.WeakSet()
_identity = attrgetter("st_dev", "st_ino", "st_size", "st_mtime_ns")


class LargeFile:
    """Keeps its descriptor, so that the file may be renamed or replaced meanwhile.

    Once many are open, further ones open their path for each read instead.
    """

    def __init__(self, path: str, stream: io.FileIO, status: os.stat_result) -> None:
        self.path = os.path.abspath(path)
        self.status, self._identity = status, _identity(status)
        self._block = (0, b"")
        self._lock = threading.Lock()
        self._stream: io.RawIOBase | io.BytesIO | None = stream
        if len(_holding) < _MOST_DESCRIPTORS:
            _holding.add(self)
        else:
            stream.close()
            self._stream = None

    def read(self, offset: int, size: int) -> bytes:
        start, block = self._block
        if not start <= offset <= offset + size <= start + len(block):
            if size > _BLOCK // 2:
                return self._fetch(offset, size)
            # Small reads cluster: a header and its tables, or the members of an archive.
            start = offset - offset % (_BLOCK // 8)
            block = self._fetch(start, min(_BLOCK, self.status.st_size - start))
            self._block = start, block
        return block[offset - start : offset - start + size]

    def _fetch(self, offset: int, size: int) -> bytes:
        with self._lock:
            if isinstance(self._stream, io.BytesIO):
                return bytes(self._stream.getbuffer()[offset : offset + size])
            if self._stream is not None:
                return self._read(self._stream, offset, size)
        try:
            with io.FileIO(self.path) as stream:
                return self._read(stream, offset, size)
        except FileNotFoundError:
            raise SourceChangedError(f"{self.path} was removed after it was opened") from None

    def _read(self, stream: io.RawIOBase, offset: int, size: int) -> bytes:
        if stream.closed:
            raise SourceChangedError(f"{self.path} has been closed")
        data = _read_at(stream, offset, min(size, _LARGEST_READ))
        for at in range(_LARGEST_READ, size, _LARGEST_READ):
            data += _read_at(stream, offset + at, min(size - at, _LARGEST_READ))
        if len(data) != size or _identity(os.fstat(stream.fileno())) != self._identity:
            raise SourceChangedError(f"{self.path} has changed since it was opened")
        return data

    def outlive(self, replaced: os.stat_result) -> None:
        """Stay readable after the file `replaced` is gone, if it is this one."""
        if not os.path.samestat(replaced, self.status):
            return
        if self._stream is None or os.name == "nt":  # Windows does not replace an open file.
            data = self.read(0, self.status.st_size)
            with self._lock:
                self.close()
                self._stream = io.BytesIO(data)

    def close(self) -> None:
        if isinstance(self._stream, io.RawIOBase):
            self._stream.close()
        self._block = (0, b"")
        _holding.discard(self)

    def __del__(self) -> None:
        if self._stream is not None:
            self._stream.close()


def _read_at(stream: io.RawIOBase, offset: int, size: int) -> bytes:
    # Forked processes share the position of a descriptor, so avoid it wherever fork exists.
    if hasattr(os, "pread"):
        return os.pread(stream.fileno(), size, offset)
    stream.seek(offset)
    return stream.read(size) or b""
