"""Writing an edited image. Only the load commands and __LINKEDIT are encoded anew."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from bfdpy.backends.macho import constants as c
from bfdpy.backends.macho import linkedit, signature
from bfdpy.backends.macho.commands import LoadCommand, encode_commands, first
from bfdpy.backends.macho.header_room import fitted
from bfdpy.backends.macho.segments import LINKEDIT
from bfdpy.backends.macho.write_segments import with_segments
from bfdpy.codec.arrays import align_up
from bfdpy.codec.patchwork import Patchwork
from bfdpy.errors import SignatureError
from bfdpy.model.kinds import NO_ID, FileKind

if TYPE_CHECKING:
    from bfdpy.backends.macho.file import MachOFile

_ALWAYS_REHASHED = 4 << 20  # Hashing this much takes little time, and mends a stale signature.
_INFO_PLIST = "__TEXT,__info_plist"


def check_repacking(file: "MachOFile") -> int:
    """Refuse unless __LINKEDIT can be laid out afresh. Returns its segment's id."""
    segments, id = file.segment_commands, file.segment_table.linkedit
    if id == NO_ID:
        raise file.refusal(f"resize tables without a segment {LINKEDIT}")
    last, others = segments[id], segments[:id] + segments[id + 1 :]
    start, end = last.fileoff, last.fileoff + last.filesize
    file.source.check(start, last.filesize, f"filesize of {LINKEDIT}")
    spans = linkedit.spans(file.opened_commands).values()
    if (
        last.nsects
        or start < file.commands_end
        or file.has_relocations
        or any(one.filesize and one.fileoff + one.filesize > start for one in others)
        or any(one.vmsize and one.vmaddr + one.vmsize > last.vmaddr for one in others)
        or any(one.vmsize for one in segments[id + 1 :])
        or any(offset < start or offset + size > end for offset, size in spans)
    ):
        raise file.refusal(f"resize tables unless they are all in {LINKEDIT}, and it comes last")
    if command := linkedit.command_pointing_into(file.opened_commands, start, end):
        raise file.refusal(f"move tables that the command {command.type} may point to")
    return id


def write_image(file: "MachOFile", discard_certificate: bool) -> Patchwork:
    if not file.edited:
        from bfdpy.backends.macho.write_object import rebuild_in_place

        return rebuild_in_place(file)
    seal = _signature(file, discard_certificate)
    commands, tables = _encode_tables(file)
    out = file.content.copy()
    if _keeps_layout(file, commands, tables, seal):
        for name, data in tables.items():
            out.write(file.table_span(name)[0], data)
    else:
        commands = _repack(file, out, commands, tables, seal)
    head = encode_commands(file.header, commands)
    out.write(0, head.ljust(file.commands_end, b"\0"))
    if seal:
        offset, size = linkedit.span(commands, "signature")
        original = file.source if file.source.size > _ALWAYS_REHASHED else None
        sealed = signature.seal(seal, out.slice(0, offset), _text(file), original)
        out.write(offset, sealed.ljust(size, b"\0"))
    return out


def _encode_tables(file: "MachOFile") -> tuple[list[LoadCommand], dict[str, bytes]]:
    """The commands, and the tables that edits have changed."""
    commands, tables = list(file.commands), {}
    sections = file.section_table
    changes: dict[int, dict[str, int]] = {}
    if file.is_edited("symbol_table") or sections.are_renumbered:
        from bfdpy.backends.macho.write_symbols import encode_symbol_tables

        symbols = encode_symbol_tables(file)
        commands, tables = symbols.with_ranges(commands), symbols.tables
        changes = {id: {"reserved1": start} for id, start in symbols.indirect_starts.items()}
    if any(map(file.is_edited, ("dynamic_symbol_table", "export_table", "segment_table"))):
        from bfdpy.backends.macho.write_linkage import encode_linkage

        tables |= encode_linkage(file)
    return fitted(file, with_segments(file, commands, changes)), tables


def _keeps_layout(
    file: "MachOFile",
    commands: Sequence[LoadCommand],
    tables: dict[str, bytes],
    seal: signature.Signature | None,
) -> bool:
    spans, segments = linkedit.spans(file.opened_commands), file.segment_table
    offset, size = spans.get("signature", (0, 0))
    id = segments.linkedit
    return (
        linkedit.spans(commands) == spans
        and (id == NO_ID or segments.file_offset[id] == file.segment_commands[id].fileoff)
        and all(len(data) == file.table_span(name)[1] for name, data in tables.items())
        and (
            seal is None or signature.sealed_size(seal, offset) <= size <= file.source.size - offset
        )
    )


def _repack(
    file: "MachOFile",
    out: Patchwork,
    commands: list[LoadCommand],
    changed: dict[str, bytes],
    seal: signature.Signature | None,
) -> list[LoadCommand]:
    id, segments = check_repacking(file), file.segment_table
    start, old_size = segments.file_offset[id], segments.file_size[id]
    overlay = out.slice(start + old_size, out.size - start - old_size)
    out.resize(start)
    spans = linkedit.spans(file.opened_commands)
    tables = {name: file.source.window(*span, name) for name, span in spans.items()}
    commands = linkedit.append_tables(out, commands, {**tables, **changed})
    opened = file.segment_commands[id].fileoff
    for data in linkedit.unowned(file.source, list(spans.values()), opened, opened + old_size):
        out.append(data)
    if seal:
        offset = align_up(out.size, signature.ALIGNMENT)
        size = align_up(signature.sealed_size(seal, offset), signature.ALIGNMENT)
        out.resize(offset + size)
        commands = linkedit.repointed(commands, {"signature": (offset, size)})
    size = out.size - start
    out.append(overlay)
    cmd = c.SEGMENT_COMMAND[file.arch.bits]
    places = [index for index, command in enumerate(commands) if command.cmd == cmd]
    at = places[len(segments.before_linkedit)]
    commands[at] = commands[at].replace(filesize=size, vmsize=align_up(size, file.page_size))
    return commands


def _signature(file: "MachOFile", discard_certificate: bool) -> signature.Signature | None:
    """What to seal the file with."""
    if not discard_certificate and file.opened_signature and file.opened_signature.certificate:
        raise SignatureError(
            f"{file.source.name} is signed with a certificate, which the edit would void;"
            " pass discard_certificate=True to sign it ad hoc instead"
        )
    if not first(file.commands, c.LC_CODE_SIGNATURE):
        return None
    wanted = file.signature or signature.adhoc_signature(file.usual_identifier)
    if not signature.is_renewable(wanted):
        wanted = signature.adhoc_signature(wanted.identifier, wanted.blobs)
    sections = file.section_table
    old = [id for id in range(len(sections.records)) if _was_info_plist(file, id)]
    found = [id for id in sections.find(_INFO_PLIST) if sections.segment_name[id] == "__TEXT"]
    new = b"".join(map(sections.data, found[:1]))
    if not file.new_signature and wanted is file.opened_signature:
        return (
            signature.with_info_plist(wanted, sections.opened_data(old[0]), new) if old else wanted
        )
    return signature.with_info_plist(wanted, None, new)


def _was_info_plist(file: "MachOFile", id: int) -> bool:
    names = file.section_table.records[["segname", "sectname"]][id].tolist()
    return b",".join(name.rstrip(b"\0") for name in names) == _INFO_PLIST.encode()


def _text(file: "MachOFile") -> signature.Text:
    sizes = (one.filesize for one in file.segment_commands if one.filesize and not one.fileoff)
    return signature.Text(0, next(sizes, 0), file.kind == FileKind.EXECUTABLE)
