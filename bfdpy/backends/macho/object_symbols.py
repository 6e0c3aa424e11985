"""Edits to an object's symbols.

A linker cuts sections into atoms at their symbols, and with MH_SUBSECTIONS_VIA_SYMBOLS moves or
drops each on its own. So where a symbol is matters even to code that never names it.
"""

from bisect import bisect_right, insort
from collections.abc import Sequence
from typing import Any

import numpy as np

from bfdpy.backends.macho import constants as c
from bfdpy.backends.macho.section_kinds import LITERAL_SIZES
from bfdpy.backends.macho.symbols import LABEL, MachOSymbols
from bfdpy.codec.arrays import Array
from bfdpy.codec.lazy import lazy
from bfdpy.model.kinds import COMMON, Binding, SymbolKind
from bfdpy.model.table import derived
from bfdpy.model.tables import NewSymbol, NewSymbols

_MANY = 64
_ADDRESSES = 1 << 64
_ATOMS = "starts of atoms"


class ObjectSymbols(MachOSymbols):
    @derived("section", "offset")
    def address(self, section: int, offset: int) -> int:
        start: int = self.file.section_table.address[section] if section >= 0 else 0
        return (start + offset) % _ADDRESSES

    def array(self, column: str) -> Array:
        if column != "address":
            return super().array(column)
        starts = np.append(self.file.section_table.array("address"), np.uint64(0))
        addresses: Array = starts[np.maximum(self.array("section"), -1)] + self.array("offset")
        return addresses

    @property
    def has_atoms(self) -> bool:
        return bool(self.file.header.flags & c.MH_SUBSECTIONS_VIA_SYMBOLS)

    def add(self, new: Sequence[NewSymbol]) -> Sequence[int]:
        if len(new) < _MANY or self.has_atoms:
            rows = [self.new_cells(one, self._entry_bit(one.section, one.offset)) for one in new]
            return self.append_rows(rows)
        return self._add_alike(NewSymbols.of(new))

    def _add_alike(self, new: NewSymbols) -> Sequence[int]:
        """Symbols that differ only in name, offset and size share their other cells."""
        rows = list(map(self.new_cells, new.examples))
        self.new_cells(new.greatest("offset"))  # It refuses an offset that is too large.
        columns = self.spread(new, rows)
        columns["size"] = new.size * (columns["section"] == COMMON)
        self.check_editable()
        return self.extend(len(new), True, alias=[None] * len(new), **columns)

    def move(self, id: int, section: int, offset: int) -> None:
        n_desc = self.values("n_desc")[id] & ~c.N_ALT_ENTRY
        if min(section, self.section[id]) < 0:
            n_desc = n_desc * (section == self.section[id] != COMMON)
        self.restate(id, n_desc | self._entry_bit(section, offset), section=section, offset=offset)

    def _entry_bit(self, section: int, offset: int) -> int:
        """N_ALT_ENTRY for a place inside what the assembler made, so that it is not cut apart."""
        sections = self.file.section_table
        if not self.has_atoms or not 0 <= section < len(sections.records):
            return 0
        is_inside = 0 < offset < sections.records["size"][section]
        is_literal = sections.section_type[section] in LITERAL_SIZES
        return c.N_ALT_ENTRY * bool(
            is_inside and not is_literal and offset not in self._opened_starts[section]
        )

    @lazy
    def _opened_starts(self) -> list[set[int]]:
        starts: list[set[int]] = [set() for _ in self.file.section_table.records]
        addresses = self.file.section_table.records["addr"].tolist()
        cells = self.records[["n_type", "n_desc", "n_value"]].tolist()
        for section, (n_type, n_desc, value) in zip(
            self.opened_sections.tolist(), cells, strict=True
        ):
            if section >= 0 and not (n_type & c.N_STAB or n_desc & c.N_ALT_ENTRY):
                starts[section].add(value - addresses[section])
        return starts

    def for_section(self, section: int) -> int:
        if section not in self.section_symbols:
            name = self.file.section_table.name[section]
            self.section_symbols[section] = self.append(False, **self._marker(name, section, 0))
        return self.section_symbols[section]

    @lazy
    def _labels(self) -> dict[tuple[int, int], int]:
        ids = self.are_labels.nonzero()[0].tolist()
        return {(self.section[id], self.offset[id]): id for id in ids}

    def label_at(self, section: int, offset: int) -> int:
        """A label that stays at a fixed distance from the place, whatever the linker moves."""
        place = section, self.atom_start(section, max(offset, 0))
        id = self._labels.get(place)
        if id is None or not self.is_listed(id) or (self.section[id], self.offset[id]) != place:
            (id,) = self.append_rows([self._marker(f"{LABEL}{self.count}", *place)])
            self._labels[place] = id
        return id

    def _marker(self, name: str, section: int, offset: int) -> dict[str, Any]:
        cells = self.new_cells(NewSymbol(name, section, offset, binding=Binding.LOCAL))
        return cells if offset else cells | {"kind": SymbolKind.SECTION}

    def atom_start(self, section: int, offset: int) -> int:
        sections = self.file.section_table
        if literal_size := LITERAL_SIZES.get(sections.section_type[section]):
            return int(
                min(offset, max(sections.size[section] - 1, 0)) // literal_size * literal_size
            )
        if not self.has_atoms and not self.where("binding", Binding.WEAK):
            return 0
        return self.symbol_before(section, offset)

    def symbol_before(self, section: int, offset: int) -> int:
        """The offset of the last symbol that starts an atom at or before the place, or 0."""
        known = self.memo.setdefault(_ATOMS, {})
        if section not in known:
            n_desc, ids = self.values("n_desc"), self.where("section", section)
            found = {self.offset[id] for id in ids if not n_desc[id] & c.N_ALT_ENTRY}
            known[section] = sorted(found | {0})
        starts: list[int] = known[section]
        return starts[bisect_right(starts, max(offset, 0)) - 1]

    def append_rows(self, rows: Sequence[dict[str, Any]]) -> Sequence[int]:
        """Keeps the starts of atoms, so that adding symbols and labels in turn stays linear."""
        known = self.memo.get(_ATOMS, {})
        ids = super().append_rows(rows)
        for row in rows:
            if row["section"] in known and not row["n_desc"] & c.N_ALT_ENTRY:
                insort(known[row["section"]], row["offset"])
        self.memo[_ATOMS] = known
        return ids
