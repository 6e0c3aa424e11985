"""From the source's tables to a draft."""

import re
from collections.abc import Callable
from functools import cache

import numpy as np

from bfdpy.codec.arrays import ascending
from bfdpy.codec.blocks import blocks
from bfdpy.codec.lazy import borrow
from bfdpy.convert.columns import Members, RelocationColumns, SymbolColumns
from bfdpy.convert.draft import Draft, Piece
from bfdpy.errors import UnsupportedError
from bfdpy.model.kinds import (
    NO_ID,
    ZERO_FILLED,
    Binding,
    SectionFlag,
    SectionKind,
    SymbolKind,
    Visibility,
)
from bfdpy.model.relocation_table import RelocationTable

_LEFT_OUT_KINDS = (SectionKind.NOTE, SectionKind.DEBUG, SectionKind.OTHER)


def read(draft: Draft) -> None:
    _read_sections(draft)
    _read_symbols(draft)
    _read_relocations(draft)
    _check_places(draft)
    _settle_targets(draft)
    # Some linkers combine what is in a field with what they compute.
    draft.write_fields(None, np.broadcast_to(0, len(draft.relocations)))


def _read_sections(draft: Draft) -> None:
    table = draft.source.native.section_table
    columns = (table.name, table.kind, table.flags, table.size, table.alignment, table.group)
    draft.sections = list(map(Piece, *columns, [False] * table.count))
    if (largest := max(table.size, default=0)) >> 62:  # The draft's columns are signed.
        raise UnsupportedError(f"a section of {largest:#x} bytes is too large to convert")
    choose, end, stored = _chooser(draft), 0, []
    for id in table.ids:
        choose(piece := draft.sections[id])
        if piece.is_kept and piece.kind not in ZERO_FILLED:
            piece.start, end = end, end + piece.size
            stored.append(id)
    draft.source.source.check_limit("expanded_bytes", end, 0, "sections")
    draft.allocate(end)
    _read_contents(draft, stored)


def _read_contents(draft: Draft, ids: list[int]) -> None:
    """Most are a span of the file. The model decodes the others."""
    file, compressed = draft.source.native, SectionFlag.COMPRESSED
    table = file.section_table
    table.check_totals()
    offsets, sizes, flags = table.file_offset, table.file_size, table.flags
    for id in ids:
        out = draft.view(piece := draft.sections[id])
        if 0 < piece.size == sizes[id] and compressed not in flags[id] and not file.edited:
            file.source.read_into(out, offsets[id], f"contents of section {piece.name!r}")
        else:
            data = table.data(id)[: piece.size]
            out[: len(data)] = data


def _chooser(draft: Draft) -> Callable[[Piece], None]:
    as_dwarf = re.compile(draft.origin.dwarf_sections).fullmatch
    is_unused = re.compile(draft.origin.unused_sections).fullmatch
    debug, metadata = SectionKind.DEBUG, SectionKind.METADATA
    # Merging is only a saving, and linkers differ in how they find an addend's target.
    unmerged = cache(lambda flags: flags - {SectionFlag.MERGE, SectionFlag.STRINGS})

    def choose(piece: Piece) -> None:
        """Settle whether the section is carried over."""
        if piece.kind == debug and draft.target.dwarf_prefix and (dwarf := as_dwarf(piece.name)):
            piece.dwarf, piece.is_kept, piece.flags = dwarf[1], True, frozenset()
        elif is_unused(piece.name) or piece.kind in _LEFT_OUT_KINDS:
            draft.leave_out(piece)
        elif piece.kind != metadata:  # The target makes tables of its own.
            piece.is_kept, piece.flags = True, unmerged(piece.flags)

    return choose


def _read_symbols(draft: Draft) -> None:
    table, numbers = draft.source.native.symbol_table, ("section", "offset", "size", "alignment")
    draft.symbols = SymbolColumns(
        name=np.fromiter(table.name, object, table.count),
        **{name: table.array(name).astype(np.int64) for name in numbers},
        binding=Members.of(Binding, table.binding),
        kind=Members.of(SymbolKind, table.kind),
        visibility=Members.of(Visibility, table.visibility),
        is_kept=table.positions()[:-1] >= 0,
    )
    names_of_sections = [piece.name for piece in draft.sections]
    ids = draft.add_locals(names_of_sections, np.arange(len(draft.sections)), 0, SymbolKind.SECTION)
    for piece, id in zip(draft.sections, ids.tolist(), strict=True):
        piece.symbol = id


def _read_relocations(draft: Draft) -> None:
    table: RelocationTable = borrow(draft.source.native, "relocation_table")  # It is large.
    index = draft.arch.howto_index
    howto = table.array("howto").astype(np.min_scalar_type(len(index)))
    rows = draft.column("is_kept", np.bool_)[table.array("section")] & (howto != index["none"])
    if len(table) < table.count:
        rows &= table.positions()[:-1] >= 0
    is_unknown = rows & (howto == index["unknown"])
    unknown = ascending(table.array("type_id")[is_unknown]).tolist()
    draft.refuse_names(
        (table.native_type(id).name for id in unknown),
        "bfdpy does not know what these relocations compute",
        "compile without the feature that needs them",
    )
    rows &= ~is_unknown
    names = ("section", "offset", "symbol", "addend")
    draft.relocations = RelocationColumns(
        **{name: table.array(name)[rows].view(np.int64) for name in names},
        howto=howto[rows],
        subtrahend=np.full(np.count_nonzero(rows), NO_ID, np.int32),
    )
    subtracts = table.array("subtrahend") != NO_ID
    draft.relocations.subtrahend[subtracts[rows]] = table.array("subtrahend")[subtracts & rows]


def _settle_targets(draft: Draft) -> None:
    """Every row has a symbol, and only the draft's own stand for sections."""
    symbols, relocations = draft.symbols, draft.relocations
    remedy = "define a symbol for the address"
    draft.refuse_rows(relocations.symbol == NO_ID, "a relocation has no symbol", remedy)
    is_section = (symbols.kind == SymbolKind.SECTION) & (symbols.section >= 0)
    if (is_inside := is_section & (symbols.offset != 0)).any():
        draft.count_from_sections(np.flatnonzero(is_inside[relocations.symbol]))
    own = np.where(is_section, draft.section_symbols()[symbols.section], np.arange(len(symbols)))
    relocations.symbol = own[relocations.symbol]


def _check_places(draft: Draft) -> None:
    relocations, sizes = draft.relocations, draft.arch.field_sizes
    room = draft.column("size") * ~draft.of_kind(*ZERO_FILLED)
    for block in blocks(len(relocations)):
        offsets = relocations.offset[block]
        last = room[relocations.section[block]] - sizes.take(relocations.howto[block])
        if len(outside := offsets[(offsets < 0) | (offsets > last)]):
            problem = "lies outside its section"
            raise draft.source.source.error(problem, 0, "offset of a relocation", int(outside[0]))
