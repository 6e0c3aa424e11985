"""An .ico file is stored as one resource for each image, and one that lists them."""

from collections.abc import Iterator, Mapping
from typing import Any

from bfdpy.backends.pe.resource_tree import Key
from bfdpy.backends.pe.schemas import ICON_DIRECTORY, ICON_FILE_ENTRY, ICON_GROUP_ENTRY
from bfdpy.codec.schema import Schema, layout, pack
from bfdpy.codec.source import Source

_ICON_TYPE = 1
_HEADER_SIZE = layout(ICON_DIRECTORY).size


def _entries(source: Source, schema: Schema) -> list[dict[str, Any]]:
    header = source.record(ICON_DIRECTORY, 0, "icon directory")
    if (header.idReserved, header.idType) != (0, _ICON_TYPE) or not header.idCount:
        raise source.error("this is not an .ico file", 0, "idType", header.idType)
    rows = source.rows(schema, _HEADER_SIZE, header.idCount, "idCount")
    return [dict(zip(layout(schema).names, row, strict=True)) for row in rows.tolist()]


def _directory(schema: Schema, entries: list[dict[str, Any]]) -> bytes:
    header = pack(ICON_DIRECTORY, idType=_ICON_TYPE, idCount=len(entries))
    return header + b"".join(pack(schema, **entry) for entry in entries)


def member_ids(group: Source) -> list[int]:
    return [entry["nID"] for entry in _entries(group, ICON_GROUP_ENTRY)]


def split_icon(ico: Source, ids: Iterator[int]) -> tuple[bytes, dict[int, bytes]]:
    """The group, and its images by the `ids` that they were given."""
    entries, images = _entries(ico, ICON_FILE_ENTRY), {}
    ico.check(0, sum(entry["dwBytesInRes"] for entry in entries), "dwBytesInRes")
    for entry in entries:
        id = entry["nID"] = next(ids, 0)
        images[id] = ico.read(entry.pop("dwImageOffset"), entry["dwBytesInRes"], "dwImageOffset")
    return _directory(ICON_GROUP_ENTRY, entries), images


def join_icon(group: Source, images: Mapping[Key, bytes]) -> bytes:
    entries, parts = _entries(group, ICON_GROUP_ENTRY), []
    offset = _HEADER_SIZE + len(entries) * layout(ICON_FILE_ENTRY).size
    for entry in entries:
        if (id := entry.pop("nID")) not in images:
            raise group.error("names no icon resource", 0, "nID", id)
        parts.append(images[id])
        entry.update(dwImageOffset=offset, dwBytesInRes=len(images[id]))
        offset += len(images[id])
    group.check_limit("expanded_bytes", offset, 0, "icon")
    return _directory(ICON_FILE_ENTRY, entries) + b"".join(parts)
