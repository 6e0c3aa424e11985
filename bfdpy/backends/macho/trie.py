"""The export trie. A node is its terminal data, then a label and an offset for each child."""

from collections.abc import Iterable
from typing import NamedTuple

from bfdpy.backends.macho import constants as c
from bfdpy.codec import strings
from bfdpy.codec.leb128 import Cursor, uleb
from bfdpy.codec.limits import limits
from bfdpy.codec.source import Source

_HAS_MORE = c.EXPORT_SYMBOL_FLAGS_REEXPORT | c.EXPORT_SYMBOL_FLAGS_STUB_AND_RESOLVER
_FUNCTION_VARIANT = 0x20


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
        trie = _walk(cursor)
    except (IndexError, ValueError):
        raise cursor.error("a node runs past the end") from None
    if max(trie.values, default=0) >> 64:
        raise cursor.error("an address is wider than 64 bits")
    if not "".join(trie.names).isascii():
        trie.names[:] = [strings.decode(name.encode("latin-1")) for name in trie.names]
    return trie


def _walk(cursor: Cursor) -> Trie:
    """Short numbers are decoded in line, since this loop is most of the cost of listing exports."""
    data = cursor.data
    text = data.decode("latin-1")
    find = text.index
    trie = names, all_flags, values, extras = Trie([], [], [], {})
    seen, budget = bytearray(len(data)), limits.name_bytes
    pending = [(0, "")] if data else []
    while pending:
        at, name = pending.pop()
        budget -= len(name)
        if seen[at] or budget < 0:
            cursor.check_limit("name_bytes", limits.name_bytes - budget)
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


class _Node(NamedTuple):
    head: bytes
    """The terminal data and the count of children."""
    edges: list[tuple[bytes, int]]
    """Each terminated label, with the index of its node."""


def encode_trie(trie: Trie) -> bytes:
    """Names must be distinct."""
    if not trie.names:
        return b""
    terminals = {
        strings.encode(name): _terminal(flags, value, trie.extras.get(row))
        for row, (name, flags, value) in enumerate(zip(*trie[:3], strict=True))
    }
    nodes = _branch(terminals)
    fixed = [len(head) + sum(len(label) for label, _ in edges) for head, edges in nodes]
    offsets, settled = [0] * len(nodes), False
    while not settled:  # An offset's length depends on the offsets; they only ever grow.
        at, settled = 0, True
        for index, (_, edges) in enumerate(nodes):
            if offsets[index] != at:
                offsets[index], settled = at, False
            at += fixed[index]
            for _, child in edges:
                at += (offsets[child].bit_length() + 6) // 7 or 1
    return b"".join(_pieces(nodes, offsets))


def _pieces(nodes: list[_Node], offsets: list[int]) -> Iterable[bytes]:
    for head, edges in nodes:
        yield head
        for label, child in edges:
            yield label + uleb(offsets[child])


def _terminal(flags: int, value: int, extra: int | str | None) -> bytes:
    data = uleb(flags) + uleb(value)
    if flags & c.EXPORT_SYMBOL_FLAGS_REEXPORT:
        data += strings.encode(str(extra or "")) + b"\0"
    elif isinstance(extra, int):
        data += uleb(extra)
    return uleb(len(data)) + data


def _shared_length(first: bytes, last: bytes, known: int) -> int:
    """`first` sorts no later than `last`, and they share `known` bytes at least."""
    if last.startswith(first):
        return len(first)
    while first[known] == last[known]:
        known += 1
    return known


def _branch(terminals: dict[bytes, bytes]) -> list[_Node]:
    """The nodes, each before its children. Each covers a run of the sorted names."""
    names = sorted(terminals)
    nodes = []
    runs = [(0, len(names), 0)]
    for low, high, depth in runs:
        terminal = b"\0"
        if len(names[low]) == depth:
            terminal = terminals[names[low]]
            low += 1
        edges = []
        while low < high:
            name, end = names[low], low + 1
            while end < high and names[end][depth] == name[depth]:
                end += 1
            label = name[depth : _shared_length(name, names[end - 1], depth)]
            edges.append((label + b"\0", len(runs)))
            runs.append((low, end, depth + len(label)))
            low = end
        nodes.append(_Node(terminal + bytes([len(edges)]), edges))
    return nodes
