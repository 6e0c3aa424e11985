"""Writing an image's symbol table, and the string table that also holds long section names."""

import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING

from bfdpy.backends.pe.area import Area
from bfdpy.backends.pe.image_layout import Splice, Spliced
from bfdpy.backends.pe.names import SIZE_FIELD, NameWriter, is_short_section_name
from bfdpy.backends.pe.write_symbols import SymbolWriter
from bfdpy.codec.patchwork import Patchwork
from bfdpy.codec.source import Source
from bfdpy.errors import FormatError

if TYPE_CHECKING:
    from bfdpy.backends.pe.image import ImageFile


class ImageSymbolsWriter:
    """`sections` are the id and name of each section that is being written."""

    def __init__(self, file: "ImageFile", sections: list[tuple[int, str]]) -> None:
        self._file, self._ids = file, [id for id, _ in sections]
        self._start, self._end = file.symbols_span()
        self._names, self._count, self._is_present = NameWriter(), 0, False
        self._rva = 0
        """Where a new table is, if that is inside the last section."""
        table = file.section_table
        opened = type(table)(file).name if table.edited else table.name
        is_same = [0 <= id < len(opened) and opened[id] == name for id, name in sections]
        new = [name for (_, name), same in zip(sections, is_same, strict=True) if not same]
        is_long = not all(map(is_short_section_name, new))
        self._is_new = file.edited and (is_long or self._is_outdated())
        self.name_fields = [
            table.values("Name")[id]
            if same and not (self._is_new and self._end)
            else self._names.section_field(name)
            for (id, name), same in zip(sections, is_same, strict=True)
        ]

    def _is_outdated(self) -> bool:
        file, table = self._file, self._file.section_table
        if "symbol_table" in vars(file) and file.symbol_table.edited:
            return True
        opened = [id for id in range(len(table.records)) if id != table.floating]
        is_moved = self._ids[: len(opened)] != opened
        spans = table.records[["PointerToRawData", "SizeOfRawData"]].tolist()
        holders = [id for id, (at, size) in enumerate(spans) if at <= self._start < at + size]
        is_lost = any(id not in self._ids or not table.is_in_place(id) for id in holders)
        return bool(self._end) and (is_moved or is_lost)

    def _writer(self) -> SymbolWriter:
        symbols = self._file.symbol_table
        return SymbolWriter(symbols, symbols.id_array(), self._ids, big=False)

    def rebuild(self, content: Patchwork) -> None:
        with contextlib.suppress(FormatError):  # What cannot be decoded keeps its bytes.
            content.write(self._file.symbol_records.offset, self._writer().encode(None).tobytes())

    def write(self, area: Area) -> dict[object, Splice]:
        """Installers look for their overlay right after the sections, or at aligned offsets."""
        if not self._is_new:
            return {}
        file, records = self._file, b""
        if self._end or "symbol_table" in vars(file):
            writer = self._writer()
            records, self._count = writer.encode(self._names).tobytes(), writer.count
        data = records + self._names.table()
        self._is_present = len(data) > SIZE_FIELD
        start, end = file.overlay_span()
        has_overlay = start < end or bool(file.new_overlay)
        if self._start >= file.sections_end:
            file.check_layout()
            size = self._end - self._start
            padding = (size - len(data)) % file.file_alignment if has_overlay else 0
            data = records + self._names.table(padding) if self._is_present else b""
            return {"symbols": Splice(self._start, size, Patchwork(Source(data)))}
        if self._is_present and has_overlay:
            self._rva = area.add(data)
        elif self._is_present:
            return {"symbols": Splice(file.sections_end, 0, Patchwork(Source(data)))}
        return {}

    def header_fields(
        self, spliced: Spliced, offset_of: Callable[[int], int | None]
    ) -> dict[str, int]:
        if self._is_new:
            offset = offset_of(self._rva) if self._rva else spliced.starts.get("symbols")
            offset = (offset or 0) * self._is_present
            return {"PointerToSymbolTable": offset, "NumberOfSymbols": self._count}
        if not self._end:
            return {}
        size = self._end - self._start
        return {"PointerToSymbolTable": spliced.moved(self._start, size, "the symbol table")}
