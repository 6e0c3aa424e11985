"""Symbols. A symbol's id is its index in the file as opened."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf import references, schemas
from bfdpy.codec.arrays import Array
from bfdpy.codec.lazy import lazy
from bfdpy.codec.schema import check_field, layout, pack_rows
from bfdpy.codec.strings import Names, StringTable
from bfdpy.errors import InvalidValueError, UnsupportedError
from bfdpy.model.kinds import (
    ABSOLUTE,
    COMMON,
    ELSEWHERE,
    UNDEFINED,
    Binding,
    SymbolKind,
    Visibility,
)
from bfdpy.model.table import derived, stored
from bfdpy.model.tables import NewSymbol, NewSymbols, SymbolTable

if TYPE_CHECKING:
    from bfdpy.backends.elf.file import ElfFile

BINDINGS = {
    Binding.LOCAL: elf.STB_LOCAL,
    Binding.GLOBAL: elf.STB_GLOBAL,
    Binding.WEAK: elf.STB_WEAK,
}
TYPES = {
    SymbolKind.NONE: elf.STT_NOTYPE,
    SymbolKind.DATA: elf.STT_OBJECT,
    SymbolKind.FUNCTION: elf.STT_FUNC,
    SymbolKind.SECTION: elf.STT_SECTION,
    SymbolKind.FILE: elf.STT_FILE,
    SymbolKind.TLS: elf.STT_TLS,
    SymbolKind.IFUNC: elf.STT_GNU_IFUNC,
}
VISIBILITIES = (Visibility.DEFAULT, Visibility.INTERNAL, Visibility.HIDDEN, Visibility.PROTECTED)
_BINDING_OF = {number: binding for binding, number in BINDINGS.items()}
_KIND_OF = {number: kind for kind, number in TYPES.items()} | {elf.STT_COMMON: SymbolKind.DATA}
_SPECIAL_INDEX = {UNDEFINED: elf.SHN_UNDEF, ABSOLUTE: elf.SHN_ABS, COMMON: elf.SHN_COMMON}
_ORDINARY_INDEX = 1  # For a definition whose section has no header: any such index will do.


@cache
def _places(arch: str) -> Array:
    """What each `st_shndx` means."""
    places = np.arange(elf.SHN_XINDEX + 1, dtype=np.int32)
    places[elf.SHN_LORESERVE : elf.SHN_XINDEX] = ELSEWHERE
    places[list(_SPECIAL_INDEX.values())] = list(_SPECIAL_INDEX)
    places[elf.OTHER_COMMON.get(arch, elf.SHN_COMMON)] = COMMON
    return places


def usual_places(file: "ElfFile", records: Array) -> Array:
    """Each symbol's section, unless its index is extended or too large."""
    places: Array = _places(file.arch.name).take(records["st_shndx"]).astype(np.int64)
    return places


