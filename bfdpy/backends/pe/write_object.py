"""Writing an object. An edited one is laid out afresh; otherwise each part keeps its place."""

import zlib
from collections.abc import Iterable
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from bfdpy.backends.pe import constants as c
from bfdpy.backends.pe import references, schemas
from bfdpy.backends.pe.names import NameWriter
from bfdpy.backends.pe.relocations import overflows
from bfdpy.backends.pe.symbol_records import is_function, overlay
from bfdpy.backends.pe.write_symbols import SymbolWriter
from bfdpy.codec.arrays import Array, Buffer
from bfdpy.codec.blocks import zeros
from bfdpy.codec.patchwork import Patchwork
from bfdpy.codec.schema import layout, pack, pack_rows
from bfdpy.errors import LayoutError
from bfdpy.model.kinds import NO_ID

if TYPE_CHECKING:
    from bfdpy.backends.pe.object import ObjectFile

_RELOCATION_SIZE = layout(schemas.RELOCATION).size
_LINE_SIZE = layout(schemas.LINE_NUMBER).size


def write_object(file: "ObjectFile") -> Patchwork:
    return _Writer(file).write()


def _checksum(data: Buffer) -> int:
    """CRC-32 that starts from 0 and is not inverted at the end."""
    return zlib.crc32(data, c.LARGEST_WORD) ^ c.LARGEST_WORD


