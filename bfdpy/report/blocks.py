"""A binary's file and its memory, each as a row of blocks with the gaps named too."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from bfdpy.model.binary import Binary
from bfdpy.model.inspector import Span
from bfdpy.model.kinds import SectionFlag, permissions
from bfdpy.model.sections import Section

HEADER, GAP = "header", "gap"


class Block(NamedTuple):
    name: str
    kind: str
    """A section's kind, "header" for what only the format reads, or "gap"."""
    start: int
    size: int
    key: int | None = None
    """A block in the file and a block in memory share a key if they are the same thing."""


class Mapped(NamedTuple):
    """A segment or, with no permissions, the space between two."""

    name: str
    permissions: str | None
    address: int
    size: int
    blocks: list[Block]


class Layout(NamedTuple):
    file: list[Block]
    memory: list[Mapped]
    """An object has no segments yet, so its sections are gathered by their permissions."""

    def as_data(self) -> dict[str, Any]:
        """As dictionaries and lists."""

        def plain(blocks: list[Block]) -> list[dict[str, Any]]:
            return [block._asdict() for block in blocks]

        memory = [each._asdict() | {"blocks": plain(each.blocks)} for each in self.memory]
        return {"file": plain(self.file), "memory": memory}


def layout_of(binary: Binary) -> Layout:
    """Of the file as it was opened."""
    spans = list(file_spans(binary))
    sections = list(binary.sections)
    kinds = [*(section.kind for section in sections), *[HEADER] * (len(spans) - len(sections))]
    blocks = [Block(span.name, kinds[key], *span[1:], key) for key, span in enumerate(spans)]
    file = _with_gaps(blocks, 0, binary.native.content.size)
    if not binary.segments:
        return Layout(file, _unplaced(sections))
    return Layout(file, list(_mapped(binary, sections, file)))


def file_spans(binary: Binary) -> Iterator[Span]:
    """Every section, and then the format's own headers and tables."""
    for each in binary.sections:
        yield Span(each.name, each.file_offset if each.file_size else 0, each.file_size)
    yield from (span for span in binary.native.inspector().spans() if span.size)


def _with_gaps(blocks: Iterable[Block], start: int, end: int) -> list[Block]:
    """Cut so that they cover the range exactly. A byte that two claim goes to the earlier."""
    found = []
    for block in sorted(blocks, key=lambda block: block.start):
        low, high = max(block.start, start), min(block.start + block.size, end)
        if high > low:
            found += [Block("", GAP, start, low - start)] * (low > start)
            found.append(block._replace(start=low, size=high - low))
            start = high
    return found + [Block("", GAP, start, end - start)] * (end > start)


def _mapped(binary: Binary, sections: list[Section], file: list[Block]) -> Iterator[Mapped]:
    """What has no address of its own is mapped too, if a segment's bytes include it."""
    table, reached = binary.sections.table, None
    loaded = [
        Block(each.name, each.kind, each.address, each.size, key)
        for key, (id, each) in enumerate(zip(table.ids, sections, strict=True))
        if table.takes_memory(id)
    ]
    placed = {None, *(block.key for block in loaded)}
    others = [block for block in file if block.key not in placed]
    for segment in sorted(binary.segments, key=lambda segment: segment.address):
        start, size, offset = segment.address, segment.size, segment.file_offset
        if reached is not None and start > reached:
            yield Mapped("", None, reached, start - reached, [])
        reached = max(reached or 0, start + size)
        inside = (each for each in others if 0 <= each.start - offset < segment.file_size)
        moved = [each._replace(start=each.start - offset + start) for each in inside]
        blocks = _with_gaps([*loaded, *moved], start, start + size)
        is_blank = all(block.kind == GAP for block in blocks)
        yield Mapped(segment.name, segment.permissions, start, size, [] if is_blank else blocks)


def _unplaced(sections: list[Section]) -> list[Mapped]:
    groups: dict[str, list[Block]] = {}
    for key, each in enumerate(sections):
        if SectionFlag.ALLOC in each.flags and each.size:
            access = permissions(True, *(flag in each.flags for flag in ("write", "execute")))
            block = Block(each.name, each.kind, each.address, each.size, key)
            groups.setdefault(access, []).append(block)
    return [
        Mapped("", access, blocks[0].start, sum(block.size for block in blocks), blocks)
        for access, blocks in groups.items()
    ]
