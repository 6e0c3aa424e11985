"""Section groups: gABI chapter 4, "Section Groups"."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf import schemas
from bfdpy.codec.arrays import Array
from bfdpy.codec.lazy import lazy
from bfdpy.codec.schema import pack_rows
from bfdpy.errors import UnsupportedError
from bfdpy.model import removal
from bfdpy.model.kinds import NO_ID, Selection, SymbolKind
from bfdpy.model.table import Constant, derived, stored
from bfdpy.model.tables import GroupTable

if TYPE_CHECKING:
    from bfdpy.backends.elf.file import ElfFile

_FLAGS = {Selection.ANY: elf.GRP_COMDAT, Selection.ALL: 0}


class ElfGroups(GroupTable):
    file: "ElfFile"
    home = Constant(0)
    """The SHT_GROUP section."""

    def __init__(self, file: "ElfFile") -> None:
        homes = [id for id, type in enumerate(file.opened.section_types) if type == elf.SHT_GROUP]
        super().__init__(file, len(homes), home=homes)
        self._opened_homes = tuple(homes)

    @lazy
    def _opened_words(self) -> list[list[int]]:
        """Each group's flags, then its members."""
        opened, schema = self.file.opened, schemas.word(*self.file.shape)
        opened.check_total_size(self._opened_homes)
        return [
            opened.section_rows(id, schema)["value"].tolist() or [0] for id in self._opened_homes
        ]

    @lazy
    def opened_members(self) -> tuple[list[int], list[int]]:
        """Every grouped section, and its group."""
        members = [member for words in self._opened_words for member in words[1:]]
        self.file.opened.section_span(max(members, default=0), "group member")
        return members, [id for id, words in enumerate(self._opened_words) for _ in words[1:]]

    @stored
    def group_flags(self) -> list[int]:
        return [words[0] for words in self._opened_words]

    @stored
    def symbol(self) -> Array:
        symbols = self.file.opened.sections["sh_info"][list(self._opened_homes)]
        self.file.opened.check_indices(symbols, len(self.file.symbol_table.records), "sh_info")
        return symbols

    @derived("symbol")
    def name(self, symbol: int) -> str:
        symbols = self.file.symbol_table
        if symbols.kind[symbol] == SymbolKind.SECTION and symbols.section[symbol] > 0:
            return str(self.file.section_table.name[symbols.section[symbol]])
        return str(symbols.name[symbol])

    @derived("group_flags")
    def selection(self, group_flags: int) -> Selection:
        return Selection.ANY if group_flags & elf.GRP_COMDAT else Selection.ALL

    def set_selection(self, id: int, selection: Selection) -> None:
        self.put(id, group_flags=_flags_of(selection))

    def add(self, symbol: int, sections: Sequence[int], selection: Selection) -> int:
        table, flags = self.file.section_table, _flags_of(selection)
        if not self.file.is_object or any(map(table.is_table, sections)):
            raise self.file.refusal("group those sections")
        self.prepare_columns()
        link = self.file.symbol_table.section_id
        home = table.add_table(".group", elf.SHT_GROUP, sh_link=link, alignment=4, entry_size=4)
        id = self.append(home=home, symbol=symbol, group_flags=flags)
        for section in sections:
            for member in (section, *table.where("described", section)):
                self.enrol(member, id)
        return id

    def enrol(self, section: int, id: int) -> None:
        table = self.file.section_table
        table.put(section, group=id, sh_flags=table.values("sh_flags")[section] | elf.SHF_GROUP)

    def remove(self, ids: Sequence[int]) -> None:
        """Dissolve the groups; their sections stay."""
        removal.remove_sections(self.file, [self.home[id] for id in ids])

    def drop_home(self, id: int) -> None:
        """Remove the section of an emptied group. GNU as may define the signature in it."""
        symbols = self.file.symbol_table
        if inside := list(symbols.where("section", self.home[id])):
            symbols.drop(inside)
        self.file.section_table.drop([self.home[id]])

    def dissolve(self, home: int) -> None:
        table = self.file.section_table
        for id in list(self.where("home", home)):
            for member in list(table.where("group", id)):
                sh_flags = table.values("sh_flags")[member] & ~elf.SHF_GROUP
                table.put(member, group=NO_ID, sh_flags=sh_flags)
            self.drop([id])

    def encode(self, id: int, index_of: Array) -> bytes:
        members = self.file.section_table.where("group", id)
        opened = self._opened_words[id][1:] if id < len(self._opened_homes) else []
        if sorted(opened) == sorted(members):  # Producers list them in any order.
            members = opened
        words = np.concatenate([[self.group_flags[id]], index_of[list(members)]])
        return pack_rows(schemas.word(*self.file.shape), len(words), {"value": words})


def _flags_of(selection: Selection) -> int:
    if selection not in _FLAGS:
        raise UnsupportedError(f'ELF groups are selected by "any" or "all", not {selection}')
    return _FLAGS[selection]
