"""Copies the sections into the file and applies their relocations."""

from collections.abc import Mapping
from operator import is_

import numpy as np

from bfdpy.codec.arrays import Array
from bfdpy.errors import RelocationError
from bfdpy.link.diagnostics import describe_site
from bfdpy.link.job import Job
from bfdpy.link.layout import OutputSection
from bfdpy.link.liveness import unloaded_relocations
from bfdpy.link.slots import SLOT_TERMS
from bfdpy.link.tables import Relocations, spans
from bfdpy.model.demangle import demangle
from bfdpy.model.kinds import NO_ID, UNDEFINED, SectionFlag
from bfdpy.reloc.engine import relocate
from bfdpy.reloc.faults import MisfitError, Site

_DETAILED = 50
_LISTS_ENDED_BY_ZERO = (".debug_loc", ".debug_ranges")


def check_output_size(job: Job, size: int) -> None:
    if size > job.allowed_bytes():
        job.errors.append(f"the output would take {size:#x} bytes; see bfdpy.limits.expanded_bytes")
        job.check()


def new_image(job: Job, size: int) -> bytearray:
    check_output_size(job, size)
    return bytearray(size)


def write_sections(job: Job, image: bytearray, origins: Mapping[str, int]) -> None:
    """Outputs go to their `file_offset`. `origins` has the terms that are the same everywhere."""
    sections = job.sections
    positions = np.full(sections.count, NO_ID)
    for output in job.outputs:
        if output.has_bytes:
            start = np.uint64(output.address).view(np.int64)
            positions[output.members] = (
                sections.address[output.members] - start + output.file_offset
            )
            _fill(job, output, memoryview(image))
    is_placed = positions != NO_ID
    _copy(job, memoryview(image), positions)
    terms = _Terms(job, origins, positions)
    terms.apply(image, job.relocations.where(is_placed[job.relocations.section]))
    for table in unloaded_relocations(job, is_placed):
        terms.apply(image, table)
    job.check()


def _fill(job: Job, output: OutputSection, image: memoryview) -> None:
    start = output.file_offset
    if SectionFlag.EXECUTE in output.flags:
        image[start : start + output.size] = job.cpu.padding(output.size)
    for offset, size, pattern in output.fills:
        repeated = pattern * (size // len(pattern) + 1)
        image[start + offset : start + offset + size] = repeated[:size]


def _copy(job: Job, image: memoryview, positions: Array) -> None:
    """By rising id, so that each input is read from front to back. Neighbours go as one."""
    sections = job.sections
    ids = ((positions != NO_ID) & (sections.size > 0)).nonzero()[0]
    buffers, starts, places = sections.buffer[ids], sections.start[ids], positions[ids]
    sizes = sections.size[ids]
    follows = np.fromiter(map(is_, buffers[1:], buffers), np.bool_)
    follows &= (np.diff(starts) == sizes[:-1]) & (np.diff(places) == sizes[:-1])
    firsts = np.append(True, ~follows)[: len(ids)].nonzero()[0]
    runs = spans(buffers[firsts], starts[firsts], np.add.reduceat(sizes, firsts))
    for at, data in zip(places[firsts].tolist(), runs, strict=True):
        image[at : at + len(data)] = data


class _Terms:
    """The engine's view of one table of relocations at a time."""

    table: Relocations

    def __init__(self, job: Job, origins: Mapping[str, int], positions: Array) -> None:
        self.job, self.origins, self.positions = job, origins, positions
        sections = job.sections
        self.is_dropped = ~job.by_symbol(sections.live, True)
        self.addresses = np.where(self.is_dropped, 0, job.symbol_addresses())
        self.outputs = job.symbol_outputs()
        self.ends = positions + sections.size
        self.tombstones = np.zeros(sections.count, np.int64)
        self.tombstones[sections.named(*_LISTS_ENDED_BY_ZERO)] = 1
        self.tombstones[sections.named(".debug_loclists")] = 0
        self.described = 0

    def apply(self, image: bytearray, table: Relocations) -> None:
        job, self.table = self.job, table
        # What describes dropped code gets a fixed address, whatever its addend.
        dropped = self.is_dropped[table.symbol].nonzero()[0]
        table.addend[dropped] = self.tombstones[table.section[dropped]]
        positions = self.positions[table.section] + table.offset
        try:
            relocate(job.arch, image, positions, self.ends[table.section], table.howto, self)
        except MisfitError as error:
            job.errors += map(str, error.misfits)
        except RelocationError as error:
            job.errors.append(str(error))

    def term(self, name: str, rows: Array) -> Array:
        job, table = self.job, self.table
        if name == "A":
            return table.addend[rows]
        if name == "P":
            return job.sections.address[table.section[rows]] + table.offset[rows]
        symbols = (table.subtrahend if name == "M" else table.symbol)[rows]
        values: Array
        if name in ("S", "M", *SLOT_TERMS):
            values = self.addresses[symbols]
        elif name == "L":
            values = self.branch_targets(symbols, rows)
        elif name == "Z":
            values = job.symbols.size[symbols]
        elif name == "FUNCTION":
            values = job.are_functions(symbols).astype(np.int64)
        elif name == "SECTION":
            starts = np.array([*(output.address for output in job.outputs), 0], np.uint64)
            values = starts[self.outputs[symbols]]
        elif name == "SECTION_INDEX":
            values = self.outputs[symbols] + 1
        else:
            values = self.origin(name, symbols, rows)
        return values

    def branch_targets(self, symbols: Array, rows: Array) -> Array:
        """A short branch could not reach address 0, so one to an absent symbol does nothing."""
        job, targets = self.job, self.addresses[symbols]
        field = job.arch.howtos[self.table.howto[rows[0]]].field
        if job.cpu.skips_absent_targets and field and field.slices != ((0, 8 * field.size, 0),):
            is_absent = job.symbols.section[symbols] == UNDEFINED
            targets[is_absent] = self.term("P", rows[is_absent]) + field.size
        return targets

    def origin(self, name: str, symbols: Array, rows: Array) -> Array:
        if name not in self.origins:
            raise RelocationError(f"{self.site(rows[0])}: this kind of output has no {name}")
        values = np.full(len(rows), self.origins[name] % (1 << 64), np.uint64)
        if name in ("TP", "DTP"):  # An absent variable gets the offset 0.
            values[(self.job.symbols.section[symbols] == UNDEFINED) | self.is_dropped[symbols]] = 0
        return values

    def site(self, row: int) -> Site:
        job, table = self.job, self.table
        section, offset = table.section[row], table.offset[row]
        name = job.symbol_name(table.symbol[row]) or None
        kind = job.arch.howtos[table.howto[row]].kind
        self.described += 1
        if self.described > _DETAILED:
            return Site(kind, job.describe(section, offset), name)
        native = _native_type(job, section, offset, kind)
        return Site(native, describe_site(job, section, offset), name and demangle(name))


def _native_type(job: Job, section: int, offset: int, kind: str) -> str:
    """What the input calls the relocation, if it is still as the input has it."""
    file, id = job.sections.file[section], job.sections.native_id[section]
    if id == NO_ID:
        return kind
    table = job.objects[file].binary.native.relocation_table
    rows = ((table.array("section") == id) & (table.array("offset") == offset)).nonzero()[0]
    return str(table.native_type(table.type_id[rows[0]]).name) if len(rows) else kind
