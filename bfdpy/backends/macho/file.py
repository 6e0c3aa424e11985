"""One Mach-O file. This is what `binary.native` gives."""

import os
from collections.abc import Iterator, Sequence, Set
from types import ModuleType
from typing import TYPE_CHECKING, Any

from bfdpy.backends.macho import constants as c
from bfdpy.backends.macho import threads, versions
from bfdpy.backends.macho.commands import LoadCommand, first
from bfdpy.backends.macho.image_tables import ImageSections, ImageSymbols
from bfdpy.backends.macho.object_sections import ObjectSections
from bfdpy.backends.macho.object_symbols import ObjectSymbols
from bfdpy.backends.macho.opened import OpenedFile
from bfdpy.backends.macho.relocations import MachORelocations
from bfdpy.codec.lazy import lazy
from bfdpy.codec.patchwork import Patchwork
from bfdpy.model.relocation_table import FixupTable
from bfdpy.model.tables import ExportTable, ImportTable, SymbolTable

if TYPE_CHECKING:
    from bfdpy.backends.macho.fixups import BindData
    from bfdpy.backends.macho.hints import Hint
    from bfdpy.backends.macho.inspector import MachOInspector
    from bfdpy.backends.macho.segments import MachOSegments
    from bfdpy.backends.macho.signature import Signature
    from bfdpy.model.code_map import CodeMap
    from bfdpy.model.loading import Loading

_OBJC_CLASS_PREFIXES = ("_OBJC_CLASS_$_", ".objc_class_name_")


def _editor() -> ModuleType:
    from bfdpy.backends.macho import edit_commands

    return edit_commands


