"""Joins the objects' tables into the job's, in which ids count across all of them."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from bfdpy.codec.arrays import Array
from bfdpy.codec.limits import limits
from bfdpy.link.job import Group, Job
from bfdpy.link.outputs import Output
from bfdpy.link.selection import Chosen
from bfdpy.link.tables import NO_SYMBOL, Relocations, Sections, Symbols
from bfdpy.model.kinds import (
    ABSOLUTE,
    COMMON,
    NO_ID,
    ZERO_FILLED,
    Binding,
    SectionFlag,
    SectionKind,
)
from bfdpy.model.table import Table

_BATCH = 1 << 15
"""Relocations that are handled together. Few enough for their columns to stay in the cache."""
_LARGEST_SECTION = 1 << 48
_LARGEST_ALIGNMENT = 1 << 32


def gather(job: Job, output: Output, chosen: list[Chosen]) -> None:
    job.objects = [each.object for each in chosen]
    natives = [each.object.binary.native for each in chosen]
    section_tables = [native.section_table for native in natives]
    symbol_tables = [native.symbol_table for native in natives]
    first_sections, first_symbols = _firsts(section_tables, 0), _firsts(symbol_tables, 1)
    _gather_sections(job, section_tables, first_sections)
    _gather_symbols(job, symbol_tables, first_sections)
    _name_globals(job, chosen, first_symbols)
    _gather_groups(job, output, first_symbols)
    _gather_relocations(job, first_sections, first_symbols)


def _firsts(tables: Sequence[Table], start: int) -> Array:
    """The job's id for the first row of each table, and then for the row after the last."""
    return np.cumsum([start, *(table.count for table in tables)])


def _numbers(tables: Sequence[Table], column: str) -> Array:
    parts = [table.array(column) for table in tables]
    return np.concatenate(parts or [np.zeros(0)], dtype=np.int64, casting="unsafe")


def _objects(tables: Sequence[Table], column: str) -> Array:
    return np.fromiter(chain.from_iterable([table.values(column) for table in tables]), object)


def _origins(firsts: Array) -> dict[str, Array]:
    file = np.arange(len(firsts) - 1).repeat(np.diff(firsts))
    return {"file": file, "native_id": np.arange(firsts[0], firsts[-1]) - firsts[file]}


def _is_listed(tables: Sequence[Table], firsts: Array) -> Array:
    listed = np.zeros(firsts[-1] - firsts[0], np.bool_)
    for table, first in zip(tables, (firsts - firsts[0]).tolist(), strict=False):
        ids = table.ids
        if isinstance(ids, range):
            listed[first + ids.start : first + ids.stop] = True
        else:
            listed[first + table.id_array()] = True
    return listed


def _gather_sections(job: Job, tables: Sequence[Table], firsts: Array) -> None:
    numbers = ("size", "alignment", "entry_size", "group")
    job.sections = sections = Sections(
        int(firsts[-1]),
        **_origins(firsts),
        **{column: _numbers(tables, column) for column in numbers},
        **{column: _objects(tables, column) for column in ("name", "kind", "flags")},
        start=_numbers(tables, "file_offset"),
        rank=np.arange(firsts[-1]),
    )
    sections.live = _is_listed(tables, firsts) & (sections.kind != SectionKind.METADATA)
    sections.keep = sections.having(SectionFlag.RETAIN)
    _check_extents(job, sections)
    _find_contents(job, sections, _numbers(tables, "file_size"))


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
    files = np.fromiter((each.binary.source.backing for each in job.objects), object)
    ends = np.array([each.binary.source.size for each in job.objects], np.int64)[sections.file]
    has_bytes = sections.live & (file_sizes != 0)
    sections.buffer = np.where(has_bytes, files[sections.file], None)  # type: ignore[call-overload]
    is_span = (file_sizes == sections.size) & ~sections.having(SectionFlag.COMPRESSED)
    is_span &= (sections.start >= 0) & (sections.start <= ends - sections.size)
    for id in (has_bytes & ~is_span).nonzero()[0].tolist():
        table = job.objects[sections.file[id]].binary.native.section_table
        sections.set_contents(id, table.data(sections.native_id[id]))
    for id in (sections.live & (sections.size > limits.expanded_bytes)).nonzero()[0].tolist():
        if sections.kind[id] not in ZERO_FILLED:
            job.errors.append(f"{job.describe(id)} is larger than bfdpy.limits.expanded_bytes")


