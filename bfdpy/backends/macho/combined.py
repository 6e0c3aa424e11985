"""Many objects read as one, so that each column is decoded once for them all.

Rows keep the order of their files, and relocations refer to them by their ids in the whole.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby

import numpy as np

from bfdpy.backends.macho.file import MachOFile
from bfdpy.backends.macho.sections import MachOSections
from bfdpy.backends.macho.symbols import MachOSymbols, are_external, places_of
from bfdpy.codec.arrays import Array, joined
from bfdpy.codec.lazy import lazy
from bfdpy.codec.strings import Names, joined_names
from bfdpy.model.table import Table, stored


class CombinedFile(MachOFile):
    """Of one CPU, which has no scattered relocations: addresses repeat from file to file.

    Its source and header are only the first file's. Bytes and errors go through `parts`.
    """

    def __init__(self, files: Sequence[MachOFile]) -> None:
        super().__init__(files[0].source)
        self.files = files
        counts = [file.section_table.count for file in files]
        self.first_sections = [0, *accumulate(counts)]
        self.owners = np.arange(len(files)).repeat(counts)
        """By section, the index of its file."""

    @lazy
    def section_table(self) -> "CombinedSections":
        return CombinedSections(self)

    @lazy
    def symbol_table(self) -> "CombinedSymbols":
        return CombinedSymbols(self)

    def parts(self, sections: Sequence[int]) -> Iterator[tuple[MachOFile, Sequence[int]]]:
        for owner, ids in groupby(sections, self.owners.item):
            yield self.files[owner], [id - self.first_sections[owner] for id in ids]


class CombinedSections(MachOSections):
    def __init__(self, file: CombinedFile) -> None:
        records = joined([each.section_table.records for each in file.files])
        Table.__init__(self, file, len(records), records=records, protection=[None] * len(records))


class CombinedSymbols(MachOSymbols):
    """Global symbols get no names, since a linker has those from `globals`."""

    def __init__(self, file: CombinedFile) -> None:
        self._tables = tables = [each.symbol_table for each in file.files]
        self._counts = np.array([table.count for table in tables])
        records = joined([table.records for table in tables])
        Table.__init__(self, file, len(records), records=records)

    def _by_row(self, by_file: Array | list[int]) -> Array:
        return np.repeat(by_file, self._counts)

    @lazy
    def scopes(self) -> tuple[Array, Array]:
        listed = np.array([table.opened_count for table in self._tables])
        firsts = self._counts.cumsum() - self._counts
        columns = ((firsts + listed, firsts), (self._counts - listed, listed))
        starts, counts = (np.column_stack(pair)[self.file.owners].ravel() for pair in columns)
        return starts, counts

    @lazy
    def opened_stand_ins(self) -> Array:
        firsts = np.array(self.file.first_sections)[self.file.owners]
        return self.scopes[0][::2] + np.arange(len(firsts)) - firsts  # type: ignore[no-any-return]

    @lazy
    def opened_sections(self) -> Array:
        firsts = self.file.first_sections
        places = places_of(self.records, self._by_row(firsts[:-1]), self._by_row(np.diff(firsts)))
        places[self.opened_stand_ins] = np.arange(firsts[-1])
        return places

    @stored
    def section(self) -> Array:
        """As its own file numbers them."""
        places = self.opened_sections
        return places - self._by_row(self.file.first_sections[:-1]) * (places >= 0)  # type: ignore[no-any-return]

    @lazy
    def opened_names(self) -> Names:
        return joined_names([table.opened_names for table in self._tables])

    @stored
    def name(self) -> Array:
        names, (table, offsets, field) = np.full(self.count, "", object), self.opened_names
        ids = (~are_external(self.records["n_type"])).nonzero()[0]
        names[ids] = np.fromiter(table.many(offsets[ids], field), object, len(ids))
        return names
