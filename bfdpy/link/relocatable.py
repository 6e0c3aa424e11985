"""Several objects as one, in any format: what `ld -r` makes."""

import numpy as np

from bfdpy import api
from bfdpy.codec.arrays import Array
from bfdpy.errors import UnsupportedError
from bfdpy.link import diagnostics, liveness
from bfdpy.link.contents import check_output_size
from bfdpy.link.job import Job
from bfdpy.link.layout import pack
from bfdpy.link.outputs import Output
from bfdpy.link.tables import NO_SYMBOL, Relocations
from bfdpy.model.binary import Binary
from bfdpy.model.kinds import (
    NO_ID,
    ZERO_FILLED,
    Binding,
    SectionFlag,
    SectionKind,
    SymbolKind,
)
from bfdpy.model.native import NativeFile
from bfdpy.model.tables import NewSection, NewSymbol

_NOT_FOR_OBJECTS = ("gc", "scripts", "definitions", "section_starts", "address", "map_file")
_UNLISTED_KINDS = (SymbolKind.SECTION, SymbolKind.DEBUG, SymbolKind.FILE)


def combine(job: Job, output: Output) -> Binary:
    for option in _NOT_FOR_OBJECTS:
        if getattr(job.options, option):
            raise UnsupportedError(f"a relocatable link cannot take the option {option}")
    if job.options.strip == "all":
        raise UnsupportedError('an object needs its symbols; it can take strip="debug"')
    liveness.sweep(job)
    diagnostics.report_undefined(job, are_allowed=True)
    job.check()
    binary = output.new_object()
    file = binary.native
    homes = _add_sections(job, file)
    unloaded = liveness.unloaded_relocations(job, job.sections.live)
    table = Relocations.concatenated([job.relocations, *unloaded])
    new_ids, distances = _add_symbols(job, file, homes, table)
    _add_relocations(job, file, homes, table, new_ids, distances)
    _add_groups(job, file, homes, new_ids)
    output.annotate(binary, homes)
    output.annotate_symbols(binary, new_ids)
    return api.open_binary(binary.to_bytes())


def _add_sections(job: Job, file: NativeFile) -> Array:
    """Join like sections. Gives each one's new id; its `address` becomes its offset there."""
    sections, alike = job.sections, dict[tuple[object, ...], list[int]]()
    is_owner = np.isin(np.arange(sections.count), sections.owner)
    for id in sections.in_order(sections.live.nonzero()[0]).tolist():
        flags = sections.flags[id] - {SectionFlag.COMPRESSED}
        stays_apart = sections.owner[id] != NO_ID or is_owner[id]
        traits = (sections.name[id], sections.kind[id], flags, int(sections.entry_size[id]))
        alike.setdefault((*traits, sections.group[id], stays_apart and id), []).append(id)
    homes = np.full(sections.count, NO_ID)
    for members in map(np.array, alike.values()):
        first = members[0]
        # Padding would end a list of unwind records.
        alignment = int(sections.alignment[members].max())
        if sections.kind[first] == SectionKind.UNWIND and "eh_frame" in sections.name[first]:
            sections.alignment[members] = 1
        size = pack(sections, members, 0)
        homes[members] = file.section_table.add(
            NewSection(
                sections.name[first],
                _contents(job, members, size),
                size,
                sections.kind[first],
                sections.flags[first] - {SectionFlag.COMPRESSED},
                alignment,
                int(sections.entry_size[first]),
            )
        )
    return homes


def _contents(job: Job, members: Array, size: int) -> bytes:
    sections, kind = job.sections, job.sections.kind[members[0]]
    if kind in ZERO_FILLED:
        return b""
    check_output_size(job, size)
    data = bytearray(job.cpu.padding(size) if kind == SectionKind.CODE else size)
    for at, part in zip(
        sections.address[members].tolist(), sections.contents(members), strict=True
    ):
        data[at : at + len(part)] = part
    return bytes(data)


def _add_symbols(
    job: Job, file: NativeFile, homes: Array, table: Relocations
) -> tuple[Array, Array]:
    """Gives each symbol's new id, and how far it lies beyond the symbol of that id."""
    symbols = job.symbols
    is_used = np.zeros(symbols.count, np.bool_)
    for column in (table.symbol, table.subtrahend, [group.symbol for group in job.groups]):
        is_used[column] = True
    is_present = job.by_symbol(job.sections.live, True)
    is_named = (symbols.name != "") & (not job.options.discard_locals) | is_used
    is_listed = is_named & (symbols.binding == Binding.LOCAL)
    for kind in _UNLISTED_KINDS:
        is_listed &= symbols.kind != kind
    is_listed[job.global_ids()], is_listed[NO_SYMBOL] = True, False
    ids = (is_listed & is_present).nonzero()[0]
    places = np.where(symbols.section >= 0, job.by_symbol(homes, NO_ID), symbols.section)
    offsets = job.symbol_addresses()
    extents = (offsets.view(np.uint64), symbols.size.view(np.uint64))
    columns = (symbols.name, places, *extents, symbols.binding)
    others = (symbols.kind, symbols.visibility, symbols.alignment)
    new = list(map(NewSymbol, *(column[ids].tolist() for column in (*columns, *others))))
    new_ids, distances = np.full(symbols.count, NO_ID), np.zeros(symbols.count, np.int64)
    new_ids[ids] = file.symbol_table.add(new)
    ids = (is_used & is_present & ~is_listed & (places >= 0)).nonzero()[0]
    anchors = {
        home: file.symbol_table.for_section(home) for home in np.unique(places[ids]).tolist()
    }
    new_ids[ids], distances[ids] = [anchors[home] for home in places[ids].tolist()], offsets[ids]
    return new_ids, distances


def _add_relocations(
    job: Job, file: NativeFile, homes: Array, table: Relocations, new_ids: Array, distances: Array
) -> None:
    for row in (table.howto == 0).nonzero()[0][:1]:
        place = job.describe(table.section[row], table.offset[row])
        job.errors.append(f"{place}: bfdpy does not know this relocation's type")
        job.check()
    is_dropped = ~job.by_symbol(job.sections.live, True)[table.symbol]
    addends = table.addend + distances[table.symbol] - distances[table.subtrahend]
    file.relocation_table.add(
        homes[table.section],
        job.sections.address[table.section] + table.offset,
        new_ids[table.symbol],
        table.howto.astype(np.int64),
        np.where(is_dropped, 0, addends),
        new_ids[table.subtrahend],
    )


def _add_groups(job: Job, file: NativeFile, homes: Array, new_ids: Array) -> None:
    sections, members = job.sections, dict[int, dict[int, None]]()
    ids = (sections.live & (sections.group != NO_ID)).nonzero()[0]
    for group, home in zip(sections.group[ids].tolist(), homes[ids].tolist(), strict=True):
        members.setdefault(group, {})[home] = None
    for id, group_homes in members.items():
        _, selection, symbol = job.groups[id]
        if new_ids[symbol] != NO_ID:
            file.group_table.add(int(new_ids[symbol]), list(group_homes), selection)
