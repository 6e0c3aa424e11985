"""Imports. Code refers to each one's slot in an import address table, so slots never move."""

from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from typing import TYPE_CHECKING, Any

import numpy as np

from bfdpy.backends.pe import constants as c
from bfdpy.backends.pe import schemas
from bfdpy.backends.pe.import_tables import HINT, Thunk, encode_thunks, ordinal_flag
from bfdpy.backends.pe.libraries import Library, check_library_name
from bfdpy.codec.arrays import Array
from bfdpy.errors import InvalidValueError, UnsupportedError
from bfdpy.model.kinds import USUAL_FLAGS, SectionKind
from bfdpy.model.table import stored
from bfdpy.model.tables import ImportTable, NewSection

if TYPE_CHECKING:
    from bfdpy.backends.pe.image import ImageFile

SLOTS = ".bfdiat"
"""The section with the slots of added imports."""
ANCHORS, _ANCHOR_ORDINAL = ".bfdlib", 1
"""Loaders skip a library that nothing comes from, so an added one gets an anchor: an import that
no code uses. This section has their slots."""


def _read_thunks(file: "ImageFile") -> tuple[Array, list[int]]:
    schema, memory = schemas.number(file.bits), file.memory
    tables, size = [], 0
    for rva in file.import_directory.thunk_tables:
        tables.append(memory.rows_until_zero(schema, "Value", rva, "import lookup table")["Value"])
        size += tables[-1].nbytes
        if size > file.source.size:
            raise memory.error("lists more imports than the file could hold", rva, "lookup table")
    thunks = np.concatenate(tables, dtype=np.uint64) if tables else np.empty(0, np.uint64)
    return thunks, list(map(len, tables))


