"""The relocations of an object's sections, and edits to them."""

from collections.abc import Iterator, Mapping, Sequence, Set
from functools import lru_cache
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from bfdpy.arch import Arch
from bfdpy.arch.aarch64 import LO12_SUFFIXES, access_scales
from bfdpy.arch.i386 import follows_branch
from bfdpy.backends.macho import constants as c
from bfdpy.backends.macho import relocation_types as types
from bfdpy.backends.macho.relocation_decoding import (
    NONE,
    Rows,
    addend_shifts,
    as_int32,
    has_number,
    read_rows,
    table_error,
    wraps,
)
from bfdpy.backends.macho.relocation_records import R_TYPE, TYPE_IDS, field_size, is_pcrel, type_id
from bfdpy.codec.arrays import Array, Buffer, ascending, few_groups, groups, words
from bfdpy.errors import RelocationError, UnsupportedError
from bfdpy.model.kinds import NO_ID, SectionKind
from bfdpy.model.relocation_table import RelocationTable, check_subtrahend
from bfdpy.model.table import Constant
from bfdpy.reloc.howto import Howto, NativeType, signed, unknown_type

if TYPE_CHECKING:
    from bfdpy.backends.macho.file import MachOFile

UNDECIDED = -2
"""As an anchor: the writer scatters the record if it has to."""

_ADDEND_RANGE = signed(24)
_ARM64_B, _ARM64_OPCODE_SHIFT = 0b000101, 26
_X86_MOV = 0x8B


class _TypeTables(NamedTuple):
    """By type_id."""

    is_known: Array
    in_place: Array
    howto: Array


@lru_cache
def _type_tables(cputype: int, arch: Arch) -> _TypeTables:
    family, ids = types.FAMILIES.get(cputype, types.UNKNOWN_FAMILY), np.arange(TYPE_IDS)
    is_known, howtos = np.zeros(TYPE_IDS, bool), np.zeros(TYPE_IDS, np.int64)
    for id, native in family.types.items():
        is_known[id], howtos[id] = True, arch.howto_index.get(native.kind, 0)
    return _TypeTables(is_known, is_known & ~has_number(ids, *family.not_in_place), howtos)


def _opened_contents(file: "MachOFile", ids: Sequence[int]) -> Iterator[bytes]:
    sections, source = file.section_table, file.source
    total = sum(map(sections.records["size"].item, ids))
    source.check(0, min(total, source.size + 1), "size of the sections with relocations")
    return map(sections.opened_data, ids)


