"""Symbols. A symbol's id is its index in the file, and auxiliary records are not listed.

A weak external has no place of its own: it names a default, a second symbol. Here it shows its
default's place, and is undefined if that default is the absolute value 0.
"""

from collections.abc import Mapping, Sequence, Set
from typing import TYPE_CHECKING, Any

import numpy as np

from bfdpy.backends.pe import constants as c
from bfdpy.backends.pe.schemas import AUX_FUNCTION, AUX_WEAK
from bfdpy.backends.pe.symbol_records import SymbolRecords, defines_section, is_function
from bfdpy.codec.arrays import Array
from bfdpy.codec.lazy import lazy
from bfdpy.errors import InvalidValueError, UnsupportedError
from bfdpy.model.kinds import (
    ABSOLUTE,
    COMMON,
    ELSEWHERE,
    NO_ID,
    UNDEFINED,
    Binding,
    FileKind,
    SectionKind,
    SymbolKind,
    Visibility,
)
from bfdpy.model.table import derived, stored
from bfdpy.model.tables import NewSymbol, NewSymbols, SymbolTable

if TYPE_CHECKING:
    from bfdpy.backends.pe.file import CoffFile

_BINDINGS = {c.CLASS_EXTERNAL: Binding.GLOBAL, c.CLASS_WEAK_EXTERNAL: Binding.WEAK}
_PLAIN_CLASSES = (c.CLASS_EXTERNAL, c.CLASS_STATIC, c.CLASS_LABEL, c.CLASS_WEAK_EXTERNAL)


