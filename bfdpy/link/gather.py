"""Joins the objects' tables into the job's, in which ids count across all of them."""

import contextlib
from collections.abc import Iterator
from itertools import chain, pairwise, starmap

import numpy as np

from bfdpy.codec.arrays import Array
from bfdpy.codec.limits import limits
from bfdpy.link.job import Group, Job
from bfdpy.link.outputs import Output
from bfdpy.link.readers import Cells, Reader, UnusualError, bulk_module
from bfdpy.link.readers.model import ModelReader
from bfdpy.link.selection import Chosen
from bfdpy.link.tables import NO_SYMBOL, Relocations, Sections, Symbols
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

_BATCH = 1 << 15
"""Relocations that are handled together. Few enough for their columns to stay in the cache."""
_LARGEST_SECTION = 1 << 48
_LARGEST_ALIGNMENT = 1 << 32


def gather(job: Job, output: Output, chosen: list[Chosen]) -> None:
    job.objects = [each.object for each in chosen]
    binaries = [each.binary for each in job.objects]
    if binaries and (bulk := bulk_module(binaries[0].format)):
        with contextlib.suppress(UnusualError):
            _gather(job, output, chosen, bulk.BulkReader(binaries))
            return
    _gather(job, output, chosen, ModelReader(binaries))


def _gather(job: Job, output: Output, chosen: list[Chosen], reader: Reader) -> None:
    # The job's id for the first row of each object, and then for the row after the last.
    first_sections = np.concatenate([[0], reader.section_counts]).cumsum()
    first_symbols = np.concatenate([[NO_SYMBOL + 1], reader.symbol_counts]).cumsum()
    _gather_sections(job, reader.sections() | _origins(first_sections))
    _gather_symbols(job, reader.symbols() | _origins(first_symbols), first_sections)
    _gather_relocations(job, reader, first_sections, first_symbols)
    _name_globals(job, chosen, first_symbols)
    _gather_groups(job, output, reader, first_symbols)


def _origins(firsts: Array) -> Cells:
    file = np.arange(len(firsts) - 1).repeat(np.diff(firsts))
    return {"file": file, "native_id": np.arange(firsts[0], firsts[-1]) - firsts[file]}


def _gather_sections(job: Job, cells: Cells) -> None:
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


def _gather_symbols(job: Job, cells: Cells, first_sections: Array) -> None:
    places = cells["section"]
    places += np.where(places >= 0, first_sections[cells["file"]], 0)
    is_nowhere = places < COMMON  # Debuggers' records, aliases and damaged symbols.
    places[is_nowhere], cells["offset"][is_nowhere] = UNDEFINED, 0
    job.symbols = Symbols(1, section=ABSOLUTE)
    job.symbols.append(len(places), **cells)


def _name_globals(job: Job, chosen: list[Chosen], firsts: Array) -> None:
    found = [each.globals for each in chosen]
    ids = np.fromiter(chain.from_iterable(each.ids for each in found), np.int64)
    ids += firsts[:-1].repeat([len(each.ids) for each in found])
    is_weak = np.fromiter(chain.from_iterable(each.is_weak for each in found), np.int64)
    job.symbols.binding[ids] = np.array([Binding.GLOBAL, Binding.WEAK], object)[is_weak]
    job.symbols.name[ids] = np.fromiter(chain.from_iterable(each.names for each in found), object)


def _gather_groups(job: Job, output: Output, reader: Reader, first_symbols: Array) -> None:
    sections, firsts = job.sections, np.zeros(len(job.objects), np.int64)
    grouped = (sections.group != NO_ID).nonzero()[0]
    for file in dict.fromkeys(sections.file[grouped].tolist()):
        binary, first = job.objects[file].binary, int(first_symbols[file])
        names, selections, ids = zip(*reader.groups(file), strict=True)
        firsts[file] = len(job.groups)
        symbols = [first + id if id != NO_ID else NO_SYMBOL for id in ids]
        job.groups += map(Group, output.spell(binary, list(names)), selections, symbols)
    sections.group[grouped] += firsts[sections.file[grouped]]


def _gather_relocations(
    job: Job, reader: Reader, first_sections: Array, first_symbols: Array
) -> None:
    sections = job.sections
    is_loaded = sections.having(SectionFlag.ALLOC)
    is_wanted = sections.live & ~is_loaded
    if job.options.strip:
        is_wanted &= sections.kind != SectionKind.DEBUG
    loaded, job.unloaded_relocations = [Relocations()], []
    for files in _batches(reader.relocation_counts):
        cells, counts = reader.relocations(files), reader.relocation_counts[files]
        cells["section"] += first_sections[files].repeat(counts)
        firsts = first_symbols[files].repeat(counts)
        for column in cells.keys() & {"symbol", "subtrahend"}:
            cells[column] = np.where(cells[column] == NO_ID, NO_SYMBOL, cells[column] + firsts)
        for is_kept, tables in ((is_loaded, loaded), (is_wanted, job.unloaded_relocations)):
            if len(rows := is_kept[cells["section"]].nonzero()[0]):
                tables.append(Relocations(len(rows), **{n: c[rows] for n, c in cells.items()}))
    job.relocations = Relocations.concatenated(loaded)


def _batches(counts: Array) -> Iterator[slice]:
    cuts = np.diff(counts.cumsum() // _BATCH).nonzero()[0] + 1
    return starmap(slice, pairwise([0, *cuts.tolist(), len(counts)]))
