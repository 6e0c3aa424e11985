"""The symbol table: reading it, and the edits that objects and images share."""

from collections.abc import Iterable, Sequence, Set
from typing import TYPE_CHECKING, Any

import numpy as np

from bfdpy.backends.macho import constants as c
from bfdpy.codec.arrays import Array, joined
from bfdpy.codec.lazy import lazy
from bfdpy.codec.strings import Names, StringTable
from bfdpy.errors import UnsupportedError
from bfdpy.model.kinds import (
    ABSOLUTE,
    COMMON,
    ELSEWHERE,
    UNDEFINED,
    Binding,
    SectionKind,
    SymbolKind,
    Visibility,
)
from bfdpy.model.table import stored
from bfdpy.model.tables import Globals, NewSymbol, SymbolTable

if TYPE_CHECKING:
    from bfdpy.backends.macho.file import MachOFile

LABEL = "ltmp."
"""Starts the name of a symbol made for relocations that cannot name a section or a place."""

_BINDINGS = np.array([Binding.LOCAL, Binding.GLOBAL, Binding.WEAK], object)
_VISIBILITIES = np.array([Visibility.DEFAULT, Visibility.HIDDEN], object)
_PLACE_TYPES = {UNDEFINED: c.N_UNDF, COMMON: c.N_UNDF, ABSOLUTE: c.N_ABS}
_HIDDEN = (Visibility.HIDDEN, Visibility.INTERNAL)
_IN_SECTION = 0
_LARGEST_COMMON_ALIGNMENT = 1 << c.COMMON_ALIGNMENT


def _place_of(n_type: int) -> int:
    if n_type & c.N_STAB:
        return _IN_SECTION if n_type in c.STABS_IN_SECTIONS else ELSEWHERE
    places = {c.N_UNDF: UNDEFINED, c.N_PBUD: UNDEFINED, c.N_ABS: ABSOLUTE, c.N_SECT: _IN_SECTION}
    return places.get(n_type & c.N_TYPE, ELSEWHERE)


_PLACES = np.array([_place_of(n_type) for n_type in range(256)])


def places_of(records: Array, first: Array | int, count: Array | int) -> Array:
    """The "section" column, where `count` sections have the ids from `first` on."""
    places, numbers = _PLACES.take(records["n_type"]), records["n_sect"].astype(np.int64)
    inside = np.where((numbers > 0) & (numbers <= count), numbers + (first - 1), ELSEWHERE)
    places = np.where(places == _IN_SECTION, inside, places)
    places[(records["n_type"] & ~np.uint8(c.N_PEXT) == c.N_EXT) & (records["n_value"] != 0)] = (
        COMMON
    )
    return places


def are_external(n_type: Array) -> Array:
    found: Array = n_type & (c.N_STAB | c.N_EXT) == c.N_EXT
    return found


def is_import(records: Array) -> Array:
    n_type = records["n_type"] & ~np.uint8(c.N_PEXT)
    found: Array = (n_type == c.N_EXT) & (records["n_value"] == 0) | (n_type == c.N_PBUD | c.N_EXT)
    return found


def _are_weak(records: Array, is_defined: Array) -> Array:
    found: Array = records["n_desc"] & np.where(is_defined, c.N_WEAK_DEF, c.N_WEAK_REF) != 0
    return found