class StoredSymbols(SymbolTable):
    label_prefixes = ("$", ".L", ".weak.")
    native_columns = ("aux",)

    def __init__(self, file: "CoffFile") -> None:
        self.raw: SymbolRecords = file.symbol_records
        listed = self.raw.is_symbol.nonzero()[0].tolist()
        super().__init__(file, self.raw.count, records=self.raw.rows, listed=listed)
        self.name_prefix = "_" if file.machine == c.MACHINE_I386 else ""

    @stored
    def name(self) -> list[str]:
        return self.raw.names()

    @stored
    def aux(self) -> list[bytes]:
        """Its auxiliary records. Where they refer to symbols and sections, they go by id."""
        data, size = self.records.tobytes(), self.raw.record_size
        counts, cells = self.records["NumberOfAuxSymbols"], [b""] * self.raw.count
        owners = self.raw.having(counts > 0)
        for id, count in zip(owners.tolist(), counts[owners].tolist(), strict=True):
            cells[id] = data[(id + 1) * size : (id + 1 + count) * size]
        return cells

    @lazy
    def _defaults_in_file(self) -> Array:
        defaults = np.full(self.raw.count, NO_ID)
        if not self.raw.has_weak:
            return defaults
        is_weak = self.records["StorageClass"] == c.CLASS_WEAK_EXTERNAL
        weak = self.raw.having(is_weak & (self.records["NumberOfAuxSymbols"] > 0))
        weak = weak[self.raw.section_numbers[weak] == c.SYM_UNDEFINED]
        tags = self.raw.aux(AUX_WEAK, weak)["TagIndex"].astype(np.int64)
        is_valid = np.append(self.raw.is_symbol, False)[tags.clip(max=self.raw.count)]
        if self.file.kind == FileKind.OBJECT and not is_valid.all():
            row = is_valid.argmin()
            raise self.raw.error("is no symbol's index", weak[row] + 1, "TagIndex", int(tags[row]))
        defaults[weak[is_valid]] = tags[is_valid]
        return defaults

    @stored
    def default(self) -> Array:
        """The symbol that a weak external falls back on."""
        return self._defaults_in_file

    def fallbacks(self) -> dict[str, str]:
        if not self.raw.has_weak:
            return {}
        defaults = self.array("default")
        pairs = ((id, defaults[id]) for id in (defaults != NO_ID).nonzero()[0].tolist())
        return {
            self.name[id]: self.name[default]
            for id, default in pairs
            if self.section[default] != ABSOLUTE and self.binding[default] != Binding.LOCAL
        }

    @lazy
    def _places(self) -> tuple[Array, Array]:
        numbers, values = self.raw.section_numbers, self.records["Value"]
        beyond = numbers > len(self.file.section_records)
        if self.file.kind == FileKind.OBJECT and np.count_nonzero(beyond):
            id = int(beyond.argmax())
            raise self.raw.error("is no section's number", id, "SectionNumber", int(numbers[id]))
        sections, is_undefined = numbers - 1, numbers == c.SYM_UNDEFINED
        sections[(numbers < 0) | beyond] = ELSEWHERE
        sections[numbers == c.SYM_ABSOLUTE] = ABSOLUTE
        is_external = self.records["StorageClass"] == c.CLASS_EXTERNAL
        sections[is_undefined & is_external & (values != 0)] = COMMON
        offsets = values * ~is_undefined
        if self.raw.has_weak:
            weak = (self._defaults_in_file >= 0).nonzero()[0]
            defaults = self._defaults_in_file[weak]
            homes = sections[defaults]
            is_placed = (homes >= 0) | (homes == ABSOLUTE) & (offsets[defaults] != 0)
            sections[weak], offsets[weak] = np.where(is_placed, homes, UNDEFINED), offsets[defaults]
        return sections, offsets

    @stored
    def section(self) -> Array:
        """An alias of a symbol in another file defines its name, as in an import library."""
        if not self.raw.has_weak:
            return self._places[0]
        sections, defaults = self._places[0].copy(), self._defaults_in_file
        weak = (defaults >= 0).nonzero()[0]
        is_alias = self.raw.aux(AUX_WEAK, weak)["Characteristics"] == c.WEAK_SEARCH_ALIAS
        sections[weak[is_alias & (self.raw.section_numbers[defaults[weak]] == 0)]] = ELSEWHERE
        return sections

    @stored
    def offset(self) -> Array:
        return self._places[1]

    @stored
    def address(self) -> Array:
        sections, offsets = self.array("section"), self.array("offset")
        starts = np.append(self.file.section_table.array("address"), np.uint64(0))
        return np.where(sections == ELSEWHERE, 0, starts[np.maximum(sections, -1)] + offsets)

    @stored
    def size(self) -> Array:
        records = self.records
        sizes = np.where(self._places[0] == COMMON, records["Value"], 0)
        has_aux = (records["NumberOfAuxSymbols"] > 0) & (self.raw.section_numbers > 0)
        functions = self.raw.having(has_aux & is_function(records["Type"]))
        sizes[functions] = self.raw.aux(AUX_FUNCTION, functions)["TotalSize"]
        return sizes

    @stored
    def names_section(self) -> list[bool]:
        classes, homes = self.records["StorageClass"], self._places[0]
        found = defines_section(self.records) & (homes >= 0) | (classes == c.CLASS_SECTION)
        is_first = (classes == c.CLASS_STATIC) & (homes >= 0) & (self.records["Value"] == 0)
        for id in (is_first & ~found).nonzero()[0].tolist():
            name = self.name[id]  # Without the dot, it is a variable that shares the name.
            found[id] = name[:1] == "." and name == self.file.section_table.name[homes[id]]
        return found.tolist()  # type: ignore[no-any-return]

    @derived("StorageClass")
    @staticmethod
    def binding(storage_class: int) -> Binding:
        return _BINDINGS.get(storage_class, Binding.LOCAL)

    @derived("Type", "StorageClass", "section", "names_section", "default")
    def kind(
        self, type: int, storage_class: int, section: int, names_section: bool, default: int
    ) -> SymbolKind:
        if names_section:
            return SymbolKind.SECTION
        if storage_class not in _PLAIN_CLASSES:
            return SymbolKind.FILE if storage_class == c.CLASS_FILE else SymbolKind.DEBUG
        if default != NO_ID:
            type = type or self.values("Type")[default]
        if type & c.SYM_TYPE_DERIVED_MASK == c.SYM_TYPE_FUNCTION:
            return SymbolKind.FUNCTION
        usual = self.usual_kind(section)
        return SymbolKind.DATA if type and usual == SymbolKind.NONE else usual

    def usual_kind(self, section: int) -> SymbolKind:
        """Compilers mark only functions, so anything else goes by where it is."""
        if section < 0:
            return SymbolKind.DATA if section == COMMON else SymbolKind.NONE
        kind = self.file.section_table.kind[section]
        if kind == SectionKind.TLS_DATA:
            return SymbolKind.TLS
        return SymbolKind.NONE if kind == SectionKind.CODE else SymbolKind.DATA


