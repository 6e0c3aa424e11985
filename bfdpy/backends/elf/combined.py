"""The rows of many objects' tables in one, so that each column is decoded once for them all.

A link reads hundreds of objects with a few rows each. Ids in the cells stay those of their file.
"""

from collections.abc import Mapping, Sequence, Set
from itertools import accumulate

import numpy as np

from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf.file import ElfFile
from bfdpy.backends.elf.relocations import ElfRelocations
from bfdpy.backends.elf.section_columns import SectionColumns, may_be_compressed
from bfdpy.backends.elf.symbols import ElfSymbols, usual_places
from bfdpy.codec.arrays import ascending, joined
from bfdpy.codec.strings import joined_names
from bfdpy.model.kinds import NO_ID
from bfdpy.model.table import Table

_MAY_BE_IN_PLACE = frozenset({elf.SHT_REL, elf.SHT_CREL})


class CombinedSections(SectionColumns):
    def __init__(self, files: Sequence[ElfFile]) -> None:
        tables = [file.section_table for file in files]
        records = joined([table.records for table in tables])
        names = joined_names([table.stored_names() for table in tables]).decoded()
        has_compressed = may_be_compressed(records["sh_flags"].tolist(), names)
        groups, self.compressed = np.full(len(records), NO_ID), {}
        firsts = accumulate([0, *(table.count for table in tables)])
        for first, file, table in zip(firsts, files, tables, strict=False):
            if has_compressed:
                self.compressed |= {first + id: each for id, each in table.compressed.items()}
            if elf.SHT_GROUP in file.opened.section_types:
                groups[first : first + table.count] = table.array("group")
        Table.__init__(self, files[0], len(records), records=records, name=names, group=groups)


class CombinedSymbols(ElfSymbols):
    def __init__(self, files: Sequence[ElfFile]) -> None:
        tables = [file.symbol_table for file in files]
        records = joined([table.records for table in tables])
        counts = [table.count for table in tables]
        self._opened_sections = places = usual_places(files[0], records)
        most = np.array([len(file.opened.sections) for file in files]).clip(max=elf.SHN_XINDEX)
        ends, unusual = np.cumsum(counts), (places >= most.repeat(counts)).nonzero()[0]
        for at in ascending(ends.searchsorted(unusual, "right")).tolist():
            places[ends[at] - counts[at] : ends[at]] = tables[at].array("section")
        names = joined_names([table.stored_names() for table in tables]).decoded()
        Table.__init__(self, files[0], len(records), records=records, name=names)


def combined_relocations(files: Mapping[ElfFile, Set[int]]) -> ElfRelocations | None:
    """None if any has addends in its sections' bytes, which only its own table can find."""
    for file in files:
        if not _MAY_BE_IN_PLACE.isdisjoint(file.opened.section_types):
            return None
    return ElfRelocations(files)
