"""The one bounded reader. No size or count is used before it is checked against the input."""

import io
import os
import stat
from collections.abc import Callable, Iterable

import numpy as np

from bfdpy.codec.arrays import Array, Buffer, joined
from bfdpy.codec.blocks import zeros
from bfdpy.codec.file import LargeFile
from bfdpy.codec.limits import limits
from bfdpy.codec.schema import Record, Schema, layout
from bfdpy.errors import FormatError, LimitError, UnsupportedError

SMALL_FILE = 1 << 20
_HUGE = 1 << 22  # numpy gives such a table huge pages, which cost less to fill.
_STEP = 1 << 18


class Source:
    """An unchanging run of bytes: a file, a buffer, or a window into another source.

    Each reading method takes `field`, the spec's name for what gave the offset or size. It goes
    into the error if the read is out of bounds.
    """

    __slots__ = ("backing", "depth", "file_size", "mode", "name", "path", "size", "start")

    def __init__(self, data: Buffer | LargeFile, name: str = "<bytes>") -> None:
        """A buffer is not copied, so its bytes must not change."""
        self.backing = memoryview(data).toreadonly() if isinstance(data, bytearray) else data
        self.name = name
        self.start = 0
        self.size = data.status.st_size if isinstance(data, LargeFile) else len(data)
        self.file_size = self.size
        """That of the file or member which this is a part of. Limits grow with it."""
        self.path: str | None = None
        """Where the file is, unless this is a buffer or a part of a file."""
        self.mode: int | None = None
        """The file's permissions."""
        self.depth = 0
        """How many containers enclose it."""

    @classmethod
    def from_path(cls, path: str) -> "Source":
        stream = io.FileIO(path)
        status = os.fstat(stream.fileno())
        if status.st_size > SMALL_FILE:
            source = cls(LargeFile(path, stream, status), path)
        else:
            with stream:
                if stat.S_ISCHR(status.st_mode):  # /dev/zero would never end.
                    raise UnsupportedError(f"{path} is a device, not a file")
                source = cls(stream.readall(), path)
        source.path = path
        source.mode = stat.S_IMODE(status.st_mode)
        return source

    def error(self, problem: str, offset: int, field: str, value: object = None) -> FormatError:
        return FormatError(problem, self.name, offset, field, value)

    def check(self, offset: int, size: int, field: str) -> None:
        if offset < 0 or size < 0 or offset + size > self.size:
            problem = f"{size:#x} bytes from here do not lie within the {self.size:#x} there are"
            raise self.error(problem, offset, field, size if 0 <= offset <= self.size else offset)

    def allowance(self, limit: str) -> int:
        return limits.allowance(limit, self.file_size)

    def check_limit(
        self, limit: str, amount: int, offset: int, field: str, other_bytes: int = 0
    ) -> None:
        """Refuse an `amount` above what `limits.<limit>` allows this file and any other inputs."""
        if amount > (most := limits.allowance(limit, self.file_size + other_bytes)):
            problem = f"more than the {most} that bfdpy.limits.{limit} allows"
            raise LimitError(problem, self.name, offset, field, amount)

    def _locate(self, offset: int, size: int, field: str) -> tuple[Buffer, int]:
        """Bytes that hold the span, and where in them it starts."""
        self.check(offset, size, field)
        if isinstance(self.backing, LargeFile):
            return self.backing.read(self.start + offset, size), 0
        return self.backing, self.start + offset

    def view(self, offset: int, size: int, field: str) -> Buffer:
        """Like `read`, but without a copy where the bytes are in memory already."""
        data, at = self._locate(offset, size, field)
        return memoryview(data)[at : at + size]

    def read(self, offset: int, size: int, field: str) -> bytes:
        data, at = self._locate(offset, size, field)
        return bytes(data[at : at + size])

    def read_into(self, out: memoryview, offset: int, field: str) -> None:
        """Fill a buffer, without holding a second copy of it all."""
        self.check(offset, len(out), field)
        for at in range(0, len(out), _STEP):
            out[at : at + _STEP] = self.view(offset + at, min(_STEP, len(out) - at), field)

    def record(
        self, schema: Schema, offset: int, field: str, on_edit: Callable[[], None] | None = None
    ) -> Record:
        shape = layout(schema)
        data, at = self._locate(offset, shape.size, field)
        fields = dict(zip(shape.names, shape.struct.unpack_from(data, at)))  # noqa: B905
        return Record(shape, fields, on_edit)

    def rows(self, schema: Schema, offset: int, count: int, field: str) -> Array:
        """A table of records, as a read-only structured array."""
        shape = layout(schema)
        size = count * shape.size
        if size > _HUGE and isinstance(self.backing, LargeFile):
            self.check(offset, size, field)
            self.read_into(whole := zeros(size), offset, field)
            return np.frombuffer(whole.toreadonly(), shape.dtype)
        data, at = self._locate(offset, size, field)
        return np.frombuffer(data, shape.dtype, count, at)

    def joined_rows(self, schema: Schema, tables: Iterable[tuple[int, int]], field: str) -> Array:
        """Several tables, each given as an offset and a count, end to end."""
        shape, end = layout(schema), None
        runs: list[list[int]] = []
        for offset, count in tables:
            if offset == end:  # They mostly adjoin, which saves a copy.
                runs[-1][1] += count
            elif count:
                runs.append([offset, count])
            else:
                continue
            end = offset + count * shape.size
        parts = [self.rows(schema, offset, count, field) for offset, count in runs]
        return joined(parts) if parts else np.frombuffer(b"", shape.dtype)

    def window(self, offset: int, size: int, field: str, name: str | None = None) -> "Source":
        """A part of this source. Given a `name`, it is a file of its own inside a container."""
        self.check(offset, size, field)
        part = Source(self.backing, name or self.name)
        part.start, part.size = self.start + offset, size
        part.file_size = self.file_size if name is None else size
        part.depth = self.depth
        if name is not None:
            part.depth += 1
            self.check_limit("depth", part.depth, offset, field)
        return part

    def __repr__(self) -> str:
        return f"<Source {self.name!r}: {self.size} bytes>"

    def close(self) -> None:
        if isinstance(self.backing, LargeFile):
            self.backing.close()
