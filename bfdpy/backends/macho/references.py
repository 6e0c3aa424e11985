"""Everything that holds a symbol index, a section number or a section's address.

Symbol indexes
    section relocations (write_relocations), the ranges of LC_DYSYMTAB (write_symbols), and here
    the indirect symbol table, an image's external relocations and __LLVM,__cg_profile. The table
    of contents, modules, references and two-level hints of very old images are refused.
Section numbers
    n_sect (write_symbols), section relocations, and here an image's local relocations.
    LC_SEGMENT_SPLIT_INFO is refused (image_sections).
Addresses in an object
    n_value, section-relative addends and scattered records; data in code and linker hints
    (hints); and here the pointers that have no relocation: those of __eh_frame, and local
    non-lazy pointers.
"""

from collections.abc import Iterator, Set
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bfdpy.backends.macho import constants as c
from bfdpy.backends.macho import eh_frame, linkedit
from bfdpy.backends.macho.relocation_decoding import has_number
from bfdpy.backends.macho.relocation_records import Records, decode_records, encode_records
from bfdpy.backends.macho.section_kinds import EH_FRAME
from bfdpy.codec.arrays import Array, Buffer, words
from bfdpy.codec.schema import layout, pack_rows
from bfdpy.codec.source import Source
from bfdpy.errors import LayoutError, UnsupportedError
from bfdpy.model.kinds import NO_ID

if TYPE_CHECKING:
    from bfdpy.backends.macho.file import MachOFile

_OLD_TABLES = ("contents", "modules", "references", "twolevel_hints")
_CALL_GRAPH = "__LLVM,__cg_profile"
_CALL_GRAPH_FIELDS = ("caller", "callee")


def check_renumbering(file: "MachOFile") -> None:
    """Refuse unless the symbol table can be written afresh."""
    if old := [name for name in _OLD_TABLES if file.table_span(name)[1]]:
        raise file.refusal(f"edit symbols beside the obsolete table of {old[0].replace('_', ' ')}")
    if not file.is_object:
        from bfdpy.backends.macho.write_image import check_repacking

        if not file.opened_command(c.LC_SYMTAB):
            raise file.refusal("edit symbols without LC_SYMTAB")
        check_repacking(file)
    elif len(file.segment_commands) > 1 or file.opened_command(c.LC_CODE_SIGNATURE):
        raise file.refusal("lay out several segments or a signature afresh")
    elif command := linkedit.command_pointing_into(
        file.commands, file.commands_end, file.source.size
    ):
        raise file.refusal(f"move data that the command {command.type} may point to")


def check_moving(file: "MachOFile") -> None:
    """Refuse unless an object's sections can be given other addresses."""
    table = file.relocation_table
    for id in table.where("kind", "unknown"):
        if table.type_id[id] not in table.types:
            raise UnsupportedError(
                f"cannot move sections: {table.type[id]} relocations hold their addresses in a"
                " form that bfdpy does not decode"
            )
    if file.opened_command(c.LC_UNIXTHREAD, c.LC_THREAD):
        raise file.refusal("move sections that a thread's registers point to")
    bare_pointers(file)


# Symbol indexes


def _indirect_parts(file: "MachOFile") -> Iterator[tuple[int, Array]]:
    for id, part in file.section_table.indirect_ranges():
        yield id, file.opened_indirect_symbols[part]


