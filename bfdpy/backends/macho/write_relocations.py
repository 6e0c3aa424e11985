"""Rows back to relocation records, and addends back into the bytes."""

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
from bfdpy.codec.arrays import Array
from bfdpy.codec.schema import layout
from bfdpy.model.kinds import NO_ID, Binding

if TYPE_CHECKING:
    from bfdpy.backends.macho.file import MachOFile


class Relocated(NamedTuple):
    contents: bytes
    records: bytes


class _Targets(NamedTuple):
    """How records name some symbols."""

    value: Array
    """The symbol's index, or the section's number."""
    is_extern: Array
    origin: Array
    """The address that the linker will not add, and that the bytes therefore hold."""


def encode_relocations(file: "MachOFile", symbol_indexes: Array) -> dict[int, Relocated]:
    """Each section that has relocations."""
    table, sections = file.relocation_table, file.section_table
    if not len(table):
        return {}
    ids = table.id_array()
    ids = ids[np.argsort(table.array("section")[ids], kind="stable")]
    rows, family = table.rows(ids), table.family
    by_address = _by_address(file, rows)
    rows = rows._replace(anchor=_anchors(file, rows, by_address))
    symbol = _targets(file, rows.symbol, symbol_indexes, by_address)
    taken = np.where(rows.label != NO_ID, rows.label, rows.subtrahend)
    subtrahend = _targets(file, taken, symbol_indexes, np.full(len(ids), family.subtractor is None))
    records, owners = _records(family, rows, symbol, subtrahend)
    encoded, size = encode_records(file, records), layout(file.schemas.relocation).size

    place = sections.array("address").view(np.int64)[rows.section] + rows.offset
    addresses = file.symbol_table.array("address").view(np.int64)
    label = np.where(rows.label != NO_ID, addresses[rows.label], place)
    bases = Bases(symbol.origin, subtrahend.origin, place, label, symbol.is_extern)
    contents = _contents(file, rows, table.array("howto")[ids], bases)
    ends = size * owners.searchsorted(list(contents), "right")
    return {
        id: Relocated(data, encoded[start:end])
        for (id, data), start, end in zip(contents.items(), [0, *ends], ends, strict=False)
    }


def _by_address(file: "MachOFile", rows: Rows) -> Array:
    """Which rows name their symbol by its section and address, rather than by its index."""
    table, symbols = file.relocation_table, file.symbol_table
    if not table.family.differences:
        return np.zeros(len(rows.symbol), bool)
    differences = has_number(rows.type_id, *table.family.differences)
    if symbols.edited:
        named = np.concatenate([rows.symbol[differences], rows.subtrahend])
        table.check_defined(np.unique(named[named != NO_ID]).tolist())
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


def _targets(file: "MachOFile", ids: Array, indexes: Array, by_address: Array) -> _Targets:
    symbols = file.symbol_table
    is_extern = (indexes[ids] >= 0) & ~by_address
    section = np.append(symbols.array("section"), NO_ID)[ids]
    number = file.section_table.positions()[np.maximum(section, NO_ID)] + 1
    address = np.append(symbols.array("address").view(np.int64), 0)[ids]
    return _Targets(np.where(is_extern, indexes[ids], number), is_extern, address * ~is_extern)


def _records(
    family: Family, rows: Rows, symbol: _Targets, subtrahend: _Targets
) -> tuple[Records, Array]:
    """The records in order, with the section of each."""
    scattered = rows.anchor != NONE
    subtracts = has_number(rows.type_id, family.subtractor)
    adds = has_number(rows.type_id, *family.takes_addend) & (rows.addend != 0)
    differs = has_number(rows.type_id, *family.differences)
    size_bits = rows.type_id & ~R_TYPE
    made = np.select(
        [subtracts, adds, differs],
        [
            pair_of(rows.offset, size_bits | types.UNSIGNED, scattered),
            pair_of(rows.offset, np.array(type_id(types.ARM64_ADDEND, 4)), scattered),
            pair_of(np.array(0), size_bits | types.GENERIC_PAIR, scattered),
        ],
        NONE,
    )
    pair = np.where(rows.pair != NONE, rows.pair, made)
    pair_address, pair_type, pair_scattered = split_pair(pair)
    main = Records(
        rows.offset,
        np.where(subtracts, pair_type, rows.type_id),
        np.where(scattered, symbol.origin + rows.anchor, symbol.value),
        symbol.is_extern,
        scattered,
    )
    leads = family.pair is None
    if leads:
        value = np.where(subtracts, subtrahend.value, rows.addend & LOW24)
    else:
        value = subtrahend.origin + rows.pair_value
    other = Records(
        pair_address,
        np.where(subtracts, rows.type_id, pair_type),
        value,
        subtracts & subtrahend.is_extern,
        pair_scattered,
    )
    halves = [(main, np.ones(len(pair), bool)), (other, pair != NONE)][:: -1 if leads else 1]
    (one, has_one), (two, has_two) = halves
    present = np.stack([has_one, has_two], axis=1)
    records = Records(*(np.stack(both, axis=1)[present] for both in zip(one, two, strict=True)))
    return records, rows.section.repeat(present.sum(axis=1))


def _contents(file: "MachOFile", rows: Rows, howtos: Array, bases: Bases) -> dict[int, bytes]:
    table, sections = file.relocation_table, file.section_table
    data, starts, spans = bytearray(), np.zeros(sections.count, np.int64), {}
    for id in np.unique(rows.section).tolist():
        starts[id] = start = len(data)
        data += sections.data(id)
        spans[id] = slice(start, len(data))
    positions = starts[rows.section] + rows.offset
    values = rows.addend + addend_shifts(file.header.cputype, rows.type_id, bases)
    values = np.where(wraps(file, rows), as_int32(values), values)
    at = table.in_place(rows.type_id)
    table.write_addends(data, positions[at], rows.type_id[at], howtos[at], values[at])
    # Linkers combine their result with an instruction's bits, which must therefore be clear.
    at = ~at & table.is_known(rows.type_id) & np.isin(rows.section, list(table.edited_sections))
    at &= ~has_number(rows.type_id, types.ARM64_POINTER_TO_GOT)
    table.write_addends(
        data, positions[at], rows.type_id[at], howtos[at], np.zeros_like(values[at])
    )
    return {id: bytes(data[span]) for id, span in spans.items()}
