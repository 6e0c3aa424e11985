"""What differs between two files, in terms of the model."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from bfdpy.model.binary import Binary
from bfdpy.model.containers import Archive, Universal
from bfdpy.model.document import Document
from bfdpy.model.kinds import SectionKind
from bfdpy.report.faults import first_difference
from bfdpy.report.listing import listing
from bfdpy.report.summary import FACTS

_COMPARED = {
    "sections": "kind flags size alignment",
    "segments": "permissions size",
    "groups": "selection",
    "symbols": "section size binding kind visibility",
    "imports": "library weak is_delayed",
    "exports": "forward weak ordinal",
}
_LISTS = {"libraries": "library", "rpaths": "rpath"}
_PATCHES = {
    "relocations": "section offset kind symbol subtrahend addend",
    "fixups": "address kind symbol addend",
}


class Change(NamedTuple):
    action: str
    """One of "added", "removed" and "changed"."""
    subject: str
    """As "section", "symbol", "library" or "file"."""
    name: str | None = None
    attribute: str | None = None
    old: Any = None
    new: Any = None
    inside: str | None = None
    """The member or slice."""


def changes(old: Document, new: Document, addresses: bool) -> list[Change]:
    offset = first_difference(old.layout(), new.layout()) if not (old.edited or new.edited) else 0
    if offset is None:
        return []
    if isinstance(old, Binary) and isinstance(new, Binary):
        found = list(_between_binaries(old, new, addresses))
    elif old.format == new.format:
        found = list(_between_containers(old, new, addresses))
    else:
        return [Change("changed", "file", None, "format", old.format, new.format)]
    if not (found or old.edited or new.edited):
        found.append(Change("changed", "file", None, f"bytes from offset {offset:#x}"))
    return found


def _numbered(names: Iterable[str]) -> list[str]:
    """The second of a name is "name #2", so that repeats pair up in order."""
    seen: Counter[str] = Counter()
    found = []
    for name in names:
        seen[name] += 1
        found.append(name if seen[name] == 1 else f"{name} #{seen[name]}")
    return found


def _presence(subject: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[Change]:
    yield from (Change("removed", subject, name) for name in old if name not in new)
    yield from (Change("added", subject, name) for name in new if name not in old)


def _attributes(
    subject: str, name: str | None, old: Mapping[str, Any], new: Mapping[str, Any]
) -> Iterator[Change]:
    for attribute in {**old, **new}:
        if old.get(attribute) != new.get(attribute):
            yield Change(
                "changed", subject, name, attribute, old.get(attribute), new.get(attribute)
            )


def _between_containers(old: Any, new: Any, addresses: bool) -> Iterator[Change]:
    def by_name(container: Archive | Universal) -> dict[str, Any]:
        parts = container.members if isinstance(container, Archive) else container.slices
        return dict(zip(_numbered(parts.names()), parts, strict=True))

    subject = "member" if isinstance(old, Archive) else "slice"
    before, after = by_name(old), by_name(new)
    if isinstance(old, Archive):
        yield from _attributes("file", None, {"flavor": old.flavor}, {"flavor": new.flavor})
    yield from _presence(subject, before, after)
    for name in filter(after.__contains__, before):
        one, other = before[name], after[name]
        if one.document and other.document:
            for change in changes(one.document, other.document, addresses):
                yield change._replace(inside=f"{name}({change.inside})" if change.inside else name)
        elif one.data != other.data:
            yield Change("changed", subject, name, "data")


def _between_binaries(old: Binary, new: Binary, addresses: bool) -> Iterator[Change]:
    yield from _facts(old, new)
    for collection, names in _COMPARED.items():
        is_placed = addresses or collection in ("sections", "segments")
        columns = [*["address"] * is_placed, *names.split()]
        before, after = _items(old, collection, columns), _items(new, collection, columns)
        subject = collection.removesuffix("s")
        yield from _presence(subject, before, after)
        for name, row in before.items():
            if row != after.get(name, row):
                pair = (dict(zip(columns, each, strict=True)) for each in (row, after[name]))
                yield from _attributes(subject, name, *pair)
    yield from _contents(old, new)
    for collection, names in _PATCHES.items():
        yield from _patches(old, new, collection, names.split())


def _facts(old: Binary, new: Binary) -> Iterator[Change]:
    before, after = ({name: read(each) for name, read in FACTS.items()} for each in (old, new))
    for facts in (before, after):
        facts |= facts.pop("native")
    for name, subject in _LISTS.items():
        if set(before[name]) != set(after[name]):  # Otherwise only the order can differ.
            yield from _presence(subject, *map(dict.fromkeys, (before.pop(name), after.pop(name))))
    yield from _attributes("file", None, before, after)


def _items(binary: Binary, name: str, columns: list[str]) -> dict[str, tuple[Any, ...]]:
    collection = getattr(binary, name)
    labels = ("name", "version", "ordinal", "library", "permissions")
    known = listing(collection, [each for each in labels if each in collection.column_names])
    rows = zip(*known.values(), strict=True)
    names = _numbered(_label(**dict(zip(known, row, strict=True))) for row in rows)
    return dict(zip(names, zip(*listing(collection, columns).values(), strict=True), strict=True))


def _label(
    name: str | None,
    version: str | None = None,
    ordinal: int | None = None,
    library: str | None = None,
    permissions: str = "",
) -> str:
    if name is None:
        return f"{library or ''}#{ordinal}"
    return f"{name}@{version}" if version else name or permissions


def _contents(old: Binary, new: Binary) -> Iterator[Change]:
    """A format's own tables are compared through what they describe."""
    before, after = (
        dict(zip(_numbered(each.sections.names()), each.sections, strict=True))
        for each in (old, new)
    )
    for name in filter(after.__contains__, before):
        one, other = before[name], after[name]
        if one.size == other.size and one.kind != SectionKind.METADATA:
            first, second = (np.frombuffer(each.data, np.uint8) for each in (one, other))
            if len(first) == len(second) and (differs := first != second).any():
                where = f"{differs.sum()} bytes of data, from offset {differs.argmax():#x}"
                yield Change("changed", "section", name, where)


def _patches(old: Binary, new: Binary, collection: str, columns: list[str]) -> Iterator[Change]:
    """They have no names, and one insertion moves all that follow, so they are only counted."""
    before, after = (
        Counter(zip(*listing(getattr(each, collection), columns).values(), strict=True))
        for each in (old, new)
    )
    for action, rest in (("removed", before - after), ("added", after - before)):
        if rest:
            yield Change(action, collection, None, "count", new=rest.total())
