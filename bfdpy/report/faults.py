"""Checking a file: its structure, its signature's hashes and the exact round trip."""

import copy
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from bfdpy.codec.patchwork import Patchwork
from bfdpy.errors import Error
from bfdpy.model.binary import Binary
from bfdpy.model.containers import Archive, Universal
from bfdpy.model.document import Document
from bfdpy.model.kinds import FileKind, SectionFlag
from bfdpy.model.sections import Segment
from bfdpy.report.blocks import file_spans
from bfdpy.report.summary import FACTS

_COLLECTIONS = (
    *("sections", "segments", "groups", "symbols", "dynamic_symbols"),
    *("relocations", "fixups", "imports", "exports"),
)
Step = Callable[[Any], Iterable[str]]


def faults(document: Document) -> list[str]:
    """Each starts with the name of its file. One fault does not stop the search for others."""
    if document.edited:
        document = copy.copy(document)  # What saving would write, opened afresh.
    steps = _BINARY_STEPS if isinstance(document, Binary) else [_parts, _index]
    found = [fault for step in steps for fault in _attempt(step, document)]
    if not found:
        found += _attempt(_round_trip, document)
    return list(dict.fromkeys(found))


def _attempt(step: Step, subject: Any) -> list[str]:
    found, name = [], subject.name
    try:
        for fault in step(subject):
            found.append(fault)
    except (Error, OSError) as error:
        found.append(str(error))
    return [fault if fault.startswith(name) else f"{name}: {fault}" for fault in found]


def _parts(container: Archive | Universal) -> Iterator[str]:
    for part in container.members if isinstance(container, Archive) else container.slices:
        try:
            yield from faults(part.document) if part.document else ()
        except (Error, OSError) as error:
            yield str(error)


def _index(container: Archive | Universal) -> Iterator[str]:
    """A linker takes a member for the symbols that the index gives it."""
    if isinstance(container, Archive):
        for name, member in container.symbol_index().items():
            binary = member.binary
            if binary and name not in binary.symbols and not _is_bitcode(binary):
                yield f"the index has {name!r}, which {member.name} does not"
                return


def _is_bitcode(binary: Binary) -> bool:
    """GCC keeps the real symbols of such an object in sections of its own."""
    return any(name.startswith(".gnu.lto_") for name in binary.sections.names())


def _reading(read: Callable[[Binary], object]) -> Step:
    """A step that fails only by an error."""

    def step(binary: Binary) -> Iterable[str]:
        read(binary)
        return ()

    return step


def _decoding(collection: str) -> Step:
    return _reading(lambda binary: dict(getattr(binary, collection).columns()))


def _contents(binary: Binary) -> Iterator[str]:
    for span in file_spans(binary):
        if span.offset + span.size > binary.native.content.size:
            yield f"{span.name} goes past the end of the file"
    for segment in binary.segments:
        is_cut = segment.file_offset + segment.file_size > binary.native.content.size
        if segment.file_size and is_cut and not _is_hollow(segment):
            yield f"the segment at {segment.address:#x} goes past the end of the file"
    for section in binary.sections:
        if SectionFlag.COMPRESSED in section.flags:
            _ = section.data


def _is_hollow(segment: Segment) -> bool:
    """A file of debug data may keep the program's segments, without their contents."""
    stored_end = segment.address + segment.file_size
    return any(x.size and not x.file_size and x.address < stored_end for x in segment.sections)


def _entry(binary: Binary) -> Iterator[str]:
    entry, segments = binary.entry, binary.segments
    is_outside = entry and all(not 0 <= entry - each.address < each.size for each in segments)
    if is_outside and segments and binary.kind == FileKind.EXECUTABLE:
        yield f"the entry point {entry:#x} is in no segment"


def _relocations(binary: Binary) -> Iterator[str]:
    columns = binary.relocations.columns()
    if binary.kind == FileKind.OBJECT and len(binary.relocations):
        limits = binary.sections.columns()["size"][columns["section"]]
        if len(outside := np.flatnonzero(columns["offset"] > limits)):
            first = binary.relocations[int(outside[0])]
            yield f"{len(outside)} relocations lie outside their section, such as {first!r}"


def _round_trip(document: Document) -> Iterator[str]:
    offset = first_difference(document.layout(rebuild=True), Patchwork(document.source))
    if offset is not None:
        yield f"encoded from the model, the file differs from offset {offset:#x}"


def first_difference(one: Patchwork, other: Patchwork) -> int | None:
    at, common = 0, min(one.size, other.size)
    for chunk in one.slice(0, common).chunks():
        expected = other.read(at, len(chunk))
        if bytes(chunk) != expected:
            differs = np.frombuffer(chunk, np.uint8) != np.frombuffer(expected, np.uint8)
            return at + int(differs.argmax())
        at += len(chunk)
    return None if one.size == other.size else common


_BINARY_STEPS: list[Step] = [
    *map(_reading, FACTS.values()),
    *map(_decoding, _COLLECTIONS),
    _reading(lambda binary: list(binary.native.inspector().headers())),
    _contents,
    _entry,
    _relocations,
    lambda binary: binary.native.inspector().faults(),
]