class MachOFile(OpenedFile):
    new_signature: "Signature | None" = None

    @lazy
    def bind_data(self) -> "BindData":
        import bfdpy.backends.macho.fixups as reader

        return reader.read_bind_data(self)

    # Tables

    @lazy
    def section_table(self) -> Any:
        return ObjectSections(self) if self.is_object else ImageSections(self)

    @lazy
    def symbol_table(self) -> Any:
        return ObjectSymbols(self) if self.is_object else ImageSymbols(self)

    @lazy
    def relocation_table(self) -> MachORelocations:
        return MachORelocations(self)

    def relocated_sections(self) -> dict[int, int]:
        counts = self.section_table.records["nreloc"].tolist()
        return {id: count for id, count in enumerate(counts) if count}

    def relocations_of(self, sections: Set[int]) -> MachORelocations:
        return MachORelocations(self, sections)

    def parts(self, sections: Sequence[int]) -> Iterator[tuple["MachOFile", Sequence[int]]]:
        """The files that hold these sections, with their ids there: see `combined.py`."""
        yield self, sections

    @lazy
    def segment_table(self) -> "MachOSegments":
        import bfdpy.backends.macho.segments as reader

        return reader.MachOSegments(self)

    @lazy
    def dynamic_symbol_table(self) -> SymbolTable:
        import bfdpy.backends.macho.imports as reader

        return SymbolTable(self) if self.is_object else reader.BindTargets(self)

    @lazy
    def fixup_table(self) -> FixupTable:
        import bfdpy.backends.macho.fixups as reader

        return FixupTable(self) if self.is_object else reader.MachOFixups(self)

    @lazy
    def import_table(self) -> ImportTable:
        import bfdpy.backends.macho.imports as reader

        return ImportTable(self) if self.is_object else reader.MachOImports(self)

    @lazy
    def export_table(self) -> ExportTable:
        import bfdpy.backends.macho.exports as reader

        return ExportTable(self) if self.is_object else reader.MachOExports(self)

    @lazy
    def loading(self) -> "Loading":
        from bfdpy.backends.macho.loading import MachOLoading

        return MachOLoading(self)

    def loaded(self, table: str) -> Any:
        """One of the tables above if it has been asked for, and otherwise None."""
        return vars(self).get(table)

    def is_edited(self, table: str) -> bool:
        return table in vars(self) and bool(vars(self)[table].edited)

    # Neutral attributes

    def _strings(self, *numbers: int) -> list[str]:
        return [command.string or "" for command in self.commands if command.cmd in numbers]

    @property
    def build_id(self) -> bytes | None:
        command = first(self.commands, c.LC_UUID)
        return command.uuid if command else None

    @property
    def entry(self) -> int | None:
        if main := first(self.commands, c.LC_MAIN):
            return int(self.base_address + main.entryoff)
        thread = first(self.commands, c.LC_UNIXTHREAD)
        return threads.program_counter(thread, self.header.cputype) if thread else None

    @entry.setter
    def entry(self, address: int | None) -> None:
        _editor().set_entry(self, address)

    @property
    def soname(self) -> str | None:
        return next(iter(self._strings(c.LC_ID_DYLIB)), None)

    @soname.setter
    def soname(self, name: str | None) -> None:
        _editor().set_string(self, c.LC_ID_DYLIB, name, "install name")

    @property
    def interpreter(self) -> str | None:
        return next(iter(self._strings(c.LC_LOAD_DYLINKER)), None)

    @interpreter.setter
    def interpreter(self, path: str | None) -> None:
        _editor().set_string(self, c.LC_LOAD_DYLINKER, path, "interpreter")

    @lazy
    def libraries_by_ordinal(self) -> dict[int, str]:
        return dict(enumerate(self._strings(*c.LIBRARY_COMMANDS), 1))

    @property
    def libraries(self) -> list[str]:
        return self._strings(*c.LIBRARY_COMMANDS[:-1]) + self._strings(c.LC_LAZY_LOAD_DYLIB)

    @libraries.setter
    def libraries(self, names: list[str]) -> None:
        _editor().set_libraries(self, names)

    def replace_library(self, old: str, new: str) -> None:
        _editor().replace_library(self, old, new)

    @property
    def rpaths(self) -> list[str]:
        return self._strings(c.LC_RPATH)

    @rpaths.setter
    def rpaths(self, paths: list[str]) -> None:
        _editor().set_rpaths(self, paths)

    @property
    def rpaths_inherited(self) -> bool:
        return not self.is_object

    @rpaths_inherited.setter
    def rpaths_inherited(self, inherited: bool) -> None:
        if inherited != self.rpaths_inherited:
            raise self.refusal("choose whether rpaths are inherited")

    def code_map(self) -> "CodeMap":
        from bfdpy.backends.macho.code_map import MachOCodeMap

        return MachOCodeMap(self.section_table)

    def inspector(self) -> "MachOInspector":
        from bfdpy.backends.macho.inspector import MachOInspector

        return MachOInspector(self)

    def strip(self, debug_only: bool) -> None:
        from bfdpy.backends.macho.strip import strip

        strip(self, debug_only)

    def check_patch(self, offset: int, data: bytes) -> None:
        from bfdpy.backends.macho.patches import check_patch

        check_patch(self, offset, data)

    def write(self, *, rebuild: bool, discard_certificate: bool) -> Patchwork:
        if self.is_object:
            from bfdpy.backends.macho.write_object import write_object

            return write_object(self)
        from bfdpy.backends.macho.write_image import write_image

        return write_image(self, discard_certificate)

    # What has no neutral form

    def add_command(
        self, cmd: int, string: str | None = None, tail: bytes = b"", **fields: Any
    ) -> LoadCommand:
        """Add a load command, from its fields and either its string or the bytes after them."""
        return _editor().add_command(self, cmd, string, tail, fields)  # type: ignore[no-any-return]

    def remove_command(self, command: LoadCommand) -> None:
        _editor().replace_command(self, command, None)

    def replace_command(self, old: LoadCommand, new: LoadCommand) -> None:
        """`new` usually comes from `old.replace(field=value)`."""
        _editor().replace_command(self, old, new)

    @property
    def library_kinds(self) -> dict[str, str]:
        """How each library is linked: "load", "weak", "reexport", "upward" or "lazy"."""
        return _editor().library_kinds(self)  # type: ignore[no-any-return]

    def link_library(self, name: str, kind: str = "load") -> None:
        """Add a library, or change how it is linked. A weak library's imports become weak."""
        _editor().link_library(self, name, kind)

    def add_segment(self, name: str, data: bytes, permissions: str = "r--") -> int:
        """Add a segment without sections, and return its address."""
        from bfdpy.backends.macho.image_segments import add_plain_segment

        return add_plain_segment(self, name, data, permissions)

    @property
    def platform(self) -> str | None:
        return versions.platform_of(self.commands)

    @property
    def minimum_os(self) -> str | None:
        """As "11.0" or "10.13.4"."""
        return versions.minimum_of(self.commands)

    @minimum_os.setter
    def minimum_os(self, version: str) -> None:
        _editor().set_minimum_os(self, version)

    @property
    def signature(self) -> "Signature | None":
        """Its page hashes are those of the file as opened; saving an edit renews them."""
        if not first(self.commands, c.LC_CODE_SIGNATURE):
            return None
        return self.new_signature or self.opened_signature

    @property
    def usual_identifier(self) -> str:
        """The file's name. A slice's source is named "path(cpu)"."""
        path = self.source.path or self.source.name.rpartition("(")[0]
        return "a.out" if path[:1] in ("", "<") else os.path.basename(path)

    def sign(self, identifier: str | None = None) -> None:
        """Sign ad hoc on saving. The identifier defaults to the present one, or the file name."""
        _editor().sign(self, identifier)

    @property
    def indirect_symbols(self) -> dict[int, str | None]:
        """The symbol of each stub and pointer, by address. None is a local or absolute one."""
        sections, symbols, found = self.section_table, self.symbol_table, {}
        for id, part in sections.indirect_ranges():
            for slot, symbol in enumerate(self.opened_indirect_symbols[part].tolist()):
                address = sections.address[id] + slot * sections.entry_size[id]
                found[address] = symbols.name[symbol] if symbol < symbols.opened_count else None
        return found

    @property
    def data_in_code(self) -> list[tuple[int, int, int]]:
        """The offset, length and kind of each run of data among instructions."""
        from bfdpy.backends.macho.hints import data_in_code

        return data_in_code(self).tolist()  # type: ignore[no-any-return]

    @property
    def optimization_hints(self) -> "list[Hint]":
        from bfdpy.backends.macho.hints import optimization_hints

        return optimization_hints(self)

    @property
    def objc_classes(self) -> list[str]:
        """The Objective-C classes that the image exports."""
        names = [self.export_table.name[id] for id in self.export_table.ids]
        return [
            name.removeprefix(prefix)
            for prefix in _OBJC_CLASS_PREFIXES
            for name in names
            if name.startswith(prefix)
        ]
