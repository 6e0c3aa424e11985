"""The one bounded reader. No size or count is used before it is checked against the input."""

import io
import os
import stat
from collections.abc import Callable

import numpy as np

from bfdpy.codec.arrays import Array, Buffer
from bfdpy.codec.file import LargeFile
from bfdpy.codec.limits import limits
from bfdpy.codec.schema import Record, Schema, layout
from bfdpy.errors import FormatError, LimitError, UnsupportedError

SMALL_FILE = 1 << 20


class Source:
    """An unchanging run of bytes: a file, a buffer, or a window into another source.

    Each reading method takes `field`, the spec's name for what gave the offset or size. It goes
    into the error if the read is out of bounds.
    """

    __slots__ = ("backing", "depth", "file_size", "mode", "name", "path", "size", "start")

    def __init__(self, data: bytes | LargeFile, name: str = "<bytes>") -> None:
        self.backing = data
        self.name = name
        self.start = 0
        self.size = len(data) if isinstance(data, bytes) else data.status.st_size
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

    def view(self, offset: int, size: int, field: str) -> Buffer:
        """Like `read`, but without a copy where the bytes are in memory already."""
        self.check(offset, size, field)
        offset += self.start
        if isinstance(self.backing, bytes):
            return memoryview(self.backing)[offset : offset + size]
        return self.backing.read(offset, size)

    def read(self, offset: int, size: int, field: str) -> bytes:
        return bytes(self.view(offset, size, field))

    def record(
        self, schema: Schema, offset: int, field: str, on_edit: Callable[[], None] | None = None
    ) -> Record:
        shape = layout(schema)
        values = shape.struct.unpack(self.view(offset, shape.size, field))
        return Record(shape, dict(zip(shape.names, values, strict=True)), on_edit)

    def rows(self, schema: Schema, offset: int, count: int, field: str) -> Array:
        """A table of records, as a read-only structured array."""
        shape = layout(schema)
        return np.frombuffer(self.view(offset, count * shape.size, field), shape.dtype)

    def window(self, offset: int, size: int, field: str, name: str | None = None) -> "Source":
        """A part of this source. Given a `name`, it is a file of its own inside a container."""
        self.check(offset, size, field)
        part = Source(self.backing, name or self.name)
        part.start, part.size = self.start + offset, size
        part.file_size = self.file_size if name is None else size
        part.depth = self.depth + (name is not None)
        self.check_limit("depth", part.depth, offset, field)
        return part

    def __repr__(self) -> str:
        return f"<Source {self.name!r}: {self.size} bytes>"

    def close(self) -> None:
        if isinstance(self.backing, LargeFile):
            self.backing.close()
