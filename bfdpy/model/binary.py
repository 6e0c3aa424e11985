"""One object, program, library or core file, whatever its format."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from bfdpy.arch import Arch
from bfdpy.codec.patchwork import Patchwork
from bfdpy.codec.source import Source
from bfdpy.errors import InvalidValueError
from bfdpy.model import checks, display
from bfdpy.model.addresses import file_spans
from bfdpy.model.document import Document
from bfdpy.model.kinds import FileKind
from bfdpy.model.linkage import Exports, Imports, Libraries, Rpaths
from bfdpy.model.native import NativeFile
from bfdpy.model.relocations import Fixups, Relocations
from bfdpy.model.sections import Groups, Section, Sections, Segments
from bfdpy.model.symbols import Symbol, Symbols

if TYPE_CHECKING:
    from bfdpy.model.rebasing import Rebased
    from bfdpy.model.relocating import Addresses, GivenTerms


class Binary(Document):
    """One object, program, library or core file, in any format."""

    __slots__ = ("native",)

    def __init__(self, native: NativeFile) -> None:
        self.native = native
        """The backend's own view, with whatever has no neutral form."""

    @property
    def source(self) -> Source:
        return self.native.source

    @property
    def format(self) -> str:
        """One of "elf", "coff" (an object), "pe" (an image) and "macho"."""
        return self.native.format

    @property
    def kind(self) -> FileKind:
        return self.native.kind

    @property
    def arch(self) -> Arch:
        return self.native.arch

    @property
    def build_id(self) -> bytes | None:
        """The GNU build id, the Mach-O UUID, or the CodeView GUID followed by its age."""
        return self.native.build_id

    @property
    def base_address(self) -> int:
        """The address that the start of the file is linked for."""
        return self.native.base_address

    @property
    def sections(self) -> Sections:
        return Sections(self, self.native.section_table)

    @property
    def segments(self) -> Segments:
        return Segments(self, self.native.segment_table)

    @property
    def groups(self) -> Groups:
        return Groups(self, self.native.group_table)

    @property
    def symbols(self) -> Symbols:
        return Symbols(self, self.native.symbol_table)

    @property
    def dynamic_symbols(self) -> Symbols:
        """The symbols that the loader works with, and that fixups name."""
        return Symbols(self, self.native.dynamic_symbol_table)

    @property
    def relocations(self) -> Relocations:
        return Relocations(self, self.native.relocation_table)

    @property
    def fixups(self) -> Fixups:
        return Fixups(self, self.native.fixup_table)

    @property
    def imports(self) -> Imports:
        return Imports(self, self.native.import_table)

    @property
    def exports(self) -> Exports:
        return Exports(self, self.native.export_table)

    @property
    def libraries(self) -> Libraries:
        """The needed libraries, with delay-loaded ones last."""
        return Libraries(self.native)

    @libraries.setter
    def libraries(self, names: Iterable[str]) -> None:
        self.libraries.assign(names)

    @property
    def rpaths(self) -> Rpaths:
        return Rpaths(self.native)

    @rpaths.setter
    def rpaths(self, paths: Iterable[str]) -> None:
        self.rpaths.assign(paths)

    @property
    def entry(self) -> int | None:
        """The virtual address at which the program starts."""
        return self.native.entry

    @entry.setter
    def entry(self, address: int | None) -> None:
        self._assign("entry", None if address is None else checks.unsigned(address))

    @property
    def soname(self) -> str | None:
        """The ELF soname, the Mach-O install name or the PE export name."""
        return self.native.soname

    @soname.setter
    def soname(self, name: str | None) -> None:
        self._assign("soname", None if name is None else checks.name(name))

    @property
    def interpreter(self) -> str | None:
        return self.native.interpreter

    @interpreter.setter
    def interpreter(self, path: str | None) -> None:
        self._assign("interpreter", None if path is None else checks.name(path))

    def _assign(self, attribute: str, value: Any) -> None:
        if getattr(self.native, attribute) != value:
            setattr(self.native, attribute, value)

    def section_at(self, address: int) -> Section | None:
        return self.sections.at(address)

    def symbol_at(self, address: int) -> Symbol | None:
        """The symbol, or failing that the dynamic symbol, that covers the address."""
        return self.symbols.at(address) or self.dynamic_symbols.at(address)

    def read(self, address: int, size: int) -> bytes:
        """Memory as the loader would map it, before any fixup."""
        address, size = checks.unsigned(address), checks.unsigned(size)
        if not self.segments:
            section, offset = self._in_section(address, size)
            self.source.check_limit("memory_bytes", size, 0, "size to read")
            return section.data[offset : offset + size].ljust(size, b"\0")
        spans = list(file_spans(self.native.segment_table, address, size))
        zeros = sum(length for offset, length in spans if offset is None)
        self.source.check_limit("memory_bytes", zeros, 0, "size to read")
        return b"".join(
            bytes(length) if at is None else self.native.read_span(at, length, "segment contents")
            for at, length in spans
        )

    def write(self, address: int, data: bytes) -> None:
        """Overwrite bytes that the file holds for that address."""
        address, data = checks.unsigned(address), checks.data(data)
        if not self.segments:
            section, offset = self._in_section(address, len(data))
            old = section.data
            if not old:
                raise InvalidValueError(f"the file holds no bytes for {address:#x}")
            new = old[:offset] + data + old[offset + len(data) :]
            self.native.relocation_table.check_overwrite(self.sections.id_of(section), old, new)
            section.data = new
            return
        patches, done = [], 0
        for at, length in file_spans(self.native.segment_table, address, len(data)):
            if at is None:
                raise InvalidValueError(f"the file holds no bytes for {address + done:#x}")
            part = data[done : done + length]
            if part != self.native.read_span(at, length, "segment contents"):
                self.native.check_patch(at, part)
                patches.append((at, part))
            done += length
        for at, part in patches:
            self.native.patch(at, part)

    def _in_section(self, address: int, size: int) -> tuple[Section, int]:
        section = self.section_at(address)
        if section is None or address + size > section.address + section.size:
            raise InvalidValueError(f"no section holds {size} bytes at {address:#x}")
        return section, address - section.address

    def relocated(
        self,
        which: Iterable[Section | str],
        sections: "Addresses | None" = None,
        symbols: "Addresses | None" = None,
        terms: "GivenTerms | None" = None,
    ) -> list[bytes]:
        """The contents of `which` sections with their relocations applied.

        `sections` and `symbols` give addresses, by item or name, in place of the file's own.
        `terms` gives what only a linker knows, as `{"GOT": 0x3000, "G": {"puts": 0x3018}}`.
        """
        from bfdpy.model.relocating import relocated

        return relocated(self, which, sections, symbols, terms)

    def rebased(self, base: int, symbols: "Addresses | None" = None) -> "Rebased":
        """The image's memory with `base_address` moved to `base`, and its fixups applied."""
        from bfdpy.model.rebasing import rebased

        return rebased(self, base, symbols)

    def strip(self, debug_only: bool = False) -> None:
        """Remove debug data and, unless `debug_only`, the symbols that nothing needs."""
        self.native.strip(debug_only)

    @property
    def edited(self) -> bool:
        return self.native.edited

    @property
    def usual_mode(self) -> int:
        return 0o777 if self.kind in (FileKind.EXECUTABLE, FileKind.LIBRARY) else 0o666

    def binaries(self) -> Iterator["Binary"]:
        yield self

    def encode(self, *, rebuild: bool, discard_certificate: bool) -> Patchwork:
        return self.native.write(rebuild=rebuild, discard_certificate=discard_certificate)

    def __repr__(self) -> str:
        return f"<Binary {self.name!r}: {self.format} {self.arch} {self.kind}>"

    def _repr_html_(self) -> str:
        facts = ("entry", "build_id", "soname", "interpreter", "libraries", "rpaths")
        return display.facts_table(self, facts) + self.sections._repr_html_()
