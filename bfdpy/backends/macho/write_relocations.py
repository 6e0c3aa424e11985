"""Rows back to relocation records, and addends back into the bytes."""

from itertools import accumulate, pairwise, starmap
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bfdpy.backends.macho import relocation_types as types
from bfdpy.backends.macho.relocation_decoding import (
    NONE,
    Bases,
    Rows,
    addend_shifts,
    as_int32,
    has_number,
    pair_of,
    split_pair,
    wraps,
)
from bfdpy.backends.macho.relocation_records import (
    LOW24,
    R_TYPE,
    Records,
    encode_records,
    field_size,
    is_pcrel,
    type_id,
)
from bfdpy.backends.macho.relocation_types import Family
from bfdpy.backends.macho.relocations import UNDECIDED
from bfdpy.codec.arrays import Array, ascending
from bfdpy.codec.blocks import zeros
from bfdpy.codec.schema import layout
from bfdpy.model.kinds import NO_ID, Binding

if TYPE_CHECKING:
    from bfdpy.backends.macho.file import MachOFile


class Relocated(NamedTuple):
    contents: memoryview
    records: memoryview


class _Targets(NamedTuple):
    """How records name some symbols."""

    value: Array
    """The symbol's index, or the section's number."""
    is_extern: Array
    origin: Array
    """The address that the linker will not add, and that the bytes therefore hold."""


def encode_relocations(file: "MachOFile", symbol_indexes: Array) -> dict[int, Relocated]:
    """Each section that has relocations."""
    if not len(file.relocation_table):
        return {}
    blocks, counts = file.relocation_table.in_order(np.arange(file.section_table.count))
    encoder = _Encoder(file, symbol_indexes, np.flatnonzero(counts).tolist())
    records = memoryview(b"".join(map(encoder.encode, blocks)))
    sizes = (counts + encoder.pair_counts) * layout(file.schemas.relocation).size
    ends = sizes.cumsum()
    return {
        id: Relocated(encoder.data[span].toreadonly(), records[ends[id] - sizes[id] : ends[id]])
        for id, span in encoder.spans.items()
    }


class _Encoder:
    def __init__(self, file: "MachOFile", indexes: Array, relocated: list[int]) -> None:
        self.file, self.indexes, self.table = file, indexes, file.relocation_table
        sections, symbols = file.section_table, file.symbol_table
        homes = np.append(symbols.array("section"), NO_ID)
        self.numbers = sections.positions()[np.maximum(homes, NO_ID)] + 1
        self.addresses = np.append(symbols.array("address").view(np.int64), 0)
        self.pair_counts = np.zeros(sections.count, np.int64)
        self.is_edited = np.zeros(sections.count, bool)
        self.is_edited[list(self.table.edited_sections)] = True

        parts = list(map(sections.data, relocated))
        bounds = [0, *accumulate(map(len, parts))]
        self.data, self.starts = zeros(bounds[-1]), np.zeros(sections.count, np.int64)
        self.starts[relocated] = bounds[:-1]
        self.spans = dict(zip(relocated, starmap(slice, pairwise(bounds)), strict=True))
        for span, part in zip(self.spans.values(), parts, strict=True):
            self.data[span] = part

    def encode(self, ids: Array | slice) -> bytes:
        """Store these rows' addends, and return their records."""
        file, family, rows = self.file, self.table.family, self.table.rows(ids)
        by_address = _by_address(file, rows)
        rows = rows._replace(anchor=_anchors(file, rows, by_address))
        symbol = self._targets(rows.symbol, by_address)
        has_label = rows.label != NO_ID
        taken = np.where(has_label, rows.label, rows.subtrahend)
        subtrahend = self._targets(taken, np.bool_(family.subtractor is None))
        place = file.section_table.array("address").view(np.int64)[rows.section] + rows.offset
        label = np.where(has_label, self.addresses[taken], place)
        bases = Bases(symbol.origin, subtrahend.origin, place, label, symbol.is_extern)
        self._store_addends(rows, self.table.array("howto")[ids], bases)

        scattered, paired = rows.anchor != NONE, np.flatnonzero(_is_paired(family, rows))
        value = np.where(scattered, symbol.origin + rows.anchor, symbol.value)
        main = Records(rows.offset, rows.type_id.copy(), value, symbol.is_extern, scattered)
        pairs = Rows(*(column[paired] for column in rows))
        subtrahend = _Targets(*(column[paired] for column in subtrahend))
        main.type_id[paired], other = _other_halves(family, pairs, subtrahend)
        self.pair_counts += np.bincount(pairs.section, minlength=len(self.pair_counts))
        cell = f"V{layout(file.schemas.relocation).size}"
        first, second = (np.frombuffer(encode_records(file, each), cell) for each in (main, other))
        return np.insert(first, paired + (family.pair is not None), second).tobytes()

    def _targets(self, ids: Array, by_address: Array | np.bool_) -> _Targets:
        indexes = self.indexes[ids]
        is_extern = (indexes >= 0) & ~by_address
        value = np.where(is_extern, indexes, self.numbers[ids])
        return _Targets(value, is_extern, self.addresses[ids] * ~is_extern)

    def _store_addends(self, rows: Rows, howtos: Array, bases: Bases) -> None:
        file, table = self.file, self.table
        values = rows.addend + addend_shifts(file.header.cputype, rows.type_id, bases)
        wrapping, at = wraps(file, rows), table.in_place(rows.type_id)
        values[wrapping] = as_int32(values[wrapping])
        values[~at] = 0
        # Linkers combine their result with an instruction's bits, which must therefore be clear.
        is_cleared = table.is_known(rows.type_id) & self.is_edited[rows.section]
        at |= is_cleared & ~has_number(rows.type_id, types.ARM64_POINTER_TO_GOT)
        positions = self.starts[rows.section] + rows.offset
        table.write_addends(self.data, positions[at], rows.type_id[at], howtos[at], values[at])


