"""An object's relocations: the tables of all its sections, end to end."""

from collections.abc import Mapping, Set
from typing import TYPE_CHECKING

import numpy as np

from bfdpy.arch import aarch64, i386
from bfdpy.backends.pe import constants as c
from bfdpy.backends.pe.relocation_types import LOW12_PREFIXES, WRITTEN_AS, types_for
from bfdpy.backends.pe.schemas import RELOCATION
from bfdpy.codec.arrays import Array, Buffer, few_groups, words
from bfdpy.codec.lazy import lazy
from bfdpy.codec.schema import layout
from bfdpy.codec.source import Source
from bfdpy.errors import FormatError, RelocationError
from bfdpy.model.kinds import NO_ID
from bfdpy.model.relocation_table import RelocationTable
from bfdpy.model.table import stored
from bfdpy.reloc.howto import Howto, NativeType

if TYPE_CHECKING:
    from bfdpy.backends.pe.object import ObjectFile

_SIZE = layout(RELOCATION).size
_ARM64_BRANCHES = ("call", "jump", "branch19", "branch14")
_ARM64_LINK_BIT = 1 << 31


def overflows(headers: Array) -> Array:
    """Which sections keep their count in an extra first record, which counts itself."""
    is_flagged = headers["Characteristics"] & c.SCN_LNK_NRELOC_OVFL != 0
    found: Array = is_flagged & (headers["NumberOfRelocations"] == c.MOST_SHORT_COUNT)
    return found


def _locate(source: Source, headers: Array) -> tuple[Array, Array]:
    starts = headers["PointerToRelocations"].astype(np.int64)
    counts = headers["NumberOfRelocations"].astype(np.int64)
    for id in overflows(headers).nonzero()[0].tolist():
        first = source.record(RELOCATION, int(starts[id]), "PointerToRelocations")
        if not first.VirtualAddress:
            raise source.error("does not count itself", int(starts[id]), "relocation count", 0)
        starts[id] += _SIZE
        counts[id] = first.VirtualAddress - 1
    source.check(0, int(counts.sum()) * _SIZE, "NumberOfRelocations")
    return starts, counts


class CoffRelocations(RelocationTable):
    written_as = WRITTEN_AS

    def __init__(self, file: "ObjectFile", wanted: Set[int] | None = None) -> None:
        self._starts, counts = _locate(file.source, file.section_records)
        if wanted is not None:
            counts *= [id in wanted for id in range(len(counts))]
        tables = zip(self._starts.tolist(), counts.tolist(), strict=True)
        records = file.source.joined_rows(RELOCATION, tables, "PointerToRelocations")
        self._homes = np.repeat(np.arange(len(counts)), counts)
        super().__init__(
            file, len(records), records=records, section=self._homes, type_id=records["Type"]
        )

    @property
    def types(self) -> Mapping[int, NativeType]:
        return types_for(self.file.arch.name)

    @lazy
    def _offsets(self) -> Array:
        starts = self.file.section_records["VirtualAddress"][self._homes]
        return (self.records["VirtualAddress"] - starts).astype(np.int64)  # type: ignore[no-any-return]

    @stored
    def offset(self) -> Array:
        return self._offsets

    @stored
    def symbol(self) -> Array:
        raw = self.file.symbol_records
        indices = self.records["SymbolTableIndex"].astype(np.int64)
        is_valid = np.append(raw.is_symbol, False)[indices.clip(max=raw.count)]
        needs_symbol = self._field_sizes > 0
        if len(bad := (needs_symbol & ~is_valid).nonzero()[0]):
            raise self._error("is no symbol's index", bad[0], "SymbolTableIndex")
        for number, native in self.types.items():
            if native.name.endswith("_PAIR"):  # Its index is a displacement.
                is_valid &= self.records["Type"] != number
        return np.where(is_valid, indices, NO_ID)

    @lazy
    def _usual_howtos(self) -> Array:
        return self.howtos_of(self.records["Type"])

    @lazy
    def _field_sizes(self) -> Array:
        return self.file.arch.field_sizes.take(self._usual_howtos)  # type: ignore[no-any-return]

    @lazy
    def _positions(self) -> Array:
        """Where each field is in the file."""
        headers, sizes = self.file.section_records, self._field_sizes
        starts = headers["PointerToRawData"].astype(np.int64)[self._homes]
        room = np.where(starts, headers["SizeOfRawData"][self._homes], 0)
        room = np.minimum(room, self.file.source.size - starts)
        if len(bad := ((sizes > 0) & (self._offsets + sizes > room)).nonzero()[0]):
            raise self._error("lies outside its section", bad[0], "VirtualAddress")
        return starts + self._offsets  # type: ignore[no-any-return]

    def _whole_file(self) -> Buffer:
        source: Source = self.file.source
        return source.view(0, source.size, "contents")

    @stored
    def howto(self) -> Array:
        """One type can stand for several kinds, which the instruction tells apart."""
        howtos, arch = self._usual_howtos.copy(), self.file.arch
        index = arch.howto_index
        for usual, rows in few_groups(self._usual_howtos):
            kind = arch.howtos[usual].kind
            if kind == "pcrel32" and arch.name in ("x86_64", "i386"):
                howtos[self._x86_branches(rows)] = index["call"]
            elif kind == "call":
                found = words(self._whole_file(), 4, "little")[self._positions[rows]]
                howtos[rows[found & _ARM64_LINK_BIT == 0]] = index["jump"]
            elif (prefix := kind.removesuffix("lo12_ldst64")) in LOW12_PREFIXES:
                by_scale = np.array([index[prefix + suffix] for suffix in aarch64.LO12_SUFFIXES])
                scales = aarch64.access_scales(self._whole_file(), self._positions[rows])
                howtos[rows] = by_scale[scales]
        return howtos

    def _x86_branches(self, rows: Array) -> Array:
        bits = self.file.section_records["Characteristics"][self._homes[rows]]
        rows = rows[(bits & (c.SCN_CNT_CODE | c.SCN_MEM_EXECUTE) != 0) & (self._offsets[rows] > 0)]
        return rows[i386.follows_branch(self._whole_file(), self._positions[rows])]  # type: ignore[no-any-return]

    @stored
    def addend(self) -> Array:
        types, howtos = self.array("type_id"), self.array("howto")
        return self.read_addends(self._whole_file(), self._positions, types, howtos)

    def prepare(self, section: int) -> None:
        self.prepare_columns()
        self.file.section_table.put(section, changed=True)

    def check_addends(self, section: int, type_id: int, howto: Howto, values: Array) -> None:
        if self.file.arch.name == "aarch64" and howto.kind in _ARM64_BRANCHES and values.any():
            name = self.native_type(type_id).name
            raise RelocationError(f"{name} takes no addend: linkers do not read one from a branch")
        super().check_addends(section, type_id, howto, values)

    def _error(self, problem: str, id: int, field: str) -> FormatError:
        home = self._homes[id]
        offset = self._starts[home] + _SIZE * (id - self._homes.searchsorted(home))
        source: Source = self.file.source
        return source.error(problem, int(offset), field, int(self.records[field][id]))
