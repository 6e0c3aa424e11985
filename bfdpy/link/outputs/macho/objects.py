"""The native columns of a job's Mach-O objects, and the places that they refer to by address."""

import numpy as np

from bfdpy.backends.macho import constants as c
from bfdpy.backends.macho import relocation_types as types
from bfdpy.backends.macho.file import MachOFile
from bfdpy.backends.macho.relocation_decoding import has_number
from bfdpy.backends.macho.section_kinds import INDIRECT_TYPES
from bfdpy.codec.arrays import Array, ascending
from bfdpy.link import foreign
from bfdpy.link.job import Job
from bfdpy.link.outputs.macho.inputs import Placed
from bfdpy.link.tables import NO_SYMBOL
from bfdpy.model.kinds import COMMON, NO_ID, Format, SectionFlag, SymbolKind, Visibility

_NATURAL_ALIGNMENT = 16


def grown(column: Array, count: int) -> Array:
    """With zeros for the rows that have been added since."""
    return np.concatenate([column, np.zeros(count - len(column), column.dtype)])


def labels(job: Job, sections: Array, offsets: Array) -> Array:
    """Nameless symbols, which follow their places through splitting and merging."""
    return job.symbols.append(len(offsets), section=sections, offset=offsets)


class Objects:
    """Made before any symbol is resolved. The columns have rows only for the inputs' items."""

    def __init__(
        self, job: Job, own_sections: Placed, own_symbols: Placed, type_ids: Array
    ) -> None:
        """`type_ids` are those of the job's relocations."""
        self._type_ids = type_ids
        self.job, sections, symbols = job, job.sections, job.symbols
        self.files = job.natives(MachOFile)
        self.first_sections = sections.file.searchsorted(np.arange(len(job.objects))).tolist()
        self.section_flags = np.zeros(sections.count, np.int64)
        has_atoms = np.zeros(len(job.objects), np.bool_)
        has_atoms[list(self.files)] = [file.symbol_table.has_atoms for file in self.files.values()]
        self.is_divisible = has_atoms[sections.file]
        self.n_desc = np.zeros(symbols.count, np.int64)
        self.is_hidden = symbols.visibility != Visibility.DEFAULT
        self.is_hidden[self.is_hidden] = symbols.visibility[self.is_hidden] != Visibility.PROTECTED
        self.binding, self.section = symbols.binding.copy(), symbols.section.copy()
        self.aliases: dict[str, str] = {}
        for rows, table in own_sections:
            self.section_flags[rows] = table.records["section_flags"]
        for rows, table in own_symbols:
            self._read_symbols(rows, table.records)
        self._refuse_unusual()
        for id in ((symbols.section == COMMON) & (symbols.alignment == 1)).nonzero()[0]:
            natural = 1 << (int(symbols.size[id]) - 1).bit_length()  # No alignment was given.
            symbols.alignment[id] = min(natural, _NATURAL_ALIGNMENT)
        self._label_targets()
        self.data_in_code = self._data_in_code()

    def _read_symbols(self, rows: slice, records: Array) -> None:
        symbols, n_type = self.job.symbols, records["n_type"]
        self.n_desc[rows] = records["n_desc"] * (n_type & c.N_STAB == 0)
        for id in (n_type & ~np.uint8(c.N_PEXT) == c.N_INDR | c.N_EXT).nonzero()[0] + rows.start:
            table, own_id = self.files[symbols.file[id]].symbol_table, symbols.native_id[id]
            self.aliases[table.name[own_id]] = table.alias[own_id]

    def _refuse_unusual(self) -> None:
        job, section_types = self.job, self.section_flags & c.SECTION_TYPE
        for id in (np.isin(section_types, INDIRECT_TYPES) & (job.sections.size > 0)).nonzero()[0]:
            job.errors.append(
                f"{job.describe(int(id))}: cannot link an object's own stubs or slots"
            )
        for id in ((self.n_desc & c.N_SYMBOL_RESOLVER != 0) & (self.section >= 0)).nonzero()[0]:
            job.errors.append(f"cannot link the resolver function {job.symbol_name(id)}")

    def _label_targets(self) -> None:
        """Where a section may be cut up, refer to a label: an addend may overshoot its piece."""
        job, table, symbols = self.job, self.job.relocations, self.job.symbols
        is_native = np.append(foreign.is_native(job, Format.MACHO), False)[symbols.file]
        is_section = is_native & (symbols.kind == SymbolKind.SECTION) & (symbols.section >= 0)
        self._count_from_fields()
        # A difference has one addend for two places, so those sections have to stay whole.
        is_difference = table.subtrahend != NO_SYMBOL
        ends = np.concatenate([table.symbol[is_difference], table.subtrahend[is_difference]])
        for id in ascending(symbols.section[ends[is_section[ends]]]).tolist():
            self.is_divisible[id] = False
            job.sections.flags[id] -= {SectionFlag.MERGE}
        may_be_cut = self.is_divisible | job.sections.having(SectionFlag.MERGE)
        is_section &= job.by_symbol(may_be_cut, False)
        rows = (is_section[table.symbol] & ~is_difference).nonzero()[0]
        if len(rows):
            ids, overshoots = table.symbol[rows], self._overshoots(rows)
            offsets = symbols.offset[ids] + table.addend[rows] + overshoots
            table.symbol[rows] = labels(job, symbols.section[ids], offsets)
            table.addend[rows] = -overshoots

    def _count_from_fields(self) -> None:
        """In __eh_frame, a distance from the section's label is meant as one from the field."""
        job, table, symbols = self.job, self.job.relocations, self.job.symbols
        own = (job.sections.name == "__TEXT,__eh_frame").take(table.section).nonzero()[0]
        own = own[symbols.section[table.subtrahend[own]] == table.section[own]]
        is_internal = symbols.section[table.symbol[own]] == table.section[own]
        for bits in (32, 64):
            rows = own[~is_internal & job.kind_mask([f"difference{bits}"])[table.howto[own]]]
            table.addend[rows] += table.offset[rows] - symbols.offset[table.subtrahend[rows]]
            table.howto[rows] = job.arch.howto_index[f"pcrel{bits}"]
            table.subtrahend[rows] = NO_SYMBOL
        for row in own[is_internal].tolist():  # `ld -r` relocates the way to the CIE too.
            self._settle_distance(row)

    def _settle_distance(self, row: int) -> None:
        job, table, offsets = self.job, self.job.relocations, self.job.symbols.offset
        id, at = table.section[row], table.offset[row]
        distance = offsets[table.symbol[row]] + table.addend[row] - offsets[table.subtrahend[row]]
        if not isinstance(job.sections.buffer[id], bytearray):
            job.sections.joined(np.array([id]))
        job.sections.buffer[id][at : at + 4] = distance.astype("<i4").tobytes()
        table.howto[row] = job.arch.howto_index["none"]
        table.symbol[row] = table.subtrahend[row] = NO_SYMBOL

    def _overshoots(self, rows: Array) -> Array:
        """The bytes from each of these fields to the end of its x86 instruction."""
        overshoots = np.zeros(len(rows), np.int64)
        if not self.job.cpu.counts_from_field_end:
            return overshoots
        numbers: dict[int, tuple[int, ...]] = {0: (types.X86_64_SIGNED, types.X86_64_BRANCH)}
        numbers |= {size: (type,) for size, type in types.X86_64_SIGNED_BEFORE.items()}
        type_ids = self._type_ids[rows]
        for immediate, each in numbers.items():
            overshoots[has_number(type_ids, *each)] = types.FIELD_END + immediate
        return overshoots

    def _data_in_code(self) -> tuple[Array, Array, Array]:
        """A label, a length and a kind for each run of data among instructions."""
        parts = [np.zeros((4, 0), np.int64)]
        for index, file in self.files.items():
            if len(runs := file.table_rows("data_in_code", file.schemas.data_in_code)):
                ids = file.section_table.opened_at(runs["offset"])
                offsets = runs["offset"] - file.section_table.opened_starts[ids]
                columns = (ids + self.first_sections[index], offsets, runs["length"], runs["kind"])
                parts.append(np.stack(columns)[:, ids != NO_ID])
        sections, offsets, lengths, kinds = np.concatenate(parts, axis=1)
        return labels(self.job, sections, offsets), lengths, kinds