def _by_address(file: "MachOFile", rows: Rows) -> Array:
    """Which rows name their symbol by its section and address, rather than by its index."""
    table, symbols = file.relocation_table, file.symbol_table
    if not table.family.differences:
        return np.zeros(len(rows.symbol), bool)
    differences = has_number(rows.type_id, *table.family.differences)
    if symbols.edited:
        named = np.concatenate([rows.symbol[differences], rows.subtrahend])
        table.check_defined(ascending(named[named != NO_ID]).tolist())
    # For these CPUs ld64 looks an external record's symbol up by name, among the global ones.
    is_local = (symbols.array("binding") == Binding.LOCAL) & (symbols.array("section") >= 0)
    is_plain = has_number(rows.type_id, types.UNSIGNED) & table.is_known(rows.type_id)
    may_change = (rows.anchor != NONE) | file.edited
    found: Array = differences | is_plain & np.append(is_local, False)[rows.symbol] & may_change
    return found


def _anchors(file: "MachOFile", rows: Rows, by_address: Array) -> Array:
    """A scattered record names a symbol by its address, or says which section a target is near."""
    symbols, family = file.symbol_table, file.relocation_table.family
    if not family.differences:
        return np.full(len(rows.anchor), NONE)
    is_named = symbols.positions()[rows.symbol] >= 0
    section, offset = (
        np.append(symbols.array(column).astype(np.int64), NO_ID)[rows.symbol]
        for column in ("section", "offset")
    )
    size = np.append(file.section_table.array("size").astype(np.int64), 0)[section.clip(NO_ID)]
    target = rows.addend + is_pcrel(rows.type_id) * field_size(rows.type_id)
    is_useful = np.where(is_named, offset < size, (size > 0) & ((target < 0) | (target >= size)))
    scatters = by_address & is_useful & (rows.offset <= LOW24)
    scatters |= has_number(rows.type_id, *family.differences)
    is_open = (rows.anchor == UNDECIDED) | is_named & ((rows.anchor == NONE) | ~by_address)
    anchors = np.where(is_open, np.where(scatters, 0, NONE), rows.anchor)
    for row in np.flatnonzero(is_open & scatters & ~is_named).tolist():
        # ld64 counts from the start of the atom that r_value lies in, not from r_value.
        nearest = max(min(int(target[row]), int(size[row]) - 1), 0)
        anchors[row] = symbols.atom_start(int(section[row]), nearest)
    return anchors


def _is_paired(family: Family, rows: Rows) -> Array:
    found: Array = has_number(rows.type_id, family.subtractor, *family.differences)
    found |= has_number(rows.type_id, *family.takes_addend) & (rows.addend != 0)
    found |= rows.pair != NONE
    return found


def _other_halves(family: Family, rows: Rows, subtrahend: _Targets) -> tuple[Array, Records]:
    """For rows that take two records: the type of the one that names the symbol, and the other."""
    scattered = rows.anchor != NONE
    subtracts = has_number(rows.type_id, family.subtractor)
    size_bits = rows.type_id & ~R_TYPE
    made = np.select(
        [subtracts, has_number(rows.type_id, *family.takes_addend)],
        [
            pair_of(rows.offset, size_bits | types.UNSIGNED, scattered),
            pair_of(rows.offset, np.array(type_id(types.ARM64_ADDEND, 4)), scattered),
        ],
        pair_of(np.array(0), size_bits | types.GENERIC_PAIR, scattered),
    )
    address, pair_type, is_scattered = split_pair(np.where(rows.pair != NONE, rows.pair, made))
    if family.pair is None:
        value = np.where(subtracts, subtrahend.value, rows.addend & LOW24)
    else:
        value = subtrahend.origin + rows.pair_value
    other_type = np.where(subtracts, rows.type_id, pair_type)
    other = Records(address, other_type, value, subtracts & subtrahend.is_extern, is_scattered)
    return np.where(subtracts, pair_type, rows.type_id), other
