"""Intel HEX, with 16-bit, segmented and linear addresses."""

from collections.abc import Iterator
from enum import IntEnum

import numpy as np
from construct import Int8ub, Int16ub, Struct

from bfdpy.backends.raw.lines import Lines, as_row, check_addresses, encode_lines, rows_of
from bfdpy.backends.raw.runs import Run
from bfdpy.codec.arrays import Array
from bfdpy.codec.schema import layout, pack, pack_rows
from bfdpy.codec.source import Source

HEAD = Struct("length" / Int8ub, "offset" / Int16ub, "type" / Int8ub)
_HEAD_SIZE = layout(HEAD).size
_CHECKSUM = 0
_BANK = 1 << 16
_PARAGRAPH = 16


class Type(IntEnum):
    DATA = 0
    END = 1
    SEGMENT_BASE = 2
    SEGMENT_START = 3
    LINEAR_BASE = 4
    LINEAR_START = 5


_LENGTHS = np.array([0, 0, 2, 4, 2, 4])


def decode(source: Source) -> tuple[list[Run], int | None]:
    lines = Lines(source, ":", 1, _CHECKSUM)
    octets = lines.octets[lines.starts[:, None] + np.arange(_HEAD_SIZE)]
    heads: Array = octets.view(layout(HEAD).dtype)[:, 0]
    types, lengths = heads["type"], heads["length"].astype(np.int64)
    lines.check(lines.sizes != _HEAD_SIZE + lengths + 1, "is not as long as it says")
    lines.check(types > max(Type), "has an unknown record type")
    lines.check((types != Type.DATA) & (lengths != _LENGTHS[types]), "has the wrong length")
    lines.check(np.append(False, types[:-1] == Type.END), "follows the end-of-file record")
    if types[-1] != Type.END:
        raise lines.error(len(types) - 1, "is the last, but no end-of-file record: it is cut short")

    starts = lines.starts + _HEAD_SIZE
    values = lines.numbers(starts, _LENGTHS[types])
    is_base = (types == Type.SEGMENT_BASE) | (types == Type.LINEAR_BASE)
    bases = np.where(is_base, values * np.where(types == Type.LINEAR_BASE, _BANK, _PARAGRAPH), 0)
    latest = np.maximum.accumulate(np.where(is_base, np.arange(len(types)), 0))
    wraps = (types[latest] == Type.SEGMENT_BASE) & (heads["offset"] + lengths > _BANK)
    lines.check(wraps & (types == Type.DATA), "runs past the end of its 64 KiB segment")
    rows = np.flatnonzero(types == Type.DATA)
    addresses = (bases[latest] + heads["offset"])[rows]
    return lines.runs(rows, addresses, starts[rows], lengths[rows]), _entry(types, values)


def _entry(types: Array, values: Array) -> int | None:
    found = np.flatnonzero((types == Type.SEGMENT_START) | (types == Type.LINEAR_START))
    if not len(found):
        return None
    high, low = divmod(int(values[found[-1]]), _BANK)
    return high * (_BANK if types[found[-1]] == Type.LINEAR_START else _PARAGRAPH) + low


def encode(runs: list[Run], entry: int | None) -> bytes:
    check_addresses(runs, entry)
    out, bank = [], 0
    for run in _by_bank(runs):
        if run.address // _BANK != bank:
            bank = run.address // _BANK
            out.append(_line(Type.LINEAR_BASE, bank))
        for addresses, data in rows_of(run):
            columns = {"length": np.full(len(data), data.shape[1]), "offset": addresses % _BANK}
            out.append(encode_lines(b":", pack_rows(HEAD, len(data), columns), data, _CHECKSUM))
    if entry is not None:
        out.append(_line(Type.LINEAR_START, entry))
    return b"".join([*out, _line(Type.END, 0)])


def _by_bank(runs: list[Run]) -> Iterator[Run]:
    for run in runs:
        for bank in range(run.address // _BANK * _BANK, run.end, _BANK):
            start = max(bank, run.address)
            yield Run(start, run.data[start - run.address : bank + _BANK - run.address])


def _line(type: Type, value: int) -> bytes:
    data = value.to_bytes(_LENGTHS[type])
    return encode_lines(b":", pack(HEAD, length=len(data), type=type), as_row(data), _CHECKSUM)