class PeImports(ImportTable):
    native_columns = ("hint",)

    def __init__(self, file: "ImageFile") -> None:
        self._libraries = file.import_directory.opened
        thunks, self._counts = _read_thunks(file)
        self._by_name = thunks < ordinal_flag(file.bits)
        self._name_rvas = thunks[self._by_name].view(np.int64)
        self._thunks = thunks
        super().__init__(file, len(thunks))
        if len(file.import_directory.delay_rows):
            self._name_rvas -= np.array(self._each("bias"), np.int64)[self._by_name]
        self._slots = [library.slots_rva or 0 for library in self._libraries]

    def _each(self, attribute: str) -> list[Any]:
        cells = []
        for library, count in zip(self._libraries, self._counts, strict=True):
            cells += [getattr(library, attribute)] * count
        return cells

    @stored
    def entry(self) -> list[Library]:
        pairs = zip(self._libraries, self._counts, strict=True)
        return [library for library, count in pairs for _ in range(count)]

    @stored
    def name(self) -> list[Any]:
        names: list[Any] = self.file.memory.strings(self._name_rvas + HINT.size, "import name")
        if len(names) == self.count:
            return names
        cells = np.full(self.count, None, object)
        cells[self._by_name] = names
        return cells.tolist()  # type: ignore[no-any-return]

    @stored
    def ordinal(self) -> list[Any]:
        if len(self._name_rvas) == self.count:
            return [None] * self.count
        numbers = self._thunks & c.MOST_SHORT_COUNT
        return np.where(self._by_name, None, numbers).tolist()  # type: ignore[call-overload,no-any-return]

    @stored
    def hint(self) -> list[int]:
        hints = np.zeros(self.count, np.int64)
        hints[self._by_name] = self.file.memory.numbers(self._name_rvas, HINT.size, "import hint")
        return hints.tolist()

    @stored
    def library(self) -> list[str]:
        return self._each("name")

    @stored
    def is_delayed(self) -> list[bool]:
        return self._each("is_delayed")

    @stored
    def rva(self) -> Array:
        counts, size = np.array(self._counts, np.int64), self.file.bits // 8
        firsts = np.array(self._slots, np.int64) - size * (counts.cumsum() - counts)
        return firsts.repeat(counts) + size * np.arange(self.count)  # type: ignore[no-any-return]

    @stored
    def address(self) -> Array:
        return self.array("rva").astype(np.uint64) + np.uint64(self.file.image_base)

    def runs(self, library: Library) -> list[tuple[int | None, list[Thunk]]]:
        """Each unbroken run of the library's slots, which takes a descriptor of its own."""
        size, rvas = self.file.bits // 8, self.rva
        ranked = enumerate(sorted(self.where("entry", library), key=rvas.__getitem__))
        runs = groupby(ranked, lambda pair: rvas[pair[1]] - size * pair[0])
        found = [[id for _, id in run] for _, run in runs]
        if not found:
            return [(library.slots_rva, [])]
        return [(rvas[ids[0]], list(map(self._thunk, ids))) for ids in found]

    def _thunk(self, id: int) -> Thunk:
        name = self.name[id]
        return Thunk(name, self.ordinal[id] if name is None else self.hint[id])

    def rebuilt(self) -> Iterator[tuple[int, bytes]]:
        bits, values = self.file.bits, self._thunks & ~np.uint64(c.MOST_SHORT_COUNT)
        values[~self._by_name] |= self.array("ordinal")[~self._by_name].astype(np.uint64)
        values[self._by_name] = self._name_rvas + np.array(self._each("bias"), int)[self._by_name]
        done = 0
        for rva, count in zip(self.file.import_directory.thunk_tables, self._counts, strict=True):
            yield rva, encode_thunks(values[done : (done := done + count)].tolist(), bits)

    # Edits

    def set_name(self, id: int, name: str) -> None:
        check_name(name)
        self._rewrite([self.entry[id]])
        self.put(id, name=name, ordinal=None, hint=0)

    def remove(self, ids: Sequence[int]) -> None:
        """Their slots stay unfilled, so code that still calls them crashes."""
        if any(self.is_delayed[id] for id in ids):
            raise self.refusal("remove delay-loaded")
        self._rewrite(list({self.entry[id] for id in ids}))
        self.drop(ids)

    def add(self, name: str | None, library: str | None, ordinal: int | None, weak: bool) -> int:
        if weak or library is None:
            raise UnsupportedError("a PE import names its library, and cannot be weak")
        check_library_name(library)
        if name is None:
            check_ordinal(ordinal or 0)
        else:
            check_name(name)
        entries = [
            each for each in self.file.import_directory.named(library) if not each.is_delayed
        ]
        for id in self.where("name", name) if name else self.where("ordinal", ordinal):
            if self.entry[id] in entries and not self.is_anchor(id):
                return id
        self.file.section_table.check_headers(1)
        self.file.import_directory.check([])
        entries = [each for each in entries if each not in self.file.import_directory.patches]
        return self._add_at(*self._new_slot(library, entries), name, ordinal)

    def is_anchor(self, id: int) -> bool:
        sections = self.file.section_table
        is_placed = sections.at(self.rva[id]) in sections.find(ANCHORS)
        return is_placed and self.ordinal[id] == _ANCHOR_ORDINAL

    def anchor_slots(self, count: int) -> list[int]:
        """Those of removed libraries first, so that repeated edits do not grow the file."""
        sections, step = self.file.section_table, 2 * self.file.bits // 8
        vacant = (
            rva
            for home in sections.find(ANCHORS)
            for rva in range(sections.rva[home], sections.rva[home] + sections.size[home], step)
            if not self.where("rva", rva)
        )
        slots = list(islice(vacant, count))
        return slots + [self._new_run(ANCHORS) for _ in range(count - len(slots))]

    def add_anchor(self, entry: Library, rva: int) -> None:
        entry.slots_rva = rva
        self._add_at(entry, rva, None, _ANCHOR_ORDINAL)

    def drop_anchors(self, entries: list[Library]) -> None:
        for entry in entries:
            if len(ids := self.where("entry", entry)) == 1 and self.is_anchor(ids[0]):
                self.drop(list(ids))
                entry.lookup_rva = entry.slots_rva = None

    def _add_at(self, entry: Library, rva: int, name: str | None, ordinal: int | None) -> int:
        self._rewrite([entry])
        return self.append(
            name=name,
            ordinal=ordinal,
            library=entry.name,
            entry=entry,
            rva=rva,
            address=self.file.image_base + rva,
        )

    def _new_slot(self, library: str, entries: list[Library]) -> tuple[Library, int]:
        """It replaces the terminator of the library's last added slots if they can still grow."""
        sections, size = self.file.section_table, self.file.bits // 8
        if (home := self._home(SLOTS)) is not None:
            for id in self.where("rva", sections.rva[home] + sections.size[home] - 2 * size):
                if self.entry[id] in entries:
                    return self.entry[id], self._lengthen(home, size) - size
        rva = self._new_run(SLOTS)
        self.drop_anchors(entries)
        unused = [entry for entry in entries if not self.where("entry", entry)]
        entry = unused[0] if unused else self.file.import_directory.append(library)
        entry.slots_rva = rva
        return entry, rva

    def _new_run(self, section: str) -> int:
        """The RVA of a new slot, followed by a terminator."""
        sections, size = self.file.section_table, 2 * self.file.bits // 8
        if (home := self._home(section)) is not None:
            return self._lengthen(home, size)
        kind = SectionKind.DATA
        home = sections.add(NewSection(section, bytes(size), size, kind, USUAL_FLAGS[kind]))
        # LIEF's layout check wants this bit on slots outside the IAT. Loaders ignore it.
        sections.put(home, Characteristics=sections.bits(home) | c.SCN_CNT_CODE)
        return int(sections.rva[home])

    def _home(self, section: str) -> int | None:
        """The last section of that name with room for another run."""
        sections, size = self.file.section_table, 2 * self.file.bits // 8
        homes = reversed(sections.find(section))
        return next((id for id in homes if sections.room(id) >= sections.size[id] + size), None)

    def _lengthen(self, home: int, size: int) -> int:
        sections = self.file.section_table
        end: int = sections.rva[home] + sections.size[home]
        sections.set_data(home, sections.data(home) + bytes(size))
        return end

    def _rewrite(self, libraries: list[Library]) -> None:
        self.file.import_directory.prepare(libraries)
        for library in libraries:
            library.lookup_rva = None


def check_name(name: str) -> None:
    if not name:
        raise InvalidValueError("the name of an import or export cannot be empty")


def check_ordinal(ordinal: int) -> None:
    if not 0 < ordinal <= c.MOST_SHORT_COUNT:
        raise InvalidValueError(f"an ordinal is from 1 to {c.MOST_SHORT_COUNT}, not {ordinal}")
