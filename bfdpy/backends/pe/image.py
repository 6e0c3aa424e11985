"""A PE32 or PE32+ image: a program, a DLL or a driver."""

from typing import TYPE_CHECKING

import numpy as np

from bfdpy.backends.pe import constants as c
from bfdpy.backends.pe.constants import Directory
from bfdpy.backends.pe.directories import ImageDirectories
from bfdpy.codec.lazy import lazy
from bfdpy.codec.patchwork import Patchwork
from bfdpy.errors import InvalidValueError, UnsupportedError
from bfdpy.model.kinds import FileKind, SectionFlag
from bfdpy.model.table import Table

if TYPE_CHECKING:
    from bfdpy.backends.pe.exports import PeExports
    from bfdpy.backends.pe.fixups import BaseRelocations
    from bfdpy.backends.pe.guard import GuardTable
    from bfdpy.backends.pe.imports import PeImports
    from bfdpy.backends.pe.inspector import ImageInspector
    from bfdpy.backends.pe.libraries import ImportDirectory
    from bfdpy.backends.pe.resource_tree import ResourceTree
    from bfdpy.backends.pe.resources import Resources
    from bfdpy.backends.pe.segments import ImageSegments
    from bfdpy.model.code_map import CodeMap
    from bfdpy.model.loading import Loading


class ImageFile(ImageDirectories):
    @lazy
    def segment_table(self) -> "ImageSegments":
        import bfdpy.backends.pe.segments as reader

        return reader.ImageSegments(self)

    @lazy
    def fixup_table(self) -> "BaseRelocations":
        import bfdpy.backends.pe.fixups as reader

        return reader.BaseRelocations(self)

    @lazy
    def import_directory(self) -> "ImportDirectory":
        import bfdpy.backends.pe.libraries as reader

        return reader.ImportDirectory(self)

    @lazy
    def import_table(self) -> "PeImports":
        import bfdpy.backends.pe.imports as reader

        return reader.PeImports(self)

    @lazy
    def export_table(self) -> "PeExports":
        import bfdpy.backends.pe.exports as reader

        return reader.PeExports(self, *self.directory(Directory.EXPORT))

    @lazy
    def export_views(self) -> "list[PeExports]":
        """The export table, and in an ARM64X image that of the ARM64EC view."""
        places = [patch.value_rva for patch in self.hybrid_directory(Directory.EXPORT)]
        if not places:
            return [self.export_table]
        if len(places) != 2 or None in places:
            raise UnsupportedError("the ARM64EC view's export directory has no fields of its own")
        rva, size = self.memory.numbers(np.array(places), 4, "ARM64X patch").tolist()
        return [self.export_table, type(self.export_table)(self, rva, size)]

    @lazy
    def loading(self) -> "Loading":
        from bfdpy.backends.pe.loading import PeLoading

        return PeLoading(self)

    @lazy
    def guard_table(self) -> "GuardTable":
        from bfdpy.backends.pe.guard import GuardTable

        return GuardTable(self)

    @lazy
    def resource_tree(self) -> "ResourceTree":
        from bfdpy.backends.pe.resource_tree import ResourceTree

        return ResourceTree(self.memory, self.directory(Directory.RESOURCE)[0], self.source)

    @property
    def resources(self) -> "Resources":
        from bfdpy.backends.pe.resources import Resources

        return Resources(self)

    @property
    def entry(self) -> int | None:
        rva: int = self.optional_header.AddressOfEntryPoint
        return self.image_base + rva if rva else None

    @entry.setter
    def entry(self, address: int | None) -> None:
        if address is None and self.kind != FileKind.LIBRARY:
            raise InvalidValueError("only a DLL can do without an entry point")
        rva = 0 if address is None else self.rva_of(address)
        if rva and not self._is_code(rva):
            raise InvalidValueError(f"the entry point {address:#x} is not in executable memory")
        self._check_native("set the entry point")
        self.allow_indirect_calls(rva)
        self.optional_header.AddressOfEntryPoint = rva

    @property
    def soname(self) -> str | None:
        return self.export_table.library or None

    @soname.setter
    def soname(self, name: str | None) -> None:
        self.export_table.set_library(name or "")

    @property
    def libraries(self) -> list[str]:
        names = []
        for library in self.import_directory.libraries:
            is_whole = library.lookup_rva is not None
            names += [library.name] * (1 if is_whole else len(self.import_table.runs(library)))
        return names

    @libraries.setter
    def libraries(self, names: list[str]) -> None:
        self.import_directory.assign(names)

    def replace_library(self, old: str, new: str) -> None:
        from bfdpy.backends.pe.libraries import check_library_name

        check_library_name(new)
        libraries = self.import_directory.named(old)
        forwards = [(view, ids) for view in self.export_views if (ids := view.forwards_to(old))]
        if not (libraries or forwards):
            raise self.missing_library(old)
        if forwards:
            self.export_table.check()
        if libraries:
            self.import_directory.rename(libraries, new)
        for view, ids in forwards:
            view.redirect(ids, new)

    def code_map(self) -> "CodeMap":
        from bfdpy.backends.pe.code_map import ImageCodeMap

        return ImageCodeMap(self.section_table)

    def inspector(self) -> "ImageInspector":
        from bfdpy.backends.pe.inspector import ImageInspector

        return ImageInspector(self)

    def strip(self, debug_only: bool) -> None:
        from bfdpy.backends.pe.image_edits import strip

        strip(self, debug_only)

    def rebase(self, base: int) -> None:
        """Link the image for another address, a multiple of 64 KiB."""
        from bfdpy.backends.pe.image_edits import rebase

        rebase(self, base)

    def update_checksum(self) -> None:
        """Have saving compute the checksum, as it does after any other edit."""
        self.touch()

    def write(self, *, rebuild: bool, discard_certificate: bool) -> Patchwork:
        from bfdpy.backends.pe.write_image import write_image

        return write_image(self, discard_certificate)

    # What the tables call on when they are edited

    def check_table(self, which: Directory, table: Table) -> None:
        """Refuse unless the table can be written anew."""
        if not table.edited:
            self._check_native(f"change the {which.name.lower()}s")
            self.check_directory(which)
            self.check_layout()
            self.section_table.check_headers()
            table.prepare_columns()

    def check_layout(self) -> None:
        from bfdpy.backends.pe.image_layout import check_layout

        check_layout(self)

    def allow_indirect_calls(self, rva: int) -> None:
        if self._is_code(rva) and self.guard_table.lacks(rva):
            self.section_table.check_headers()
            self.touch()
            self.guard_table.add(rva)

    def load_movable_tables(self) -> None:
        """Read all that may lie in the floating section, while it is still there."""
        for table in (self.import_table, *self.export_views):
            table.prepare_columns()
        self.guard_table = self.guard_table

    def release(self, ranges: list[tuple[int, int]]) -> None:
        from bfdpy.backends.pe.image_edits import drop_fixups

        drop_fixups(self, ranges)

    def layout_changed(self) -> None:
        vars(self).pop("memory", None)
        if "segment_table" in vars(self):
            self.segment_table.follow_sections()

    def _is_code(self, rva: int) -> bool:
        section = self.section_table.at(rva)
        return section is not None and SectionFlag.EXECUTE in self.section_table.flags[section]

    def _check_native(self, action: str) -> None:
        if self.clr_header is not None and self.clr_header.Flags & c.COMIMAGE_ILONLY:
            raise UnsupportedError(f"cannot {action} of an assembly that has only managed code")
