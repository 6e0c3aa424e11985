"""An image's headers, and access to the records that they point at."""

from typing import TYPE_CHECKING

from bfdpy.backends.pe import constants as c
from bfdpy.backends.pe import schemas
from bfdpy.backends.pe.constants import Directory, DllFlag, Subsystem
from bfdpy.backends.pe.file import CoffFile
from bfdpy.backends.pe.image_sections import ImageSections
from bfdpy.codec.lazy import lazy
from bfdpy.codec.schema import Record, Schema, layout
from bfdpy.codec.source import Source
from bfdpy.errors import InvalidValueError, LayoutError, UnsupportedError
from bfdpy.model import checks
from bfdpy.model.kinds import FileKind, Format

if TYPE_CHECKING:
    from bfdpy.backends.pe.memory import Memory

_NO_DIRECTORY = (0, 0)
_NEEDED_ON_ARM = DllFlag.DYNAMIC_BASE | DllFlag.NX_COMPAT


class ImageHeaders(CoffFile):
    format = Format.PE

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.dos_header = source.record(schemas.DOS_HEADER, 0, "DOS header", self.on_edit)
        self.signature_offset = at = int(self.dos_header.e_lfanew)
        signature = source.read(at, len(c.PE_SIGNATURE), "e_lfanew")
        if signature != c.PE_SIGNATURE:
            problem = "not a PE image: DOS and 16-bit programs are not supported"
            raise source.error(problem, at, "Signature", signature)
        at += len(signature)
        self.header = source.record(schemas.FILE_HEADER, at, "file header", self.on_edit)
        at += layout(schemas.FILE_HEADER).size
        self._locate_tables(at + self.header.SizeOfOptionalHeader)
        magic = source.record(schemas.number(16), at, "optional header").Value
        if magic not in c.OPTIONAL_MAGIC_BITS:
            raise source.error("is neither PE32 nor PE32+", at, "Magic", magic)
        self.bits = c.OPTIONAL_MAGIC_BITS[magic]
        self.arch = c.arch_of(self.machine, self.bits)
        schema = schemas.optional_header(self.bits)
        self.optional_header = optional = source.record(schema, at, "optional header", self.on_edit)
        """Saving computes its sizes and checksum."""
        self.directories_offset = at + layout(schema).size
        self.image_base: int = optional.ImageBase
        self.section_alignment: int = optional.SectionAlignment
        self.file_alignment: int = optional.FileAlignment
        self.headers_size: int = min(optional.SizeOfHeaders, source.size)
        self._directory_count = min(optional.NumberOfRvaAndSizes, len(Directory))
        self.records: dict[tuple[int, Schema], Record] = {}
        """Those that have been handed out, by RVA. Saving writes them back."""

    @property
    def kind(self) -> FileKind:
        is_dll = self.header.Characteristics & c.FILE_DLL
        return FileKind.LIBRARY if is_dll else FileKind.EXECUTABLE

    @property
    def base_address(self) -> int:
        return self.image_base

    @property
    def is_movable(self) -> bool:
        return not self.header.Characteristics & c.FILE_RELOCS_STRIPPED

    @property
    def subsystem(self) -> Subsystem | int:
        number: int = self.optional_header.Subsystem
        return Subsystem(number) if number in list(Subsystem) else number

    @subsystem.setter
    def subsystem(self, subsystem: int) -> None:
        self.optional_header.Subsystem = subsystem

    @property
    def dll_flags(self) -> DllFlag:
        return DllFlag(self.optional_header.DllCharacteristics)

    @dll_flags.setter
    def dll_flags(self, flags: int) -> None:
        changed = DllFlag(checks.unsigned(flags)) ^ self.dll_flags
        if changed & flags & DllFlag.DYNAMIC_BASE:
            self.check_movable("set DYNAMIC_BASE")
        if self.arch.name in ("aarch64", "arm") and changed & self.dll_flags & _NEEDED_ON_ARM:
            raise UnsupportedError("Windows on Arm needs DYNAMIC_BASE and NX_COMPAT to load a file")
        self.optional_header.DllCharacteristics = flags

    def check_movable(self, action: str) -> None:
        if not self.is_movable:
            raise UnsupportedError(f"cannot {action}: the image was linked without relocations")

    @lazy
    def section_table(self) -> ImageSections:
        return ImageSections(self)

    @lazy
    def memory(self) -> "Memory":
        import bfdpy.backends.pe.memory as reader

        return reader.Memory(self)

    @lazy
    def directories(self) -> list[tuple[int, int]]:
        """The RVA and size of each table, by `Directory`."""
        place = self.directories_offset, self._directory_count
        rows = self.source.rows(schemas.DATA_DIRECTORY, *place, "NumberOfRvaAndSizes")
        return rows.tolist()  # type: ignore[no-any-return]

    def directory(self, which: Directory) -> tuple[int, int]:
        """(0, 0) if there is no such table."""
        entry = self.directories[which] if which < len(self.directories) else _NO_DIRECTORY
        return entry if entry[0] else _NO_DIRECTORY

    def check_directory(self, which: Directory) -> None:
        if which >= len(self.directories):
            raise LayoutError(f"the optional header has no room for a {which.name} directory")

    def rva_of(self, address: int) -> int:
        """For an address that a table is to point at."""
        rva = address - self.image_base
        if self.section_table.at(rva) is None:
            raise InvalidValueError(f"{address:#x} is in none of the image's own sections")
        return rva

    def record_at(self, schema: Schema, rva: int, field: str) -> Record:
        """A record whose fields can be assigned."""
        if (rva, schema) not in self.records:
            data = self.memory.part(rva, layout(schema).size, field)
            self.records.setdefault((rva, schema), data.record(schema, 0, field, self.on_edit))
        return self.records[rva, schema]

    def check_patch(self, offset: int, data: bytes) -> None:
        for start, end in self.section_table.generated_spans():
            if offset < end and start < offset + len(data):
                raise UnsupportedError("cannot patch headers or tables that saving writes anew")

    def patch(self, offset: int, data: bytes) -> None:
        if self.read_span(offset, len(data), "patched bytes") == data:
            return
        self.flush_records()
        super().patch(offset, data)
        self.contents_changed()

    def flush_records(self) -> None:
        """Put assignments to records into the contents."""
        for (rva, _), record in self.records.items():
            data = bytes(record)
            if data != self.memory.read(rva, len(data), "record"):
                self.content.write(self.memory.offset_of(rva, len(data), "record"), data)

    def contents_changed(self) -> None:
        for (rva, schema), record in self.records.items():
            data = Source(self.memory.read(rva, layout(schema).size, "record"))
            vars(record).update(vars(data.record(schema, 0, "record")))
        if "fixup_table" in vars(self):
            self.fixup_table.forget("addend")
