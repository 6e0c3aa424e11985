"""The rebase and bind opcodes of LC_DYLD_INFO, as plain columns and back."""

from array import array
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from bfdpy.backends.macho import constants as c
from bfdpy.codec import strings
from bfdpy.codec.arrays import Array
from bfdpy.codec.leb128 import Cursor, sleb, uleb, ulebs

_OPCODE, _IMMEDIATE = 0xF0, 0x0F
_DONE = 0x00
_WRAP = (1 << 64) - 1  # Offsets go backwards by adding a number that wraps.

_REBASE_SET_TYPE_IMM = 0x10
_REBASE_SET_SEGMENT_AND_OFFSET_ULEB = 0x20
_REBASE_ADD_ADDR_ULEB = 0x30
_REBASE_ADD_ADDR_IMM_SCALED = 0x40
_DO_REBASE_IMM_TIMES = 0x50
_DO_REBASE_ULEB_TIMES = 0x60
_DO_REBASE_ADD_ADDR_ULEB = 0x70
_DO_REBASE_ULEB_TIMES_SKIPPING_ULEB = 0x80

_SET_DYLIB_ORDINAL_IMM = 0x10
_SET_DYLIB_ORDINAL_ULEB = 0x20
_SET_DYLIB_SPECIAL_IMM = 0x30
_SET_SYMBOL_TRAILING_FLAGS_IMM = 0x40
_SET_TYPE_IMM = 0x50
_SET_ADDEND_SLEB = 0x60
_SET_SEGMENT_AND_OFFSET_ULEB = 0x70
_ADD_ADDR_ULEB = 0x80
_DO_BIND = 0x90
_DO_BIND_ADD_ADDR_ULEB = 0xA0
_DO_BIND_ADD_ADDR_IMM_SCALED = 0xB0
_DO_BIND_ULEB_TIMES_SKIPPING_ULEB = 0xC0
_THREADED_SET_TABLE_SIZE_ULEB = 0xD0
_THREADED_APPLY = 0xD1

THREADED_TABLE, THREADED_START = 0x10, 0x11
"""In the `type` column of early arm64e binds: an entry of the import table, a chain's start."""


class Target(NamedTuple):
    name: str
    ordinal: int
    """Of the library, or a BIND_SPECIAL_DYLIB_* number."""
    flags: int = 0


TargetKey = tuple[str, int, int]
"""A `Target` as a plain tuple, which costs a fraction as much to make."""


class Rebases(NamedTuple):
    segment: Array
    offset: Array
    type: Array


class Binds(NamedTuple):
    segment: Array
    offset: Array
    type: Array
    target: Array
    """An index into a list of `Target`."""
    addend: Array
    position: Array
    """Where a lazy bind's record starts in its stream. The stub helper's code holds this."""

    def take(self, rows: Array) -> "Binds":
        return Binds(*(column[rows] for column in self))


def _expand(cursor: Cursor, runs: list[int], width: int) -> list[Array]:
    """Rows from runs of (count, stride, offset, other cells), with the offset's column first."""
    try:
        cells = array("Q", runs)  # Several times quicker than numpy's own conversion.
    except OverflowError:
        raise cursor.error("a number is wider than 64 bits") from None
    sizes = runs[::width]
    total = sum(sizes)
    cursor.check_limit("items", total)
    table = np.frombuffer(cells, np.uint64).reshape(-1, width).T
    counts, signed = table[0].view(np.int64), table.view(np.int64)
    if total == len(sizes) and 0 not in sizes:
        return [table[2], *signed[3:]]
    steps = np.arange(total) - (counts.cumsum() - counts).repeat(counts)
    offsets = table[2].repeat(counts) + table[1].repeat(counts) * steps.view(np.uint64)
    return [offsets, *signed[3:].repeat(counts, axis=1)]


def decode_rebases(cursor: Cursor, pointer_size: int) -> Rebases:
    data, end = cursor.data, len(cursor.data)
    runs: list[int] = []
    at = segment = offset = type = 0
    while at < end and (byte := data[at]) > _IMMEDIATE:
        at += 1
        opcode, number = byte & _OPCODE, byte & _IMMEDIATE
        if opcode == _DO_REBASE_IMM_TIMES:
            runs += number, pointer_size, offset, segment, type
            offset += number * pointer_size
        elif opcode == _REBASE_ADD_ADDR_IMM_SCALED:
            offset += number * pointer_size
        elif opcode == _REBASE_SET_TYPE_IMM:
            type = number
        else:
            cursor.position = at
            operand = cursor.uleb()
            if opcode == _REBASE_ADD_ADDR_ULEB:
                offset = offset + operand & _WRAP
            elif opcode == _REBASE_SET_SEGMENT_AND_OFFSET_ULEB:
                segment, offset = number, operand
            else:
                if opcode == _DO_REBASE_ADD_ADDR_ULEB:
                    count, stride = 1, pointer_size + operand & _WRAP
                elif opcode == _DO_REBASE_ULEB_TIMES:
                    count, stride = operand, pointer_size
                elif opcode == _DO_REBASE_ULEB_TIMES_SKIPPING_ULEB:
                    count, stride = operand, pointer_size + cursor.uleb() & _WRAP
                else:
                    raise cursor.error("is no rebase opcode", byte)
                runs += count, stride, offset, segment, type
                offset = offset + count * stride & _WRAP
            at = cursor.position
    offsets, segments, types = _expand(cursor, runs, 5)
    return Rebases(segments, offsets, types)


