"""Reads ordinary COFF objects all at once, as `elf.py` does for ELF.

Their records are joined into the tables of one large object, which the backend's own code then
decodes. Whatever is unusual or damaged is left to the model.
"""

from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np

from bfdpy.backends.pe import characteristics, schemas
from bfdpy.backends.pe import constants as c
from bfdpy.backends.pe.directives import EXCLUDE, directives_in
from bfdpy.backends.pe.groups import SELECTIONS, read_comdats
from bfdpy.backends.pe.names import SIZE_FIELD, section_name_offset
from bfdpy.backends.pe.object import ObjectFile
from bfdpy.backends.pe.relocations import overflows
from bfdpy.backends.pe.symbol_records import SymbolRecords, defines_section, is_function, overlay
from bfdpy.codec.arrays import Array, translate
from bfdpy.codec.limits import limits
from bfdpy.codec.schema import layout, pack
from bfdpy.codec.source import Source
from bfdpy.codec.strings import decode_padded
from bfdpy.errors import FormatError
from bfdpy.link.readers import Cells, Globals, GroupRow, UnusualError, require
from bfdpy.link.readers.model import ModelReader
from bfdpy.model.binary import Binary
from bfdpy.model.kinds import (
    ABSOLUTE,
    ELSEWHERE,
    NO_ID,
    SectionKind,
    Selection,
    SymbolKind,
    Visibility,
)

_PLAIN_CLASSES = (c.CLASS_EXTERNAL, c.CLASS_STATIC, c.CLASS_LABEL)
_KINDS = list(map(SymbolKind, ("none", "data", "tls", "function", "debug", "file", "section")))
_NONE, _DATA, _TLS, _FUNCTION, _DEBUG, _FILE, _SECTION = range(len(_KINDS))
_USUAL_KINDS = {SectionKind.CODE: _NONE, SectionKind.TLS_DATA: _TLS}


def globals_of(binary: Binary) -> Globals | None:
    file = binary.native
    if not isinstance(file, ObjectFile) or file.is_bigobj or (raw := file.symbol_records).has_weak:
        return None
    ids = raw.having(raw.rows["StorageClass"] == c.CLASS_EXTERNAL)
    rows, data = raw.rows[ids], raw.read_strings(0, raw.strings_size) + b"\0"
    references = overlay(rows, schemas.LONG_NAME)
    starts = (references["Offset"] * (references["Zeroes"] == 0)).tolist()
    fields = rows["Name"].tobytes()
    if max(starts, default=0) >= len(data) or len(starts) * len(data) > limits.name_bytes:
        return None
    text, short = data.decode("latin-1"), fields.decode("latin-1")
    names = [
        text[start : text.index("\0", start)]
        if start
        else short[at : at + c.SHORT_NAME].partition("\0")[0]
        for start, at in zip(starts, range(0, len(short), c.SHORT_NAME), strict=True)
    ]
    if not "".join(names).isascii():
        return None
    is_defined = (rows["SectionNumber"] != c.SYM_UNDEFINED) | (rows["Value"] != 0)
    return Globals(ids.tolist(), names, is_defined.tolist(), [False] * len(ids))


def _firsts(counts: Array) -> Array:
    firsts: Array = counts.cumsum() - counts
    return firsts


