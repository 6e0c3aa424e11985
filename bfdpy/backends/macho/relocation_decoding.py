"""Relocation records to rows, and the arithmetic between a row's addend and the stored one."""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bfdpy.backends.macho import constants as c
from bfdpy.backends.macho import relocation_types as types
from bfdpy.backends.macho.relocation_records import (
    R_TYPE,
    TYPE_IDS,
    Records,
    decode_records,
    field_size,
    is_pcrel,
)
from bfdpy.backends.macho.relocation_types import Family
from bfdpy.codec.arrays import Array, joined
from bfdpy.codec.schema import layout
from bfdpy.errors import Error
from bfdpy.model.kinds import NO_ID

if TYPE_CHECKING:
    from bfdpy.backends.macho.file import MachOFile

NONE = -1
_ADDEND_SPARE_BITS = 64 - 24


class Rows(NamedTuple):
    section: Array
    offset: Array
    type_id: Array
    symbol: Array
    subtrahend: Array
    addend: Array
    label: Array
    """The symbol that a SUBTRACTOR takes away only to make the row PC-relative, or NO_ID."""
    anchor: Array
    """A scattered record's r_value, counted from `symbol`. NONE if the record is plain."""
    pair: Array
    """The other record of a pair, less what the row says already (see `pair_of`), or NONE."""
    pair_value: Array
    """A PAIR record's value, counted from `subtrahend`."""


def pair_of(address: Array, type_id: Array, is_scattered: Array) -> Array:
    packed: Array = address << 8 | type_id << 1 | is_scattered
    return packed


def split_pair(pair: Array) -> tuple[Array, Array, Array]:
    return pair >> 8, pair >> 1 & 0x7F, pair & 1 != 0


def has_number(type_ids: Array, *numbers: int | None) -> Array:
    return _having(numbers).take(type_ids)


@cache
def _having(numbers: tuple[int | None, ...]) -> Array:
    return np.array([id & R_TYPE in numbers for id in range(TYPE_IDS)])


def as_int32(values: Array) -> Array:
    return values.astype(np.int32).astype(np.int64)


class Bases(NamedTuple):
    """What the stored addends of some rows count from."""

    symbol: Array
    subtrahend: Array
    place: Array
    """The address of the field."""
    label: Array
    """The address of `label`, and otherwise of the field."""
    is_extern: Array


def addend_shifts(cputype: int, type_ids: Array, bases: Bases) -> Array:
    """What the bytes hold, less the addend and the type's bias."""
    shifts: Array = bases.symbol - bases.subtrahend + bases.label - bases.place
    if cputype == c.CPU_TYPE_X86_64:  # Within the object, it is the finished displacement.
        shifts -= (is_pcrel(type_ids) & ~bases.is_extern) * (bases.place + types.FIELD_END)
    elif cputype == c.CPU_TYPE_X86:  # An external symbol counts as address 0.
        sign = np.where(has_number(type_ids, types.GENERIC_TLV), 1, -1)
        shifts += is_pcrel(type_ids) * sign * bases.place
    return shifts


def wraps(file: "MachOFile", rows: Rows) -> Array:
    """The rows where only the low 32 bits of the sum matter."""
    found = np.arange(len(rows.label)) if file.arch.bits == 32 else (rows.label >= 0).nonzero()[0]
    return found[field_size(rows.type_id[found]) == 4]  # type: ignore[no-any-return]


def table_error(file: "MachOFile", section: int, problem: str, field: str, value: int) -> Error:
    ((owner, (id,)),) = file.parts([int(section)])
    offset = owner.section_table.records["reloff"].item(id)
    return owner.source.error(problem, offset, field, int(value))


def read_rows(file: "MachOFile", family: Family, ids: list[int]) -> tuple[Rows, Bases]:
    """Of those sections. The addends that are in their bytes are left to the caller."""
    main, section = _all_records(file, ids)
    is_half = has_number(main.type_id, family.subtractor, family.addend, family.pair)
    if len(halves := is_half.nonzero()[0]):
        other = main.take(halves)
        partners = np.where(has_number(other.type_id, family.pair), halves - 1, halves + 1)
        _check_pairs(file, main, section, halves, partners)
        paired = partners - halves.searchsorted(partners)
        main, section = main.take(~is_half), section[~is_half]
    symbol = _symbols(file, main, section)
    subtrahend, label, anchor, pair = np.full((4, len(section)), NONE)
    addend, pair_value, other_origin = np.zeros((3, len(section)), np.int64)
    if has_scattered := np.count_nonzero(main.is_scattered):
        is_difference = has_number(main.type_id, *family.differences)
        is_data = _are_data(family, main)
        _name_addresses(file, symbol, main.value, is_data & ~is_difference, locals_only=True)
        _name_addresses(file, symbol, main.value, is_data & is_difference, locals_only=False)
    addresses = file.symbol_table.origins
    place = file.section_table.opened_starts.take(section) + main.address
    origin = addresses[symbol] * ~main.is_extern
    if has_scattered:
        anchor = np.where(main.is_scattered, main.value - origin, NONE)
    if file.header.cputype == c.CPU_TYPE_X86:  # It leaves out the PIC base, and counts from here.
        own = has_number(main.type_id, types.GENERIC_TLV) & is_pcrel(main.type_id)
        subtrahend[own] = file.symbol_table.opened_count + section[own]
        other_origin[own] = addresses[subtrahend[own]]
    columns = (subtrahend, addend, label, anchor, pair, pair_value)
    rows = Rows(section, main.address, main.type_id, symbol, *columns)
    bases = Bases(origin, other_origin, place, place.copy(), main.is_extern)
    if len(halves):
        _fuse(file, family, rows, bases, addresses, paired, main.take(paired), other)
    return rows, bases