def decode_binds(
    cursor: Cursor, pointer_size: int, targets: dict[TargetKey, int], stream: str
) -> Binds:
    """`stream` is "bind", "lazy_bind" or "weak_bind". New targets are numbered in `targets`."""
    data, end = cursor.data, len(cursor.data)
    runs: list[int] = []
    at = position = segment = offset = addend = flags = 0
    ordinal = c.BIND_SPECIAL_DYLIB_WEAK_LOOKUP if stream == "weak_bind" else 0
    type, target, name = c.TYPE_POINTER, -1, None
    while at < end:
        byte = data[at]
        at += 1
        if byte <= _IMMEDIATE:  # DONE
            if stream != "lazy_bind":
                break
            position, addend = at, 0
            continue
        opcode, number, cursor.position = byte & _OPCODE, byte & _IMMEDIATE, at
        if _DO_BIND <= opcode <= _DO_BIND_ULEB_TIMES_SKIPPING_ULEB:
            count, stride = 1, pointer_size
            if opcode == _DO_BIND_ADD_ADDR_ULEB:
                stride = stride + cursor.uleb() & _WRAP
            elif opcode == _DO_BIND_ADD_ADDR_IMM_SCALED:
                stride += number * pointer_size
            elif opcode != _DO_BIND:
                count, stride = cursor.uleb(), stride + cursor.uleb() & _WRAP
            if target < 0:
                if name is None:
                    raise cursor.error("a bind comes before any symbol")
                target = targets.setdefault((name, ordinal, flags), len(targets))
            runs += count, stride, offset, segment, type, target, addend, position
            offset = offset + count * stride & _WRAP
        elif opcode == _SET_SYMBOL_TRAILING_FLAGS_IMM:
            name, flags, target = cursor.string(), number, -1
            if flags & c.BIND_SYMBOL_FLAGS_NON_WEAK_DEFINITION and stream == "weak_bind":
                targets.setdefault((name, ordinal, flags), len(targets))
        elif opcode == _ADD_ADDR_ULEB:
            offset = offset + cursor.uleb() & _WRAP
        elif opcode == _SET_SEGMENT_AND_OFFSET_ULEB:
            segment, offset = number, cursor.uleb()
        elif opcode == _SET_DYLIB_ORDINAL_IMM:
            ordinal, target = number, -1
        elif opcode == _SET_DYLIB_SPECIAL_IMM:
            ordinal, target = number and number - 16, -1
        elif opcode == _SET_DYLIB_ORDINAL_ULEB:
            ordinal, target = cursor.uleb(), -1
        elif opcode == _SET_TYPE_IMM:
            type = THREADED_TABLE if type == THREADED_TABLE else number
        elif opcode == _SET_ADDEND_SLEB:
            addend = cursor.sleb() & _WRAP
        elif byte == _THREADED_SET_TABLE_SIZE_ULEB:
            cursor.uleb()
            type = THREADED_TABLE
        elif byte == _THREADED_APPLY:
            runs += 1, 0, offset, segment, THREADED_START, 0, 0, 0
        else:
            raise cursor.error("is no bind opcode", byte)
        at = cursor.position
    offsets, segments, *others = _expand(cursor, runs, 8)
    return Binds(segments, offsets, *others)