class CoffSymbols(StoredSymbols):
    """The edits that objects and images both take."""

    writable = frozenset({"name", "Type"})

    def add(self, new: Sequence[NewSymbol]) -> Sequence[int]:
        new = NewSymbols.of(new)
        if new:
            furthest = new.greatest("offset")
            self._check_value(furthest.name, furthest.offset)
        unusual = {row: new[row] for row in _unusual_rows(new)}
        for symbol in unusual.values():
            is_common = symbol.section == COMMON
            self._check_value(symbol.name, symbol.size * is_common)
            self.check_binding(symbol.name, symbol.section, symbol.binding)
            if is_common or symbol.visibility != Visibility.DEFAULT:
                self.check_directives(symbol)
        ids = self.add_plain(new)
        self.complete(ids, {ids[row]: symbol for row, symbol in unusual.items()})
        return ids

    def complete(self, added: Sequence[int], unusual: Mapping[int, NewSymbol]) -> None:
        """Give the weak, hidden and common ones among new symbols what else they need."""

    def check_directives(self, new: NewSymbol) -> None:
        """For a symbol that takes a linker directive to describe."""
        raise self.refusal("add hidden or common")

    def check_binding(self, name: str, section: int, binding: Binding) -> None:
        if binding == Binding.WEAK:
            raise self.refusal("add weak")

    def add_plain(self, new: Sequence[NewSymbol], **cells: Any) -> Sequence[int]:
        """As local or global symbols, with nothing but `cells` that takes a second record."""
        if not (new := NewSymbols.of(new)):
            return ()
        cells = {"aux": b"", "default": NO_ID, "names_section": False} | cells
        columns = self.spread(new, [self._plain_cells(one) | cells for one in new.examples])
        columns["address"] += new.offset
        return self.extend(len(new), size=new.size * (columns["section"] == COMMON), **columns)

    def _plain_cells(self, new: NewSymbol) -> dict[str, Any]:
        return {
            "section": new.section,
            "address": self._address(new.section, 0),
            "Type": self._type_for(new.kind, new.section),
            "StorageClass": c.CLASS_STATIC if new.binding == Binding.LOCAL else c.CLASS_EXTERNAL,
        }

    def set_kind(self, id: int, kind: SymbolKind) -> None:
        self.check_plain(id, "change the kind of")
        self.put(id, Type=self._type_for(kind, self.section[id]), **self._without_aux(id))

    def set_binding(self, id: int, binding: Binding) -> None:
        self.check_plain(id, "change the binding of")
        self.check_binding(self.name[id], self.section[id], binding)
        storage_class = c.CLASS_STATIC if binding == Binding.LOCAL else c.CLASS_EXTERNAL
        type = self._type_for(self.kind[id], self.section[id])
        self.put(id, StorageClass=storage_class, Type=type, default=NO_ID, aux=b"")

    def move(self, id: int, section: int, offset: int) -> None:
        self.check_plain(id, "move")
        self._check_value(self.name[id], offset)
        place = {"section": section, "offset": offset, "address": self._address(section, offset)}
        if self.section[id] == COMMON:
            self.put(id, size=0, alignment=0)
        for follower in (id, *self.where("default", id)):
            self.put(follower, Value=0, **place)

    def remove(self, ids: Sequence[int]) -> None:
        self.drop(ids)

    def reorder(self, ids: Sequence[int]) -> None:
        self.arrange(ids)

    def user_of(self, id: int, leaving: Set[int]) -> str | None:
        for weak in self.where("default", id):
            if self.section[weak] not in leaving:
                return f"the weak symbol {self.name[weak]!r}"
        return None

    def check_plain(self, id: int, verb: str) -> None:
        if self.kind[id] in (SymbolKind.SECTION, SymbolKind.FILE, SymbolKind.DEBUG):
            raise UnsupportedError(f"cannot {verb} the {self.kind[id]} symbol {self.name[id]!r}")

    def padded(self, aux: bytes) -> bytes:
        return aux.ljust(self.raw.record_size, b"\0")

    def _without_aux(self, id: int) -> dict[str, Any]:
        """What an auxiliary record means depends on the type, except for a weak external."""
        return {} if self.default[id] != NO_ID else {"aux": b""}

    def _address(self, section: int, offset: int) -> int:
        return offset + (self.file.section_table.address[section] if section >= 0 else 0)

    def _type_for(self, kind: SymbolKind, section: int) -> int:
        usual = self.usual_kind(section)
        if kind == SymbolKind.FUNCTION:
            return c.SYM_TYPE_FUNCTION
        if kind == SymbolKind.DATA and usual == SymbolKind.NONE:
            return c.SYM_TYPE_BYTE
        if kind in (usual, SymbolKind.NONE, SymbolKind.DATA):
            return 0
        if kind == SymbolKind.TLS and section == UNDEFINED:
            return 0
        raise UnsupportedError(f"COFF cannot mark this symbol as {kind}")

    def _check_value(self, name: str, value: int) -> None:
        if value > c.LARGEST_WORD:
            raise InvalidValueError(f"symbol {name!r} cannot hold {value:#x}: COFF has 32 bits")


def _unusual_rows(new: NewSymbols) -> list[int]:
    weak, plain = Binding.WEAK, Visibility.DEFAULT  # Looking a member up is slow.
    sorts = [
        one.section == COMMON or one.binding == weak or one.visibility != plain
        for one in new.examples
    ]
    rows: list[int] = new.each(sorts, np.bool_).nonzero()[0].tolist()
    return rows
