"""The export trie. A node is its terminal data, then a label and an offset for each child."""

from typing import NamedTuple

import numpy as np

from bfdpy.backends.macho import constants as c
from bfdpy.codec import strings
from bfdpy.codec.arrays import Array, words
from bfdpy.codec.leb128 import Cursor, uleb, uleb_sizes, ulebs
from bfdpy.codec.source import Source

_HAS_MORE = c.EXPORT_SYMBOL_FLAGS_REEXPORT | c.EXPORT_SYMBOL_FLAGS_STUB_AND_RESOLVER
_FUNCTION_VARIANT = 0x20
_STEP = 8
"""Bytes of two names that are compared at once."""


class Trie(NamedTuple):
    """One column for each part of an export."""

    names: list[str]
    flags: list[int]
    values: list[int]
    """The offset from the header, the absolute value, or a re-export's library ordinal."""
    extras: dict[int, int | str]
    """By row: a resolver's offset, or the other name of a re-export ("" for the same name)."""


def decode_trie(source: Source, offset: int, size: int) -> Trie:
    cursor = Cursor(source, offset, size, "export trie")
    try:
        trie = _walk(cursor, source.allowance("name_bytes"))
    except (IndexError, ValueError):
        raise cursor.error("a node runs past the end") from None
    if max(trie.values, default=0) >> 64:
        raise cursor.error("an address is wider than 64 bits")
    if not "".join(trie.names).isascii():
        trie.names[:] = [strings.decode(name.encode("latin-1")) for name in trie.names]
    return trie


def _walk(cursor: Cursor, most_bytes: int) -> Trie:
    """Short numbers are decoded in line, since this loop is most of the cost of listing exports."""
    data = cursor.data
    text = data.decode("latin-1")
    find = text.index
    trie = names, all_flags, values, extras = Trie([], [], [], {})
    seen, budget = bytearray(len(data)), most_bytes
    pending = [(0, "")] if data else []
    while pending:
        at, name = pending.pop()
        budget -= len(name)
        if seen[at] or budget < 0:
            cursor.check_limit("name_bytes", most_bytes - budget)
            raise cursor.error("a node is reached twice", at)
        seen[at] = 1
        size = data[at]
        at += 1
        if size:
            flags = data[at]
            if size > 0x7F or flags > 0x07 or size > 11:
                cursor.position = at - 1
                size = cursor.uleb()
                at = cursor.position
                flags, value = cursor.uleb(), cursor.uleb()
                if flags & c.EXPORT_SYMBOL_FLAGS_REEXPORT:
                    extras[len(names)] = cursor.string()
                elif flags & (_HAS_MORE | _FUNCTION_VARIANT):
                    extras[len(names)] = cursor.uleb()
            else:
                value = shift = 0
                for byte in data[at + 1 : at + size]:
                    value |= (byte & 0x7F) << shift
                    if byte < 0x80:
                        break
                    shift += 7
            names.append(name)
            all_flags.append(flags)
            values.append(value)
            at += size
        if count := data[at]:
            children = []
            for _ in range(count):
                start = at + 1
                end = find("\0", start)
                at = end + 1
                child = data[at]
                if child > 0x7F:
                    at += 1
                    child += (data[at] << 7) - 0x80
                    if child > 0x3FFF:
                        at += 1
                        child += (data[at] << 14) - 0x4000
                        if child > 0x1FFFFF:
                            cursor.position = end + 1
                            child, at = cursor.uleb(), cursor.position - 1
                children.append((child, name + text[start:end]))
            pending += children[::-1]
    return trie


class _Nodes(NamedTuple):
    """Level by level, so that each but the root is also the end of an edge, in the same order."""

    parent: Array
    row: Array
    """The first of the sorted names below it."""
    depth: Array
    """The length of its own name."""


def encode_trie(trie: Trie) -> bytes:
    """Names must be distinct."""
    if not trie.names:
        return b""
    data = strings.encode("\0".join([*trie.names, ""]))
    names, text = data.split(b"\0")[:-1], np.frombuffer(data, np.uint8)
    order = np.fromiter(sorted(range(len(names)), key=names.__getitem__), np.int64)
    ends = (text == 0).nonzero()[0]
    starts = np.append(0, ends + 1)[order]
    lengths = ends[order] - starts
    parent, row, depth = _branch(lengths, _shared_lengths(data, starts, lengths))
    count, parent = len(row), parent[1:]
    is_terminal = lengths[row] == depth
    terminals, terminal_sizes = _terminals(trie, order[row[is_terminal]])
    heads = np.ones(count, np.int64)
    heads[is_terminal] = terminal_sizes
    labels = depth[1:] - depth[parent]
    offsets, edges = _settle(parent, heads + 1, labels + 1)

    out = np.zeros(offsets[-1], np.uint8)
    out[_spans(offsets[:-1][is_terminal], terminal_sizes)] = terminals
    out[offsets[:-1] + heads] = np.bincount(parent, minlength=count)
    out[_spans(edges, labels)] = text[_spans(starts[row[1:]] + depth[parent], labels)]
    pointers, sizes = ulebs(offsets[1:-1])
    out[_spans(edges + labels + 1, sizes)] = pointers
    return out.tobytes()