def _call_graphs(file: "MachOFile") -> Iterator[tuple[int, Array]]:
    sections = file.section_table
    for id in sections.find(_CALL_GRAPH) if file.is_object else ():
        data = Source(sections.data(id))
        size = layout(file.schemas.call_graph).size
        yield id, data.rows(file.schemas.call_graph, 0, data.size // size, _CALL_GRAPH)


def _dynamic_relocations(file: "MachOFile", table: str) -> Records:
    return decode_records(file, file.table_rows(table, file.schemas.relocation))


def symbol_users(file: "MachOFile") -> list[tuple[int, str, set[int]]]:
    """Each holder of symbol indexes: its section (or NO_ID), what it is, and the symbols."""
    sections = file.section_table
    if "symbol users" not in sections.memo:
        external = _dynamic_relocations(file, "external_relocations")
        users = [(NO_ID, "an external relocation", external.value[external.is_extern])]
        for id, entries in _indirect_parts(file):
            users.append((id, f"the indirect symbol table of {sections.name[id]!r}", entries))
        for id, rows in _call_graphs(file):
            users += [(id, _CALL_GRAPH, rows[field]) for field in _CALL_GRAPH_FIELDS]
        count = file.symbol_table.opened_count
        sections.memo["symbol users"] = [
            (id, what, set(ids[ids < count].tolist())) for id, what, ids in users
        ]
    return sections.memo["symbol users"]  # type: ignore[no-any-return]


def symbol_user(file: "MachOFile", symbol: int, leaving: Set[int]) -> str | None:
    for section, what, ids in symbol_users(file):
        if symbol in ids and section not in leaving:
            return what
    table = file.relocation_table
    if any(table.section[row] not in leaving for row in table.where("label", symbol)):
        return "a PC-relative relocation"
    return None


def _renumbered(file: "MachOFile", old: Array, indexes: Array) -> Array:
    """Whatever is no symbol's index, such as INDIRECT_SYMBOL_LOCAL, stays."""
    old = old.astype(np.int64)
    is_symbol = old < file.symbol_table.opened_count
    return np.where(is_symbol, indexes[np.where(is_symbol, old, NO_ID)], old)


def encode_indirect_symbols(file: "MachOFile", indexes: Array) -> tuple[bytes, dict[int, int]]:
    """The table, and reserved1 for the sections whose part of it has moved."""
    entries, starts = file.opened_indirect_symbols, {}
    if len(file.section_table) != file.section_table.count:
        parts = dict(_indirect_parts(file))
        starts = dict(zip(parts, np.cumsum([0, *map(len, parts.values())]).tolist(), strict=False))
        entries = np.concatenate([entries[:0], *parts.values()])
    column = _renumbered(file, entries, indexes)
    return pack_rows(file.schemas.index, len(column), {"index": column}), starts


def encode_dynamic_relocations(file: "MachOFile", table: str, indexes: Array) -> bytes:
    records, sections = _dynamic_relocations(file, table), file.section_table
    numbers = sections.positions() + 1
    in_section = ~records.is_extern & ~records.is_scattered
    in_section &= (records.value > 0) & (records.value <= len(sections.records))
    in_section &= ~has_number(records.type_id, file.relocation_table.family.pair)
    value = np.where(records.is_extern, _renumbered(file, records.value, indexes), records.value)
    value[in_section] = numbers[records.value[in_section] - 1]
    return encode_records(file, records._replace(value=value))


def renumber_call_graphs(file: "MachOFile", contents: dict[int, Buffer], indexes: Array) -> None:
    for id, rows in _call_graphs(file):
        rows = rows.copy()
        for field in _CALL_GRAPH_FIELDS:
            rows[field] = _renumbered(file, rows[field], indexes)
        contents[id] = rows.tobytes() + contents[id][rows.nbytes :]


# Addresses


class BarePointer(NamedTuple):
    """A word that points into a section, with no relocation to say so."""

    section: int
    offset: int
    size: int
    is_relative: bool
    target: int
    target_offset: int


def bare_pointers(file: "MachOFile") -> list[BarePointer]:
    sections, table = file.section_table, file.relocation_table
    if "bare pointers" not in sections.memo:
        sections.memo["bare pointers"] = list(_candidates(file))
    candidates: list[BarePointer] = sections.memo["bare pointers"]
    relocated = {
        (section, table.offset[row])
        for section in {pointer.section for pointer in candidates}
        for row in table.where("section", section)
    }
    return [pointer for pointer in candidates if pointer[:2] not in relocated]


def _candidates(file: "MachOFile") -> Iterator[BarePointer]:
    sections, size, order = file.section_table, file.schemas.pointer_size, file.arch.byteorder
    table = file.relocation_table
    found: list[tuple[int, int, int, bool, int]] = []
    for id, sectname in enumerate(sections.records["sectname"].tolist()):
        if sectname.rstrip(b"\0") == EH_FRAME.encode() and sections.is_listed(id):
            relocated = set(table.array("offset")[table.array("section") == id].tolist())
            for at, width, address in frame_pointers(file, id, sections.data(id), relocated):
                found.append((id, at, width, True, address))
    for id, entries in _indirect_parts(file):
        values = words(sections.data(id), size, order)[::size].tolist()
        for slot, (entry, value) in enumerate(zip(entries.tolist(), values, strict=False)):
            if entry == c.INDIRECT_SYMBOL_LOCAL and sections.entry_size[id] == size:
                found.append((id, slot * size, size, False, value))
    opened, starts = _opened_places(file), sections.records["addr"].tolist()
    targets = sections.opened_at(np.array([row[-1] for row in found], np.uint64)).tolist()
    for (id, at, width, is_relative, address), target in zip(found, targets, strict=True):
        if target != NO_ID and (id, at) not in opened:
            offset = (address - starts[target]) % (1 << 64)
            yield BarePointer(id, at, width, is_relative, target, offset)


def frame_pointers(
    file: "MachOFile", id: int, data: Buffer, relocated: Set[int]
) -> list[tuple[int, int, int]]:
    """The offset, the size and the target's address of those in an __eh_frame section."""
    source, start = Source(data, file.source.name), file.section_table.records["addr"].item(id)
    found = eh_frame.relative_pointers(
        source, file.schemas.pointer_size, file.arch.byteorder, relocated
    )
    return [(at, size, (start + at + value) % (1 << 64)) for at, size, value in found]


def _opened_places(file: "MachOFile") -> set[tuple[int, int]]:
    """Where relocations have been removed, the bytes hold an addend rather than a pointer."""
    table = file.relocation_table
    gone = np.flatnonzero(table.positions()[:-1] < 0).tolist()
    return {(table.section[row], table.offset[row]) for row in gone}


def section_user(file: "MachOFile", section: int, leaving: Set[int]) -> str | None:
    for pointer in bare_pointers(file):
        if pointer.target == section and pointer.section not in leaving:
            return (
                f"the pointer at {file.section_table.name[pointer.section]!r}+{pointer.offset:#x}"
            )
    return None


def move_bare_pointers(file: "MachOFile", contents: dict[int, Buffer]) -> None:
    sections = file.section_table
    if sections.address[: len(sections.records)] == sections.records["addr"].tolist():
        return
    changed: dict[int, bytearray] = {}
    for id, at, size, is_relative, target, into in bare_pointers(file):
        value = sections.address[target] + into - is_relative * (sections.address[id] + at)
        if id not in changed:
            changed[id] = bytearray(contents[id])
        try:
            changed[id][at : at + size] = value.to_bytes(
                size, file.arch.byteorder, signed=is_relative
            )
        except OverflowError:
            raise LayoutError(
                f"{sections.name[id]!r} cannot reach {sections.name[target]!r}"
            ) from None
    contents.update((id, bytes(data)) for id, data in changed.items())