def _gather_symbols(job: Job, tables: Sequence[Table], first_sections: Array) -> None:
    firsts = _firsts(tables, 1)
    columns = _origins(firsts)
    columns |= {name: _numbers(tables, name) for name in ("section", "offset", "size")}
    columns |= {name: _objects(tables, name) for name in ("name", "kind", "visibility")}
    places = columns["section"]
    places += np.where(places >= 0, first_sections[columns["file"]], 0)
    places[places < COMMON] = ABSOLUTE  # Debuggers' records, which nothing refers to.
    columns["name"][~_is_listed(tables, firsts)] = ""
    job.symbols = Symbols(1, section=ABSOLUTE)
    job.symbols.append(len(places), **columns)
    for id in (job.symbols.section == COMMON).nonzero()[0].tolist():
        table = tables[job.symbols.file[id]]
        job.symbols.alignment[id] = table.array("alignment")[job.symbols.native_id[id]].item()


def _name_globals(job: Job, chosen: list[Chosen], firsts: Array) -> None:
    ids: list[int] = []
    bindings: list[Binding] = []
    for each, first in zip(chosen, firsts.tolist(), strict=False):
        own = each.object.binary.native.symbol_table.binding
        ids += [first + id for id in each.global_ids]
        bindings += [own[id] for id in each.global_ids]
    rows = np.array(ids, np.int64)
    job.symbols.binding[rows] = np.fromiter(bindings, object)
    job.symbols.name[rows] = np.fromiter(chain(*(each.global_names for each in chosen)), object)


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


def _gather_relocations(job: Job, first_sections: Array, first_symbols: Array) -> None:
    sections = job.sections
    is_loaded = sections.having(SectionFlag.ALLOC)
    is_wanted = sections.live & ~is_loaded
    if job.options.strip:
        is_wanted &= sections.kind != SectionKind.DEBUG
    loaded = [Relocations()]
    for files in _batches(job):
        batch = _joined(job, files, first_sections, first_symbols)
        loaded.append(batch.take(is_loaded[batch.section].nonzero()[0]))
        if len(rows := is_wanted[batch.section].nonzero()[0]):
            job.unloaded_relocations.append(batch.take(rows))
    job.relocations = Relocations.concatenated(loaded)


def _batches(job: Job) -> Iterator[list[int]]:
    files, total = [], 0
    for file, each in enumerate(job.objects):
        if count := each.binary.native.relocation_table.count:
            files.append(file)
            total += count
        if files and (total >= _BATCH or file == len(job.objects) - 1):
            yield files
            files, total = [], 0


def _joined(job: Job, files: list[int], first_sections: Array, first_symbols: Array) -> Relocations:
    natives = [job.objects[file].binary.native for file in files]
    tables = [native.relocation_table for native in natives]
    counts = [table.count for table in tables]
    cells: dict[str, Any] = {
        column: _numbers(tables, column) for column in ("section", "offset", "addend", "howto")
    }
    cells["section"] += first_sections[files].repeat(counts)
    firsts = first_symbols[files].repeat(counts)
    subtracts = job.kind_mask(job.kinds_using("M"))[cells["howto"]].any()
    for column in ("symbol", "subtrahend") if subtracts else ("symbol",):
        ids = _numbers(tables, column)
        cells[column] = np.where(ids == NO_ID, NO_SYMBOL, ids + firsts)
    for native in natives:
        del native.relocation_table  # The job's copy takes its place in memory.
    return Relocations(len(firsts), **cells)
