"""An object on its way between two formats: plain columns that each pass reshapes.

Sections and symbols keep the ids that they had in the source, and new ones follow. Nothing is
renumbered before it is written. Fields hold zeros, since every addend is in the columns.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from operator import attrgetter
from typing import Any

import numpy as np

from bfdpy.codec.arrays import Array, Buffer, few_groups
from bfdpy.codec.blocks import blocks, zeros
from bfdpy.convert.columns import RelocationColumns, SymbolColumns
from bfdpy.model import registry
from bfdpy.model.binary import Binary
from bfdpy.model.kinds import (
    NO_ID,
    USUAL_FLAGS,
    Binding,
    SectionFlag,
    SectionKind,
    SymbolKind,
    Visibility,
)
from bfdpy.model.obstacles import Obstacle

_NAMES_SHOWN = 5


@dataclass(slots=True)
class Piece:
    """A section."""

    name: str
    kind: SectionKind
    flags: frozenset[SectionFlag]
    size: int
    alignment: int = 1
    group: int = NO_ID
    is_kept: bool = True
    dwarf: str | None = None
    """Which DWARF section it is, as "info"."""
    is_named: bool = False
    """It was made under a name of the target's."""
    is_weak: bool = False
    """It is one weak variable, which a linker may cut out."""
    start: int = 0
    """Where its bytes are in `Draft.data`."""
    symbol: int = NO_ID
    """The symbol of kind "section" that stands for it."""


