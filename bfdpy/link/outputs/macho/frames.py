"""Which unwind description each function gets: its compact entry, or else its FDE."""

from typing import NamedTuple

import numpy as np

from bfdpy.backends.macho.references import frame_pointers
from bfdpy.codec.arrays import Array, Buffer, are_among, ascending, groups, words
from bfdpy.codec.schema import layout
from bfdpy.convert.compact_unwind import ENTRY
from bfdpy.link import eh_frame
from bfdpy.link.job import Job
from bfdpy.link.outputs.macho.objects import Objects, labels
from bfdpy.link.tables import NO_SYMBOL, Relocations
from bfdpy.model.kinds import NO_ID, Binding

MODE_MASK = 0x0F000000
_COMPACT, _DWARF = "__LD,__compact_unwind", "__TEXT,__eh_frame"
_WORD = 4
_PC_RANGE = 4
"""In words, from the start of an FDE."""


class Entries(NamedTuple):
    function: Array
    """A symbol, as are `personality` and `lsda`."""
    length: Array
    encoding: Array
    personality: Array
    lsda: Array
    fde: Array
    """A section, or NO_ID."""

    def take(self, rows: Array) -> "Entries":
        return Entries(*(column[rows] for column in self))


def admit_frames(job: Job, objects: Objects, dwarf_mode: int) -> Entries:
    """Read the compact entries, and hand __eh_frame to the shared pass where it adds to them."""
    sections, symbols = job.sections, job.symbols
    entries = _compact_entries(job)
    modes = entries.encoding & MODE_MASK
    entries = entries.take((modes != dwarf_mode) & (modes != 0))
    homes, offsets = symbols.section[entries.function], symbols.offset[entries.function]
    for targets in (entries.personality, entries.lsda):  # They are needed if the function is.
        rows = targets.nonzero()[0]
        cells = {"section": homes[rows], "offset": offsets[rows], "symbol": targets[rows]}
        job.relocations.append(len(rows), howto=job.arch.howto_index["none"], **cells)
    lengths = {file: entries.length[rows].tolist() for file, rows in groups(sections.file[homes])}
    is_all_compact = np.ones(len(job.objects), np.bool_)
    is_all_compact[sections.file[_deferring(job, dwarf_mode)]] = False
    ids = (sections.name == _DWARF).nonzero()[0]
    for id, file in zip(ids.tolist(), sections.file[ids].tolist(), strict=True):
        may_repeat = is_all_compact[file] and file in lengths
        if may_repeat and _fde_lengths(sections.contents([id])[0]) == lengths[file]:
            sections.live[id] = False  # It only repeats the compact entries, one for one.
    ids = ids[sections.live[ids]]
    sections.name[ids] = eh_frame.NAME
    _relocate_pointers(job, objects, ids.tolist())
    sections.live[sections.name == _COMPACT] = False
    return entries


def _compact_rows(job: Job) -> tuple[Array, Array]:
    """The sections, and all their entries."""
    sections, shape = job.sections, layout(ENTRY)
    ids = (sections.name == _COMPACT).nonzero()[0]
    for id in ids[sections.size[ids] % shape.size != 0]:
        job.errors.append(f"{job.describe(id)}: the last entry is cut short")
    job.check()
    return ids, np.frombuffer(b"".join(sections.contents(ids)), shape.dtype)


