"""The import and delay-import directories: one entry for each library."""

import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bfdpy.backends.pe import schemas
from bfdpy.backends.pe.constants import Directory
from bfdpy.codec.arrays import Array
from bfdpy.codec.lazy import lazy
from bfdpy.codec.schema import Schema, layout, rows_of
from bfdpy.errors import InUseError, InvalidValueError, UnsupportedError

if TYPE_CHECKING:
    from bfdpy.backends.pe.hybrid import HybridPatch
    from bfdpy.backends.pe.image import ImageFile

_DELAY_USES_RVAS = 1
_FIELDS = {
    False: ["Name", "OriginalFirstThunk", "FirstThunk"],
    True: ["DllNameRVA", "ImportNameTableRVA", "ImportAddressTableRVA"],
}
"""A descriptor's name, lookup table and slots, by whether it is delay-loaded."""


@dataclass(eq=False)
class Library:
    """An RVA of None means that saving writes the thing anew."""

    name: str
    name_rva: int | None = None
    lookup_rva: int | None = None
    """0 where the slots themselves name the imports."""
    slots_rva: int | None = None
    place: int | None = None
    """The RVA of its descriptor."""
    is_delayed: bool = False
    bias: int = 0
    """The image base in Visual C++ 6's delay imports, which hold addresses in place of RVAs."""