class Draft:
    symbols: SymbolColumns
    relocations: RelocationColumns

    def __init__(self, source: Binary, result: Binary) -> None:
        self.source, self.result, self.arch = source, result, source.arch
        self.origin = registry.platform_of(source.format, self.arch)
        self.target = registry.platform_of(result.format, self.arch)
        self.data = zeros(0)
        """The contents of every section, and room for more."""
        self._used = 0
        self.sections: list[Piece] = []
        self.kinds: set[str] = set()
        """Of every relocation that it has had, so that looking for any other costs nothing."""
        self.signatures: dict[int, int] = {}
        """The symbol that names each group."""
        self.left_out: list[str] = []
        self.obstacles: list[Obstacle] = []

    # Sections

    def kept(self) -> Iterator[tuple[int, Piece]]:
        """Those that are kept now, whatever changes meanwhile."""
        return compress(enumerate(self.sections), [piece.is_kept for piece in self.sections])

    def by_section(self, values: Iterable[Any], dtype: type = np.bool_) -> Array:
        """A column that a symbol's section indexes. Where that is none, it gives zero."""
        return np.fromiter([*values, 0, 0, 0, 0], dtype)

    def column(self, name: str, dtype: type = np.int64) -> Array:
        return self.by_section(map(attrgetter(name), self.sections), dtype)

    def of_kind(self, *kinds: SectionKind) -> Array:
        return self.by_section([piece.kind in kinds for piece in self.sections])

    def left_out_sections(self) -> Array:
        return self.by_section([not piece.is_kept for piece in self.sections])

    def view(self, piece: Piece) -> memoryview:
        """It holds until more is allocated."""
        return self.data[piece.start : piece.start + piece.size]

    def contents(self, piece: Piece) -> bytes:
        return bytes(self.view(piece))

    def allocate(self, size: int) -> int:
        """Where that many new zeros start in `data`."""
        start, self._used = self._used, self._used + size
        if self._used > len(self.data):
            old, self.data = self.data, zeros(2 * self._used)
            self.data[:start] = old[:start]
        return start

    def add_sections(self, new: Sequence[tuple[str, SectionKind, Buffer, int]]) -> Array:
        """Each has a name, a kind, contents and an alignment."""
        ids = np.arange(len(new)) + len(self.sections)
        symbols = self.add_locals([each[0] for each in new], ids, 0, SymbolKind.SECTION).tolist()
        for (name, kind, data, alignment), symbol in zip(new, symbols, strict=True):
            piece = Piece(name, kind, USUAL_FLAGS[kind], len(data), alignment)
            piece.start, piece.symbol = self.allocate(len(data)), symbol
            self.view(piece)[:] = data
            self.sections.append(piece)
        return ids

    def add_section(self, name: str, kind: SectionKind, data: Buffer, alignment: int) -> int:
        return int(self.add_sections([(name, kind, data, alignment)])[0])

    def leave_out(self, piece: Piece) -> None:
        piece.is_kept = False
        if piece.size:
            self.left_out.append(piece.name)

    # Symbols

    def add_locals(self, names: list[str], section: Any, offset: Any, kind: SymbolKind) -> Array:
        return self.symbols.append(
            len(names),
            name=names,
            section=section,
            offset=offset,
            size=0,
            binding=Binding.LOCAL,
            kind=kind,
            visibility=Visibility.DEFAULT,
            alignment=0,
            is_kept=False,
        )

    def labels_at(self, sections: Array, offsets: Array) -> Array:
        """A local symbol for each place."""
        span = int(offsets.max(initial=0)) + 1
        places, inverse = np.unique(sections * span + offsets, return_inverse=True)
        first = len(self.symbols)
        names = [f"{self.target.label}{first + index}" for index in range(len(places))]
        labels: Array = self.add_locals(names, *np.divmod(places, span), SymbolKind.NONE)[inverse]
        return labels

    def section_symbols(self) -> Array:
        return self.column("symbol")

    # Relocations. `rows` are indices or a mask.

    def mask_of(self, *kinds: str) -> Array:
        found = np.zeros(len(self.relocations), np.bool_)
        for kind in self.kinds.intersection(kinds):
            found |= self.relocations.howto == self.arch.howto_index[kind]
        return found

    def rows_of(self, *kinds: str, within: Array | None = None) -> Array:
        """`within` is a mask of sections."""
        if self.kinds.isdisjoint(kinds):
            return np.arange(0)
        rows = np.flatnonzero(self.mask_of(*kinds))
        return rows if within is None else rows[within[self.relocations.section[rows]]]

    def positions(self, rows: Array) -> Array:
        found: Array = self.column("start")[self.relocations.section[rows]]
        found += self.relocations.offset[rows]
        return found

    def write_fields(self, rows: Array | None, values: Array) -> None:
        """None stands for every row. This also notes their kinds."""
        relocations, starts = self.relocations, self.column("start")
        for block in blocks(len(values)):
            part = block if rows is None else rows[block]
            positions = starts[relocations.section[part]] + relocations.offset[part]
            for index, at in few_groups(relocations.howto[part]):
                self.kinds.add(self.arch.howtos[index].kind)
                if field := self.arch.howtos[index].field:
                    field.write(self.data, positions[at], self.arch.byteorder, values[block][at])

    def add_relocations(
        self, section: Any, offset: Array, kind: str, symbol: Any, addend: Any
    ) -> None:
        self.kinds.add(kind)
        self.relocations.append(
            len(offset),
            section=section,
            offset=offset,
            symbol=symbol,
            howto=self.arch.howto_index[kind],
            addend=addend,
            subtrahend=NO_ID,
        )

    def drop_relocations(self, rows: Array) -> None:
        stays = np.ones(len(self.relocations), np.bool_)
        stays[rows] = False
        if (count := np.count_nonzero(stays)) < len(stays):
            # numpy copies a mask's long runs at once, but indices serve better where it has none.
            self.relocations.keep(stays if 8 * count > 7 * len(stays) else np.flatnonzero(stays))

    def count_from_sections(self, rows: Array) -> None:
        """Refer to the sections of these rows' symbols, which must be in one."""
        relocations, stand_ins = self.relocations, self.section_symbols()
        for block in blocks(len(rows)):
            part = rows[block]
            symbols = relocations.symbol[part]
            relocations.addend[part] += self.symbols.offset[symbols]
            relocations.symbol[part] = stand_ins[self.symbols.section[symbols]]

    def set_kind(self, rows: Array, kind: str) -> None:
        if len(rows):
            self.kinds.add(kind)
            self.relocations.howto[rows] = self.arch.howto_index[kind]

    # Obstacles

    def refuse(self, problem: str, remedy: str) -> None:
        self.obstacles.append(Obstacle(problem, remedy))

    def refuse_names(self, names: Iterable[str], problem: str, remedy: str) -> None:
        if distinct := list(dict.fromkeys(names)):
            more = len(distinct) - _NAMES_SHOWN
            shown = ", ".join(map(repr, distinct[:_NAMES_SHOWN]))
            self.refuse(f"{problem}: {shown}" + f" and {more} more" * (more > 0), remedy)

    def refuse_rows(self, rows: Array, problem: str, remedy: str) -> None:
        """Also drops them, so that no later pass reports them again."""
        found = self.relocations.select(np.flatnonzero(rows) if rows.dtype == bool else rows)
        if len(found):
            kind = self.arch.howtos[found.howto[0]].kind
            place = f"{self.sections[found.section[0]].name!r}+{found.offset[0]:#x}"
            name = self.symbols.name[found.symbol[0]] if found.symbol[0] != NO_ID else ""
            more = f", and {len(found) - 1} more" * (len(found) > 1)
            self.refuse(f"{problem}: {kind} at {place} against {name!r}{more}", remedy)
            self.drop_relocations(rows)
