"""The header and the load commands, and what they locate in the file as it was opened."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from bfdpy.arch import get_arch
from bfdpy.backends.macho import constants as c
from bfdpy.backends.macho import linkedit
from bfdpy.backends.macho.commands import LoadCommand, first, parse_commands
from bfdpy.backends.macho.magic import MAGICS
from bfdpy.backends.macho.schemas import schemas_for
from bfdpy.codec.arrays import Array
from bfdpy.codec.lazy import lazy
from bfdpy.codec.schema import Schema, layout
from bfdpy.codec.source import Source
from bfdpy.model.kinds import FileKind, Format
from bfdpy.model.native import NativeFile

if TYPE_CHECKING:
    from bfdpy.backends.macho.signature import Signature

_KINDS = {
    c.MH_OBJECT: FileKind.OBJECT,
    c.MH_CORE: FileKind.CORE,
    **dict.fromkeys((c.MH_EXECUTE, c.MH_PRELOAD), FileKind.EXECUTABLE),
    **dict.fromkeys(
        (c.MH_DYLIB, c.MH_BUNDLE, c.MH_DYLINKER, c.MH_DYLIB_STUB, c.MH_KEXT_BUNDLE),
        FileKind.LIBRARY,
    ),
}
_LARGE_PAGE_CPUS = (c.CPU_TYPE_ARM64, c.CPU_TYPE_ARM64_32)


class OpenedFile(NativeFile):
    format = Format.MACHO

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        bits, byteorder = MAGICS[source.read(0, 4, "magic")]
        self.schemas = schemas_for(bits, byteorder)
        self.header = header = source.record(self.schemas.header, 0, "mach_header", self.on_edit)
        name = c.CPU_NAMES.get(header.cputype) or f"unknown-{header.cputype}"
        self.arch = get_arch(name, bits, byteorder)
        self.is_object: bool = header.filetype == c.MH_OBJECT
        self.header_size = layout(self.schemas.header).size
        self.commands_end: int = self.header_size + header.sizeofcmds
        head = source.window(0, self.commands_end, "sizeofcmds")
        self.opened_commands = parse_commands(self.schemas, head, self.header_size, header.ncmds)
        self.commands: Sequence[LoadCommand] = tuple(self.opened_commands)
        """Saving brings the offsets and counts of tables up to date."""

    @property
    def kind(self) -> FileKind:
        return _KINDS.get(self.header.filetype, FileKind.OTHER)

    @property
    def page_size(self) -> int:
        return 0x4000 if self.header.cputype in _LARGE_PAGE_CPUS else 0x1000

    @property
    def is_two_level(self) -> bool:
        """Whether each import names its library."""
        return bool(self.header.flags & c.MH_TWOLEVEL)

    @property
    def is_movable(self) -> bool:
        return self.kind != FileKind.EXECUTABLE or bool(self.header.flags & c.MH_PIE)

    def opened_command(self, *numbers: int) -> LoadCommand | None:
        return first(self.opened_commands, *numbers)

    @lazy
    def segment_commands(self) -> list[LoadCommand]:
        cmd = c.SEGMENT_COMMAND[self.arch.bits]
        return [command for command in self.opened_commands if command.cmd == cmd]

    def table_span(self, name: str) -> tuple[int, int]:
        return linkedit.span(self.opened_commands, name)

    def table_rows(self, name: str, schema: Schema) -> Array:
        offset, size = self.table_span(name)
        field = linkedit.PLACES[name].offset_field
        return self.source.rows(schema, offset, size // layout(schema).size, field)

    @lazy
    def opened_indirect_symbols(self) -> Array:
        return self.table_rows("indirect_symbols", self.schemas.index)["index"].astype("i8")

    @property
    def has_relocations(self) -> bool:
        return self.is_object or bool(self.section_table.records["nreloc"].any())

    @property
    def is_classic(self) -> bool:
        """Whether dyld works from relocations and the symbol table, as before macOS 10.6."""
        return not self.opened_command(*c.DYLD_INFO_COMMANDS, c.LC_DYLD_CHAINED_FIXUPS)

    @property
    def trie_table(self) -> str | None:
        if self.opened_command(c.LC_DYLD_EXPORTS_TRIE):
            return "exports_trie"
        return "export" if self.opened_command(*c.DYLD_INFO_COMMANDS) else None

    @lazy
    def base_address(self) -> int:
        for segment in () if self.is_object else self.segment_commands:
            if segment.filesize and not segment.fileoff:
                return int(segment.vmaddr)
        texts = (one for one in self.segment_commands if one.segname.rstrip(b"\0") == b"__TEXT")
        return next((int(segment.vmaddr) for segment in texts), 0)

    @lazy
    def opened_signature(self) -> "Signature | None":
        from bfdpy.backends.macho.signature import decode_signature

        space = self.source.window(*self.table_span("signature"), "dataoff")
        # codesign_allocate leaves zeros for a signer to fill.
        is_blank = not any(space.read(0, min(space.size, self.schemas.pointer_size), "magic"))
        return None if is_blank else decode_signature(space)
