"""Reads ordinary ELF objects all at once.

A C library's members are so small that making tables for each takes longer than linking them.
Their raw records are joined instead, and decoded together. Whatever is unusual or damaged is
left to the model, which can read it or say what is wrong.
"""

from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np

from bfdpy.arch import Arch
from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf import relocation_records, schemas, section_kinds
from bfdpy.backends.elf.file import ElfFile
from bfdpy.backends.elf.relocation_types import types_for
from bfdpy.backends.elf.symbols import KIND_OF, VISIBILITIES
from bfdpy.codec.arrays import Array
from bfdpy.codec.limits import limits
from bfdpy.codec.schema import Schema, layout
from bfdpy.codec.source import Source
from bfdpy.codec.strings import StringTable
from bfdpy.errors import FormatError
from bfdpy.link.readers import Cells, Globals, GroupRow, UnusualError, require
from bfdpy.link.readers.model import groups_of
from bfdpy.model.binary import Binary
from bfdpy.model.kinds import ABSOLUTE, COMMON, NO_ID, UNDEFINED, SymbolKind

_KINDS = np.array([KIND_OF.get(number, SymbolKind.NONE) for number in range(16)], object)
_SPECIAL_PLACES = {elf.SHN_UNDEF: UNDEFINED, elf.SHN_ABS: ABSOLUTE, elf.SHN_COMMON: COMMON}


def globals_of(binary: Binary) -> Globals | None:
    file = binary.native
    if not isinstance(file, ElfFile) or not (index := file.opened.first_section(elf.SHT_SYMTAB)):
        return None
    opened = file.opened
    rows = opened.section_rows(index, schemas.sym(*file.shape))
    ids = (rows["st_info"] >> 4).nonzero()[0]
    rows = rows.take(ids)
    data = opened.section_strings(int(opened.sections["sh_link"][index]), "sh_link").data
    starts = rows["st_name"].tolist()
    is_plain = data.isascii() and data.endswith(b"\0") and max(starts, default=0) < len(data)
    if not is_plain or len(starts) * len(data) > limits.name_bytes or ids[:1].tolist() == [0]:
        return None
    text = data.decode("ascii")
    return Globals(
        ids.tolist(),
        [text[start : text.index("\0", start)] for start in starts],
        (rows["st_shndx"] != elf.SHN_UNDEF).tolist(),
        (rows["st_info"] >> 4 == elf.STB_WEAK).tolist(),
    )