class MachOSymbols(SymbolTable):
    """The rows of the file are followed by an unlisted stand-in for each section, if needed."""

    label_prefixes = ("l", "L")
    name_prefix = "_"
    native_columns = ("alias",)

    def __init__(self, file: "MachOFile") -> None:
        records = file.table_rows("symbols", file.schemas.nlist)
        self.opened_count = len(records)
        self.section_symbols: dict[int, int] = {}
        if file.has_relocations:
            sections = file.section_table.records
            extra = np.zeros(len(sections), records.dtype)
            extra["n_type"], extra["n_value"] = c.N_SECT, sections["addr"]
            self.section_symbols = {id: len(records) + id for id in range(len(sections))}
            records = joined([records, extra])
        super().__init__(file, len(records), records=records, listed=range(self.opened_count))

    @lazy
    def strings(self) -> StringTable:
        offset, size = self.file.table_span("strings")
        return StringTable(self.file.source, offset, size, "stroff")

    @lazy
    def opened_sections(self) -> Array:
        places = places_of(self.records, 0, len(self.file.section_table.records))
        places[self.opened_stand_ins] = np.arange(len(self.opened_stand_ins))
        return places

    @lazy
    def opened_stand_ins(self) -> Array:
        return np.arange(self.opened_count, len(self.records))

    @lazy
    def scopes(self) -> tuple[Array, Array]:
        """The first id that r_symbolnum can mean, and how many: by 2 * section + r_extern."""
        sections, listed = len(self.file.section_table.records), self.opened_count
        return np.array([listed, 0] * sections), np.array([sections, listed] * sections)

    @lazy
    def opened_names(self) -> Names:
        offsets, data = self.records["n_strx"], self.strings.data
        if data[:1] not in (b"", b"\0"):  # Index 0 is no name, whatever is there.
            offsets = np.where(offsets, offsets, max(data.find(0), 0))
        return Names(self.strings, offsets, "n_strx")

    def stored_names(self) -> Names:
        table, offsets, field = self.opened_names
        return Names(table, offsets[: self.opened_count], field)

    def globals(self) -> Globals:
        table, offsets, field = self.opened_names
        ids = are_external(self.records["n_type"]).nonzero()[0]
        records = self.records.take(ids)
        is_defined = ~is_import(records)
        is_strong = ~_are_weak(records, is_defined)
        names = table.many(offsets[ids], field)
        return Globals(ids.tolist(), names, is_defined.tolist(), is_strong.tolist())

    @stored
    def name(self) -> list[str]:
        names = self.stored_names().decoded()
        names += self.file.section_table.name[: len(self.records) - self.opened_count]
        return names

    @stored
    def alias(self) -> list[str | None]:
        """The name that an N_INDR symbol stands for."""
        aliases: list[str | None] = [None] * len(self.records)
        for id in (self.records["n_type"] & (c.N_STAB | c.N_TYPE) == c.N_INDR).nonzero()[0]:
            aliases[id] = self.strings.at(int(self.records["n_value"][id]), "n_value")
        return aliases

    @stored
    def section(self) -> Array:
        return self.opened_sections

    @stored
    def address(self) -> Array:
        return self.opened_addresses

    @lazy
    def opened_addresses(self) -> Array:
        places, n_type = self.opened_sections, self.records["n_type"]
        is_alias = n_type & (c.N_STAB | c.N_TYPE) == c.N_INDR
        has_none = (places == UNDEFINED) | (places == COMMON) | is_alias
        return np.where(has_none, 0, self.records["n_value"]).astype(np.uint64)

    @lazy
    def origins(self) -> Array:
        """`opened_addresses` as int64, and then a 0 for NO_ID."""
        return np.append(self.opened_addresses.view(np.int64), 0)

    @stored
    def offset(self) -> Array:
        starts = self.file.section_table.opened_starts.view(np.uint64)
        offsets: Array = self.opened_addresses - starts[np.maximum(self.opened_sections, -1)]
        return offsets

    @stored
    def size(self) -> Array:
        return np.where(self.opened_sections == COMMON, self.records["n_value"], 0)

    @stored
    def alignment(self) -> Array:
        power = (self.records["n_desc"] >> c.DESC_HIGH_SHIFT & c.COMMON_ALIGNMENT).astype(np.int64)
        return np.where(self.opened_sections == COMMON, 1 << power, 0)

    @stored
    def binding(self) -> Array:
        is_external = are_external(self.records["n_type"])
        is_weak = _are_weak(self.records, self.opened_sections != UNDEFINED)
        bindings: Array = _BINDINGS[is_external * (1 + is_weak)]
        return bindings

    @stored
    def visibility(self) -> Array:
        is_hidden = self.records["n_type"] & (c.N_STAB | c.N_PEXT) == c.N_PEXT
        visibilities: Array = _VISIBILITIES[is_hidden.view(np.uint8)]
        return visibilities

    @stored
    def kind(self) -> Array:
        places = [*range(len(self.file.section_table.records)), *range(ELSEWHERE, 0)]
        kinds: Array = np.fromiter(map(self.kind_in, places), object).take(self.opened_sections)
        kinds[self.records["n_type"] & c.N_STAB != 0] = SymbolKind.DEBUG
        kinds[self.opened_stand_ins] = SymbolKind.SECTION
        if self.file.is_object:
            kinds[self.are_labels & (self.array("offset") == 0)] = SymbolKind.SECTION
        return kinds

    @lazy
    def are_labels(self) -> Array:
        """For each row of the file as opened."""
        table, offsets, _ = self.opened_names
        found: Array = (self.records["n_type"] == c.N_SECT) & (self.opened_sections >= 0)
        found[found] = table.have_prefix(offsets[found], LABEL)
        return found

    @stored
    def library(self) -> list[str | None]:
        """Follows edits, since changing the libraries forgets it."""
        libraries: list[str | None] = [None] * self.count
        if self.file.is_two_level:
            ids = (self.array("section") == UNDEFINED).nonzero()[0]
            ordinals = (self.array("n_desc")[ids] >> c.DESC_HIGH_SHIFT).tolist()
            names = self.file.libraries_by_ordinal
            for id, ordinal in zip(ids.tolist(), ordinals, strict=True):
                libraries[id] = names.get(ordinal)
        return libraries

    def kind_in(self, section: int) -> SymbolKind:
        if section < 0:
            return SymbolKind.DATA if section == COMMON else SymbolKind.NONE
        sections = self.file.section_table
        kind = sections.kind[section]
        is_descriptor = sections.section_type[section] == c.S_THREAD_LOCAL_VARIABLES
        if is_descriptor or kind in (SectionKind.TLS_DATA, SectionKind.TLS_BSS):
            return SymbolKind.TLS
        return SymbolKind.FUNCTION if kind == SectionKind.CODE else SymbolKind.DATA

    def stand_ins(self, section: int) -> Iterable[int]:
        return [self.section_symbols[section]] if section in self.section_symbols else ()

    def user_of(self, id: int, leaving: Set[int]) -> str | None:
        from bfdpy.backends.macho.references import symbol_user

        return symbol_user(self.file, id, leaving)

    # Edits

    def check_editable(self) -> None:
        """Refuse unless the table can be written in another order and size."""
        from bfdpy.backends.macho.references import check_renumbering

        if not self.edited:
            check_renumbering(self.file)

    def new_cells(self, new: NewSymbol, n_desc: int = 0) -> dict[str, Any]:
        """The row as it will read back: only a common symbol has a size, and none has a kind."""
        if new.kind in (SymbolKind.IFUNC, SymbolKind.DEBUG, SymbolKind.FILE):
            raise UnsupportedError(f"cannot add {new.name!r}: Mach-O has no {new.kind} symbols")
        if new.offset >> self.file.arch.bits or new.alignment > _LARGEST_COMMON_ALIGNMENT:
            raise UnsupportedError(f"the value or alignment of {new.name!r} is too large")
        is_common, is_hidden = new.section == COMMON, new.visibility in _HIDDEN
        n_type = _PLACE_TYPES.get(new.section, c.N_SECT) | c.N_PEXT * is_hidden
        n_desc &= ~(c.N_WEAK_REF | c.N_WEAK_DEF)
        if new.binding == Binding.WEAK:
            n_desc |= c.N_WEAK_REF if new.section == UNDEFINED else c.N_WEAK_DEF
        if is_common:
            n_desc |= max(new.alignment.bit_length() - 1, 0) << c.DESC_HIGH_SHIFT
        return {
            "name": new.name,
            "section": new.section,
            "offset": new.offset,
            "size": new.size if is_common else 0,
            "alignment": max(new.alignment, 1) if is_common else 0,
            "binding": new.binding,
            "kind": self.kind_in(new.section),
            "visibility": Visibility.HIDDEN if is_hidden else Visibility.DEFAULT,
            "n_type": n_type | c.N_EXT * (new.binding != Binding.LOCAL),
            "n_desc": n_desc,
            "n_sect": 0,
            "n_value": 0,
        }

    def append_rows(self, rows: Sequence[dict[str, Any]]) -> Sequence[int]:
        self.check_editable()
        columns = {column: [row[column] for row in rows] for column in (rows[0] if rows else ())}
        return self.extend(len(rows), True, alias=[None] * len(rows), **columns)

    def check_plain(self, id: int) -> None:
        if self.kind[id] == SymbolKind.DEBUG or self.section[id] == ELSEWHERE:
            raise self.refusal("change stabs and N_INDR")

    def restate(self, id: int, n_desc: int | None = None, **changes: Any) -> None:
        """Change neutral attributes, and n_type and n_desc with them."""
        self.check_plain(id)
        old = NewSymbol(*(self.values(column)[id] for column in NewSymbol._fields))
        n_desc = self.values("n_desc")[id] if n_desc is None else n_desc
        cells = self.new_cells(old._replace(**changes), n_desc)
        self.check_editable()
        self.put(id, **cells)

    def set_name(self, id: int, name: str) -> None:
        self.check_editable()
        self.put(id, name=name)

    def set_binding(self, id: int, binding: Binding) -> None:
        self.restate(id, binding=binding)

    def set_visibility(self, id: int, visibility: Visibility) -> None:
        self.restate(id, visibility=visibility)

    def set_size(self, id: int, size: int) -> None:
        if self.section[id] != COMMON or not size:
            raise UnsupportedError("Mach-O records sizes only for common symbols, which need one")
        self.restate(id, size=size)

    def set_n_desc(self, id: int, n_desc: int) -> None:
        weak_bit = c.N_WEAK_REF if self.section[id] == UNDEFINED else c.N_WEAK_DEF
        if (n_desc ^ self.values("n_desc")[id]) & weak_bit:
            raise UnsupportedError("assign the symbol's binding to change whether it is weak")
        self.check_editable()
        self.put(id, n_desc=n_desc)

    def remove(self, ids: Sequence[int]) -> None:
        self.check_editable()
        self.drop(ids)

    def reorder(self, ids: Sequence[int]) -> None:
        self.check_editable()
        self.arrange(ids)
