"""An ELF file: `binary.native`."""

from collections.abc import Set
from typing import TYPE_CHECKING

from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf import schemas, stack
from bfdpy.backends.elf.dynamic import Dynamic
from bfdpy.backends.elf.dynamic_symbols import DynamicSymbols
from bfdpy.backends.elf.exports import ElfExports
from bfdpy.backends.elf.fixups import ElfFixups
from bfdpy.backends.elf.groups import ElfGroups
from bfdpy.backends.elf.headers import Headers
from bfdpy.backends.elf.imports import ElfImports
from bfdpy.backends.elf.machines import arch_of
from bfdpy.backends.elf.relocation_sections import find_targets
from bfdpy.backends.elf.relocations import ElfRelocations
from bfdpy.backends.elf.sections import ElfSections
from bfdpy.backends.elf.segments import LARGEST_TABLE, ElfSegments, ProgramHeaders
from bfdpy.backends.elf.static_symbols import StaticSymbols
from bfdpy.backends.elf.versions import Versions
from bfdpy.codec.lazy import lazy
from bfdpy.codec.patchwork import Patchwork
from bfdpy.codec.schema import Record, layout
from bfdpy.codec.source import Source
from bfdpy.errors import InvalidValueError, UnsupportedError
from bfdpy.model.kinds import FileKind, Format
from bfdpy.model.native import NativeFile

if TYPE_CHECKING:
    from bfdpy.backends.elf.hashes import HashTables
    from bfdpy.backends.elf.inspector import ElfInspector
    from bfdpy.backends.elf.notes import Area, Notes
    from bfdpy.model.binary import Binary
    from bfdpy.model.code_map import CodeMap
    from bfdpy.model.loading import Loading


