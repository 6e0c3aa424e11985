"""Joins the objects' tables into the job's, in which ids count across all of them."""

import weakref
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from bfdpy.codec.arrays import Array
from bfdpy.link.job import Group, Job
from bfdpy.link.outputs import Output, Wanted
from bfdpy.link.selection import Chosen
from bfdpy.link.tables import NO_SYMBOL, Relocations, Sections, Symbols
from bfdpy.link.unloaded import Unloaded
from bfdpy.model.kinds import (
    ABSOLUTE,
    COMMON,
    NO_ID,
    UNDEFINED,
    ZERO_FILLED,
    Binding,
    SectionFlag,
    SectionKind,
)
from bfdpy.model.table import Table

Cells = dict[str, Array]

_BATCH = 1 << 15
"""About how many relocations are handled together. Their columns then stay in the cache."""
_LARGEST_SECTION = 1 << 48
_LARGEST_ALIGNMENT = 1 << 32


def gather(job: Job, output: Output, chosen: list[Chosen]) -> None:
    job.objects = [each.object for each in chosen]
    files = [each.binary.native for each in job.objects]
    job.input_bytes = sum([file.source.size for file in files])
    sections = [file.section_table for file in files]
    symbols = [file.symbol_table for file in files]
    first_sections, first_symbols = _firsts(sections, 0), _firsts(symbols, NO_SYMBOL + 1)
    section_rows, symbol_rows = output.input_tables()
    _gather_sections(job, section_rows, _origins(sections, first_sections))
    _gather_symbols(job, symbol_rows, _origins(symbols, first_symbols), first_sections)
    _gather_relocations(job, output, first_sections, first_symbols)
    _name_globals(job, chosen, first_symbols)
    _gather_groups(job, output, first_symbols)


def _firsts(tables: Sequence[Table], start: int) -> Array:
    """The job's id for the first row of each table, and then for the row after the last."""
    return np.cumsum([start, *(table.count for table in tables)])


def _origins(tables: Sequence[Table], firsts: Array) -> Cells:
    file = np.arange(len(tables)).repeat(np.diff(firsts))
    is_listed = bytearray(len(file))
    for first, table in zip((firsts - firsts[0]).tolist(), tables, strict=False):
        if isinstance(ids := table.ids, range):
            is_listed[first + ids.start : first + ids.stop] = b"\1" * len(ids)
        else:
            np.frombuffer(is_listed, np.bool_)[table.id_array() + first] = True
    native_ids = np.arange(firsts[0], firsts[-1]) - firsts[file]
    return {"file": file, "native_id": native_ids, "is_listed": np.frombuffer(is_listed, np.bool_)}


def _numbers(tables: Sequence[Table], *columns: str) -> Cells:
    """As int64. They may be the tables' own arrays, so they are not to be written to."""
    cells = {}
    for column in columns:
        parts = [table.array(column).view(np.int64) for table in tables] or [np.arange(0)]
        cells[column] = np.concatenate(parts) if parts[1:] else parts[0]
    return cells


def _objects(tables: Sequence[Table], *columns: str) -> Cells:
    return {
        column: np.concatenate([np.empty(0, object), *(table.array(column) for table in tables)])
        for column in columns
    }


def _gather_sections(job: Job, tables: Sequence[Table], origins: Cells) -> None:
    columns = ("size", "alignment", "entry_size", "group", "file_offset", "file_size")
    cells = {column: numbers.copy() for column, numbers in _numbers(tables, *columns).items()}
    cells |= _objects(tables, "name", "kind", "flags") | origins
    is_listed, file_sizes = cells.pop("is_listed"), cells.pop("file_size")
    cells |= {"start": cells.pop("file_offset"), "rank": np.arange(len(is_listed))}
    job.sections = sections = Sections(len(is_listed), **cells)
    sections.live = is_listed & (sections.kind != SectionKind.METADATA)
    sections.keep = sections.having(SectionFlag.RETAIN)
    _check_extents(job, sections)
    _find_contents(job, sections, file_sizes)


def _check_extents(job: Job, sections: Sections) -> None:
    size, alignment = sections.size.view(np.uint64), sections.alignment.view(np.uint64)
    is_bad = (size > _LARGEST_SECTION) | (alignment > _LARGEST_ALIGNMENT)
    for id in (sections.live & (is_bad | (np.bitwise_count(alignment) != 1))).nonzero()[0]:
        job.errors.append(
            f"{job.describe(id)}: cannot place {size[id]:#x} bytes aligned to {alignment[id]:#x}"
        )
    job.check()