class ElfSymbols(SymbolTable):
    """What the symbol table and the dynamic one share."""

    file: "ElfFile"
    label_prefixes = (".L", "$")

    def __init__(self, file: "ElfFile", records: Array | None, section_id: int) -> None:
        if records is None or not len(records):
            records = np.zeros(1, layout(schemas.sym(*file.shape)).dtype)
        super().__init__(file, len(records), records=records, listed=range(1, len(records)))
        self.section_id = section_id

    @property
    def strings(self) -> StringTable:
        raise NotImplementedError

    def stored_names(self) -> Names:
        return Names(self.strings, self.records["st_name"], "st_name")

    @stored
    def name(self) -> list[str]:
        return self.stored_names().decoded()

    @stored
    def section(self) -> Array:
        return self._opened_sections

    @lazy
    def _opened_sections(self) -> Array:
        opened, st_shndx = self.file.opened, self.records["st_shndx"]
        count = len(opened.sections) if opened.has_sound_sections else 0
        places = usual_places(self.file, self.records)
        highest = places.item(places.argmax())  # On few rows, far quicker than max().
        if highest == elf.SHN_XINDEX:
            extended = references.extended_indices(opened, self.section_id, len(places))
            places = np.where(st_shndx == elf.SHN_XINDEX, extended, places)
        if highest >= count or highest == elf.SHN_XINDEX:
            places[places >= count] = ELSEWHERE
        return places

    @stored
    def address(self) -> Array:
        values = self.records["st_value"].astype(np.uint64)
        if self.file.is_object:
            values += self._origins()
            values[self._opened_sections == COMMON] = 0
        return values

    @stored
    def offset(self) -> Array:
        places, values = self._opened_sections, self.records["st_value"].astype(np.uint64)
        if not self.file.is_object:
            is_tls = self.records["st_info"] & 0xF == elf.STT_TLS
            values += np.where(is_tls, np.uint64(self._tls_start), np.uint64(0))
            values -= self._origins()
        values[(places == COMMON) | (places == UNDEFINED)] = 0
        return values

    def _origins(self) -> Array:
        places = self._opened_sections
        if not self.file.opened.has_sound_sections:
            return np.zeros(len(places), np.uint64)
        starts = self.file.opened.sections["sh_addr"].astype(np.uint64)
        return np.where(places > 0, starts[np.maximum(places, 0)], 0)

    @lazy
    def _tls_start(self) -> int:
        """In an image, a thread-local symbol's value counts from here."""
        return next((span.address for span in self.file.opened.spans(elf.PT_TLS)), 0)

    @stored
    def size(self) -> Array:
        return self.records["st_size"]

    @stored
    def alignment(self) -> Array:
        alignments: Array = self.records["st_value"] * (self._opened_sections == COMMON)
        return alignments

    @derived("st_info")
    @staticmethod
    def binding(st_info: int) -> Binding:
        return _BINDING_OF.get(st_info >> 4, Binding.GLOBAL)  # STB_GNU_UNIQUE is global too.

    @derived("st_info")
    @staticmethod
    def kind(st_info: int) -> SymbolKind:
        return _KIND_OF.get(st_info & 0xF, SymbolKind.NONE)

    @derived("st_other")
    @staticmethod
    def visibility(st_other: int) -> Visibility:
        return VISIBILITIES[st_other & 3]

    def start_of(self, id: int) -> int:
        is_thumb_capable = self.file.arch.name == "arm" and self.kind[id] == SymbolKind.FUNCTION
        return int(self.address[id] & ~int(is_thumb_capable))  # Bit 0 only selects Thumb mode.

    # Edits

    def check_editable(self) -> None:
        """Refuse an edit that could change the symbols' indices, if those cannot change."""

    def set_size(self, id: int, size: int) -> None:
        check_field(self.records.dtype, "st_size", size)
        self.put(id, size=size, st_size=size)

    def set_binding(self, id: int, binding: Binding) -> None:
        self.set_st_info(id, BINDINGS[binding] << 4 | self.values("st_info")[id] & 0xF)

    def set_kind(self, id: int, kind: SymbolKind) -> None:
        self.set_st_info(id, self.values("st_info")[id] & 0xF0 | self._type_of(kind))

    def set_st_info(self, id: int, st_info: int) -> None:
        self.check_editable()
        _check_info(st_info)
        self.put(id, st_info=st_info)

    def set_visibility(self, id: int, visibility: Visibility) -> None:
        self.set_st_other(id, self.values("st_other")[id] & ~3 | VISIBILITIES.index(visibility))

    def set_st_other(self, id: int, st_other: int) -> None:
        self.put(id, st_other=st_other)

    def move(self, id: int, section: int, offset: int) -> None:
        self.put(id, **self._placed(section, offset, self.kind[id], 0))

    def add(self, new: Sequence[NewSymbol]) -> Sequence[int]:
        self.check_editable()
        columns = self._columns(NewSymbols.of(new)) if new else {}
        self.prepare_columns()
        self.make_section()
        return self.extend(len(new), True, **columns)

    def _columns(self, new: NewSymbols) -> dict[str, Any]:
        """Symbols of one sort share their cells, but for those that follow name, offset or size."""
        for field in ("offset", "size"):  # These refuse a value that is too large.
            self._cells(new.greatest(field))
        columns = self.spread(new, list(map(self._cells, new.examples)))
        shifts = new.offset - new.each([one.offset for one in new.examples], np.uint64)
        shifts[columns["section"] == COMMON] = 0
        moved = {column: columns[column] + shifts for column in ("address", "st_value")}
        return columns | moved | {"size": new.size, "st_size": new.size}

    def make_section(self) -> None:
        """Give the table a place in the file, if it has none."""

    def _cells(self, new: NewSymbol) -> dict[str, Any]:
        st_info = BINDINGS[new.binding] << 4 | self._type_of(new.kind)
        _check_info(st_info)
        if new.size >> self.file.arch.bits:
            check_field(self.records.dtype, "st_size", new.size)
        return {
            "st_info": st_info,
            "st_other": VISIBILITIES.index(new.visibility),
            **self._placed(new.section, new.offset, new.kind, new.alignment),
        }

    def _placed(self, section: int, offset: int, kind: str, alignment: int) -> dict[str, int]:
        address = offset + (self.file.section_table.address[section] if section >= 0 else 0)
        if self.file.is_object:
            st_value = alignment if section == COMMON else offset
        elif section == COMMON:
            raise self.file.refusal("have common symbols")
        else:
            st_value = address = address - self._tls_start * (kind == "tls" and section >= 0)
        if not 0 <= st_value < 1 << self.file.arch.bits:
            check_field(self.records.dtype, "st_value", st_value)
        return {
            "section": section,
            "offset": offset,
            "address": address,
            "alignment": alignment,
            "st_value": st_value,
            "st_shndx": _SPECIAL_INDEX.get(section, _ORDINARY_INDEX),
        }

    def _type_of(self, kind: SymbolKind) -> int:
        if kind not in TYPES:
            raise UnsupportedError(f"ELF has no {kind} symbols")
        return TYPES[kind]

    # Writing

    def written_order(self) -> Array:
        """The null symbol, the locals, then the rest, as the gABI demands of an edited table."""
        ids = np.concatenate([[0], self.id_array()]).astype(np.int64)
        if not self.edited:
            return ids
        return ids[np.argsort(self.array("st_info")[ids] >> 4 != elf.STB_LOCAL, kind="stable")]

    def lies_in(self, sections: Iterable[int]) -> bool:
        """Whether any symbol is defined in one of them."""
        return any(id in self.array("section") for id in sections)

    def count_locals(self, order: Array) -> int:
        return int(np.count_nonzero(self.array("st_info")[order] >> 4 == elf.STB_LOCAL))

    def encode(
        self, order: Array, st_name: Array, index_of: Array, moves: Mapping[int, int]
    ) -> tuple[bytes, Array]:
        """The table, and each symbol's extended section index.

        `index_of` gives each section's new index; `moves`, how far sections have moved.
        """
        places = self.array("section")[order]
        indices = np.where(places > 0, index_of[np.maximum(places, 0)], 0)
        st_shndx = np.where(places > 0, indices, self.array("st_shndx")[order])
        is_extended = (indices >= elf.SHN_LORESERVE) | (st_shndx == elf.SHN_XINDEX)
        if not self.edited and not self.file.section_table.edited:
            is_extended |= self.records["st_shndx"] == elf.SHN_XINDEX
        values = self.array("offset" if self.file.is_object else "address")[order]
        values = np.where(places < 0, self.array("st_value")[order], values)
        for section, distance in moves.items():
            values[places == section] += np.uint64(distance % (1 << 64))
        columns = {
            "st_name": st_name,
            "st_value": values,
            "st_size": self.array("size")[order],
            "st_info": self.array("st_info")[order],
            "st_other": self.array("st_other")[order],
            "st_shndx": np.where(is_extended, elf.SHN_XINDEX, st_shndx),
        }
        table = pack_rows(schemas.sym(*self.file.shape), len(order), columns)
        return table, np.where(is_extended, indices, 0)


def _check_info(st_info: int) -> None:
    if st_info & 0xF in (elf.STT_SECTION, elf.STT_FILE) and st_info >> 4 != elf.STB_LOCAL:
        raise InvalidValueError("section and file symbols are local")
