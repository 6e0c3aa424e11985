"""The headers and rules of objects, images and short imports, for reports."""

from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from bfdpy.backends.pe import constants as c
from bfdpy.backends.pe import schemas
from bfdpy.backends.pe.constants import Directory
from bfdpy.backends.pe.nm import nm_table
from bfdpy.model.inspector import Fields, Inspector, NmTable, Span, records_of
from bfdpy.model.kinds import SectionKind

if TYPE_CHECKING:
    from bfdpy.backends.pe.file import CoffFile
    from bfdpy.backends.pe.image import ImageFile
    from bfdpy.backends.pe.short_import import ShortImport

_NM_DIGITS = 8  # Whatever the CPU: a larger number takes more.
_CONTENTS = c.SCN_CNT_CODE | c.SCN_CNT_INITIALIZED_DATA | c.SCN_CNT_UNINITIALIZED_DATA


class CoffInspector(Inspector):
    file: "CoffFile"
    nm_digits = _NM_DIGITS

    def nm_table(self, dynamic: bool) -> NmTable:
        return super().nm_table(dynamic) if dynamic else nm_table(self.file)

    def totals(self) -> dict[str, int]:
        """As GNU's `size`, which leaves out the zeros that follow an image section's bytes."""
        sections, totals = self.file.section_table, {"text": 0, "data": 0, "bss": 0}
        for id in sections.ids:
            bits, size = sections.values("Characteristics")[id], sections.size[id]
            if sections.kind[id] == SectionKind.DEBUG or not bits & _CONTENTS:
                continue
            stored = sections.file_size[id]
            is_text = bits & (c.SCN_CNT_CODE | c.SCN_MEM_EXECUTE) or not bits & c.SCN_MEM_WRITE
            column = "text" if is_text else "data" if sections.file_offset[id] else "bss"
            totals[column] += min(size, stored or size)
        return totals

    def headers(self) -> Iterator[tuple[str, list[Fields]]]:
        yield "file header", [dict(vars(self.file.header))]
        yield self._section_headers()

    def _section_headers(self) -> tuple[str, list[Fields]]:
        rows = zip(
            self.file.section_table.name, records_of(self.file.section_records), strict=False
        )
        return "section headers", [row | {"Name": name} for name, row in rows]

    def spans(self) -> Iterator[Span]:
        file, symbols = self.file, self.file.symbol_records
        yield Span("headers", 0, file.section_headers_offset)
        yield Span("section headers", file.section_headers_offset, file.section_records.nbytes)
        for row in records_of(file.section_records):
            size = row["NumberOfRelocations"] * schemas.RELOCATION.sizeof()
            yield Span("relocations", row["PointerToRelocations"], size)
        if self._has_symbols():
            yield Span("symbols", symbols.offset, symbols.strings_offset - symbols.offset)
            yield Span("strings", symbols.strings_offset, symbols.strings_size)

    def _has_symbols(self) -> bool:
        return True


class ImageInspector(CoffInspector):
    file: "ImageFile"

    def facts(self) -> Fields:
        file = self.file
        return {
            "subsystem": str(getattr(file.subsystem, "name", file.subsystem)).lower(),
            "dll_flags": [str(flag.name).lower() for flag in file.dll_flags],
            "pdb_path": file.pdb_path,
            "signature": "certificate" if file.certificates else None,
        }

    def headers(self) -> Iterator[tuple[str, list[Fields]]]:
        file = self.file
        yield "DOS header", [dict(vars(file.dos_header))]
        yield "Rich header", [entry._asdict() for entry in file.rich_header]
        yield "file header", [dict(vars(file.header))]
        yield "optional header", [dict(vars(file.optional_header))]
        yield (
            "data directories",
            [
                {"name": which.name, "VirtualAddress": rva, "Size": size}
                for which, (rva, size) in zip(Directory, file.directories, strict=False)
            ],
        )
        yield self._section_headers()
        yield "debug directory", [dict(vars(entry)) for entry in file.debug_entries]
        records = {"TLS": file.tls, "load configuration": file.load_config, "CLR": file.clr_header}
        for name, record in records.items():
            yield f"{name} directory", [dict(vars(record))] if record else []
        yield (
            "resources",
            [
                {
                    "type": one.type,
                    "name": one.name,
                    "language": one.language,
                    "size": len(one.data),
                }
                for one in file.resources
            ],
        )

    def spans(self) -> Iterator[Span]:
        yield from super().spans()
        start, end = self.file.overlay_span()
        yield Span("overlay", start, end - start)
        yield Span("certificates", *self.file.directory(Directory.CERTIFICATE))

    def _has_symbols(self) -> bool:
        return any(self.file.symbols_span())

    def faults(self) -> Iterator[str]:
        from bfdpy.backends.pe.digests import digest_faults

        file, sections = self.file, self.file.section_table
        for id, following in pairwise(sections.ids):
            if sections.end_of(id) > sections.rva[following]:
                yield f"section {sections.name[following]!r} starts before the one before it ends"
        ends = (sections.rva[id] + sections.size[id] for id in sections.ids)
        if max(ends, default=0) > file.optional_header.SizeOfImage:
            yield "SizeOfImage does not cover every section"
        yield from digest_faults(file)


class ShortImportInspector(Inspector):
    file: "ShortImport"
    nm_digits = _NM_DIGITS

    def nm_table(self, dynamic: bool) -> NmTable:
        table = super().nm_table(dynamic)
        letter = "TDR?"[self.file.import_type]
        return table._replace(letters=np.full(len(table.names), letter))

    def headers(self) -> Iterator[tuple[str, list[Fields]]]:
        yield "import header", [dict(vars(self.file.header))]

    def spans(self) -> Iterator[Span]:
        size = len(bytes(self.file.header))
        yield Span("import header", 0, size)
        yield Span("names", size, self.file.header.SizeOfData)
