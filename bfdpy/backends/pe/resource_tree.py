"""The resource directory: a tree of type, name and language, as a flat list and back."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from bfdpy.backends.pe import schemas
from bfdpy.backends.pe.area import Area
from bfdpy.backends.pe.export_tables import encode_numbers
from bfdpy.backends.pe.memory import Memory
from bfdpy.codec.arrays import Array
from bfdpy.codec.schema import Schema, layout, pack
from bfdpy.codec.source import Source

Key = int | str

_INDIRECT = 1 << 31
"""Marks a name that is a string, and an entry that is a further directory."""
_DEPTH = 3
_MOST_SHARING = 16
_DATA_ALIGNMENT = 8
_FIELD = "resource directory"
_DIRECTORY, _ENTRY = layout(schemas.RESOURCE_DIRECTORY), layout(schemas.RESOURCE_ENTRY)
_UNIT = layout(schemas.number(16)).size


class Resource(NamedTuple):
    type: Key
    name: Key
    language: Key
    data: bytes
    code_page: int = 0


def to_utf16(text: str) -> bytes:
    return text.encode("utf-16-le", "surrogatepass")


def from_utf16(data: bytes) -> str:
    return data[: len(data) // _UNIT * _UNIT].decode("utf-16-le", "surrogatepass")


class ResourceTree:
    def __init__(self, memory: Memory | Source, rva: int, source: Source) -> None:
        self._memory, self._rva, self._source = memory, rva, source
        self._tables: dict[int, Array] = {}
        self._seen: set[int] = set()
        self._size = 0
        self.resources = list(self._walk(0, ())) if rva else []

    def _walk(self, offset: int, path: tuple[Key, ...]) -> Iterator[Resource]:
        if offset in self._seen:
            raise self._memory.error("is reached twice", self._rva + offset, _FIELD)
        self._seen.add(offset)
        (header,) = self._rows(schemas.RESOURCE_DIRECTORY, offset, 1)
        count = int(header["NumberOfNamedEntries"]) + int(header["NumberOfIdEntries"])
        entries = self._rows(schemas.RESOURCE_ENTRY, offset + _DIRECTORY.size, count)
        for name, target in entries.tolist():
            keys = (*path, self._string(name - _INDIRECT) if name & _INDIRECT else name)
            if bool(target & _INDIRECT) != (len(keys) < _DEPTH):
                raise self._memory.error("is not three levels deep", self._rva + offset, _FIELD)
            if target & _INDIRECT:
                yield from self._walk(target - _INDIRECT, keys)
            else:
                rva, size, code_page, _ = self._rows(schemas.RESOURCE_DATA, target, 1).item()
                yield Resource(keys[0], keys[1], keys[2], self._read(rva, size), code_page)

    def _rows(self, schema: Schema, offset: int, count: int) -> Array:
        self._count(count * layout(schema).size)
        rows = self._memory.rows(schema, self._rva + offset, count, _FIELD)
        if count:
            self._tables[self._rva + offset] = rows
        return rows

    def _string(self, offset: int) -> str:
        (length,) = self._rows(schemas.number(16), offset, 1).item()
        return from_utf16(self._read(self._rva + offset + _UNIT, _UNIT * length))

    def _read(self, rva: int, size: int) -> bytes:
        self._count(size)
        return self._memory.read(rva, size, "resource")

    def _count(self, size: int) -> None:
        """Entries may share bytes, but not so that a small file takes long to read."""
        self._size += size
        if self._size > _MOST_SHARING * self._source.size:
            raise self._memory.error("lists far more than the file holds", self._rva, _FIELD)

    def rebuilt(self) -> Iterator[tuple[int, bytes]]:
        return ((rva, rows.tobytes()) for rva, rows in self._tables.items())


def encode_resources(resources: Iterable[Resource], rva: int) -> bytes:
    """The contents of a resource section at that address."""
    root: dict[Key, Any] = {}
    for resource in resources:
        languages = root.setdefault(resource.type, {}).setdefault(resource.name, {})
        languages[resource.language] = resource
    area, nodes, places = Area(0), [root], []
    for node in nodes:  # Breadth first: the list grows as it is walked.
        named = sum(isinstance(key, str) for key in node)
        counts = {"NumberOfNamedEntries": named, "NumberOfIdEntries": len(node) - named}
        header = pack(schemas.RESOURCE_DIRECTORY, **counts)
        places.append(area.add(header + bytes(_ENTRY.size * len(node))))
        nodes += [node[key] for key in sorted(node, key=key_order) if isinstance(node[key], dict)]
    children = iter(places[1:])
    for node, place in zip(nodes, places, strict=True):
        entries = []
        for key in sorted(node, key=key_order):
            child = node[key]
            target = (
                next(children) | _INDIRECT if isinstance(child, dict) else _leaf(area, child, rva)
            )
            entries.append(pack(schemas.RESOURCE_ENTRY, Name=_name(area, key), OffsetToData=target))
        area.fill(place + _DIRECTORY.size, b"".join(entries))
    return bytes(area.data)


def key_order(key: Key) -> tuple[bytes | int, ...]:
    """Windows searches each directory by halves: names first, then numbers."""
    return (0, key.encode("utf-16-be", "surrogatepass")) if isinstance(key, str) else (1, key)


def _name(area: Area, key: Key) -> int:
    if not isinstance(key, str):
        return key
    text = to_utf16(key)
    return area.add(encode_numbers([len(text) // _UNIT], 16) + text, _UNIT) | _INDIRECT


def _leaf(area: Area, resource: Resource, rva: int) -> int:
    place = area.add(pack(schemas.RESOURCE_DATA), _DATA_ALIGNMENT)
    fields = {"Size": len(resource.data), "CodePage": resource.code_page}
    data_rva = rva + area.add(resource.data, _DATA_ALIGNMENT)
    area.fill(place, pack(schemas.RESOURCE_DATA, OffsetToData=data_rva, **fields))
    return place
