"""An image's load commands must end before its first section, which never moves."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from bfdpy.backends.macho import constants as c
from bfdpy.backends.macho.commands import LoadCommand, total_size
from bfdpy.codec.arrays import align_up
from bfdpy.errors import LayoutError

if TYPE_CHECKING:
    from bfdpy.backends.macho.file import MachOFile

_PADDING_SEARCHED = 1 << 16


def header_end(file: "MachOFile") -> int:
    """The offset of the first byte that the load commands may not take."""
    sections = file.section_table.records[["offset", "size"]].tolist()
    starts = [offset for offset, size in sections if offset and size]
    limit = min([*starts, file.source.size])
    segment_end = None
    for command in file.opened_commands:
        if command.cmd == c.SEGMENT_COMMAND[file.arch.bits] and command.filesize:
            if not command.fileoff:
                segment_end = command.filesize
            limit = min(limit, command.fileoff or command.filesize)
        elif command.cmd in (c.LC_ENCRYPTION_INFO, c.LC_ENCRYPTION_INFO_64) and command.cryptid:
            limit = min(limit, command.cryptoff)
    size = max(limit - file.commands_end, 0)
    if segment_end is None or min(starts, default=segment_end) >= segment_end:
        # No section says where the padding ends, as in a packed program.
        rest = file.source.read(file.commands_end, min(size, _PADDING_SEARCHED), "header padding")
        size = len(rest) - len(rest.lstrip(b"\0"))
    return file.commands_end + size


def _without_slack(command: LoadCommand) -> LoadCommand | None:
    is_plain = command.cmd in (*c.LIBRARY_COMMANDS, c.LC_ID_DYLIB, c.LC_RPATH, c.LC_LOAD_DYLINKER)
    return command.with_string(command.string or "") if is_plain else command


def _unless_empty(command: LoadCommand) -> LoadCommand | None:
    is_optional = command.cmd in (c.LC_DATA_IN_CODE, c.LC_FUNCTION_STARTS)
    is_empty = (is_optional and not command.datasize) or (
        command.cmd == c.LC_SOURCE_VERSION and not command.version
    )
    return None if is_empty else command


def _without_provenance(command: LoadCommand) -> LoadCommand | None:
    if command.cmd == c.LC_BUILD_VERSION:
        return command.replace(b"", ntools=0)
    return None if command.cmd == c.LC_SOURCE_VERSION else command


# What no loader, linker or debugger acts on, the least missed first.
_SAVINGS: tuple[Callable[[LoadCommand], LoadCommand | None], ...] = (
    _without_slack,
    _unless_empty,
    _without_provenance,
)


def fitted(file: "MachOFile", commands: Sequence[LoadCommand], extra: int = 0) -> list[LoadCommand]:
    """The commands, given up as little as makes them and `extra` more bytes fit."""
    result: list[LoadCommand | None] = list(commands)
    room = header_end(file) - file.header_size
    missing = total_size(commands) + extra - room
    for saving in _SAVINGS:
        for index, command in enumerate(result):
            if missing > 0 and command is not None:
                result[index] = smaller = saving(command)
                missing -= command.cmdsize - (smaller.cmdsize if smaller else 0)
    if missing > 0:
        padding = align_up(room + missing - total_size(file.opened_commands) + 0x100, 0x100)
        raise LayoutError(
            f"{file.source.name}: the load commands need {missing} more bytes than there are before"
            f" the first section; link it with -Wl,-headerpad,{padding:#x}"
            " or -Wl,-headerpad_max_install_names"
        )
    return [command for command in result if command is not None]
