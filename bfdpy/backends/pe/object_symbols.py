"""What only an object's symbols can be: weak, common, hidden, or tied to a section's fate."""

from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

import numpy as np

from bfdpy.backends.pe import constants as c
from bfdpy.backends.pe.directives import ALIGN_COMMON, EXCLUDE, check_quotable
from bfdpy.backends.pe.schemas import AUX_WEAK
from bfdpy.backends.pe.symbols import CoffSymbols
from bfdpy.codec.lazy import lazy
from bfdpy.codec.schema import pack
from bfdpy.errors import InUseError, InvalidValueError, UnsupportedError
from bfdpy.model import removal
from bfdpy.model.kinds import (
    ABSOLUTE,
    COMMON,
    NO_ID,
    UNDEFINED,
    Binding,
    SymbolKind,
    Visibility,
)
from bfdpy.model.table import stored
from bfdpy.model.tables import NewSymbol

_DEFAULT_PREFIX = ".weak."
_LARGEST_NATURAL_ALIGNMENT = 32


class ObjectSymbols(CoffSymbols):
    @stored
    def alignment(self) -> list[int]:
        cells = [0] * self.count
        for id in (self.array("section") == COMMON).nonzero()[0].tolist():
            natural = min(1 << (self.size[id] - 1).bit_length(), _LARGEST_NATURAL_ALIGNMENT)
            cells[id] = self.file.directives.alignment_of(self.name[id]) or natural
        return cells

    @stored
    def visibility(self) -> list[Any]:
        hidden = self.file.directives.names_with(EXCLUDE)
        if not hidden:
            return [Visibility.DEFAULT] * self.count
        return [Visibility.HIDDEN if name in hidden else Visibility.DEFAULT for name in self.name]

    def check_directives(self, new: NewSymbol) -> None:
        _check_visibility(new.visibility)
        check_quotable(new.name)

    def check_binding(self, name: str, section: int, binding: Binding) -> None:
        if binding == Binding.WEAK and section == COMMON:
            raise UnsupportedError(f"the common symbol {name!r} cannot be weak")

    def complete(self, added: Sequence[int], unusual: Mapping[int, NewSymbol]) -> None:
        self._weaken([id for id, symbol in unusual.items() if symbol.binding == Binding.WEAK])
        for id, symbol in unusual.items():
            if symbol.section == COMMON:
                power = symbol.alignment.bit_length() - 1
                self.put(id, alignment=symbol.alignment)
                self.file.directives.add(ALIGN_COMMON, symbol.name, f",{power}")
            if symbol.visibility != Visibility.DEFAULT:
                self.set_visibility(id, symbol.visibility)
        self._make_defaults_unique(added)

    def set_name(self, id: int, name: str) -> None:
        self.touch()
        if self.binding[id] != Binding.LOCAL:
            self.file.directives.rename(self.name[id], name)
        self.put(id, name=name)
        groups = self.file.group_table
        for group in groups.where("symbol", id):
            groups.put(group, symbol=id)  # Its name is derived anew.

    def set_size(self, id: int, size: int) -> None:
        if self.section[id] != COMMON:
            raise UnsupportedError("COFF records a size only for a common symbol")
        if not 0 < size <= c.LARGEST_WORD:
            raise InvalidValueError(f"a common symbol cannot have the size {size:#x}")
        self.put(id, size=size)

    def set_visibility(self, id: int, visibility: Visibility) -> None:
        """MinGW's linkers export everything that no directive excludes."""
        _check_visibility(visibility)
        check_quotable(self.name[id])
        self.put(id, visibility=visibility)
        if visibility == Visibility.HIDDEN:
            self.file.directives.add(EXCLUDE, self.name[id])
        else:
            self.file.directives.discard(EXCLUDE, self.name[id])

    def set_binding(self, id: int, binding: Binding) -> None:
        name, default = self.name[id], self.default[id]
        if binding == Binding.WEAK:
            self._check_not_signature(id, "weaken")
        if binding == Binding.LOCAL:
            directive = self.file.directives.user_of(name)
            if user := directive or super().user_of(id, frozenset()):
                raise InUseError(f"cannot make {name!r} local: {user} refers to it")
        self._prepare_release(default)
        super().set_binding(id, binding)
        self._release(default)
        if binding == Binding.WEAK:
            self._weaken([id])

    def set_kind(self, id: int, kind: SymbolKind) -> None:
        super().set_kind(id, kind)
        if self._is_private(default := self.default[id]):
            self.put(default, Type=self.values("Type")[id])
            self.put(id, default=default)  # Its kind is derived anew.

    def move(self, id: int, section: int, offset: int) -> None:
        if section != self.section[id]:
            self._check_not_signature(id, "move")
        self._prepare_release(self.default[id])
        super().move(id, section, offset)
        if (default := self.default[id]) != NO_ID:
            self.put(id, default=NO_ID)
            self._release(default)
            self._weaken([id])

    def remove(self, ids: Sequence[int]) -> None:
        for id in ids:
            self._prepare_release(self.default[id])
        self.drop(ids)
        for id in ids:
            self._release(self.default[id])

    def reorder(self, ids: Sequence[int]) -> None:
        self.arrange(self.file.group_table.symbol_order(np.array(ids)).tolist())

    def user_of(self, id: int, leaving: Set[int]) -> str | None:
        sections, section = self.file.section_table, self.section[id]
        if section in leaving:
            return super().user_of(id, leaving)
        is_definition = section >= 0 and sections.symbol[section] == id
        if is_definition and sections.bits(section) & c.SCN_LNK_COMDAT:
            return f"the COMDAT section {sections.name[section]!r}"
        for holder in self.file.symbol_holders.needing.get(id, ()):
            if holder not in leaving:
                return f"section {sections.name[holder]!r}"
        is_local = self.binding[id] == Binding.LOCAL
        directive = None if is_local else self.file.directives.user_of(self.name[id])
        return directive or super().user_of(id, leaving)

    def is_needed(self, id: int) -> bool:
        is_marker = self.section[id] == ABSOLUTE and self.name[id].startswith("@")
        return is_marker or id in self.file.symbol_holders.mentioned

    def for_section(self, section: int) -> int:
        return self.for_sections([section])[0]

    def for_sections(self, sections: Sequence[int]) -> list[int]:
        """The symbols that define them."""
        table, local = self.file.section_table, Binding.LOCAL
        ids, names = table.symbol, table.name
        lacking = [each for each in sections if ids[each] == NO_ID or not self.is_listed(ids[each])]
        new = {each: NewSymbol(names[each], each, 0, 0, local) for each in lacking}
        added = self.add_plain(list(new.values()), aux=self.padded(b""), names_section=True)
        for section, id in zip(new, added, strict=True):
            table.put(section, symbol=id, changed=True)
        return [ids[each] for each in sections]

    def _check_not_signature(self, id: int, verb: str) -> None:
        if self.file.group_table.where("symbol", id):
            raise InUseError(f"cannot {verb} {self.name[id]!r}: it names a COMDAT")

    # A weak symbol's default has to be global for GNU ld. So that two objects' defaults do not
    # clash, compilers end the name with that of a symbol that only this object can define.

    def _weaken(self, ids: list[int]) -> None:
        if not ids:
            return
        defaults = self.add_plain([self._default_for(id) for id in ids])
        aux = self.padded(pack(AUX_WEAK, Characteristics=c.WEAK_SEARCH_ALIAS))
        for id, default in zip(ids, defaults, strict=True):
            self.put(id, StorageClass=c.CLASS_WEAK_EXTERNAL, default=default, aux=aux, Value=0)
        self._unsuffixed.extend(defaults)
        self._make_defaults_unique(())

    def _default_for(self, id: int) -> NewSymbol:
        section = ABSOLUTE if self.section[id] == UNDEFINED else self.section[id]
        name = f"{_DEFAULT_PREFIX}{self.name[id]}.default"
        return NewSymbol(name, section, self.offset[id], kind=self.kind[id])

    @lazy
    def _unsuffixed(self) -> list[int]:
        return []

    @lazy
    def _suffix(self) -> str | None:
        return self._unique_name(self.ids)

    def _unique_name(self, ids: Iterable[int]) -> str | None:
        groups = self.file.section_table.group
        for id in ids:
            is_strong = self.binding[id] == Binding.GLOBAL and not self._is_private(id)
            if is_strong and self.section[id] >= 0 and groups[self.section[id]] == NO_ID:
                return str(self.name[id])
        return None

    def _make_defaults_unique(self, added: Iterable[int]) -> None:
        if "_suffix" in vars(self) or self._unsuffixed:
            self._suffix = self._suffix or self._unique_name(added)
        while self._unsuffixed and self._suffix:
            default = self._unsuffixed.pop()
            self.put(default, name=f"{self.name[default]}.{self._suffix}")

    def _is_private(self, default: int) -> bool:
        return default != NO_ID and self.name[default].startswith(_DEFAULT_PREFIX)

    def _prepare_release(self, default: int) -> None:
        """Read what `_release` will, so that damage shows before anything has changed."""
        if self._is_private(default):
            removal.symbol_user(self.file, self, default)

    def _release(self, default: int) -> None:
        if self._is_private(default) and not removal.symbol_user(self.file, self, default):
            self.drop([default])


def _check_visibility(visibility: Visibility) -> None:
    if visibility not in (Visibility.DEFAULT, Visibility.HIDDEN):
        raise UnsupportedError(f"COFF has no {visibility} visibility")
