"""What Mach-O inputs say beyond the neutral model."""

from collections.abc import Sequence
from itertools import accumulate, pairwise, starmap

import numpy as np

from bfdpy import api
from bfdpy.backends.macho import constants as c
from bfdpy.backends.macho.combined import CombinedFile
from bfdpy.backends.macho.file import MachOFile
from bfdpy.backends.macho.references import bare_pointers
from bfdpy.backends.macho.relocation_records import may_scatter
from bfdpy.backends.macho.versions import version_number
from bfdpy.codec.arrays import Array
from bfdpy.codec.lazy import lazy
from bfdpy.link import foreign
from bfdpy.link.job import Job
from bfdpy.link.outputs import Output, Wanted
from bfdpy.link.tables import NO_SYMBOL
from bfdpy.model.binary import Binary
from bfdpy.model.kinds import NO_ID, USUAL_FLAGS, Format, SectionKind
from bfdpy.model.table import Table

_NAME_OF_KIND = {
    SectionKind.CODE: "__TEXT,__text",
    SectionKind.DATA: "__DATA,__data",
    SectionKind.RODATA: "__TEXT,__const",
    SectionKind.BSS: "__DATA,__bss",
}
_KEPT_MARKS = c.N_NO_DEAD_STRIP | c.REFERENCED_DYNAMICALLY | c.N_SYMBOL_RESOLVER


Placed = list[tuple[slice, Table]]
"""Tables, each with the rows that it has among the job's."""


def _placed(tables: Sequence[Table], start: int) -> Placed:
    bounds = pairwise(accumulate((table.count for table in tables), initial=start))
    pairs = zip(starmap(slice, bounds), tables, strict=True)
    return [(rows, table) for rows, table in pairs if table.file.format == Format.MACHO]


class MachOOutput(Output):
    def __init__(self, job: Job) -> None:
        super().__init__(job, Format.MACHO)

    @lazy
    def combined(self) -> CombinedFile | None:
        files = list(self.job.natives(MachOFile).values())
        is_all = len(files) == len(self.job.objects) > 0
        return CombinedFile(files) if is_all and not may_scatter(files[0]) else None

    def input_tables(self) -> tuple[Sequence[Table], Sequence[Table]]:
        if not (file := self.combined):
            return super().input_tables()
        return [file.section_table], [file.symbol_table]

    def input_relocations(self, wanted: Wanted) -> tuple[Sequence[Table], dict[int, int]]:
        if not (file := self.combined):
            return super().input_relocations(wanted)
        firsts = file.first_sections
        table = file.relocations_of({firsts[at] + id for at, ids in wanted.items() for id in ids})
        return [table], {0: table.count}  # Its ids count across all the objects.

    def admit(self) -> None:
        """Sections get their long names. DWARF goes: no relocations tie its sections together."""
        job, sections = self.job, self.job.sections
        self._unprotect_pointers(foreign.adopt(job, self.format, _NAME_OF_KIND))
        for rows, table in self.native_tables()[0]:
            sections.name[rows] = table.array("segment_name") + "," + sections.name[rows]
        sections.live[sections.named("__DWARF,", "__DATA,__llvm_addrsig")] = False

    def native_tables(self) -> tuple[Placed, Placed]:
        """The Mach-O ones among the `input_tables`."""
        sections, symbols = self.input_tables()
        return _placed(sections, 0), _placed(symbols, NO_SYMBOL + 1)

    def _unprotect_pointers(self, adopted: Array) -> None:
        """Other formats have them among constants, but dyld fixes up only writable segments."""
        job, sections = self.job, self.job.sections
        holds_pointers = sections.mask(job.relocations.section[job.is_kind(["abs64"])])
        ids = adopted[holds_pointers[adopted] & (sections.kind[adopted] == SectionKind.RODATA)]
        sections.kind[ids] = SectionKind.DATA
        sections.flags[ids] = np.array(USUAL_FLAGS[SectionKind.DATA], object)
        is_usual = sections.name[ids] == _NAME_OF_KIND[SectionKind.RODATA]
        sections.name[ids[is_usual]] = "__DATA,__const"

    def target(self) -> tuple[str, str | None]:
        """By default the objects' platform, and the latest release that any of them asks for."""
        job, options = self.job, self.job.options
        files = job.natives(MachOFile).values()
        stated = {file: theirs for file in files if (theirs := file.platform)}
        platform = options.platform or next(iter(stated.values()), "macos")
        for file, theirs in stated.items():
            if theirs != platform:
                job.errors.append(f"{file.source.name} is for {theirs}, not {platform}")
        releases = (str(file.minimum_os) for file in stated)
        return platform, options.minimum_os or max(releases, key=version_number, default=None)

    def new_object(self) -> Binary:
        platform, minimum = self.target()
        self.job.check()
        return api.new(self.format, self.job.arch, platform=platform, minimum_os=minimum)

    def annotate_symbols(self, binary: Binary, new_ids: Array) -> None:
        job, table = self.job, binary.native.symbol_table
        for index, each in enumerate(job.objects):
            if isinstance(file := each.binary.native, MachOFile):
                marks = file.symbol_table.records["n_desc"] & _KEPT_MARKS
                ids = new_ids[job.symbols.file.searchsorted(index) :][: len(marks)]
                for row in ((marks != 0) & (ids != NO_ID)).nonzero()[0].tolist():
                    id = int(ids[row])
                    table.put(id, n_desc=table.values("n_desc")[id] | int(marks[row]))

    def annotate(self, binary: Binary, homes: Array) -> None:
        """Sections keep their types, and pointers that have no relocation are worked out anew."""
        job, sections, table = self.job, self.job.sections, binary.native.section_table
        starts = np.append(table.array("address").astype(np.int64), 0)[homes] + sections.address
        contents: dict[int, bytearray] = {}
        for index, each in enumerate(job.objects):
            if not isinstance(file := each.binary.native, MachOFile):
                continue
            first = int(sections.file.searchsorted(index))
            for id, flags in enumerate(file.section_table.records["section_flags"].tolist(), first):
                if homes[id] != NO_ID:
                    table.put(int(homes[id]), section_flags=flags)
            for id, at, width, is_relative, target, offset in bare_pointers(file):
                if (home := int(homes[first + id])) != NO_ID:
                    data = contents.get(home) or contents.setdefault(
                        home, bytearray(table.data(home))
                    )
                    value = int(
                        starts[first + target] + offset - (starts[first + id] + at) * is_relative
                    )
                    at += sections.address[first + id]
                    data[at : at + width] = value.to_bytes(width, job.arch.byteorder, signed=True)
        for home, data in contents.items():
            table.set_data(home, bytes(data))
