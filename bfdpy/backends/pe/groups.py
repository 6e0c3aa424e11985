"""COMDATs. A group is a COMDAT section with the associative sections that follow its fate.

The first symbol of such a section defines it and says how it is selected; the second names it.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bfdpy.backends.pe import constants as c
from bfdpy.backends.pe.schemas import AUX_SECTION
from bfdpy.backends.pe.symbol_records import SymbolRecords, associated_numbers, defines_section
from bfdpy.codec.arrays import Array
from bfdpy.codec.source import Source
from bfdpy.errors import UnsupportedError
from bfdpy.model.kinds import NO_ID, Binding, Selection
from bfdpy.model.table import Constant, derived
from bfdpy.model.tables import GroupTable

if TYPE_CHECKING:
    from bfdpy.backends.pe.object import ObjectFile

_NUMBERS = {
    Selection.UNIQUE: c.SELECT_NODUPLICATES,
    Selection.ANY: c.SELECT_ANY,
    Selection.SAME_SIZE: c.SELECT_SAME_SIZE,
    Selection.SAME_CONTENTS: c.SELECT_EXACT_MATCH,
    Selection.LARGEST: c.SELECT_LARGEST,
}
_SELECTIONS = {number: selection for selection, number in _NUMBERS.items()}


class Comdats(NamedTuple):
    """The first three are by section and the others by group; -1 stands for none."""

    definition: Array
    parent: Array
    group: Array
    section: Array
    symbol: Array
    selection: Array


def read_comdats(sections: Array, symbols: SymbolRecords) -> Comdats:
    count, homes = len(sections), symbols.section_numbers - 1
    in_section = (homes >= 0) & (homes < count)
    definition = _first_of_each(count, homes, in_section & defines_section(symbols.rows))
    is_comdat = (sections["Characteristics"] & c.SCN_LNK_COMDAT != 0) & (definition >= 0)
    comdats = is_comdat.nonzero()[0]
    aux = symbols.aux(AUX_SECTION, definition[comdats])
    follows = aux["Selection"] == c.SELECT_ASSOCIATIVE
    numbers = associated_numbers(aux[follows], symbols.big)
    if len(bad := ((numbers < 1) | (numbers > count)).nonzero()[0]):
        index = definition[comdats[follows][bad[0]]] + 1
        raise symbols.error("is no section's number", index, "Number", int(numbers[bad[0]]))
    parent = np.full(count, NO_ID)
    parent[comdats[follows]] = numbers - 1
    leaders = comdats[~follows]
    own = np.full(count, NO_ID)
    own[leaders] = np.arange(len(leaders))
    root = np.where(parent >= 0, parent, np.arange(count))
    for _ in range(count.bit_length()):  # Each step doubles how far along a chain it gets.
        root = root[root]
    in_section[in_section] &= in_section.nonzero()[0] > definition[homes[in_section]]
    second = _first_of_each(count, homes, in_section)
    selection = aux["Selection"][~follows]
    return Comdats(definition, parent, own[root], leaders, second[leaders], selection)


def _first_of_each(count: int, homes: Array, eligible: Array) -> Array:
    indices = eligible.nonzero()[0][::-1]
    found = np.full(count, NO_ID)
    found[homes[indices]] = indices  # Where a section repeats, the last value remains.
    return found


class _Mark(NamedTuple):
    section: int
    group: int
    selection: int
    parent: int = NO_ID


@lru_cache(1)  # New definitions are all alike.
def _with_selection(aux: bytes, selection: int, parent: int) -> bytes:
    high, low = divmod(parent + 1, 1 << 16)
    first = Source(aux).record(AUX_SECTION, 0, "auxiliary record")
    changed = first.encode(Selection=selection, Number=low, HighNumber=high)
    return changed + aux[len(changed) :]


class CoffGroups(GroupTable):
    section = Constant(NO_ID)
    """The one that the others follow."""

    def __init__(self, file: "ObjectFile") -> None:
        found = file.comdats
        selections = [_SELECTIONS.get(number, Selection.ANY) for number in found.selection.tolist()]
        super().__init__(
            file,
            len(selections),
            section=found.section,
            symbol=found.symbol,
            selection=list(selections),
        )

    @derived("symbol", "section")
    def name(self, symbol: int, section: int) -> str:
        """GCC gives unwind data no symbol, and its linker goes by the section's name."""
        if symbol == NO_ID:
            return str(self.file.section_table.name[section])
        return str(self.file.symbol_table.name[symbol])

    def add(self, symbol: int, sections: Sequence[int], selection: Selection) -> int:
        return self.add_all({symbol: sections}, selection)[0]

    def add_all(self, members: Mapping[int, Sequence[int]], selection: Selection) -> Sequence[int]:
        symbols, number = self.file.symbol_table, _number(selection)
        homes, bindings, names_section = symbols.section, symbols.binding, symbols.names_section
        for symbol, sections in members.items():
            if homes[symbol] not in sections or bindings[symbol] == Binding.WEAK:
                raise UnsupportedError(
                    f"{symbols.name[symbol]!r} cannot name a COMDAT: that takes a global or local"
                    " symbol that is defined in one of its sections"
                )
        leaders = [homes[symbol] for symbol in members]
        ids = self.extend(
            len(members),
            section=leaders,
            symbol=[NO_ID if names_section[symbol] else symbol for symbol in members],
            selection=[selection] * len(members),
        )
        self._mark(
            [
                _Mark(each, id, number)
                if each == leader
                else _Mark(each, id, c.SELECT_ASSOCIATIVE, leader)
                for id, leader, sections in zip(ids, leaders, members.values(), strict=True)
                for each in sections
            ]
        )
        return ids

    def set_selection(self, id: int, selection: Selection) -> None:
        self._mark([_Mark(self.section[id], id, _number(selection))])
        self.put(id, selection=selection)

    def remove(self, ids: Sequence[int]) -> None:
        """The sections stay, as ordinary ones."""
        for id in ids:
            members = self.file.section_table.where("group", id)
            self._mark([_Mark(section, NO_ID, 0) for section in members])
        self.drop(ids)

    def _mark(self, marks: list[_Mark]) -> None:
        sections, symbols = self.file.section_table, self.file.symbol_table
        definitions = symbols.for_sections([mark.section for mark in marks])
        for (section, group, selection, parent), id in zip(marks, definitions, strict=True):
            symbols.put(id, aux=_with_selection(symbols.aux[id], selection, parent))
            bits = sections.bits(section) & ~c.SCN_LNK_COMDAT | c.SCN_LNK_COMDAT * bool(selection)
            sections.put(section, Characteristics=bits, group=group, parent=parent, changed=True)

    def symbol_order(self, ids: Array) -> Array:
        """`ids`, with each COMDAT's two symbols swapped ahead of the others in its section."""
        sections, symbols = self.file.section_table, self.file.symbol_table
        rank = np.full(symbols.count + 1, 2)
        rank[self.array("symbol")[self.id_array()]] = 1
        rank[sections.array("symbol")] = 0
        is_comdat = np.append(sections.array("Characteristics") & c.SCN_LNK_COMDAT != 0, False)
        homes = np.maximum(symbols.array("section")[ids], NO_ID)
        is_weak = symbols.array("StorageClass")[ids] == c.CLASS_WEAK_EXTERNAL
        places = (is_comdat[homes] & ~is_weak).nonzero()[0]
        ordered = ids.copy()
        by_rank = places[np.lexsort((rank[ids[places]], homes[places]))]
        ordered[places[np.argsort(homes[places], kind="stable")]] = ids[by_rank]
        return ordered


def _number(selection: Selection) -> int:
    if selection not in _NUMBERS:
        raise UnsupportedError(f"COFF has no COMDAT selection {str(selection)!r}")
    return _NUMBERS[selection]