class BulkReader:
    def __init__(self, binaries: Sequence[Binary]) -> None:
        files = [binary.native for binary in binaries if isinstance(binary.native, ElfFile)]
        require(0 < len(files) == len(binaries))
        self._files, self._shape = files, files[0].shape
        self._views = [file.source.view(0, file.source.size, "file") for file in files]
        tables = [file.opened.sections for file in files]
        self.section_counts = np.array(list(map(len, tables)))
        self._firsts = self.section_counts.cumsum() - self.section_counts
        self._rows = np.frombuffer(b"".join([table.data for table in tables]), tables[0].dtype)
        self._file = np.arange(len(files)).repeat(self.section_counts)
        self._check_headers()

        self._symbol_tables = self._of_type(elf.SHT_SYMTAB)
        owners = self._file[self._symbol_tables]
        require(np.diff(owners) > 0)
        self._symbols, counts = self._records(self._symbol_tables, schemas.sym(*self._shape))
        self.symbol_counts = np.zeros(len(files), np.int64)
        self.symbol_counts[owners] = counts
        st_shndx = self._symbols["st_shndx"]
        is_ordinary = st_shndx < self.section_counts.repeat(self.symbol_counts)
        require(is_ordinary | (st_shndx == elf.SHN_ABS) | (st_shndx == elf.SHN_COMMON))

        self._homes = self._of_type(elf.SHT_RELA)
        self._targets = self._linked(self._homes, "sh_info") - self._firsts[self._file[self._homes]]
        step = layout(schemas.rela(*self._shape)).size
        require((self._targets > 0) & (self._rows["sh_size"][self._homes] % step == 0))
        self._sizes = self._rows["sh_size"][self._homes].astype(np.int64) // step
        self.relocation_counts = np.bincount(self._file[self._homes], self._sizes, len(files))
        self.relocation_counts = self.relocation_counts.astype(np.int64)

    def _check_headers(self) -> None:
        rows, types = self._rows, self._rows["sh_type"]
        require((self.section_counts > 0) & (self.section_counts < elf.SHN_LORESERVE))
        require((types != elf.SHT_REL) & (types != elf.SHT_CREL))
        require(rows["sh_flags"] & elf.SHF_COMPRESSED == 0)
        ends = np.array(list(map(len, self._views)), np.uint64)
        sizes = np.where(types == elf.SHT_NOBITS, 0, rows["sh_size"]).astype(np.uint64)
        room = ends[self._file]
        require((sizes <= room) & (rows["sh_offset"] <= room - sizes))
        require(np.add.reduceat(sizes, self._firsts) <= ends)
        self._file_sizes = sizes.astype(np.int64)

    def _of_type(self, sh_type: int) -> Array:
        return (self._rows["sh_type"] == sh_type).nonzero()[0]  # type: ignore[no-any-return]

    def _linked(self, ids: Array, field: str) -> Array:
        links, files = self._rows[field][ids], self._file[ids]
        require(links < self.section_counts[files])
        return self._firsts[files] + links  # type: ignore[no-any-return]

    def _joined(self, ids: Array) -> bytes:
        columns = (self._file[ids], self._rows["sh_offset"][ids], self._file_sizes[ids])
        views, spans = self._views, zip(*(column.tolist() for column in columns), strict=True)
        return b"".join([views[file][start : start + size] for file, start, size in spans])

    def _records(self, ids: Array, schema: Schema) -> tuple[Array, Array]:
        counts, rests = np.divmod(self._file_sizes[ids], layout(schema).size)
        require((counts > 0) & (rests == 0))
        return np.frombuffer(self._joined(ids), layout(schema).dtype), counts

    def _names(self, tables: Array, counts: Array, offsets: Array) -> Array:
        """Each object's `counts` offsets are into one of the string `tables`."""
        data, sizes = self._joined(tables), self._file_sizes[tables]
        require(offsets < sizes.repeat(counts))
        require(np.frombuffer(data, np.uint8)[sizes.cumsum() - 1] == 0)
        starts = (sizes.cumsum() - sizes).repeat(counts) + offsets
        try:
            names = StringTable(Source(data), 0, len(data), "names").many(starts, "name")
        except FormatError:
            raise UnusualError from None
        return np.fromiter(names, object, len(names))

    def sections(self) -> Cells:
        rows, counts = self._rows, self.section_counts
        tables = np.array([file.opened.header.e_shstrndx for file in self._files])
        require((tables > 0) & (tables < counts))
        names = self._names(self._firsts + tables, counts, rows["sh_name"])
        require(not any(name.startswith(".zdebug") for name in set(names.tolist())))
        types, flags = rows["sh_type"].tolist(), rows["sh_flags"].tolist()
        is_listed = np.ones(len(rows), np.bool_)
        is_listed[self._firsts] = False
        return {
            "name": names,
            "kind": np.fromiter(map(cache(section_kinds.kind_of), types, flags, names), object),
            "flags": np.fromiter(map(section_kinds.flags_of, flags), object),
            "size": rows["sh_size"].astype(np.int64),
            "alignment": np.maximum(rows["sh_addralign"], 1).astype(np.int64),
            "entry_size": rows["sh_entsize"].astype(np.int64),
            "group": self._groups(),
            "file_offset": rows["sh_offset"].astype(np.int64),
            "file_size": self._file_sizes,
            "is_listed": is_listed,
        }

    def _groups(self) -> Array:
        groups = np.full(len(self._rows), NO_ID)
        for file in dict.fromkeys(self._file[self._of_type(elf.SHT_GROUP)].tolist()):
            members, owners = self._files[file].group_table.opened_members
            groups[self._firsts[file] + np.array(members, np.int64)] = owners
        return groups

    def groups(self, file: int) -> Iterable[GroupRow]:
        return groups_of(self._files[file])

    def symbols(self) -> Cells:
        rows, counts = self._symbols, self.symbol_counts[self.symbol_counts > 0]
        names = self._names(self._linked(self._symbol_tables, "sh_link"), counts, rows["st_name"])
        names[counts.cumsum() - counts] = ""
        places, values = rows["st_shndx"].astype(np.int64), rows["st_value"].astype(np.int64)
        for st_shndx, place in _SPECIAL_PLACES.items():
            places[rows["st_shndx"] == st_shndx] = place
        return {
            "name": names,
            "section": places,
            "offset": np.where((places == COMMON) | (places == UNDEFINED), 0, values),
            "size": rows["st_size"].astype(np.int64),
            "alignment": np.where(places == COMMON, values, 0),
            "kind": _KINDS[rows["st_info"] & 0xF],
            "visibility": np.array(VISIBILITIES, object)[rows["st_other"] & 3],
        }

    def relocations(self, files: slice) -> Cells:
        which = slice(*self._file[self._homes].searchsorted([files.start, files.stop]))
        first = self._files[0]
        records = relocation_records.decode(first.opened, self._joined(self._homes[which]), True)
        require(records.symbol < self.symbol_counts[files].repeat(self.relocation_counts[files]))
        return {
            "section": self._targets[which].repeat(self._sizes[which]),
            "offset": records.offset,
            "symbol": np.where(records.symbol, records.symbol, NO_ID),
            "addend": records.addend,
            "howto": _howtos(first.arch).take(records.type, mode="clip"),
        }


@cache
def _howtos(arch: Arch) -> Array:
    """By type, with one more for every higher type."""
    types = types_for(arch)
    howtos = np.zeros(max(types, default=0) + 2, np.int64)
    howtos[list(types)] = [arch.howto_index.get(type.kind, 0) for type in types.values()]
    return howtos
