"""Segment commands, from the tables of segments and sections."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from bfdpy.backends.macho.commands import LoadCommand, new_command
from bfdpy.codec.schema import layout, pack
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


def segment_commands(file: "MachOFile", changes: Changes) -> list[LoadCommand]:
    """With every segment where the table says it is."""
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
