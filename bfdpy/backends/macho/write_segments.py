"""Segment commands, from the tables of segments and sections."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from bfdpy.backends.macho import constants as c
from bfdpy.backends.macho.commands import LoadCommand, new_command, substituted
from bfdpy.backends.macho.segments import LINKEDIT
from bfdpy.codec.schema import layout, pack
from bfdpy.codec.strings import decode_padded
from bfdpy.model.table import Table

if TYPE_CHECKING:
    from bfdpy.backends.macho.file import MachOFile

Changes = Mapping[int, Mapping[str, Any]]
"""Fields that differ from a table's, by id."""


def row_fields(table: Table, id: int) -> dict[str, Any]:
    return {field: table.values(field)[id] for field in table.fields}


def segment_command(
    file: "MachOFile",
    fields: Mapping[str, Any],
    members: Sequence[int],
    changes: Changes,
    spare: bytes = b"",
) -> LoadCommand:
    sections = file.section_table
    headers = b"".join(
        pack(file.schemas.section, **row_fields(sections, id) | dict(changes.get(id, {})))
        for id in members
    )
    return new_command(file.schemas, tail=headers + spare, **{**fields, "nsects": len(members)})


def with_segments(
    file: "MachOFile", commands: Sequence[LoadCommand], changes: Changes
) -> list[LoadCommand]:
    """The commands, with every segment where the table says it is."""
    cmd, segments = c.SEGMENT_COMMAND[file.arch.bits], _segment_commands(file, changes)
    # Readers want __LINKEDIT before the commands that point into it; Go puts __DWARF after those.
    ends = [at + 1 for at, one in enumerate(commands) if one.cmd == cmd and _is_linkedit(one)]
    if not ends or file.is_object:
        return substituted(commands, [cmd], segments)
    end, count = ends[-1], len(file.segment_table.before_linkedit) + 1
    front = substituted(commands[:end], [cmd], segments[:count])
    return front + substituted(commands[end:], [cmd], segments[count:])


def _is_linkedit(segment: LoadCommand) -> bool:
    return decode_padded(segment.segname) == LINKEDIT


def _segment_commands(file: "MachOFile", changes: Changes) -> list[LoadCommand]:
    segments, sections = file.segment_table, file.section_table
    owners, commands = sections.values("segment"), []
    for id in range(segments.count) if file.is_object else segments.ids:
        members = [section for section in sections.ids if owners[section] == id]
        fields = row_fields(segments, id)
        commands.append(segment_command(file, fields, members, changes, _spare(file, id)))
    return commands


def _spare(file: "MachOFile", id: int) -> bytes:
    """What a command held beyond its sections."""
    if id >= len(file.segment_commands):
        return b""
    command = file.segment_commands[id]
    return command.tail[command.nsects * layout(file.schemas.section).size :]
