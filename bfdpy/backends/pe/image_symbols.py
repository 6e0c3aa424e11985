"""Writing an image's symbol table, and the string table that also holds long section names."""

import contextlib
from typing import TYPE_CHECKING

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
        table = file.section_table
        opened = type(table)(file).name if table.edited else table.name
        is_same = [0 <= id < len(opened) and opened[id] == name for id, name in sections]
        new = [name for (_, name), same in zip(sections, is_same, strict=True) if not same]
        self._is_new = self._is_outdated() or not all(map(is_short_section_name, new))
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
        return bool(self._end) and (is_moved or not all(map(table.is_in_place, holders)))

    def _writer(self) -> SymbolWriter:
        symbols = self._file.symbol_table
        return SymbolWriter(symbols, symbols.id_array(), self._ids, big=False)

    def write(self, content: Patchwork, splices: dict[object, Splice]) -> None:
        file = self._file
        if not file.edited:
            with contextlib.suppress(FormatError):  # What cannot be decoded keeps its bytes.
                content.write(file.symbol_records.offset, self._writer().encode(None).tobytes())
        elif self._is_new:
            splices["symbols"] = self._new_table()

    def _new_table(self) -> Splice:
        file, records = self._file, b""
        if self._end or "symbol_table" in vars(file):
            writer = self._writer()
            records, self._count = writer.encode(self._names).tobytes(), writer.count
        is_apart = self._start >= file.sections_end
        at, size = (self._start, self._end - self._start) if is_apart else (file.sections_end, 0)
        length = len(records) + len(self._names.table())
        if length == SIZE_FIELD:
            return Splice(at, size, Patchwork())
        start, end = file.overlay_span()
        # Installers look for their payload at multiples of the file alignment.
        padding = (size - length) % max(file.file_alignment, 1) if start < end else 0
        self._is_present = True
        return Splice(at, size, Patchwork(Source(records + self._names.table(padding))))

    def header_fields(self, spliced: Spliced) -> dict[str, int]:
        if self._is_new:
            offset = spliced.starts["symbols"] if self._is_present else 0
            return {"PointerToSymbolTable": offset, "NumberOfSymbols": self._count}
        if not self._end:
            return {}
        size = self._end - self._start
        return {"PointerToSymbolTable": spliced.moved(self._start, size, "the symbol table")}
