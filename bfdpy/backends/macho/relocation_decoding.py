"""Relocation records to rows, and the arithmetic between a row's addend and the stored one."""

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
from bfdpy.codec.arrays import Array
from bfdpy.codec.schema import layout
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
    """Where only the low 32 bits of the sum matter."""
    found: Array = (field_size(rows.type_id) == 4) & ((file.arch.bits == 32) | (rows.label >= 0))
    return found


def read_rows(file: "MachOFile", family: Family) -> tuple[Rows, Bases]:
    """Addends are those of ADDEND records; the ones in the bytes are left to the caller."""
    records, owners = _all_records(file)
    lead = np.flatnonzero(has_number(records.type_id, family.subtractor, family.addend))
    trail = np.flatnonzero(has_number(records.type_id, family.pair))
    _check_pairs(file, records, owners, lead, trail)
    partner = np.full(len(owners), NONE)
    partner[lead + 1], partner[trail - 1] = lead, trail
    is_row = np.ones(len(owners), bool)
    is_row[lead] = is_row[trail] = False
    partner, section = partner[is_row], owners[is_row]
    main, other = records.take(is_row), records.take(partner)
    is_paired = partner != NONE

    subtracts = is_paired & has_number(other.type_id, family.subtractor)
    adds = is_paired & has_number(other.type_id, family.addend)
    has_subtrahend = subtracts | is_paired & has_number(main.type_id, *family.differences)
    symbol = _symbols(file, main, np.ones(len(section), bool))
    subtrahend = _symbols(file, other, has_subtrahend)
    if main.is_scattered.any():
        is_difference = has_number(main.type_id, *family.differences)
        is_data = np.isin(main.type_id, list(family.types)) & main.is_scattered
        _name_addresses(file, symbol, main.value, is_data & ~is_difference, locals_only=True)
        _name_addresses(file, symbol, main.value, is_data & is_difference, locals_only=False)
        _name_addresses(file, subtrahend, other.value, is_data & is_difference, locals_only=False)
    place = file.section_table.records["addr"].astype(np.int64)[section] + main.address
    label, label_address = _labels(file, np.where(subtracts, subtrahend, NO_ID), section, place)
    subtrahend[label != NO_ID] = NO_ID
    if file.header.cputype == c.CPU_TYPE_X86:  # It leaves out the PIC base, and counts from here.
        own = has_number(main.type_id, types.GENERIC_TLV) & is_pcrel(main.type_id)
        subtrahend[own] = file.symbol_table.opened_count + section[own]
    addresses = np.append(file.symbol_table.opened_addresses.view(np.int64), 0)
    origin = addresses[symbol] * ~main.is_extern
    other_origin = addresses[subtrahend] * ~(subtracts & other.is_extern)
    told = np.where(subtracts, main.type_id, other.type_id)
    rows = Rows(
        *(section, main.address, np.where(subtracts, other.type_id, main.type_id)),
        *(symbol, subtrahend, adds * (other.value << _ADDEND_SPARE_BITS >> _ADDEND_SPARE_BITS)),
        label=label,
        anchor=np.where(main.is_scattered, main.value - origin, NONE),
        pair=np.where(is_paired, pair_of(other.address, told, other.is_scattered), NONE),
        pair_value=other.value - other_origin,
    )
    return rows, Bases(origin, other_origin, place, label_address, main.is_extern)


def _all_records(file: "MachOFile") -> tuple[Records, Array]:
    headers, shape = file.section_table.records, layout(file.schemas.relocation)
    counts = headers["nreloc"].astype(np.int64)
    if int(counts.sum()) * shape.size > file.source.size:
        raise file.source.error("is more than the file holds", 0, "nreloc", int(counts.max()))
    tables = [
        file.source.rows(file.schemas.relocation, offset, count, "reloff").tobytes()
        for offset, count in zip(headers["reloff"].tolist(), counts.tolist(), strict=True)
        if count
    ]
    rows = np.frombuffer(b"".join(tables), shape.dtype)
    return decode_records(file, rows), np.arange(len(counts)).repeat(counts)


def _check_pairs(
    file: "MachOFile", records: Records, owners: Array, lead: Array, trail: Array
) -> None:
    halves = np.concatenate([lead, trail])
    if not len(halves):
        return
    partners = np.concatenate([lead + 1, trail - 1])
    owner = np.append(owners, NONE)
    owner[halves] = NONE
    broken = owner[partners] != owners[halves]
    if broken.any():
        half = int(halves[broken][0])
        offset = int(file.section_table.records["reloff"][owners[half]])
        problem = "is half of a pair that has no other half"
        raise file.source.error(problem, offset, "r_type", int(records.type_id[half] & R_TYPE))


def _symbols(file: "MachOFile", records: Records, wanted: Array) -> Array:
    sections, listed = file.section_table, file.symbol_table.opened_count
    section = records.value - 1  # R_ABS, for no section, is 0.
    if records.is_scattered.any():
        section = np.where(records.is_scattered, sections.opened_at(records.value), section)
    beyond = np.where(records.is_extern, records.value >= listed, section >= len(sections.records))
    if (beyond & wanted).any():
        value = int(records.value[beyond & wanted][0])
        raise file.source.error("names no symbol or section", 0, "r_symbolnum", value)
    ids = np.where(records.is_extern, records.value, np.where(section < 0, NO_ID, listed + section))
    return np.where(wanted, ids, NO_ID)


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


def _labels(file: "MachOFile", taken: Array, section: Array, place: Array) -> tuple[Array, Array]:
    """Which of the symbols that SUBTRACTORs take away are labels, and their addresses."""
    symbols = file.symbol_table
    if taken.max() == NO_ID or not len(symbols.opened_labels):
        return np.full(len(taken), NO_ID), place
    found = np.isin(taken, symbols.opened_labels) & (symbols.opened_sections[taken] == section)
    addresses = symbols.opened_addresses.view(np.int64)[taken]
    return np.where(found, taken, NO_ID), np.where(found, addresses, place)
