"""Motorola S-records. After its type, each has a length, an address, data and a checksum."""

import numpy as np

from bfdpy.backends.raw.lines import Lines, as_row, check_addresses, encode_lines, rows_of
from bfdpy.backends.raw.runs import Run
from bfdpy.codec.arrays import Array
from bfdpy.codec.source import Source

_CHECKSUM = 0xFF
_HEADER, _RESERVED, _COUNTS = 0, 4, (5, 6)
_DATA = {2: 1, 3: 2, 4: 3}
_END = {2: 9, 3: 8, 4: 7}
"""Like `_DATA`, the type for each size of address."""
_ADDRESS_SIZES = np.array([2, 2, 3, 4, 0, 2, 3, 4, 3, 2])


def decode(source: Source) -> tuple[list[Run], int | None]:
    lines = Lines(source, "[Ss][0-9]", 2, _CHECKSUM)
    types = np.array([int(mark[1]) for mark in lines.marks])
    lines.check(types == _RESERVED, "has the reserved type S4")
    widths = _ADDRESS_SIZES[types]
    sizes = lines.sizes - widths - 2
    is_wrong = lines.octets[lines.starts] != lines.sizes - 1
    lines.check(is_wrong | (sizes < 0), "is not as long as it says")
    addresses = lines.numbers(lines.starts + 1, widths)

    is_data, is_end = np.isin(types, [*_DATA.values()]), np.isin(types, [*_END.values()])
    is_count = np.isin(types, _COUNTS)
    lines.check(is_count & (addresses != is_data.cumsum()), "miscounts the records before it")
    lines.check(np.append(False, is_end[:-1]), "follows the termination record")
    if not (is_end[-1] or is_count[-1]):
        raise lines.error(len(types) - 1, "is the last, but no termination record: it is cut short")
    rows = np.flatnonzero(is_data)
    runs = lines.runs(rows, addresses[rows], (lines.starts + 1 + widths)[rows], sizes[rows])
    return runs, int(addresses[-1]) if is_end[-1] else None


def encode(runs: list[Run], entry: int | None) -> bytes:
    width = max((check_addresses(runs, entry).bit_length() + 7) // 8, min(_DATA))
    out = [_lines(_HEADER, np.array([0]), as_row(b""))]
    out += [_lines(_DATA[width], *rows) for run in runs for rows in rows_of(run)]
    return b"".join([*out, _lines(_END[width], np.array([entry or 0]), as_row(b""))])


def _lines(type: int, addresses: Array, data: Array) -> bytes:
    width = _ADDRESS_SIZES[type]
    lengths = np.full(len(data), width + data.shape[1] + 1, np.uint8)
    fields = addresses.astype(">u4")[:, None].view(np.uint8)[:, -width:]
    heads = np.column_stack([lengths, fields]).tobytes()
    return encode_lines(b"S%d" % type, heads, data, _CHECKSUM)
