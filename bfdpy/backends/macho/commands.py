"""Load commands. They are values: an edit makes a new one."""

from collections.abc import Iterable, Sequence
from typing import Any

from bfdpy.backends.macho import constants
from bfdpy.backends.macho.schemas import Schemas
from bfdpy.codec import strings
from bfdpy.codec.arrays import align_up
from bfdpy.codec.schema import Record, Schema, check_field, layout, pack
from bfdpy.codec.source import Source
from bfdpy.errors import FormatError

_NAMES = {value: name for name, value in vars(constants).items() if name.startswith("LC_")}
_STRING_FIELDS = ("name", "path", "umbrella", "sub_umbrella", "client", "sub_library", "triple")


class LoadCommand:
    """Its fields are read-only attributes, under the names of <mach-o/loader.h>."""

    __slots__ = ("_record", "cmd", "cmdsize", "position", "schemas", "source")

    def __init__(self, schemas: Schemas, source: Source, position: int, cmd: int, size: int):
        self.schemas, self.source, self.position = schemas, source, position
        self.cmd, self.cmdsize = cmd, size
        self._record: Record | None = None

    @property
    def type(self) -> str:
        """As "LC_RPATH"."""
        return _NAMES.get(self.cmd) or f"unknown-{self.cmd:#x}"

    @property
    def schema(self) -> Schema:
        return self.schemas.commands.get(self.cmd, self.schemas.load_command)

    @property
    def fixed_size(self) -> int:
        return layout(self.schema).size

    @property
    def record(self) -> Record:
        if self._record is None:
            schema = self.schema
            if self.cmdsize < layout(schema).size:
                raise self.error(f"is too small for {self.type}", "cmdsize", self.cmdsize)
            self._record = self.source.record(schema, self.position, self.type)
        return self._record

    def __getattr__(self, field: str) -> Any:
        return getattr(self.record, field)

    @property
    def data(self) -> bytes:
        """The whole command, as it was read or made."""
        return self.source.read(self.position, self.cmdsize, "cmdsize")

    @property
    def tail(self) -> bytes:
        """What follows the fixed fields."""
        return self.data[self.fixed_size :]

    @property
    def string(self) -> str | None:
        """The name or path, for the commands that have one."""
        start = self._string_offset()
        return None if start is None else strings.decode_padded(self.data[start:])

    def with_string(self, text: str) -> "LoadCommand":
        kept = self.data[self.fixed_size : self._string_offset()]
        return self.replace(kept + strings.encode(text) + b"\0")

    def replace(self, tail: bytes | None = None, /, **fields: Any) -> "LoadCommand":
        """A copy with other values in some fields, or with another tail."""
        for field, value in fields.items():
            check_field(layout(self.schema).dtype, field, value)
        if tail is None:
            tail = self.tail
        else:
            size = align_up(self.fixed_size + len(tail), self.schemas.pointer_size)
            tail = tail.ljust(size - self.fixed_size, b"\0")
        data = self.record.encode(**fields | {"cmdsize": self.fixed_size + len(tail)}) + tail
        return parse_commands(self.schemas, Source(data), 0, 1)[0]

    def error(self, problem: str, field: str, value: object) -> FormatError:
        return self.source.error(problem, self.position, field, value)

    def _string_offset(self) -> int | None:
        fields = vars(self.record)
        for field in _STRING_FIELDS:
            if field in fields:
                if not self.fixed_size <= fields[field] < self.cmdsize:
                    raise self.error(f"points outside {self.type}", field, fields[field])
                return int(fields[field])
        return None

    def __bytes__(self) -> bytes:
        return self.data if self.cmdsize < self.fixed_size else bytes(self.record) + self.tail

    def __repr__(self) -> str:
        return f"<{self.type} {self.record!r}>"


def parse_commands(schemas: Schemas, source: Source, at: int, count: int) -> list[LoadCommand]:
    """`source` ends where the commands do."""
    head = layout(schemas.load_command)
    data, unpack = source.view(0, source.size, "sizeofcmds"), head.struct.unpack_from
    commands = []
    for _ in range(count):
        if at + head.size > source.size:
            raise source.error("is more than sizeofcmds holds", at, "ncmds", count)
        cmd, size = unpack(data, at)
        if not head.size <= size <= source.size - at:
            raise source.error("does not fit the load commands", at, "cmdsize", size)
        commands.append(LoadCommand(schemas, source, at, cmd, size))
        at += size
    return commands


def new_command(
    schemas: Schemas, cmd: int, string: str | None = None, tail: bytes = b"", **fields: Any
) -> LoadCommand:
    """A command whose other fields are zero."""
    schema = schemas.commands.get(cmd, schemas.load_command)
    shape = layout(schema)
    if string is not None:
        fields |= {field: shape.size for field in _STRING_FIELDS if field in shape.names}
        tail = strings.encode(string) + b"\0"
    for field in fields.keys() - set(shape.names):
        check_field(shape.dtype, field, None)
    size = align_up(shape.size + len(tail), schemas.pointer_size)
    data = pack(schema, **fields | {"cmd": cmd, "cmdsize": size}) + tail
    return LoadCommand(schemas, Source(data.ljust(size, b"\0")), 0, cmd, size)


def first(commands: Iterable[LoadCommand], *numbers: int) -> LoadCommand | None:
    for command in commands:
        if command.cmd in numbers:
            return command
    return None


def total_size(commands: Iterable[LoadCommand]) -> int:
    return sum(command.cmdsize for command in commands)


def substituted(
    commands: Sequence[LoadCommand], numbers: Sequence[int], new: Sequence[LoadCommand]
) -> list[LoadCommand]:
    """`new` takes the places of the commands with these numbers. Any more follow the last."""
    result, pending = [], list(reversed(new))
    end = len(commands)
    if commands and commands[-1].cmd == constants.LC_CODE_SIGNATURE:
        end -= 1  # Some tools that remove a signature expect its command to be the last.
    for command in commands:
        if command.cmd not in numbers:
            result.append(command)
        elif pending:
            result.append(pending.pop())
            end = len(result)
    result[end:end] = reversed(pending)
    return result


def encode_commands(header: Record, commands: Sequence[LoadCommand], slack: int = 0) -> bytes:
    """The start of a file. `slack` is what sizeofcmds counts beyond the commands."""
    head = header.encode(ncmds=len(commands), sizeofcmds=total_size(commands) + slack)
    return head + b"".join(map(bytes, commands))
