"""Exports, by ordinal. An ordinal with several names is one export for each."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bfdpy.backends.pe import constants as c
from bfdpy.backends.pe import schemas
from bfdpy.backends.pe.area import Area
from bfdpy.backends.pe.constants import Directory
from bfdpy.backends.pe.export_tables import Exported, add_exports, encode_numbers
from bfdpy.backends.pe.imports import check_name, check_ordinal
from bfdpy.codec.arrays import Array
from bfdpy.codec.lazy import lazy
from bfdpy.codec.schema import layout, pack
from bfdpy.codec.source import Source
from bfdpy.errors import InvalidValueError
from bfdpy.model.table import stored
from bfdpy.model.tables import ExportTable

if TYPE_CHECKING:
    from bfdpy.backends.pe.image import ImageFile

_KEPT_FIELDS = ("Characteristics", "TimeDateStamp", "MajorVersion", "MinorVersion", "Base")


def forward_library(forward: str) -> str:
    """The file that a forward names. The loader adds ".dll" to a name without an extension."""
    library = forward.rpartition(".")[0]
    return library if "." in library else f"{library}.dll"


def forward_to(library: str, forward: str) -> str:
    stem, _, extension = library.rpartition(".")
    is_implied = extension.lower() == "dll" and stem and "." not in stem
    return f"{stem if is_implied else library}.{forward.rpartition('.')[2]}"


class PeExports(ExportTable):
    def __init__(self, file: "ImageFile", rva: int, size: int) -> None:
        self._rva, self._size, memory = rva, size, file.memory
        schema, field = schemas.EXPORT_DIRECTORY, "export directory"
        data = memory.part(rva, layout(schema).size, field) if rva else Source(pack(schema))
        self._header = header = data.record(schema, 0, field)

        def table(field: str, count: int, bits: int = 32) -> Array:
            rows = memory.rows(schemas.number(bits), getattr(header, field), count, field)
            return rows["Value"].astype(np.int64)

        targets = table("AddressOfFunctions", header.NumberOfFunctions)
        self._name_rvas = table("AddressOfNames", header.NumberOfNames)
        named = table("AddressOfNameOrdinals", header.NumberOfNames, 16)
        if len(named) and named.item(named.argmax()) >= len(targets):
            problem = "lists an index beyond NumberOfFunctions"
            raise memory.error(problem, header.AddressOfNameOrdinals, "AddressOfNameOrdinals")
        is_nameless = targets != 0
        is_nameless[named] = False
        slots = np.concatenate([named, is_nameless.nonzero()[0]])
        self._ranks = slots.argsort(kind="stable")
        """Each row's place in the name table, or beyond it."""
        self._slots = slots[self._ranks]
        self._targets = targets[self._slots]
        super().__init__(file, len(slots))
        self.moves = file.section_table.is_floating(max(rva, header.AddressOfFunctions))
        """Whether the directory is written anew."""

    @lazy
    def library(self) -> str | None:
        rva = self._header.Name
        return self.file.memory.string(rva, "Name of the export directory") if rva else None

    @lazy
    def _is_forward(self) -> Array:
        found: Array = (self._targets >= self._rva) & (self._targets < self._rva + self._size)
        return found

    @stored
    def rva(self) -> Array:
        return np.where(self._is_forward, 0, self._targets)

    @stored
    def name(self) -> list[Any]:
        names = self.file.memory.strings(self._name_rvas, "export name")
        names += [None] * (self.count - len(names))
        return [names[rank] for rank in self._ranks.tolist()]

    @stored
    def ordinal(self) -> list[int]:
        return (self._slots + self._header.Base).tolist()  # type: ignore[no-any-return]

    @stored
    def forward(self) -> list[Any]:
        cells = np.full(self.count, None, object)
        cells[self._is_forward] = self.file.memory.strings(
            self._targets[self._is_forward], "forward"
        )
        return cells.tolist()  # type: ignore[no-any-return]

    @stored
    def address(self) -> Array:
        rvas = self.array("rva").astype(np.uint64)
        return np.where(rvas, rvas + np.uint64(self.file.image_base), 0)

    def prepare_columns(self) -> None:
        self.library = self.library
        super().prepare_columns()

    def add_to(self, area: Area) -> tuple[int, int]:
        name, ordinal, forward, rva = self.name, self.ordinal, self.forward, self.rva
        rows = [Exported(name[id], ordinal[id], forward[id] or rva[id]) for id in self.ids]
        kept = {field: getattr(self._header, field) for field in _KEPT_FIELDS if self._rva}
        return add_exports(area, self.library, rows, **kept)

    def is_header(self, rva: int) -> bool:
        """Whether the directory as opened, or a copy of its header, starts there."""
        header = bytes(self._header)
        return bool(self._rva and self.file.memory.read(rva, len(header), "export") == header)

    def rebuilt(self) -> Iterator[tuple[int, bytes]]:
        if not self._rva:
            return
        header, count = self._header, self._header.NumberOfNames
        slots = np.array(self.ordinal, np.int64) - header.Base
        targets = np.zeros(header.NumberOfFunctions, np.int64)
        targets[slots] = np.where(self._is_forward, self._targets, self.array("rva"))
        yield self._rva, bytes(header)
        yield header.AddressOfFunctions, encode_numbers(targets)
        yield header.AddressOfNames, encode_numbers(self._name_rvas)
        yield header.AddressOfNameOrdinals, encode_numbers(slots[self._ranks.argsort()][:count], 16)

    # Edits. Those that go by name apply to both views of an ARM64X image.

    def check(self) -> None:
        for view in self.file.export_views:
            self.file.check_table(Directory.EXPORT, view)

    def _begin(self) -> "list[PeExports]":
        self.check()
        views: list[PeExports] = self.file.export_views
        for view in views:
            view.touch()
            view.moves = True
        return views

    def _twins(self, id: int) -> "list[tuple[PeExports, int]]":
        found = [(self, id)]
        column = "ordinal" if self.name[id] is None else "name"
        for view in self._begin()[1:]:
            found += [(view, twin) for twin in view.where(column, self.values(column)[id])]
        return found

    def set_library(self, name: str) -> None:
        for view in self._begin():
            view.library = name

    def set_name(self, id: int, name: str) -> None:
        check_name(name)
        if any(view.find(name) for view in self.file.export_views):
            raise InvalidValueError(f"{name!r} is exported already")
        for view, twin in self._twins(id):
            view.put(twin, name=name)

    def remove(self, ids: Sequence[int]) -> None:
        for id in ids:
            for view, twin in self._twins(id):
                view.drop([twin])

    def add(self, name: str, address: int | None, forward: str | None, ordinal: int | None) -> int:
        check_name(name)
        if forward is not None and not all(forward.rpartition(".")):
            raise InvalidValueError(f'a forward is "DLL.name" or "DLL.#ordinal", not {forward!r}')
        rva = 0 if address is None else self.file.rva_of(address)
        ordinal = self._choose_ordinal(ordinal, rva, forward)
        self.check()
        self.file.allow_indirect_calls(rva)
        self._begin()
        self._highest = max(self._highest, ordinal)
        return self.append(
            name=name, ordinal=ordinal, forward=forward, rva=rva, address=address or 0
        )

    @lazy
    def _highest(self) -> int:
        """Callers may still use the ordinal of a hidden export, so it is not given out again."""
        return max(int(self._header.Base + self._header.NumberOfFunctions - 1), 0)

    def _choose_ordinal(self, ordinal: int | None, rva: int, forward: str | None) -> int:
        if ordinal is None:
            free = (n for n in range(1, c.MOST_SHORT_COUNT + 1) if not self.where("ordinal", n))
            ordinal = self._highest + 1 if self._highest < c.MOST_SHORT_COUNT else next(free, 0)
        check_ordinal(ordinal)
        if self._highest - ordinal > c.MOST_SHORT_COUNT:  # The table has a slot for each between.
            raise InvalidValueError(f"one table cannot have ordinals {ordinal} and {self._highest}")
        for id in self.where("ordinal", ordinal):
            if (self.rva[id], self.forward[id]) != (rva, forward) or self.name[id] is None:
                raise InvalidValueError(f"ordinal {ordinal} is taken")
        return ordinal

    def forwards_to(self, library: str) -> list[int]:
        key, forward = self.file.library_key, self.forward
        return [
            id
            for id in self.ids
            if forward[id] and key(forward_library(forward[id])) == key(library)
        ]

    def redirect(self, ids: list[int], library: str) -> None:
        self._begin()
        for id in ids:
            self.put(id, forward=forward_to(library, self.forward[id]))
