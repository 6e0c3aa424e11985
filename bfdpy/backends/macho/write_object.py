"""Writing an object: afresh if it was edited, and otherwise each record into its own place."""

from typing import TYPE_CHECKING, Any

from bfdpy.backends.macho import constants as c
from bfdpy.backends.macho import hints, linkedit, references
from bfdpy.backends.macho.commands import (
    LoadCommand,
    encode_commands,
    first,
    new_command,
    substituted,
    total_size,
)
from bfdpy.backends.macho.write_relocations import encode_relocations
from bfdpy.backends.macho.write_segments import row_fields, segment_command, with_segments
from bfdpy.backends.macho.write_symbols import SymbolTables, encode_symbol_tables
from bfdpy.codec.arrays import Buffer, align_up
from bfdpy.codec.patchwork import Patchwork
from bfdpy.codec.schema import layout

if TYPE_CHECKING:
    from bfdpy.backends.macho.file import MachOFile

_FILE_ALIGNMENT = 16  # The most that a reader of a mapped object could need.


def write_object(file: "MachOFile") -> Patchwork:
    return _write_afresh(file) if file.edited else rebuild_in_place(file)


def rebuild_in_place(file: "MachOFile") -> Patchwork:
    """An unedited object or image, with each fixed record encoded from the model."""
    out, sections = Patchwork(file.source), file.section_table
    symbols = encode_symbol_tables(file)
    for id, (contents, records) in encode_relocations(file, symbols.indexes).items():
        out.write(sections.file_offset[id], contents)
        out.write(sections.values("reloff")[id], records)
    for name, data in (
        symbols.tables | {"data_in_code": hints.data_in_code(file).tobytes()}
    ).items():
        out.write(file.table_span(name)[0], data)
    commands = with_segments(file, file.commands, {})
    slack = file.commands_end - file.header_size - total_size(commands)
    out.write(0, encode_commands(file.header, commands, slack))
    return out


def _write_afresh(file: "MachOFile") -> Patchwork:
    references.check_renumbering(file)
    symbols, sections = encode_symbol_tables(file), file.section_table
    relocated = encode_relocations(file, symbols.indexes)
    contents: dict[int, Buffer] = {
        id: relocated[id].contents if id in relocated else sections.data(id) for id in sections.ids
    }
    references.move_bare_pointers(file, contents)
    references.renumber_call_graphs(file, contents, symbols.indexes)

    out, commands = Patchwork(), _commands(file, symbols)
    cmd = c.SEGMENT_COMMAND[file.arch.bits]
    fields = row_fields(file.segment_table, 0) if file.segment_commands else {"cmd": cmd}
    commands = substituted(commands, [cmd], [segment_command(file, fields, sections.ids, {})])
    out.resize(start := file.header_size + total_size(commands))
    changes = _place_sections(file, out, contents)
    fields |= {"fileoff": start, "filesize": out.size - start, **_extent(file, out.size - start)}
    record_size = layout(file.schemas.relocation).size
    for id in sections.ids:
        records = relocated[id].records if id in relocated else b""
        offset = out.append(records, file.schemas.pointer_size)
        changes[id] |= {"reloff": offset if records else 0, "nreloc": len(records) // record_size}
    for id, index in symbols.indirect_starts.items():
        changes[id]["reserved1"] = index
    commands = linkedit.append_tables(out, commands, _tables(file, symbols))
    commands = substituted(commands, [cmd], [segment_command(file, fields, sections.ids, changes)])
    out.write(0, encode_commands(file.header, commands))
    for data in _unowned(file):
        out.append(data)
    return out


def _commands(file: "MachOFile", symbols: SymbolTables) -> list[LoadCommand]:
    commands = list(file.commands)
    if len(file.symbol_table) and not first(commands, c.LC_SYMTAB):
        commands += [new_command(file.schemas, cmd) for cmd in (c.LC_SYMTAB, c.LC_DYSYMTAB)]
    return symbols.with_ranges(commands)


def _place_sections(
    file: "MachOFile", out: Patchwork, contents: dict[int, Buffer]
) -> dict[int, dict[str, Any]]:
    sections, start = file.section_table, out.size
    changes: dict[int, dict[str, Any]] = {}
    for id in sorted(sections.ids, key=sections.address.__getitem__):
        changes[id] = {"offset": 0}
        if not sections.is_zero_fill(id):
            alignment = min(sections.alignment[id], _FILE_ALIGNMENT)
            out.resize(start + align_up(out.size - start, alignment))
            changes[id]["offset"] = out.append(contents[id])
    return changes


def _extent(file: "MachOFile", stored: int) -> dict[str, int]:
    sections = file.section_table
    ends = (sections.address[id] + sections.size[id] for id in sections.ids)
    return {"vmaddr": 0, "vmsize": max([stored, *ends])}


def _tables(file: "MachOFile", symbols: SymbolTables) -> dict[str, linkedit.Blob]:
    tables: dict[str, linkedit.Blob] = {
        name: file.source.window(*span, name)
        for name, span in linkedit.spans(file.opened_commands).items()
    }
    size = file.schemas.pointer_size
    tables["data_in_code"] = hints.data_in_code(file).tobytes()
    tables["optimization_hints"] = hints.encode_hints(hints.optimization_hints(file), size)
    return tables | symbols.tables


def _unowned(file: "MachOFile") -> list[bytes]:
    """Bytes that nothing points to. Those between sections are only an assembler's padding."""
    owned = [(0, file.commands_end), *linkedit.spans(file.opened_commands).values()]
    owned += [(segment.fileoff, segment.filesize) for segment in file.segment_commands]
    headers = file.section_table.records[["offset", "size", "reloff", "nreloc"]].tolist()
    for offset, size, reloff, count in headers:
        owned += [
            (offset, size * bool(offset)),
            (reloff, count * layout(file.schemas.relocation).size),
        ]
    return list(linkedit.unowned(file.source, owned, 0, file.source.size))
