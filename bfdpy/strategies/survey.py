"""Finds a file's records by watching bfdpy read it, so that no format is described twice."""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from bfdpy.api import Openable, as_source
from bfdpy.codec.arrays import Array, Buffer
from bfdpy.codec.schema import Record, Schema, layout
from bfdpy.codec.source import Source
from bfdpy.errors import Error
from bfdpy.model import registry
from bfdpy.model.binary import Binary
from bfdpy.model.containers import Archive
from bfdpy.model.document import Document

_COLLECTIONS = (
    *("sections", "segments", "groups", "symbols", "dynamic_symbols"),
    *("relocations", "fixups", "imports", "exports"),
)
_FACTS = ("entry", "build_id", "soname", "interpreter", "libraries", "rpaths")


class Region(NamedTuple):
    """A table of records or, without a schema, a stream such as a trie or a string table."""

    offset: int
    size: int
    schema: Schema | None
    source: str
    """What the reader calls it: mostly the field that led there."""


class _Watched(Source):
    __slots__ = ("seen",)
    seen: dict[tuple[int, int], Region]

    def _note(self, offset: int, size: int, schema: Schema | None, field: str) -> None:
        region = Region(self.start + offset, size, schema, field)
        if size and (schema or region[:2] not in self.seen):
            self.seen[region[:2]] = region

    def _locate(self, offset: int, size: int, field: str) -> tuple[Buffer, int]:
        place = super()._locate(offset, size, field)
        self._note(offset, size, None, field)
        return place

    def record(
        self, schema: Schema, offset: int, field: str, on_edit: Callable[[], None] | None = None
    ) -> Record:
        record = super().record(schema, offset, field, on_edit)
        self._note(offset, layout(schema).size, schema, field)
        return record

    def rows(self, schema: Schema, offset: int, count: int, field: str) -> Array:
        rows = super().rows(schema, offset, count, field)
        self._note(offset, rows.nbytes, schema, field)
        return rows

    def window(self, offset: int, size: int, field: str, name: str | None = None) -> Source:
        return _watched(super().window(offset, size, field, name), self.seen)


def _watched(source: Source, seen: dict[tuple[int, int], Region]) -> Source:
    watched = _Watched(source.backing)
    for slot in Source.__slots__:
        setattr(watched, slot, getattr(source, slot))
    watched.seen = seen
    return watched


def regions(file: Openable) -> list[Region]:
    """What bfdpy reads of a file to decode all its tables, in file order."""
    seen: dict[tuple[int, int], Region] = {}
    _read_everything(registry.open_source(_watched(as_source(file), seen)))
    return [seen[span] for span in sorted(seen)]


def _read_everything(document: Document) -> None:
    # To encode each fixed record again, a backend has to read it.
    steps: list[Callable[[], object]] = [partial(document.layout, rebuild=True)]
    if isinstance(document, Archive):
        steps.append(document.symbol_index)
    with contextlib.suppress(Error):
        for binary in document.binaries():
            steps += [partial(_decode, binary, name) for name in _COLLECTIONS]
            steps += [partial(_show, binary, name) for name in _FACTS]
            steps.append(partial(_list_headers, binary))
    for step in steps:
        with contextlib.suppress(Error):  # Damage in one table leaves the others readable.
            step()


def _decode(binary: Binary, collection: str) -> object:
    items = getattr(binary, collection)
    return len(items) and dict(items.columns())


def _show(binary: Binary, fact: str) -> str:
    return repr(getattr(binary, fact))


def _list_headers(binary: Binary) -> object:
    return list(binary.native.inspector().headers())