class _Writer:
    def __init__(self, file: "ObjectFile") -> None:
        self.file, self.sections = file, file.section_table
        self.names = NameWriter() if file.edited else None
        self.order = list(self.sections.ids)
        symbol_ids = file.symbol_table.id_array()
        if file.edited and file.group_table.edited:
            self.order = self.sections.after_parents(self.order)
        if file.symbol_table.edited:
            symbol_ids = file.group_table.symbol_order(symbol_ids)
        # The ids in auxiliary records need their high halves as soon as that many have existed.
        self.big = file.is_bigobj or self.sections.count > c.MOST_SMALL_SECTIONS
        self.symbols = SymbolWriter(file.symbol_table, symbol_ids, self.order, self.big)
        self.numbering = self.symbols.numbering
        self._symbol_indices = np.append(self.numbering.symbols, NO_ID)
        self._ids = np.array(self.order, np.int64)
        names = self._column("name")
        self._holds_indices = np.fromiter(map(references.holds_indices, names), np.bool_)
        self.headers = np.zeros(len(self.order), layout(schemas.SECTION_HEADER).dtype)

    def write(self) -> Patchwork:
        file, raw = self.file, self.file.symbol_records
        contents = self._contents()
        relocations, counts = file.relocation_table.in_order(self.numbering.sections)
        lines = self._line_numbers()
        self._describe_sections(contents)
        if self.names is None:
            out, symbols_at = zeros(file.source.size), raw.offset
            out[:] = file.source.view(0, file.source.size, "file")
        else:
            symbols_at = self._lay_out(contents, counts, lines)
            out = zeros(symbols_at)
        _scatter(out, self.headers["PointerToRawData"], contents)
        _scatter(out, self.headers["PointerToLinenumbers"], lines)
        self._write_relocations(out, relocations, counts)
        table = self.symbols.encode(self.names)
        self._update_definitions(table, out, contents)
        self._move_line_pointers(table)
        whole = Patchwork()
        whole.write(0, out.toreadonly())
        whole.write(symbols_at, table.tobytes())
        if self.names is not None:
            whole.append(self.names.table() + self._trailer())
        whole.write(0, self._header(symbols_at) + self.headers.tobytes())
        return whole

    def _contents(self) -> list[bytes]:
        sections, source = self.sections, self.file.source
        stored = int(self._column("file_size").sum())
        if stored > source.size:  # Sections overlap, or lie outside the file.
            source.check_limit("expanded_bytes", stored, 0, "SizeOfRawData")
        return [
            references.renumber_contents(sections, id, self.order, self.numbering)
            if holds_indices
            else sections.data(id)
            for id, holds_indices in zip(self.order, self._holds_indices.tolist(), strict=True)
        ]

    def _column(self, name: str) -> Array:
        cells: Array = self.sections.array(name)[self._ids]
        return cells

    def _line_numbers(self) -> list[bytes]:
        tables = self._column("line_numbers")
        return [table and references.renumber_lines(table, self.numbering) for table in tables]

    def _describe_sections(self, contents: list[bytes]) -> None:
        headers = self.headers
        for field in layout(schemas.SECTION_HEADER).names:
            headers[field] = self._column(field)
        sizes = np.fromiter(map(len, contents), np.int64)
        is_rewritten = self._holds_indices & (self._column("file_size") > 0)
        headers["SizeOfRawData"] = np.where(is_rewritten, sizes, self._column("size"))
        if self.names is not None:
            fields = b"".join(map(self.names.section_field, self._column("name")))
            headers["Name"] = np.frombuffer(fields, headers.dtype["Name"])

    def _lay_out(self, contents: list[bytes], counts: Array, lines: list[bytes]) -> int:
        """Give each section's parts their places, and return that of the symbol table."""
        headers, spills = self.headers, counts >= c.MOST_SHORT_COUNT
        headers["NumberOfRelocations"] = counts.clip(max=c.MOST_SHORT_COUNT)
        headers["Characteristics"] &= ~np.uint32(c.SCN_LNK_NRELOC_OVFL)
        headers["Characteristics"][spills] |= c.SCN_LNK_NRELOC_OVFL
        line_sizes = np.fromiter(map(len, lines), np.int64)
        headers["NumberOfLinenumbers"] = line_sizes // _LINE_SIZE
        data_sizes = np.fromiter(map(len, contents), np.int64)
        sizes = np.stack([data_sizes, (counts + spills) * _RELOCATION_SIZE, line_sizes], axis=1)
        first = len(self._header(0)) + headers.nbytes
        end = first + int(sizes.sum())
        if end > c.LARGEST_WORD:
            raise LayoutError(f"an object cannot hold {end:#x} bytes: COFF offsets have 32 bits")
        starts = np.where(sizes, first + sizes.cumsum().reshape(sizes.shape) - sizes, 0)
        for part, field in enumerate(("RawData", "Relocations", "Linenumbers")):
            headers[f"PointerTo{field}"] = starts[:, part]
        return end

    def _write_relocations(
        self, out: memoryview, blocks: list[Array | slice], counts: Array
    ) -> None:
        data, done = zeros(int(counts.sum()) * _RELOCATION_SIZE), 0
        for ids in blocks:
            records = self._relocate(out, ids)
            data[done : done + len(records)] = records
            done += len(records)
        starts, spills = self.headers["PointerToRelocations"], overflows(self.headers)
        for at, count in zip(starts[spills].tolist(), counts[spills].tolist(), strict=True):
            first = np.frombuffer(out, layout(schemas.RELOCATION).dtype, 1, at)
            first["VirtualAddress"] = count + 1
        ends = (counts.cumsum() * _RELOCATION_SIZE).tolist()
        parts = (data[start:end] for start, end in pairwise([0, *ends]))
        _scatter(out, starts + spills * _RELOCATION_SIZE, parts)

    def _relocate(self, out: memoryview, ids: Array | slice) -> bytes:
        """Store these relocations' addends, and return their records."""
        table, headers = self.file.relocation_table, self.headers
        sections, offsets, symbols, types, howtos, addends = (
            table.array(column)[ids].view(np.int64)
            for column in ("section", "offset", "symbol", "type_id", "howto", "addend")
        )
        homes = self.numbering.sections[sections]
        table.write_addends(
            out, headers["PointerToRawData"][homes] + offsets, types, howtos, addends
        )
        indices, has_none = self._symbol_indices[symbols], symbols == NO_ID
        indices[has_none] = table.array("SymbolTableIndex")[ids][has_none]
        columns = {
            "VirtualAddress": headers["VirtualAddress"][homes] + offsets & c.LARGEST_WORD,
            "SymbolTableIndex": indices,
            "Type": types,
        }
        return pack_rows(schemas.RELOCATION, len(offsets), columns)

    def _update_definitions(self, table: Array, out: memoryview, contents: list[bytes]) -> None:
        if not self.file.edited:
            return
        sections, is_changed = self.sections, self._column("changed").astype(np.bool_)
        for position in np.flatnonzero(self._holds_indices).tolist():
            is_changed[position] |= contents[position] != sections.data(self.order[position])
        indices = self._symbol_indices[self._column("symbol")]
        positions = np.flatnonzero(is_changed & (indices != NO_ID))
        headers, rows = self.headers[positions], indices[positions] + 1
        definitions = overlay(table, schemas.AUX_SECTION)
        definitions["Length"][rows] = headers["SizeOfRawData"]
        for field in ("NumberOfRelocations", "NumberOfLinenumbers"):
            definitions[field][rows] = headers[field]
        spans = zip(headers["PointerToRawData"].tolist(), positions.tolist(), strict=True)
        definitions["CheckSum"][rows] = [
            _checksum(out[start : start + len(contents[position])]) for start, position in spans
        ]

    def _move_line_pointers(self, table: Array) -> None:
        """A function's auxiliary record has the file offset of its first line number."""
        old = self._column("PointerToLinenumbers").astype(np.int64)
        if not old.any():
            return
        new, symbols = self.headers["PointerToLinenumbers"], table[self.symbols.places]
        homes = symbols["SectionNumber"].astype(np.int64) - 1
        has_lines = is_function(symbols["Type"]) & (symbols["NumberOfAuxSymbols"] > 0)
        has_lines &= (homes >= 0) & (homes < len(old))
        rows, homes = self.symbols.places[has_lines] + 1, homes[has_lines]
        pointers = overlay(table, schemas.AUX_FUNCTION)["PointerToLinenumber"]
        moved = np.where(new[homes], pointers[rows] - old[homes] + new[homes], 0)
        pointers[rows] = np.where((pointers[rows] != 0) & (old[homes] != 0), moved, pointers[rows])

    def _trailer(self) -> bytes:
        """Whatever was appended after every part of the object."""
        raw, headers, source = self.file.symbol_records, self.file.section_records, self.file.source
        end = raw.strings_offset + raw.strings_size
        parts = ("PointerToRawData", "PointerToRelocations", "PointerToLinenumbers")
        if not raw.offset or any((headers[part] >= end).any() for part in parts):
            return b""
        return source.read(end, source.size - end, "trailer")

    def _header(self, symbols_at: int) -> bytes:
        header, raw = self.file.header, self.file.symbol_records
        fields = {
            "NumberOfSections": len(self.order),
            "PointerToSymbolTable": symbols_at,
            "NumberOfSymbols": self.symbols.count,
        }
        if not (raw.offset or self.file.edited):  # Without a table, the count means nothing.
            del fields["NumberOfSymbols"]
        if self.big == self.file.is_bigobj:
            return header.encode(**fields)
        return pack(
            schemas.BIGOBJ_HEADER,
            Sig2=c.ANONYMOUS_SIGNATURE,
            Version=c.BIGOBJ_VERSION,
            Machine=header.Machine,
            TimeDateStamp=header.TimeDateStamp,
            ClassID=c.BIGOBJ_CLASS,
            **fields,
        )


def _scatter(out: memoryview, offsets: Array, parts: Iterable[Buffer]) -> None:
    for offset, part in zip(offsets.tolist(), parts, strict=True):
        if part:
            out[offset : offset + len(part)] = part
