"""The tables that saving writes into the last section, and what has to point at them."""

from typing import TYPE_CHECKING

from bfdpy.backends.pe import constants as c
from bfdpy.backends.pe import schemas
from bfdpy.backends.pe.area import Area
from bfdpy.backends.pe.constants import Directory
from bfdpy.backends.pe.export_tables import encode_numbers
from bfdpy.backends.pe.hybrid import retargeted
from bfdpy.backends.pe.import_tables import Descriptor, add_descriptors, add_thunks
from bfdpy.backends.pe.libraries import Library
from bfdpy.codec.schema import Schema, layout
from bfdpy.errors import LayoutError

if TYPE_CHECKING:
    from bfdpy.backends.pe.image import ImageFile

_EXPORTS, _FORMER_EXPORTS = ".edata", ".oldedat"


class MovedTables:
    def __init__(self, file: "ImageFile") -> None:
        self._file, sections = file, file.section_table
        self.area = Area(sections.free_ranges()[-1][0])
        self.directories: dict[Directory, tuple[int, int]] = {}
        self.patches: list[tuple[int, bytes]] = []
        """RVAs in the other sections, and their new bytes."""
        self.section_names: dict[int, str] = {}
        """New ones, by id."""
        self.changes_imports = False
        if sections.floating is not None:
            file.load_movable_tables()
        loaded = vars(file)
        if "import_table" in loaded:
            self._add_imports()
        if "export_views" in loaded:
            self._add_exports()
        if "guard_table" in loaded and file.guard_table.moves:
            self._add_guard_table()

    def _patch(self, rva: int, schema: Schema, **fields: int) -> None:
        shape = layout(schema)
        for field, value in fields.items():
            data = encode_numbers([value], 8 * shape.dtype[field].itemsize)
            self.patches.append((rva + shape.offset_of(field), data))

    def _add_imports(self) -> None:
        directory, positions = self._file.import_directory, {}
        descriptors: list[Descriptor] = []
        for library in directory.libraries:
            if directory.moves and not library.is_delayed:
                positions[library] = len(descriptors)
                descriptors += self._descriptors(library)
            elif library.name_rva is None or library.lookup_rva is None:
                self._patch_descriptor(library)
        if not directory.moves:
            return
        self.changes_imports = True
        if directory.patches:
            self._move_hybrid_patches(self.area.add(b"", c.PAGE), positions)
        entry = add_descriptors(self.area, descriptors) if descriptors else (0, 0)
        self.directories[Directory.IMPORT] = entry
        self._describe_slots()

    def _move_hybrid_patches(self, page: int, positions: dict[Library, int]) -> None:
        size = layout(schemas.IMPORT_DESCRIPTOR).size
        for library, patches in self._file.import_directory.patches.items():
            for patch in patches:
                offset = positions[library] * size + patch.rva - (library.place or 0)
                if offset >= c.PAGE:
                    raise LayoutError("this ARM64X image imports from too many libraries")
                self.patches += retargeted(patch, page + offset)

    def _name(self, library: Library) -> int:
        return library.name_rva or self.area.add_string(library.name)

    def _descriptors(self, library: Library) -> list[Descriptor]:
        name, found = self._name(library), []
        if library.lookup_rva is not None and library.slots_rva is not None:
            return [Descriptor(name, library.lookup_rva, library.slots_rva)]
        for slots, thunks in self._file.import_table.runs(library):
            lookup, table = add_thunks(self.area, thunks, self._file.bits)
            if slots is None:
                slots = self.area.add(table)
            else:
                self.patches.append((slots, table))
            found.append(Descriptor(name, lookup, slots))
        return found

    def _patch_descriptor(self, library: Library) -> None:
        """Code refers to a delay-load descriptor, and its slots point at stubs."""
        assert library.place is not None
        self.changes_imports = True
        name, lookup = self._name(library), library.lookup_rva
        if not library.is_delayed:
            self._patch(library.place, schemas.IMPORT_DESCRIPTOR, Name=name, TimeDateStamp=0)
            return
        if lookup is None:
            ((_, thunks),) = self._file.import_table.runs(library)
            lookup, _ = add_thunks(self.area, thunks, self._file.bits)
        fields = {"DllNameRVA": name, "ImportNameTableRVA": lookup, "TimeDateStamp": 0}
        self._patch(library.place, schemas.DELAY_DESCRIPTOR, **fields)

    def _describe_slots(self) -> None:
        """Without an IAT directory, Windows makes only the descriptors' section writable."""
        file = self._file
        if file.directory(Directory.IAT)[0]:
            return
        imports, sections = file.import_table, file.section_table
        by_section: dict[int, list[int]] = {}
        for id in imports.where("is_delayed", False):
            if (home := sections.at(imports.rva[id])) is not None:
                by_section.setdefault(home, []).append(imports.rva[id])
        locked = [home for home in by_section if not sections.bits(home) & c.SCN_MEM_WRITE]
        if slots := [rva for home in locked or list(by_section)[:1] for rva in by_section[home]]:
            file.check_directory(Directory.IAT)
            self.directories[Directory.IAT] = min(slots), max(slots) + file.bits // 8 - min(slots)

    def _add_exports(self) -> None:
        native, *others = self._file.export_views
        if native.moves:
            self.directories[Directory.EXPORT] = rva, _ = native.add_to(self.area)
            self._supersede_export_section(rva)
        for view in others:
            if view.moves:
                places = self._file.hybrid_directory(Directory.EXPORT)
                for patch, value in zip(places, view.add_to(self.area), strict=True):
                    self.patches.append((patch.value_rva or 0, encode_numbers([value])))

    def _supersede_export_section(self, directory: int) -> None:
        """GNU strip takes a section of that name for the directory, whatever the headers say.

        A copy of the new header there serves, unless forwards have to lie within the directory.
        """
        sections, exports = self._file.section_table, self._file.export_table
        size, start = layout(schemas.EXPORT_DIRECTORY).size, directory - self.area.rva
        for id in sections.find(_EXPORTS):
            if exports.is_header(sections.rva[id]) and not any(exports.forward):
                self.patches.append((sections.rva[id], bytes(self.area.data[start : start + size])))
            else:
                self.section_names[id] = _FORMER_EXPORTS

    def _add_guard_table(self) -> None:
        file = self._file
        rva = self.area.add(bytes(file.guard_table), file.bits // 8)
        self._patch(
            file.directory(Directory.LOAD_CONFIG)[0],
            schemas.load_config(file.bits),
            GuardCFFunctionTable=file.image_base + rva,
            GuardCFFunctionCount=len(file.guard_table),
        )