def encode_rebases(rebases: Rebases, pointer_size: int) -> bytes:
    if not len(rebases.offset):
        return b""
    segments, offsets, types = (column.astype(np.int64) for column in rebases)
    follows = (np.diff(offsets) == pointer_size) & (np.diff(segments) == 0) & (np.diff(types) == 0)
    starts = np.flatnonzero(np.append(True, ~follows))
    counts = np.diff(starts, append=len(offsets))
    segments, offsets, types = segments[starts], offsets[starts], types[starts]
    gaps = offsets - np.append(0, offsets + counts * pointer_size)[:-1]
    steps, rest = np.divmod(gaps, pointer_size)
    is_anew = (np.diff(segments, prepend=-1) != 0) | (gaps < 0)
    is_far, is_long = (rest != 0) | (steps > _IMMEDIATE), counts > _IMMEDIATE
    moves = np.where(is_far, _REBASE_ADD_ADDR_ULEB, _REBASE_ADD_ADDR_IMM_SCALED | steps)
    parts = (  # For each run: what it may need, and whether it does.
        (_REBASE_SET_TYPE_IMM | types, np.diff(types, prepend=-1) != 0),
        (
            np.where(is_anew, _REBASE_SET_SEGMENT_AND_OFFSET_ULEB | segments, moves),
            is_anew | (gaps != 0),
        ),
        (np.where(is_anew, offsets, gaps), is_anew | is_far),
        (np.where(is_long, _DO_REBASE_ULEB_TIMES, _DO_REBASE_IMM_TIMES | counts), counts > 0),
        (counts, is_long),
    )
    values, is_needed = map(np.column_stack, zip(*parts, strict=True))
    # These opcodes are all below 0x80, so each is its own LEB128 encoding.
    return ulebs(values[is_needed])[0].tobytes() + bytes([_DONE])


def encode_binds(binds: Binds, targets: Sequence[Target], pointer_size: int) -> bytes:
    """The ordinary binds, in the order given."""
    out = _bind_opcodes(binds, targets, pointer_size, with_ordinals=True)
    return b"".join([*chain(*out), bytes([_DONE])]) if out else b""


def encode_weak_binds(binds: Binds, targets: Sequence[Target], pointer_size: int) -> bytes:
    """Sorted by name, as dyld merges them, with a mention of each overriding definition."""
    names = [strings.encode(targets[target].name) for target in binds.target.tolist()]
    order = sorted(range(len(names)), key=names.__getitem__)
    rows = _bind_opcodes(binds.take(np.array(order, np.int64)), targets, pointer_size, False)
    entries = [(names[row], b"".join(parts)) for row, parts in zip(order, rows, strict=True)]
    bound = set(binds.target.tolist())
    entries += [
        (strings.encode(target.name), _set_symbol(target))
        for index, target in enumerate(targets)
        if target.flags & c.BIND_SYMBOL_FLAGS_NON_WEAK_DEFINITION and index not in bound
    ]
    entries.sort(key=lambda entry: entry[0])
    return b"".join([*(opcodes for _, opcodes in entries), bytes([_DONE])]) if entries else b""


def lazy_record(segment: int, offset: int, target: Target, addend: int = 0) -> bytes:
    """One lazy bind. The stream is these, one after another."""
    return b"".join(
        [
            _with_number(_SET_SEGMENT_AND_OFFSET_ULEB | segment, offset),
            _set_ordinal(target.ordinal),
            bytes([_SET_ADDEND_SLEB]) + sleb(addend) if addend else b"",
            _set_symbol(target),
            bytes([_DO_BIND, _DONE]),
        ]
    )


def _bind_opcodes(
    binds: Binds, targets: Sequence[Target], pointer_size: int, with_ordinals: bool
) -> list[list[bytes]]:
    """For each bind, the opcodes that set what differs from the one before, and then bind."""
    rows = []
    last_segment = last_type = last_index = at = -1
    last_addend, last_ordinal = 0, None
    for segment, offset, type, index, addend in zip(*(x.tolist() for x in binds[:5]), strict=True):
        parts, target = [], targets[index]
        if with_ordinals and target.ordinal != last_ordinal:
            parts.append(_set_ordinal(target.ordinal))
        if index != last_index:
            parts.append(_set_symbol(target))
        if type != last_type:
            parts.append(bytes([_SET_TYPE_IMM | type]))
        if addend != last_addend:
            parts.append(bytes([_SET_ADDEND_SLEB]) + sleb(addend))
        if segment != last_segment or offset < at:
            parts.append(_with_number(_SET_SEGMENT_AND_OFFSET_ULEB | segment, offset))
        elif offset > at:
            parts.append(_with_number(_ADD_ADDR_ULEB, offset - at))
        rows.append([*parts, bytes([_DO_BIND])])
        last_segment, last_type, last_index, at = segment, type, index, offset + pointer_size
        last_addend, last_ordinal = addend, target.ordinal
    return rows


def _with_number(opcode: int, number: int) -> bytes:
    return bytes([opcode]) + uleb(number)


def _set_symbol(target: Target) -> bytes:
    opcode = bytes([_SET_SYMBOL_TRAILING_FLAGS_IMM | target.flags])
    return opcode + strings.encode(target.name) + b"\0"


def _set_ordinal(ordinal: int) -> bytes:
    if ordinal <= 0:
        return bytes([_SET_DYLIB_SPECIAL_IMM | ordinal & _IMMEDIATE])
    if ordinal <= _IMMEDIATE:
        return bytes([_SET_DYLIB_ORDINAL_IMM | ordinal])
    return _with_number(_SET_DYLIB_ORDINAL_ULEB, ordinal)