class ImportDirectory:
    def __init__(self, file: "ImageFile") -> None:
        self._file: Any = weakref.proxy(file)
        self.rva, _ = file.directory(Directory.IMPORT)
        self.delay_rva, _ = file.directory(Directory.DELAY_IMPORT)
        self.rows = self._rows(schemas.IMPORT_DESCRIPTOR, "Name", self.rva)
        if 0 in (slots := self.rows["FirstThunk"].tolist()):  # The loader stops there too.
            self.rows = self.rows[: slots.index(0)]
        self.delay_rows = self._rows(schemas.DELAY_DESCRIPTOR, "DllNameRVA", self.delay_rva)
        self.opened = self._read()
        self.thunk_tables = [entry.lookup_rva or entry.slots_rva or 0 for entry in self.opened]
        self.libraries = list(map(self._without_floating, self.opened))
        """Delay-loaded ones last."""
        self.moves = file.section_table.is_floating(self.rva)
        """Whether the import directory is written anew."""

    def _rows(self, schema: Schema, key: str, rva: int) -> Array:
        if not rva:
            return np.empty(0, layout(schema).dtype)
        rows: Array = self._file.memory.rows_until_zero(schema, key, rva, "import directory")
        return rows

    def _read(self) -> list[Library]:
        plain = rows_of(self.rows, *_FIELDS[False])
        found = [
            Library("", name, lookup, slots, self.rva + index * self.rows.itemsize)
            for index, (name, lookup, slots) in enumerate(plain)
        ]
        for index, row in enumerate(self.delay_rows):
            is_old = not row["Attributes"] & _DELAY_USES_RVAS and self._file.bits == 32
            bias = self._file.image_base * bool(
                is_old and row["DllNameRVA"] >= self._file.image_base
            )
            name, lookup, slots = (int(row[field]) - bias for field in _FIELDS[True])
            place = self.delay_rva + index * row.itemsize
            found.append(Library("", name, lookup, slots, place, True, bias))
        names = self._file.memory.strings(np.array([entry.name_rva for entry in found]), "Name")
        for library, name in zip(found, names, strict=True):
            library.name = name
        return found

    def _without_floating(self, library: Library) -> Library:
        sections = self._file.section_table
        if sections.floating is not None:
            for field in ("name_rva", "lookup_rva", "slots_rva"):
                if sections.is_floating(getattr(library, field)):
                    setattr(library, field, None)
        return library

    def kept_addresses(self) -> list[int]:
        rvas = ((entry.name_rva, entry.lookup_rva, entry.slots_rva) for entry in self.libraries)
        return [rva for three in rvas for rva in three if rva]

    @lazy
    def patches(self) -> "dict[Library, list[HybridPatch]]":
        """Those by which an ARM64X image gives its ARM64EC view other imports from a library."""
        found: dict[Library, list[HybridPatch]] = {}
        for patch in self._file.hybrid_patches:
            if 0 <= patch.rva - self.rva < self.rows.nbytes:
                library = self.opened[(patch.rva - self.rva) // self.rows.itemsize]
                found.setdefault(library, []).append(patch)
        return found

    @lazy
    def is_pinned(self) -> bool:
        """The descriptors can move only if their patches have blocks to themselves."""
        own = {patch for patches in self.patches.values() for patch in patches}
        blocks = {patch.block_rva for patch in own}
        return any(patch.block_rva in blocks for patch in set(self._file.hybrid_patches) - own)

    def named(self, name: str) -> list[Library]:
        key = self._file.library_key
        return [library for library in self.libraries if key(library.name) == key(name)]

    def check(self, libraries: list[Library], only_names: bool = False) -> None:
        """Refuse unless these libraries, or the list of them, can be changed."""
        file = self._file
        if any(library.bias for library in libraries):
            raise file.refusal("change delay imports that hold absolute addresses")
        is_split = any(library in self.patches for library in libraries)
        if file.hybrid_directory(Directory.IMPORT) or (is_split and not only_names):
            raise UnsupportedError("the two views of this ARM64X image have different imports")
        file.check_table(Directory.IMPORT, file.import_table)

    def prepare(self, libraries: list[Library], only_names: bool = False) -> None:
        self.check(libraries, only_names)
        if self.is_pinned and not only_names:
            self._unpin()
        self._file.import_table.touch()
        is_plain = not libraries or any(not library.is_delayed for library in libraries)
        self.moves |= is_plain and not self.is_pinned

    def _unpin(self) -> None:
        from bfdpy.backends.pe.hybrid import set_apart

        set_apart(self._file, {patch for patches in self.patches.values() for patch in patches})
        del self.patches, self.is_pinned

    def rename(self, libraries: list[Library], name: str) -> None:
        self.prepare(libraries, only_names=True)
        imports = self._file.import_table
        for library in libraries:
            library.name, library.name_rva = name, None
            for id in imports.where("entry", library):
                imports.put(id, library=name)

    def assign(self, names: list[str]) -> None:
        unused: dict[str, list[Library]] = {}
        for library in self.libraries:
            unused.setdefault(library.name, []).append(library)
        wanted = []
        for name in names:
            check_library_name(name)
            if name not in unused or unused[name]:  # Otherwise it is another run of one entry.
                wanted.append(unused[name].pop(0) if name in unused else Library(name))
        leaving = [library for rest in unused.values() for library in rest]
        added = [library for library in wanted if library.name not in unused]
        for library in leaving:
            self._check_unused(library)
        self.check([])
        imports = self._file.import_table
        slots = imports.anchor_slots(len(added))
        self.prepare([])
        imports.drop_anchors(leaving)
        delayed = [library for library in self.libraries if library.is_delayed]
        self.libraries = [library for library in wanted if not library.is_delayed] + delayed
        for library, rva in zip(added, slots, strict=True):
            imports.add_anchor(library, rva)

    def append(self, name: str) -> Library:
        library = Library(name)
        self.libraries.insert(len(self.libraries) - len(self.delay_rows), library)
        return library

    def _check_unused(self, library: Library) -> None:
        imports = self._file.import_table
        if ids := [id for id in imports.where("entry", library) if not imports.is_anchor(id)]:
            first = imports.name[ids[0]] or f"#{imports.ordinal[ids[0]]}"
            raise InUseError(
                f"cannot remove {library.name!r}: {len(ids)} imports come from it, as {first!r}"
            )
        if library.is_delayed:
            raise self._file.refusal("remove a delay-loaded library")
        self.check([library])

    def rebuilt(self) -> Iterator[tuple[int, bytes]]:
        rows, delay_rows = self.rows.copy(), self.delay_rows.copy()
        for row, library in zip([*rows, *delay_rows], self.libraries, strict=True):
            rvas = library.name_rva, library.lookup_rva, library.slots_rva
            for field, rva in zip(_FIELDS[library.is_delayed], rvas, strict=True):
                if rva is not None:
                    row[field] = rva + library.bias
        yield self.rva, rows.tobytes()
        yield self.delay_rva, delay_rows.tobytes()


def check_library_name(name: str) -> None:
    if not name:
        raise InvalidValueError("a library's name cannot be empty")
