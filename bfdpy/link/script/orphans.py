"""Sections that a script does not mention go after the sections most like them, as in GNU ld."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import chain

from bfdpy.link.layout import OutputSection
from bfdpy.link.script.blocks import Block, Item
from bfdpy.link.script.syntax import DOT, Assignment
from bfdpy.model.kinds import SectionFlag, SectionKind

_UNWIND_INDEX = ".ARM.exidx"


def orphan_name(name: str) -> str:
    if name.startswith(_UNWIND_INDEX):  # It is searched as one table.
        return _UNWIND_INDEX
    return ".bss" if name == "COMMON" else name


def _usual_neighbour(output: OutputSection) -> str:
    if output.kind == SectionKind.NOTE:
        return ".interp"
    if SectionFlag.TLS in output.flags:
        return ".tdata"
    if not output.has_bytes:
        return ".bss"
    if SectionFlag.WRITE in output.flags:
        return ".data"
    return ".text" if SectionFlag.EXECUTE in output.flags else ".rodata"


def with_orphans(items: list[Item], orphans: Iterable[Block]) -> list[Item]:
    families: dict[str, list[Block]] = {}
    unloaded = []
    for orphan in orphans:
        if orphan.output.is_loaded:
            families.setdefault(_usual_neighbour(orphan.output), []).append(orphan)
        else:
            unloaded.append(orphan)
    items = list(items)
    for neighbour, family in families.items():
        if neighbour == ".tdata":
            family.sort(key=lambda block: not block.output.has_bytes)
        blocks = [item for item in items if isinstance(item, Block)]
        is_note = _is_note(family[0].output)
        notes = [b for b in blocks if is_note and _is_note(b.output) and b.output.is_loaded]
        anchor = next(chain(notes[-1:], (b for b in blocks if b.output.name == neighbour)), None)
        anchor = anchor or _most_like(family[0].output, blocks)
        for orphan in family:
            _inherit(orphan, anchor)
        position = _position_after(items, anchor)
        items[position:position] = family
    return items + unloaded


def _inherit(orphan: Block, anchor: Block | None) -> None:
    like = (anchor or orphan).description
    orphan.description = replace(
        orphan.description, region=like.region, load_region=like.load_region, headers=like.headers
    )


def _most_like(orphan: OutputSection, blocks: list[Block]) -> Block | None:
    """The last block that passes the strictest of these tests that any does."""
    is_read_only = SectionFlag.WRITE not in orphan.flags
    tests: list[Callable[[OutputSection], bool]] = [
        lambda other: other.flags == orphan.flags and other.has_bytes == orphan.has_bytes,
        lambda other: _could_precede(other, orphan, is_read_only),
    ]
    loaded = [block for block in blocks if block.output.is_loaded and len(block.output.members)]
    for test in tests:
        passing = [block for block in loaded if test(block.output)]
        alike = [block for block in passing if _is_note(block.output) == _is_note(orphan)]
        if passing:
            return (alike or passing)[-1]
    return None


def _is_note(output: OutputSection) -> bool:
    return output.kind == SectionKind.NOTE


def _could_precede(other: OutputSection, orphan: OutputSection, is_read_only: bool) -> bool:
    """Code goes after code, constants after those, then data, then bss."""
    if SectionFlag.EXECUTE in orphan.flags:
        return SectionFlag.EXECUTE in other.flags
    if is_read_only:
        return other.has_bytes and SectionFlag.WRITE not in other.flags
    return other.has_bytes or orphan.kind == SectionKind.BSS


def _position_after(items: list[Item], anchor: Block | None) -> int:
    """Symbols after a section mark its end, but moving the location counter prepares the next.

    The script's first such move sets where the image starts, so nothing goes before it.
    """
    start = items.index(anchor) + 1 if anchor else 0
    moves: list[int] = []
    for position in range(start, len(items)):
        item = items[position]
        if isinstance(item, Block):
            moves = moves if anchor else moves[1:]
            return moves[0] if moves and item.output.is_loaded else position
        if isinstance(item, Assignment) and item.name == DOT:
            moves.append(position)
    return len(items)