class ElfFile(NativeFile):
    format = Format.ELF
    _segments_are_stale = False

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.opened = Headers(source)
        """The headers as they were when the file was opened."""
        self.shape = self.opened.shape
        byteorder = self.opened.byteorder
        self.arch = arch_of(self.opened.header.e_machine, self.shape[0], byteorder)
        self.is_object: bool = self.opened.header.e_type == elf.ET_REL

    @lazy
    def header(self) -> Record:
        """The file header. Saving computes the offsets, sizes and counts in it."""
        return self.source.record(schemas.ehdr(*self.shape), 0, "ELF header", self.on_edit)

    @lazy
    def program_headers(self) -> ProgramHeaders:
        return ProgramHeaders(self)

    @lazy
    def dynamic(self) -> Dynamic:
        return Dynamic(self)

    @lazy
    def versions(self) -> Versions:
        return Versions(self)

    @lazy
    def hash_tables(self) -> "HashTables":
        from bfdpy.backends.elf.hashes import HashTables

        return HashTables(self)

    @property
    def notes(self) -> "Notes":
        from bfdpy.backends.elf.notes import Notes

        return Notes(self)

    @lazy
    def note_areas(self) -> "list[Area]":
        from bfdpy.backends.elf.notes import loaded_areas

        return list(loaded_areas(self))

    @lazy
    def section_table(self) -> ElfSections:
        return ElfSections(self)

    @lazy
    def symbol_table(self) -> StaticSymbols:
        return StaticSymbols(self)

    @lazy
    def dynamic_symbol_table(self) -> DynamicSymbols:
        return DynamicSymbols(self)

    @lazy
    def relocation_table(self) -> ElfRelocations:
        return ElfRelocations({self: None})

    @lazy
    def relocation_targets(self) -> dict[int, int]:
        return find_targets(self.opened, self.is_object)

    def relocated_sections(self) -> dict[int, int]:
        sizes, step = self.opened.section_sizes, layout(schemas.rela(*self.shape)).size
        return {target: sizes[id] // step for id, target in self.relocation_targets.items()}

    def relocations_of(self, sections: Set[int]) -> ElfRelocations:
        return ElfRelocations({self: sections})

    @lazy
    def group_table(self) -> ElfGroups:
        return ElfGroups(self)

    @property
    def segment_table(self) -> ElfSegments:
        if self._segments_are_stale:
            self._segments.follow()
            self._segments_are_stale = False
        return self._segments

    @lazy
    def _segments(self) -> ElfSegments:
        return ElfSegments(self)

    @lazy
    def fixup_table(self) -> ElfFixups:
        return ElfFixups(self)

    @lazy
    def import_table(self) -> ElfImports:
        return ElfImports(self)

    @lazy
    def export_table(self) -> ElfExports:
        return ElfExports(self)

    @lazy
    def loading(self) -> "Loading":
        from bfdpy.backends.elf.loading import ElfLoading

        return ElfLoading(self)

    @lazy
    def kind(self) -> FileKind:
        e_type = self.opened.header.e_type
        if e_type != elf.ET_DYN:
            kinds = {elf.ET_REL: "object", elf.ET_EXEC: "executable", elf.ET_CORE: "core"}
            return FileKind(kinds.get(e_type, "other"))
        tags = self.opened.tags
        is_program = tags.get(elf.DT_FLAGS_1, 0) & elf.DF_1_PIE or (
            elf.PT_INTERP in self.opened.segments["p_type"]
            and (elf.DT_DEBUG in tags or elf.DT_SONAME not in tags)
        )
        return FileKind.EXECUTABLE if is_program else FileKind.LIBRARY

    @property
    def build_id(self) -> bytes | None:
        wanted = ("GNU", elf.NT_GNU_BUILD_ID)
        return next((note.data for note in self.notes if note[:2] == wanted), None)

    @property
    def base_address(self) -> int:
        loads = self.opened.loads
        return max(loads[0].address - loads[0].offset, 0) if loads else 0

    @property
    def is_movable(self) -> bool:
        # No record describes what a loader does to the MIPS GOT.
        return bool(self.header.e_type == elf.ET_DYN and self.header.e_machine != elf.EM_MIPS)

    @property
    def entry(self) -> int | None:
        address: int = self.header.e_entry
        # Firmware can start at address 0.
        starts_at_zero = self.opened.header.e_type == elf.ET_EXEC and any(
            load.address == 0 for load in self.opened.loads
        )
        return address if address or starts_at_zero else None

    @entry.setter
    def entry(self, address: int | None) -> None:
        if self.kind not in (FileKind.EXECUTABLE, FileKind.LIBRARY):
            raise self.refusal("set the entry point")
        if address is None and self.kind == FileKind.EXECUTABLE:
            raise InvalidValueError("a program needs an entry point")
        if address is not None and not self.program_headers.is_code(address):
            raise InvalidValueError(f"the entry point {address:#x} is not in executable memory")
        self.header.e_entry = address or 0

    @property
    def interpreter(self) -> str | None:
        return self.program_headers.interpreter

    @interpreter.setter
    def interpreter(self, path: str | None) -> None:
        self.program_headers.set_interpreter(path)

    @property
    def soname(self) -> str | None:
        return next(reversed(self.dynamic.strings(elf.DT_SONAME)), None)

    @soname.setter
    def soname(self, name: str | None) -> None:
        self.dynamic.set_strings(elf.DT_SONAME, [] if name is None else [name])

    @property
    def libraries(self) -> list[str]:
        return self.dynamic.strings(elf.DT_NEEDED)

    @libraries.setter
    def libraries(self, names: list[str]) -> None:
        self.dynamic.set_libraries(names)

    def replace_library(self, old: str, new: str) -> None:
        self.dynamic.replace_library(old, new)

    @property
    def rpaths(self) -> list[str]:
        return self.dynamic.rpaths

    @rpaths.setter
    def rpaths(self, paths: list[str]) -> None:
        self.dynamic.set_rpaths(paths, self.rpaths_inherited)

    @property
    def rpaths_inherited(self) -> bool:
        return self.dynamic.rpaths_inherited

    @rpaths_inherited.setter
    def rpaths_inherited(self, inherited: bool) -> None:
        if inherited != self.rpaths_inherited:
            self.dynamic.set_rpaths(self.rpaths, inherited)

    @property
    def executable_stack(self) -> bool | None:
        """What the file asks for. None leaves it to the system, which often means yes."""
        return stack.is_executable(self)

    @executable_stack.setter
    def executable_stack(self, executable: bool) -> None:
        if bool(executable) != self.executable_stack:
            stack.set_executable(self, bool(executable))

    def code_map(self) -> "CodeMap":
        from bfdpy.backends.elf.code_map import ElfCodeMap

        return ElfCodeMap(self.section_table)

    def inspector(self) -> "ElfInspector":
        from bfdpy.backends.elf.inspector import ElfInspector

        return ElfInspector(self)

    def strip(self, debug_only: bool) -> None:
        from bfdpy.backends.elf.strip import strip

        strip(self, debug_only)

    def split_debug(self, file_name: str) -> "Binary":
        """Move the debug data to a new binary, to be saved as `file_name` beside this one.

        This file keeps its symbols, and gets a debug link by which debuggers find the other.
        """
        from bfdpy.backends.elf.strip import split_debug

        return split_debug(self, file_name)

    @property
    def overlay(self) -> bytes:
        """Whatever follows the last thing that the headers describe. Edits keep it last."""
        from bfdpy.backends.elf.tail import overlay_span

        return self.source.read(*overlay_span(self.opened), "overlay")

    def touch(self) -> None:
        most = 0 if self.is_object else LARGEST_TABLE
        if self.opened.segments.nbytes > most and self.kind != FileKind.CORE:
            raise self.refusal("keep the program headers through an edit")
        super().touch()
        self._segments_are_stale = True

    def has_edited(self, table: str) -> bool:
        """Tells without reading the table."""
        return table in vars(self) and bool(getattr(self, table).edited)

    def forget(self, table: str, column: str) -> None:
        """Have a column derived anew, without reading a table that is not in use."""
        if table in vars(self):
            getattr(self, table).forget(column)

    @lazy
    def _encoded_spans(self) -> list[tuple[int, int]]:
        from bfdpy.backends.elf.loader_tables import encoded_spans

        return list(encoded_spans(self))

    def check_patch(self, offset: int, data: bytes) -> None:
        old = self.read_span(offset, len(data), "patched bytes")
        for start, size in self._encoded_spans:
            shared = slice(max(start - offset, 0), max(start + size - offset, 0))
            if old[shared] != data[shared]:
                raise UnsupportedError(
                    f"offset {max(start, offset):#x} is in a header or a table of the loader's;"
                    " edit that through the model"
                )

    def write(self, *, rebuild: bool, discard_certificate: bool) -> Patchwork:
        from bfdpy.backends.elf.write import write

        return write(self, discard_certificate)