def _deferring(job: Job, dwarf_mode: int) -> Array:
    """The sections with an entry that does not describe its function by itself."""
    ids, rows = _compact_rows(job)
    homes = ids.repeat(job.sections.size[ids] // layout(ENTRY).size)
    return homes[are_among(rows["encoding"] & MODE_MASK, np.array([0, dwarf_mode]))]


def _compact_entries(job: Job) -> Entries:
    sections, symbols, shape = job.sections, job.symbols, layout(ENTRY)
    ids, rows = _compact_rows(job)
    starts = np.full(sections.count, NO_ID)
    starts[ids] = sections.size[ids].cumsum() - sections.size[ids]
    table = Relocations.concatenated([Relocations(), *job.unloaded.batches(starts >= 0)])
    table = table.where(job.kind_mask(["abs64"])[table.howto])
    row, field = np.divmod(starts[table.section] + table.offset, shape.size)
    targets = {name: np.zeros(len(rows), np.int64) for name in ("start", "personality", "lsda")}
    for name, column in targets.items():
        at = field == shape.offset_of(name)
        ids = table.symbol[at]
        is_own = symbols.section[ids] >= 0
        if name == "personality":  # Another object's definition may win.
            is_own &= symbols.binding[ids] == Binding.LOCAL
        offsets = (symbols.offset[ids] + table.addend[at])[is_own]
        places = np.stack([symbols.section[ids[is_own]], offsets])
        for id in places[0, (offsets < 0) | (offsets > sections.size[places[0]])][:1]:
            job.errors.append(f"{job.describe(id)}: an unwind entry's {name} lies outside it")
            job.check()
        which = np.arange(len(offsets))
        if name == "personality":
            places, which = np.unique(places, axis=1, return_inverse=True)
        ids[is_own] = labels(job, *places)[which.ravel()]
        column[row[at]] = ids
    function, personality, lsda = targets.values()
    length, encoding = (rows[name].astype(np.int64) for name in ("length", "encoding"))
    entries = Entries(function, length, encoding, personality, lsda, np.full(len(rows), NO_ID))
    return entries.take(symbols.section[function] >= 0)


def _fde_lengths(data: Buffer) -> list[int]:
    """Of the functions, if addresses take 8 bytes as they do from Apple's assemblers."""
    cells = np.frombuffer(data, "<u4", len(data) // _WORD).astype(np.uint32).data
    at, end, lengths = 0, len(cells) - _PC_RANGE, []
    while at < end and (size := cells[at]):
        if cells[at + 1]:
            lengths.append(cells[at + _PC_RANGE])
        at += 1 + size // _WORD
    return lengths


def _relocate_pointers(job: Job, objects: Objects, ids: list[int]) -> None:
    """Give a relocation to each pointer in those sections that the assembler has worked out."""
    sections, table, parts = job.sections, job.relocations, [np.zeros((5, 0), np.int64)]
    rows = sections.mask(ids).take(table.section).nonzero()[0]
    relocated = {id: table.offset[rows[at]].tolist() for id, at in groups(table.section[rows])}
    for id, data in zip(ids, sections.each_contents(ids), strict=True):
        file, own_id = objects.files[sections.file[id]], int(sections.native_id[id])
        if not (found := frame_pointers(file, own_id, data, set(relocated.get(id, ())))):
            continue
        at, widths, addresses = np.array(found, np.uint64).T
        targets = file.section_table.opened_at(addresses)
        offsets = addresses - file.section_table.records["addr"][targets]
        columns = (np.full(len(at), id), at, widths, targets + (id - own_id), offsets)
        parts.append(np.stack(columns, dtype=np.int64, casting="unsafe")[:, targets != NO_ID])
    homes, at, widths, targets, offsets = np.concatenate(parts, axis=1)
    index = job.arch.howto_index
    howtos = np.where(widths == _WORD, index["pcrel32"], index["pcrel64"])
    symbols = labels(job, targets, offsets)
    table.append(len(at), section=homes, offset=at, symbol=symbols, howto=howtos)


def choose_frames(job: Job, compact: Entries, dwarf_mode: int) -> Entries:
    """Cut up __eh_frame, keep the FDEs of the functions with no compact entry, and list all."""
    eh_frame.split_frames(job)
    sections, symbols, table = job.sections, job.symbols, job.relocations
    for id in ascending(compact.personality).tolist():
        compact.personality[compact.personality == id] = _global_for(job, id)
    rows = eh_frame.pc_rows(job, eh_frame.live_fdes(job))
    homes = symbols.section[table.symbol[rows]]
    offsets = symbols.offset[table.symbol[rows]] + table.addend[rows]
    bases = sections.size.cumsum() - sections.size
    described = bases[symbols.section[compact.function]] + symbols.offset[compact.function]
    is_spare = are_among(bases[homes] + offsets, described)
    sections.live[table.section[rows[is_spare]]] = False
    rows, function = rows[~is_spare], labels(job, homes[~is_spare], offsets[~is_spare])
    nothing = np.full(len(rows), NO_SYMBOL)
    encoding, fdes = np.full(len(rows), dwarf_mode), table.section[rows]
    deferred = Entries(function, _lengths(job, rows), encoding, nothing, nothing, fdes)
    return Entries(*map(np.concatenate, zip(compact, deferred, strict=True)))


def _global_for(job: Job, id: int) -> int:
    """An object may give its own personality routine by address, and others by name."""
    symbols, ids = job.symbols, job.global_ids()
    if symbols.binding[id] != Binding.LOCAL:
        return job.globals[symbols.name[id]]
    is_same = (symbols.section[ids] == symbols.section[id]) & (
        symbols.offset[ids] == symbols.offset[id]
    )
    return int(next(iter(ids[is_same]), id)) if id != NO_SYMBOL else id


def _lengths(job: Job, rows: Array) -> Array:
    """An FDE's length follows its start, and is as wide. `split_frames` left all in one buffer."""
    table = job.relocations
    widths = np.where(job.kind_mask(["pcrel64", "abs64"])[table.howto[rows]], 2 * _WORD, _WORD)
    fdes, offsets = table.section[rows], table.offset[rows] + widths
    for id in fdes[offsets + _WORD > job.sections.size[fdes]][:1]:
        job.errors.append(f"{job.describe(id)}: an FDE is cut short")
        job.check()
    records = job.sections.buffer[fdes[0]] if len(fdes) else b""
    lengths: Array = words(records, _WORD, "little")[job.sections.start[fdes] + offsets]
    return lengths.astype(np.int64)


def drop_unused_cies(job: Job) -> None:
    sections, table = job.sections, job.relocations
    is_record = sections.name == eh_frame.NAME
    is_kept = sections.live & (sections.owner != NO_ID)
    is_kept &= np.append(sections.live, True)[sections.owner]
    cies = job.symbols.section[table.subtrahend[is_kept[table.section]]]
    is_kept[cies[cies >= 0]] = True
    sections.live &= is_kept | ~is_record