class MachORelocations(RelocationTable):
    written_as: ClassVar[Mapping[str, str]] = {
        "jump": "call",
        "call": "pcrel32",
        "pcrel32": "difference32",
        "pcrel64": "difference64",
        "got_pcrel32_relax": "got_pcrel32",
        **dict.fromkeys(LO12_SUFFIXES, "lo12"),
    }
    label = Constant(NO_ID)
    anchor = Constant(UNDECIDED)
    pair = Constant(NONE)
    pair_value = Constant(0)

    def __init__(self, file: "MachOFile", wanted: Set[int] | None = None) -> None:
        """`wanted` are some of the sections that have relocations."""
        self.family = types.FAMILIES.get(file.header.cputype, types.UNKNOWN_FAMILY)
        self.edited_sections: set[int] = set()
        if not (ids := sorted(file.relocated_sections() if wanted is None else wanted)):
            empty: dict[str, Any] = dict.fromkeys(Rows._fields, np.arange(0))
            super().__init__(file, **empty)  # So that they grow as arrays.
            return
        rows, bases = read_rows(file, self.family, ids)
        columns: dict[str, Any] = rows._asdict() | {"offset": rows.offset.view(np.uint64)}
        howtos = np.empty(len(rows.offset), np.int64)
        super().__init__(file, len(howtos), howto=howtos, **columns)
        data, positions = self._opened_bytes(rows, ids)
        howtos[:] = self._refined(rows, data, positions)
        at = self.in_place(rows.type_id).nonzero()[0]
        stored = self.read_addends(data, positions[at], rows.type_id[at], howtos[at])
        rows.addend[at] = stored - addend_shifts(file.header.cputype, rows.type_id, bases)[at]
        if len(at := wraps(file, rows)):
            rows.addend[at] = as_int32(rows.addend[at])

    @property
    def types(self) -> Mapping[int, NativeType]:
        return self.family.types

    def native_type(self, type_id: int) -> NativeType:
        number, names = self.number_of(type_id), self.family.names
        if type_id in self.types:
            return self.types[type_id]
        return NativeType(names[number]) if number < len(names) else unknown_type(number)

    def number_of(self, type_id: int) -> int:
        return type_id & R_TYPE

    def is_known(self, type_ids: Array) -> Array:
        return _type_tables(self.file.header.cputype, self.file.arch).is_known.take(type_ids)

    def in_place(self, type_ids: Array) -> Array:
        """Which rows keep an addend in the bytes."""
        return _type_tables(self.file.header.cputype, self.file.arch).in_place.take(type_ids)

    def howtos_of(self, type_ids: Array) -> Array:
        return _type_tables(self.file.header.cputype, self.file.arch).howto.take(type_ids)

    def rows(self, ids: Array | slice) -> Rows:
        return Rows(*(self.array(column)[ids].view(np.int64) for column in Rows._fields))

    def _opened_bytes(self, rows: Rows, ids: list[int]) -> tuple[bytes, Array]:
        parts = [data for part in self.file.parts(ids) for data in _opened_contents(*part)]
        sizes = np.array(list(map(len, parts)))
        counts = np.diff(rows.section.searchsorted([*ids, ids[-1] + 1]))
        outside = (rows.offset + field_size(rows.type_id) > sizes.repeat(counts)).nonzero()[0]
        for row in outside[self.is_known(rows.type_id[outside])][:1]:
            problem = "lies outside its section"
            raise table_error(self.file, rows.section[row], problem, "r_address", rows.offset[row])
        return b"".join(parts), (sizes.cumsum() - sizes).repeat(counts) + rows.offset

    def _refined(self, rows: Rows, data: Buffer, positions: Array) -> Array:
        """The howtos, where one type serves several and the instruction tells which."""
        howtos, index = self.howtos_of(rows.type_id), self.file.arch.howto_index
        if self.file.arch.name == "aarch64":
            at = howtos == index["lo12"]
            scaled = np.array([index[kind] for kind in LO12_SUFFIXES])
            howtos[at] = scaled[access_scales(data, positions[at])]
            at = np.flatnonzero(howtos == index["call"])
            opcodes = words(data, 4, "little")[positions[at]] >> _ARM64_OPCODE_SHIFT
            howtos[at[opcodes == _ARM64_B]] = index["jump"]
        elif self.file.arch.name == "i386":
            at = np.flatnonzero((howtos == index["pcrel32"]) & (rows.offset > 0))
            howtos[at[follows_branch(data, positions[at])]] = index["call"]
        for size in (4, 8) if np.count_nonzero(rows.label != NO_ID) else ():
            at = (rows.label != NO_ID) & (field_size(rows.type_id) == size)
            howtos[at] = index[f"pcrel{8 * size}"]
        return howtos

    # Edits

    def prepare(self, section: int) -> None:
        if not self.file.is_object:
            raise self.refusal("edit")
        self.edited_sections.add(section)

    def type_for(self, kind: str) -> int:
        chosen = super().type_for(kind)
        is_made_relative = kind.startswith("pcrel") and self.types[chosen].kind != kind
        if kind == "unknown" or (is_made_relative and self.family.subtractor is None):
            raise UnsupportedError(f"macho has no {kind} relocation for {self.file.arch}")
        return chosen

    def check_addends(self, section: int, type_id: int, howto: Howto, values: Array) -> None:
        number = self.number_of(type_id)
        if number not in self.family.not_in_place:
            return super().check_addends(section, type_id, howto, values)
        low, high = _ADDEND_RANGE if number in self.family.takes_addend else (0, 0)
        misfits = values[(values < low) | (values > high)]
        if len(misfits):
            name = self.native_type(type_id).name
            raise RelocationError(
                f"{name} cannot store the addend {misfits[0]}: it takes {low} to {high}"
            )
        return None

    def add(
        self,
        section: Array,
        offset: Array,
        symbol: Array,
        howto: Array,
        addend: Array,
        subtrahend: Array,
    ) -> range:
        columns = self._planned(section, offset, symbol, howto, addend, subtrahend)
        return self.extend(len(howto), True, **columns | {"offset": offset.view(np.uint64)})

    def set_symbol(self, id: int, symbol: int) -> None:
        self._replan(id, symbol=symbol)

    def set_offset(self, id: int, offset: int) -> None:
        self.check_place(self.section[id], offset, self.file.arch.howtos[self.howto[id]])
        self._replan(id, offset=offset)

    def set_addend(self, id: int, addend: int) -> None:
        self._replan(id, addend=addend)

    def set_kind(self, id: int, kind: str) -> None:
        howto = self.file.arch.howto(kind)
        check_subtrahend(howto, self.subtrahend[id] != NO_ID)
        self.check_place(self.section[id], self.offset[id], howto)
        self._replan(id, howto=self.file.arch.howto_index[kind])

    def _replan(self, id: int, **changes: int) -> None:
        names = ("section", "offset", "symbol", "howto", "addend", "subtrahend")
        row = np.array([[changes.get(name, self.values(name)[id])] for name in names], np.int64)
        cells = {name: int(column[0]) for name, column in self._planned(*row).items()}
        if "howto" not in changes and self.kind[id] == "pcrel32" and is_pcrel(self.type_id[id]):
            cells["type_id"] = self.type_id[id]  # Only it tells how much of an immediate follows.
        self.put(id, anchor=UNDECIDED, pair=NONE, pair_value=0, **cells)

    def _planned(
        self,
        section: Array,
        offset: Array,
        symbol: Array,
        howto: Array,
        addend: Array,
        subtrahend: Array,
    ) -> dict[str, Array]:
        """The cells of rows, once nothing refuses them and the labels that they need are made."""
        type_ids = np.zeros(len(howto), np.int64)
        for index, at in few_groups(howto):
            row = self.file.arch.howtos[index]
            for id, within in groups(section[at]):
                rows = at[within]
                type_ids[rows] = chosen = self._types_for(row.kind, id, offset[rows])
                for each in ascending(np.atleast_1d(chosen)).tolist():
                    self.check_addends(NO_ID, each, row, addend[rows])
        self._check_targets(type_ids, symbol, subtrahend)
        for id in ascending(section).tolist():
            self.prepare(id)
        columns = {
            "section": section,
            "offset": offset,
            "howto": howto,
            "type_id": type_ids,
            "symbol": symbol,
            "subtrahend": subtrahend,
            "addend": addend,
            "label": np.full(len(howto), NO_ID),
        }
        self._use_labels(columns)
        if self.file.header.cputype == c.CPU_TYPE_X86_64:
            self._settle_x86_64(columns)
        return columns

    def _types_for(self, kind: str, section: int, offsets: Array) -> Array | int:
        chosen, sections = self.type_for(kind), self.file.section_table
        if (
            kind == "pcrel32"
            and self.family.subtractor
            and sections.kind[section] != SectionKind.CODE
        ):
            return self.type_for("difference32")
        if kind == "got_pcrel32_relax_rex":  # ld64 takes it for a promise that this is a MOV.
            opcodes = np.frombuffer(sections.data(section), np.uint8)[np.maximum(offsets - 2, 0)]
            return np.where(opcodes == _X86_MOV, chosen, self.type_for("got_pcrel32"))
        if kind in LO12_SUFFIXES:
            found = access_scales(sections.data(section), offsets)
            if (wrong := found != LO12_SUFFIXES.index(kind)).any():
                raise RelocationError(
                    f"the instruction at {offsets[wrong][0]:#x} takes"
                    f" {LO12_SUFFIXES[found[wrong][0]]}, not {kind}"
                )
        return chosen

    def _check_targets(self, type_ids: Array, symbol: Array, subtrahend: Array) -> None:
        if (symbol == NO_ID).any():
            raise UnsupportedError("a Mach-O relocation needs a symbol or a section")
        if self.family.differences:
            by_address = has_number(type_ids, *self.family.differences)
            self.check_defined([*symbol[by_address], *subtrahend[subtrahend != NO_ID]])

    def check_defined(self, ids: list[int]) -> None:
        symbols = self.file.symbol_table
        for id in ids:
            if symbols.section[id] < 0:
                raise UnsupportedError(
                    f"on {self.file.arch}, Mach-O subtracts only places in the object's own"
                    f" sections, and {symbols.name[id]!r} is in none"
                )

    def _use_labels(self, columns: dict[str, Array]) -> None:
        """Where linkers insist on a symbol, put one in place of a section or of the field."""
        symbols, type_ids, addend = self.file.symbol_table, columns["type_id"], columns["addend"]
        needs_symbols = ~has_number(type_ids, *self.family.takes_sections)
        subtracts = has_number(type_ids, self.family.subtractor)
        for row in np.flatnonzero(subtracts & (columns["subtrahend"] == NO_ID)).tolist():
            place = int(columns["section"][row]), int(columns["offset"][row])
            columns["label"][row] = symbols.label_at(*place)
        is_stand_in = np.zeros(symbols.count + 1, bool)
        is_stand_in[list(symbols.section_symbols.values())] = True
        for row in np.flatnonzero(needs_symbols & is_stand_in[columns["symbol"]]).tolist():
            target = int(addend[row]) + self.native_type(int(type_ids[row])).bias
            label = symbols.label_at(symbols.section[columns["symbol"][row]], target)
            columns["symbol"][row] = label
            addend[row] -= symbols.offset[label]
        for row in np.flatnonzero(subtracts & is_stand_in[columns["subtrahend"]]).tolist():
            section = symbols.section[columns["subtrahend"][row]]
            columns["subtrahend"][row] = symbols.label_at(section, 0)

    def _settle_x86_64(self, columns: dict[str, Array]) -> None:
        type_ids, index = columns["type_id"], self.file.arch.howto_index
        columns["howto"][has_number(type_ids, types.X86_64_GOT)] = index["got_pcrel32"]
        # A linker finds a section's byte from the end of the instruction, so it must know the end.
        rows = np.flatnonzero(has_number(type_ids, types.X86_64_SIGNED))
        for immediate, number in types.X86_64_SIGNED_BEFORE.items():
            before = columns["addend"][rows] == -types.FIELD_END - immediate
            type_ids[rows[before]] = type_id(number, 4, True)