def _spans(starts: Array, sizes: Array) -> Array:
    """The index of each byte of those spans."""
    indexes: Array = (starts - sizes.cumsum() + sizes).repeat(sizes) + np.arange(sizes.sum())
    return indexes


def _settle(parent: Array, heads: Array, labels: Array) -> tuple[Array, Array]:
    """Where each node starts, and then the end; and where each edge starts."""
    before, pointers = np.append(0, heads.cumsum()), np.ones(len(parent), np.int64)
    firsts = parent.searchsorted(np.arange(len(before)))
    while True:  # An offset's length depends on the offsets; they only ever grow.
        edges = np.append(0, (labels + pointers).cumsum())
        offsets = before + edges[firsts]
        if ((needed := uleb_sizes(offsets[1:-1])) == pointers).all():
            return offsets, before[parent + 1] + edges[:-1]
        pointers = needed


def _terminals(trie: Trie, rows: Array) -> tuple[Array, Array]:
    """The joined terminal data of those exports, and the size of each."""
    flags, values = (np.fromiter(each, np.uint64) for each in (trie.flags, trie.values))
    fields = np.column_stack([flags, flags, values])[rows]
    has_tail = flags & c.EXPORT_SYMBOL_FLAGS_REEXPORT != 0
    has_tail[list(trie.extras)] = True
    tails = {at: _tail(trie, int(rows[at])) for at in has_tail[rows].nonzero()[0].tolist()}
    tail_sizes = np.zeros(len(rows), np.int64)
    tail_sizes[list(tails)] = list(map(len, tails.values()))
    fields[:, 0] = uleb_sizes(fields[:, 1]) + uleb_sizes(fields[:, 2]) + tail_sizes
    data, sizes = ulebs(fields.ravel())
    sizes = sizes.reshape(fields.shape).sum(axis=1)
    extra = np.frombuffer(b"".join(tails.values()), np.uint8)
    return np.insert(data, sizes.cumsum().repeat(tail_sizes), extra), sizes + tail_sizes


def _tail(trie: Trie, row: int) -> bytes:
    extra = trie.extras.get(row)
    if trie.flags[row] & c.EXPORT_SYMBOL_FLAGS_REEXPORT:
        return strings.encode(str(extra or "")) + b"\0"
    return uleb(extra) if isinstance(extra, int) else b""


def _shared_lengths(data: bytes, starts: Array, lengths: Array) -> Array:
    """For each sorted name, how many bytes it has in common with the one before."""
    shared, rows, depth = np.zeros(len(starts), np.int64), np.arange(1, len(starts)), 0
    chunks = words(data + bytes(_STEP), _STEP, "little")
    while len(rows):
        differences = chunks[starts[rows] + depth] ^ chunks[starts[rows - 1] + depth]
        trailing_zeros = np.bitwise_count(differences - 1 & ~differences).astype(np.int64)
        shared[rows] = depth + trailing_zeros // 8
        depth += _STEP
        rows = rows[(differences == 0) & (lengths[rows - 1] > depth)]
    return shared


def _branch(lengths: Array, shared: Array) -> _Nodes:
    """Each node covers a run of the sorted names, which the next level divides."""
    root = np.zeros(1, np.int64)
    levels, count = [(root, root, root)], 1
    rows = lengths.nonzero()[0]
    homes = depths = np.zeros(len(rows), np.int64)
    while len(rows):
        is_first = shared[rows] <= depths
        firsts, run = is_first.nonzero()[0], is_first.cumsum() - 1
        ends = np.minimum.reduceat(np.where(is_first, lengths[rows], shared[rows]), firsts)
        levels.append((homes[firsts], rows[firsts], ends))
        is_longer = lengths[rows] > ends[run]
        rows, run = rows[is_longer], run[is_longer]
        homes, depths, count = count + run, ends[run], count + len(firsts)
    return _Nodes(*map(np.concatenate, zip(*levels, strict=True)))
