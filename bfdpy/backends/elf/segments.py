"""Program headers, and the loadable ones among them as segments."""

import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf import schemas
from bfdpy.codec import strings
from bfdpy.codec.lazy import lazy
from bfdpy.codec.schema import Record, layout, new_record
from bfdpy.errors import InvalidValueError, LayoutError, UnsupportedError
from bfdpy.model.kinds import FileKind, permissions
from bfdpy.model.table import Constant
from bfdpy.model.tables import SegmentTable

if TYPE_CHECKING:
    from bfdpy.backends.elf.file import ElfFile

# Bytes of program headers: older Linux kernels read at most a page, and Android's loader 64 KiB.
_PROGRAM_TABLE, LARGEST_TABLE = 4 << 10, 64 << 10
_ADDED_BY_SAVING = 2


class ProgramHeaders:
    """`binary.native.program_headers`: records with the gABI's field names."""

    def __init__(self, file: "ElfFile") -> None:
        self._file: ElfFile = weakref.proxy(file)
        pairs = len(file.opened.segments) * file.opened.header.e_shnum
        file.source.check_limit("items", pairs, 0, "e_phnum times e_shnum")
        shape = layout(schemas.phdr(*file.shape))
        self.records = [
            Record(shape, dict(zip(shape.names, row, strict=True)), file.on_edit)
            for row in file.opened.segments.tolist()
        ]
        self.new_interpreter: str | None = None

    def __iter__(self) -> Iterator[Record]:
        return iter(self.records)

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, index: int) -> Record:
        return self.records[index]

    def __repr__(self) -> str:
        return f"<program headers {self.records}>"

    def of_type(self, p_type: int) -> list[Record]:
        return [header for header in self.records if header.p_type == p_type]

    @property
    def loads(self) -> list[Record]:
        return self.of_type(elf.PT_LOAD)

    def load_at(self, address: int) -> Record | None:
        loads = reversed(self.loads)
        return next((load for load in loads if 0 <= address - load.p_vaddr < load.p_memsz), None)

    @property
    def has_descriptors(self) -> bool:
        """On 64-bit big-endian PowerPC a function's address is that of its descriptor, in data."""
        return bool(self._file.arch.name == "ppc64" and self._file.header.e_flags & 3 != 2)

    def is_code(self, address: int) -> bool:
        load = self.load_at(address)
        return load is not None and bool(load.p_flags & elf.PF_X or self.has_descriptors)

    @lazy
    def is_loader(self) -> bool:
        """Whether this is a program interpreter, such as ld.so."""
        strings = self._file.opened.dynamic_strings.data if self._stands_alone else b""
        return b"\0_dl_debug_state\0" in strings or b"\0_rtld_global\0" in strings

    @property
    def _stands_alone(self) -> bool:
        opened = self._file.opened
        return elf.DT_NEEDED not in opened.tags and not opened.spans(elf.PT_INTERP)

    @property
    def relocates_itself(self) -> bool:
        """A static PIE or a loader finds its dynamic section by a fixed address."""
        return self.is_loader or (self._stands_alone and self._file.kind == FileKind.EXECUTABLE)

    @property
    def interpreter(self) -> str | None:
        if self.new_interpreter is not None:
            return self.new_interpreter
        span = self._file.opened.stored_span(elf.PT_INTERP, elf.SHT_PROGBITS)
        return span and strings.decode_padded(self._file.source.read(*span[1:], "PT_INTERP"))

    def set_interpreter(self, path: str | None) -> None:
        if path is None or self.interpreter is None:
            raise UnsupportedError("a program is linked either with an interpreter or without one")
        if not 0 < len(strings.encode(path)) < 4096:  # The kernel allows PATH_MAX.
            raise InvalidValueError("an interpreter's path takes 1 to 4095 bytes")
        self._file.touch()
        self.new_interpreter = path

    def check_growable(self) -> None:
        """Refuse an edit that may need a new segment, if there can be none."""
        file = self._file
        if file.kind not in (FileKind.EXECUTABLE, FileKind.LIBRARY) or not file.opened.loads:
            raise file.refusal("add a segment")
        if self.is_loader:
            raise LayoutError(
                f"{file.source.name} is a program interpreter, and older kernels cannot load one"
                " with a segment above its bss"
            )

    def check_room(self) -> None:
        """Refuse one more header, if a loader would then refuse the file."""
        self.check_growable()
        file = self._file
        is_program = file.kind == FileKind.EXECUTABLE
        most = (_PROGRAM_TABLE if is_program else LARGEST_TABLE) // file.opened.segments.itemsize
        notes = sum(area.address is None for area in file.note_areas)
        if len(self) + notes + _ADDED_BY_SAVING >= most:
            raise LayoutError(f"loaders take at most {most} program headers in such a file")

    def add(self, **fields: int) -> Record:
        self.check_room()
        self._file.touch()
        header = new_record(schemas.phdr(*self._file.shape), self._file.on_edit, **fields)
        insert(self.records, header)
        return header


def stores(header: Record, offset: int) -> bool:
    return bool(0 <= offset - header.p_offset < header.p_filesz)


def insert(headers: list[Record], header: Record) -> None:
    """After the others of its type: loadable segments must be in order of address."""
    same = [index for index, other in enumerate(headers) if other.p_type == header.p_type]
    headers.insert(same[-1] + 1 if same else len(headers), header)


class ElfSegments(SegmentTable):
    file: "ElfFile"
    header = Constant(None)
    load_address = Constant(0)

    def __init__(self, file: "ElfFile") -> None:
        rows = [_cells(header) for header in file.program_headers.loads]
        columns = {column: [row[column] for row in rows] for column in (rows[0] if rows else ())}
        super().__init__(file, len(rows), records=None, listed=None, **columns)

    def follow(self) -> None:
        """Catch up with an edit of the program headers."""
        loads = self.file.program_headers.loads
        self.drop([id for id in self.ids if self.header[id] not in loads])
        for header in loads:
            if known := self.where("header", header):
                self.put(known[0], **_cells(header))
            else:
                self.append(**_cells(header))


def _cells(header: Record) -> dict[str, Any]:
    flags = header.p_flags
    return {
        "header": header,
        "address": header.p_vaddr,
        "load_address": header.p_paddr,
        "size": header.p_memsz,
        "permissions": permissions(flags & elf.PF_R, flags & elf.PF_W, flags & elf.PF_X),
        "alignment": max(header.p_align, 1),
        "file_offset": header.p_offset,
        "file_size": header.p_filesz,
    }