def _fuse(
    file: "MachOFile",
    family: Family,
    rows: Rows,
    bases: Bases,
    addresses: Array,
    at: Array,
    main: Records,
    other: Records,
) -> None:
    """Add what the other record of each pair says to the rows `at`."""
    subtracts = has_number(other.type_id, family.subtractor)
    differs = has_number(main.type_id, *family.differences)
    taken = rows.subtrahend[at]
    named = (subtracts | differs).nonzero()[0]
    taken[named] = _symbols(file, other.take(named), rows.section[at[named]])
    if np.count_nonzero(main.is_scattered):
        is_named = _are_data(family, main) & differs
        _name_addresses(file, taken, other.value, is_named, locals_only=False)
    is_label = subtracts & _are_labels(file, taken, rows.section[at])
    rows.label[at[is_label]] = taken[is_label]
    bases.label[at[is_label]] = addresses[taken[is_label]]
    taken[is_label] = NO_ID
    rows.subtrahend[at] = taken
    bases.subtrahend[at] = origin = addresses[taken] * ~(subtracts & other.is_extern)
    addends = other.value << _ADDEND_SPARE_BITS >> _ADDEND_SPARE_BITS
    rows.addend[at] = has_number(other.type_id, family.addend) * addends
    rows.type_id[at] = np.where(subtracts, other.type_id, main.type_id)
    told = np.where(subtracts, main.type_id, other.type_id)
    rows.pair[at] = pair_of(other.address, told, other.is_scattered)
    rows.pair_value[at] = other.value - origin


def _are_data(family: Family, records: Records) -> Array:
    found: Array = np.isin(records.type_id, list(family.types)) & records.is_scattered
    return found


def _all_records(file: "MachOFile", ids: list[int]) -> tuple[Records, Array]:
    rows = joined([_stored_records(*part) for part in file.parts(ids)])
    return decode_records(file, rows), np.repeat(ids, file.section_table.records["nreloc"][ids])


def _stored_records(file: "MachOFile", ids: Sequence[int]) -> Array:
    headers, schema = file.section_table.records, file.schemas.relocation
    offsets, counts = (list(map(headers[field].item, ids)) for field in ("reloff", "nreloc"))
    if sum(counts) * layout(schema).size > file.source.size:
        raise file.source.error("is more than the file holds", 0, "nreloc", max(counts))
    return file.source.joined_rows(schema, zip(offsets, counts, strict=True), "reloff")


def _check_pairs(
    file: "MachOFile", records: Records, owners: Array, halves: Array, partners: Array
) -> None:
    owner = np.append(owners, NONE)
    owner[halves] = NONE
    broken = owner[partners] != owners[halves]
    if broken.any():
        half = int(halves[broken][0])
        problem = "is half of a pair that has no other half"
        raise table_error(file, owners[half], problem, "r_type", records.type_id[half] & R_TYPE)


def _symbols(file: "MachOFile", records: Records, section: Array) -> Array:
    (firsts, counts), scope = file.symbol_table.scopes, 2 * section + records.is_extern
    numbers = records.value - ~records.is_extern  # Sections count from 1: R_ABS, for none, is 0.
    if np.count_nonzero(scattered := records.is_scattered):
        numbers[scattered] = file.section_table.opened_at(records.value[scattered])
    for row in (numbers >= counts.take(scope)).nonzero()[0][:1]:
        problem = "names no symbol or section"
        raise table_error(file, section[row], problem, "r_symbolnum", records.value[row])
    ids: Array = numbers + firsts.take(scope)
    ids[numbers < 0] = NO_ID
    return ids


def _name_addresses(
    file: "MachOFile", ids: Array, addresses: Array, rows: Array, *, locals_only: bool
) -> None:
    """Replace a section's stand-in where a scattered record gives the very address of a symbol."""
    symbols = file.symbol_table
    count, n_type = symbols.opened_count, symbols.records["n_type"] & ~np.uint8(c.N_PEXT)
    is_eligible = (n_type == c.N_SECT) | (n_type == c.N_SECT | c.N_EXT) & (not locals_only)
    eligible = np.flatnonzero(is_eligible[:count])[::-1]
    stand_ins = (symbols.opened_sections[eligible] + count).tolist()
    places = zip(stand_ins, symbols.opened_addresses[eligible].tolist(), strict=True)
    named = dict(zip(places, eligible.tolist(), strict=True))
    wanted = zip(ids[rows].tolist(), addresses[rows].tolist(), strict=True)
    ids[rows] = [named.get(place, place[0]) for place in wanted]


def _are_labels(file: "MachOFile", taken: Array, section: Array) -> Array:
    """Which of the symbols that SUBTRACTORs take away only stand for a place nearby."""
    symbols = file.symbol_table
    found: Array = symbols.are_labels[taken] & (symbols.opened_sections[taken] == section)
    return found
