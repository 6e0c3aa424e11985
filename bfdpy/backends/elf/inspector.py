"""An ELF file's own headers and rules, for reports."""

from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf.hashes import gnu_hashes
from bfdpy.backends.elf.nm import nm_table
from bfdpy.backends.elf.tail import overlay_span
from bfdpy.model.inspector import Fields, Inspector, NmTable, Span, names_of, records_of

if TYPE_CHECKING:
    from bfdpy.backends.elf.file import ElfFile

_SEGMENT_TYPES = names_of(elf, "PT_") | {0x6474E550: "PT_GNU_EH_FRAME", 0x6474E552: "PT_GNU_RELRO"}
_SECTION_TYPES = names_of(elf, "SHT_")


class ElfInspector(Inspector):
    file: "ElfFile"

    def facts(self) -> Fields:
        return {"executable_stack": self.file.executable_stack}

    def nm_table(self, dynamic: bool) -> NmTable:
        return nm_table(self.file, dynamic)

    def headers(self) -> Iterator[tuple[str, list[Fields]]]:
        file = self.file
        yield "file header", [dict(vars(file.header))]
        yield (
            "program headers",
            [{"type": _SEGMENT_TYPES.get(one.p_type), **vars(one)} for one in file.program_headers],
        )
        yield (
            "section headers",
            [
                {"name": name, "type": _SECTION_TYPES.get(row["sh_type"]), **row}
                for name, row in zip(
                    file.section_table.name, records_of(file.opened.sections), strict=False
                )
            ],
        )
        yield "dynamic section", [{"d_tag": one.name, "d_val": one.value} for one in file.dynamic]
        yield "versions", [version._asdict() for version in file.versions.by_index.values()]
        yield "notes", [note._asdict() for note in file.notes]

    def spans(self) -> list[Span]:
        opened = self.file.opened
        return [
            Span("file header", 0, len(bytes(opened.header))),
            Span("program headers", opened.header.e_phoff, opened.segments.nbytes),
            Span("section headers", opened.header.e_shoff, opened.sections.nbytes),
            Span("overlay", *overlay_span(opened)),
        ]

    def faults(self) -> Iterator[str]:
        yield from self._segment_faults()
        yield from self._hash_faults()

    def _segment_faults(self) -> Iterator[str]:
        """gABI chapter 5, "Program Header"."""
        loads = self.file.program_headers.loads
        for load in loads:
            name = f"the PT_LOAD at {load.p_vaddr:#x}"
            if load.p_filesz > load.p_memsz:
                yield f"{name} is larger in the file than in memory"
            if load.p_filesz and (load.p_vaddr - load.p_offset) % max(load.p_align, 1):
                yield f"{name} has an offset and an address that differ modulo p_align"
        is_dynamic = self.file.opened.dynamic_span is not None  # Firmware's go by load address.
        if is_dynamic and any(one.p_vaddr > other.p_vaddr for one, other in pairwise(loads)):
            yield "the PT_LOADs are not in order of address"

    def _hash_faults(self) -> Iterator[str]:
        """A loader cannot find a symbol whose name is not the one that was hashed."""
        table = self.file.hash_tables.gnu
        if table is None:
            return
        symbols = self.file.dynamic_symbol_table
        offsets = symbols.records["st_name"][table.symoffset :][: len(table.chains)]
        names = symbols.strings.many(offsets, "st_name")
        wrong = np.flatnonzero(gnu_hashes(names) | 1 != table.chains[: len(names)] | 1)
        if len(wrong):
            yield f"DT_GNU_HASH is wrong for {len(wrong)} symbols, such as {names[wrong[0]]!r}"