def _find_contents(job: Job, sections: Sections, file_sizes: Array) -> None:
    """Most are a span of their file. The model decodes the others, or says what is wrong."""
    sources = [each.binary.source for each in job.objects]
    files = np.fromiter((source.backing for source in sources), object)
    ends = np.array([source.size for source in sources], np.int64)[sections.file]
    has_bytes = sections.live & (file_sizes != 0)
    sections.buffer = np.where(has_bytes, files[sections.file], None)  # type: ignore[call-overload]
    is_packed = (file_sizes != sections.size) | sections.having(SectionFlag.COMPRESSED)
    is_span = ~is_packed & (sections.start >= 0) & (sections.start <= ends - sections.size)
    sections.start += np.array([source.start for source in sources], np.int64)[sections.file]
    most = job.allowed_bytes()
    if sections.size[has_bytes & is_packed].sum(dtype=float) > most:
        job.errors.append("the sections expand to more than bfdpy.limits.expanded_bytes allows")
    if sections.size[has_bytes & is_span].sum(dtype=float) > job.allowed_bytes("shared_bytes"):
        job.errors.append("the sections overlap more than bfdpy.limits.shared_bytes allows")
    job.check()
    for id in (has_bytes & ~is_span).nonzero()[0].tolist():
        table = job.objects[sections.file[id]].binary.native.section_table
        sections.set_contents(id, table.data(sections.native_id[id]))
    for id in (sections.live & (sections.size > most)).nonzero()[0].tolist():
        if sections.kind[id] not in ZERO_FILLED:
            job.errors.append(f"{job.describe(id)} is larger than bfdpy.limits.expanded_bytes")


def _gather_symbols(
    job: Job, tables: Sequence[Table], origins: Cells, first_sections: Array
) -> None:
    cells = _numbers(tables, "section", "offset", "size", "alignment") | origins
    cells |= _objects(tables, "name", "binding", "kind", "visibility")
    is_unlisted = ~cells.pop("is_listed")
    cells["name"][is_unlisted], cells["binding"][is_unlisted] = "", Binding.LOCAL
    places = cells["section"]
    cells["section"] = places + np.where(places >= 0, first_sections[cells["file"]], 0)
    job.symbols = symbols = Symbols(1, section=ABSOLUTE)
    symbols.append(len(places), **cells)
    is_nowhere = symbols.section < COMMON  # Debuggers' records, aliases and damaged symbols.
    symbols.section[is_nowhere], symbols.offset[is_nowhere] = UNDEFINED, 0


def _name_globals(job: Job, chosen: list[Chosen], firsts: Array) -> None:
    ids = np.fromiter(chain.from_iterable(each.global_ids for each in chosen), np.int64)
    ids += firsts[:-1].repeat([len(each.global_ids) for each in chosen])
    job.symbols.name[ids] = np.fromiter(chain.from_iterable(each.names for each in chosen), object)


def _gather_groups(job: Job, output: Output, first_symbols: Array) -> None:
    sections, firsts = job.sections, np.zeros(len(job.objects), np.int64)
    grouped = (sections.group != NO_ID).nonzero()[0]
    for file in dict.fromkeys(sections.file[grouped].tolist()):
        binary, first = job.objects[file].binary, int(first_symbols[file])
        table = binary.native.group_table
        firsts[file] = len(job.groups)
        symbols = [first + id if id != NO_ID else NO_SYMBOL for id in table.symbol]
        job.groups += map(Group, output.spell(binary, table.name), table.selection, symbols)
    sections.group[grouped] += firsts[sections.file[grouped]]


def _gather_relocations(
    job: Job, output: Output, first_sections: Array, first_symbols: Array
) -> None:
    files = [each.binary.native for each in job.objects]
    relocated = [file.relocated_sections() for file in files]
    ids = np.fromiter(chain.from_iterable(relocated), np.int64)
    ids += first_sections[:-1].repeat(list(map(len, relocated)))
    counts = np.zeros(job.sections.count, np.int64)
    counts[ids] = list(chain.from_iterable(each.values() for each in relocated))
    is_loaded = job.sections.having(SectionFlag.ALLOC, ids)
    # The job holds this reader, so a strong reference back would keep them both alive.
    reader = RelocationReader(counts, first_sections, first_symbols, weakref.proxy(output))
    job.relocations = Relocations.concatenated([Relocations(), *reader.read(ids[is_loaded])])
    job.unloaded = Unloaded(ids[~is_loaded], reader.read)


class RelocationReader(NamedTuple):
    counts: Array
    """By section."""
    first_sections: Array
    first_symbols: Array
    output: Output

    def read(self, sections: Array) -> Iterator[Relocations]:
        """Those of the sections with these ids, which are in the order of their files."""
        return map(self._table, self._batches(sections))

    def _batches(self, sections: Array) -> Iterable[Wanted]:
        """An object's sections stay together."""
        owners = self.first_sections.searchsorted(sections, "right") - 1
        before = self.counts[sections].cumsum() - self.counts[sections]
        numbers = before[owners.searchsorted(owners)] // _BATCH
        rows = np.column_stack([numbers, owners, sections - self.first_sections[owners]])
        batches: dict[int, Wanted] = {}
        for number, owner, id in rows.tolist():
            batches.setdefault(number, {}).setdefault(owner, set()).add(id)
        return batches.values()

    def _table(self, wanted: Wanted) -> Relocations:
        inputs, by_owner = self.output.input_relocations(wanted)
        owners, counts = list(by_owner), list(by_owner.values())
        cells = _numbers(inputs, *Relocations.defaults)
        cells["section"] = cells["section"] + self.first_sections[owners].repeat(counts)
        cells["addend"] = cells["addend"].copy()
        firsts = self.first_symbols[owners].repeat(counts)
        if (cells["subtrahend"] == NO_ID).all():  # It is then a column that takes no memory.
            del cells["subtrahend"]
        for column in cells.keys() & {"symbol", "subtrahend"}:
            is_absent, cells[column] = cells[column] == NO_ID, cells[column] + firsts
            cells[column][is_absent] = NO_SYMBOL
        return Relocations(len(firsts), **cells)