class BulkReader:
    def __init__(self, binaries: Sequence[Binary]) -> None:
        files = [each.native for each in binaries if isinstance(each.native, ObjectFile)]
        require(0 < len(files) == len(binaries) and not any(file.is_bigobj for file in files))
        self._binaries, self._files = binaries, files
        self._sizes = np.array([file.source.size for file in files])
        self.section_counts = np.array([len(file.section_records) for file in files])
        self.symbol_counts = np.array([file.symbol_records.count for file in files])
        self._first_sections = _firsts(self.section_counts)
        self._first_symbols = _firsts(self.symbol_counts)
        self._file = np.arange(len(files)).repeat(self.section_counts)
        headers = b"".join([file.section_records.tobytes() for file in files])
        self._headers = np.frombuffer(headers, layout(schemas.SECTION_HEADER).dtype)
        try:
            self._check_headers()
            self._join_symbols()
            self._decode()
        except FormatError:
            raise UnusualError from None

    def _check_headers(self) -> None:
        rows, room = self._headers, self._sizes[self._file]
        is_empty = rows["Characteristics"] & c.SCN_CNT_UNINITIALIZED_DATA != 0
        self._file_sizes = np.where(
            is_empty | (rows["PointerToRawData"] == 0), 0, rows["SizeOfRawData"]
        ).astype(np.int64)
        counts = rows["NumberOfRelocations"].astype(np.int64)
        sizes = counts * layout(schemas.RELOCATION).size
        require(
            (rows["PointerToRawData"] + self._file_sizes <= room)
            & ((counts == 0) | (self._file_sizes > 0))
        )
        require(rows["PointerToRelocations"] + sizes <= room)
        self.relocation_counts = np.bincount(self._file, counts, len(self._files)).astype(np.int64)
        for file in self._file[overflows(rows)].tolist():
            self.relocation_counts[file] = self._files[file].relocation_table.count
        require(self.relocation_counts * layout(schemas.RELOCATION).size <= self._sizes)

    def _join_symbols(self) -> None:
        raws, counts = [file.symbol_records for file in self._files], self.symbol_counts
        strings = [raw.read_strings(0, raw.strings_size) + b"\0" for raw in raws]
        self._string_sizes = np.array([raw.strings_size for raw in raws])
        self._first_strings = SIZE_FIELD + _firsts(self._string_sizes + 1)
        size = SIZE_FIELD + sum(map(len, strings))
        require(size <= c.LARGEST_WORD)
        rows = np.frombuffer(
            bytearray().join([raw.rows.tobytes() for raw in raws]), raws[0].rows.dtype
        )
        is_symbol = np.concatenate([raw.is_symbol for raw in raws])
        references = overlay(rows, schemas.LONG_NAME)
        is_long = is_symbol & (references["Zeroes"] == 0) & (references["Offset"] != 0)
        offsets = references["Offset"][is_long]
        require((offsets >= SIZE_FIELD) & (offsets < self._string_sizes.repeat(counts)[is_long]))
        references["Offset"][is_long] = offsets + self._first_strings.repeat(counts)[is_long]
        data = b"".join([b"\0", rows.tobytes(), pack(schemas.number(32), Value=size), *strings])
        self._raw = raw = SymbolRecords(Source(data), 1, len(rows), big=False)
        raw.is_symbol = is_symbol
        self._numbers = numbers = raw.section_numbers
        require(numbers <= self.section_counts.repeat(counts))
        raw.section_numbers = numbers + (numbers > 0) * self._first_sections.repeat(counts)

    def _decode(self) -> None:
        rows, firsts = self._headers, self._first_sections[self._file]
        self._symbol_names = np.fromiter(self._raw.names(), object, self._raw.count)
        self._names = self._section_names()
        self._comdats = comdats = read_comdats(rows, self._raw, firsts)
        require((comdats.parent == NO_ID) | (self._file[comdats.parent] == self._file))
        self._first_groups = comdats.section.searchsorted([*self._first_sections, len(rows)])
        # What follows a "$" says nothing of a section's kind, except for .CRT$.
        stems = [name[: name.find("$") + 3] if "$" in name else name for name in self._names]
        bits = rows["Characteristics"].tolist()
        kinds = map(cache(characteristics.kind_of), stems, bits, (self._file_sizes > 0).tolist())
        self._kinds = np.fromiter(kinds, object, len(rows))
        self._flags = np.fromiter(
            map(cache(characteristics.flags_of), stems, bits), object, len(rows)
        )

    def _section_names(self) -> Array:
        fields = list(map(cache(decode_padded), self._headers["Name"].tolist()))
        offsets = np.array(
            [each or 0 for each in map(cache(section_name_offset), fields)], np.int64
        )
        names, long = np.fromiter(fields, object, len(fields)), offsets.nonzero()[0]
        if len(long):
            require(offsets[long] < self._string_sizes[self._file[long]])
            starts = offsets[long] + self._first_strings[self._file[long]]
            names[long] = self._raw.strings_at(starts, "section Name")
        return names

    def sections(self) -> Cells:
        rows, groups = self._headers, self._comdats.group
        return {
            "name": self._names,
            "kind": self._kinds,
            "flags": self._flags,
            "size": rows["SizeOfRawData"].astype(np.int64),
            "alignment": translate(rows["Characteristics"], characteristics.alignment_of),
            "group": np.where(groups == NO_ID, NO_ID, groups - self._first_groups[self._file]),
            "file_offset": rows["PointerToRawData"].astype(np.int64),
            "file_size": self._file_sizes,
            "is_listed": np.ones(len(rows), np.bool_),
        }

    def groups(self, file: int) -> Iterable[GroupRow]:
        comdats, first = self._comdats, int(self._first_symbols[file])
        own = slice(*self._first_groups[file : file + 2])
        columns = (comdats.section[own], comdats.symbol[own], comdats.selection[own])
        for section, symbol, number in zip(*(each.tolist() for each in columns), strict=True):
            selection = SELECTIONS.get(number, Selection.ANY)
            if symbol == NO_ID:
                yield self._names[section], selection, NO_ID
            else:
                yield self._symbol_names[symbol], selection, symbol - first

    def symbols(self) -> Cells:
        rows, numbers, count = self._raw.rows, self._numbers, self._raw.count
        places = np.where(numbers == c.SYM_ABSOLUTE, ABSOLUTE, numbers - 1)
        cells = {
            "name": self._symbol_names,
            "section": np.where(numbers < c.SYM_ABSOLUTE, ELSEWHERE, places),
            "offset": np.where(numbers == c.SYM_UNDEFINED, 0, rows["Value"]).astype(np.int64),
            "size": np.zeros(count, np.int64),
            "alignment": np.zeros(count, np.int64),
            "kind": np.array(_KINDS, object)[self._symbol_kinds()],
            "visibility": np.array([Visibility.DEFAULT], object).repeat(count),
        }
        for file in self._files_with_unusual_symbols():
            own = slice(
                self._first_symbols[file], self._first_symbols[file] + self.symbol_counts[file]
            )
            for column, values in ModelReader([self._binaries[file]]).symbols().items():
                cells[column][own] = values
        return cells

    def _symbol_kinds(self) -> Array:
        rows, homes = self._raw.rows, np.maximum(self._raw.section_numbers - 1, NO_ID)
        classes = rows["StorageClass"]
        usual = np.array([*(_USUAL_KINDS.get(kind, _DATA) for kind in self._kinds), _NONE])[homes]
        is_first = (classes == c.CLASS_STATIC) & (rows["Value"] == 0)
        is_first &= self._symbol_names == np.append(self._names, "")[homes]
        conditions = {
            _SECTION: (defines_section(rows) | is_first) & (homes >= 0)
            | (classes == c.CLASS_SECTION),
            _FILE: classes == c.CLASS_FILE,
            _DEBUG: ~np.isin(classes, _PLAIN_CLASSES),
            _FUNCTION: is_function(rows["Type"]),
            _DATA: (rows["Type"] != 0) & (usual == _NONE),
        }
        return np.select(list(conditions.values()), list(conditions), usual)

    def _files_with_unusual_symbols(self) -> set[int]:
        """Common, weak or hidden ones."""
        is_common = (self._numbers == c.SYM_UNDEFINED) & (self._raw.rows["Value"] != 0)
        found = self._first_symbols.searchsorted(is_common.nonzero()[0], "right") - 1
        return set(found.tolist()) | {
            index
            for index, file in enumerate(self._files)
            if file.symbol_records.has_weak or EXCLUDE.encode() in directives_in(file).lower()
        }

    def relocations(self, files: slice) -> Cells:
        """The objects are laid end to end, and read as one that has all their sections."""
        chosen = (self._file >= files.start) & (self._file < files.stop)
        counts, headers = self.relocation_counts[files], self._headers[chosen]
        starts = _firsts(self._sizes[files]).repeat(self.section_counts[files])
        require(self._sizes[files].sum() <= c.LARGEST_WORD)
        for field in ("PointerToRawData", "PointerToRelocations"):
            headers[field] += starts.astype(np.uint32)
        views = [file.source.view(0, file.source.size, "file") for file in self._files[files]]
        joined = ObjectFile(Source(b"".join(views)))
        joined.section_records = headers
        try:
            table = joined.relocation_table
            cells = {
                name: table.array(name).astype(np.int64) for name in ("offset", "addend", "howto")
            }
        except FormatError:
            raise UnusualError from None
        indices = table.records["SymbolTableIndex"].astype(np.int64)
        require(indices < self.symbol_counts[files].repeat(counts))
        require(self._raw.is_symbol[indices + self._first_symbols[files].repeat(counts)])
        firsts = _firsts(self.section_counts[files]).repeat(counts)
        return cells | {"symbol": indices, "section": table.array("section") - firsts}
