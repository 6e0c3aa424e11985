"""What ld.so reads: the gABI's "Program Loading and Dynamic Linking", with GNU's additions."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from bfdpy.backends.elf import constants as elf
from bfdpy.codec.lazy import lazy
from bfdpy.model.kinds import FileKind
from bfdpy.model.loading import (
    PAGE,
    Extent,
    Initializer,
    Key,
    Loading,
    Lookup,
    Need,
    NeedKind,
    Offer,
    OfferKind,
    Reference,
    TlsTemplate,
    index_by,
)

if TYPE_CHECKING:
    from bfdpy.backends.elf.file import ElfFile

_NEEDS = {
    elf.DT_NEEDED: NeedKind.LOAD,
    elf.DT_FILTER: NeedKind.FILTER,
    elf.DT_AUXILIARY: NeedKind.FILTER,
}
_KINDS = {elf.STT_TLS: OfferKind.TLS, elf.STT_GNU_IFUNC: OfferKind.IFUNC}
# The bits of e_flags that say where floating-point arguments go.
_FLOAT_ABI = {"arm": 0x600, "riscv32": 0x6, "riscv64": 0x6}
_FIRST_VERSION = 2


class ElfLoading(Loading):
    file: "ElfFile"
    rebases_lazy_slots = True

    def __init__(self, file: "ElfFile") -> None:
        super().__init__(file)
        self._tags = tags = file.opened.tags
        flags, more = tags.get(elf.DT_FLAGS, 0), tags.get(elf.DT_FLAGS_1, 0)
        self.system = "musl" if _uses_musl(file) else "glibc"
        self.is_shareable = file.header.e_type == elf.ET_DYN and not more & elf.DF_1_PIE
        self.searches_default_paths = not more & elf.DF_1_NODEFLIB
        self.searches_itself_first = elf.DT_SYMBOLIC in tags or bool(flags & elf.DF_SYMBOLIC)
        asks_now = elf.DT_BIND_NOW in tags or flags & elf.DF_BIND_NOW or more & elf.DF_1_NOW
        # The file does not hold the first contents of ppc64's lazy slots.
        self.binds_now = bool(asks_now) or file.arch.name == "ppc64"
        self.initializes_first = bool(more & elf.DF_1_INITFIRST)

    @property
    def needs(self) -> list[Need]:
        return [Need(str(name), _NEEDS[tag]) for tag, name in self.file.dynamic if tag in _NEEDS]

    def accepts(self, library: Loading) -> bool:
        if not super().accepts(library):
            return False
        mask = _FLOAT_ABI.get(self.file.arch.name, 0)
        ours, theirs = (each.file.header.e_flags & mask for each in (self, library))
        is_unmarked = self.file.arch.name == "arm" and not (ours and theirs)
        return ours == theirs or is_unmarked

    def check(self) -> None:
        file = self.file
        if self._tags and file.header.e_machine == elf.EM_MIPS:
            raise file.refusal("fill the GOT, which no fixups describe,")
        if elf.DT_JMPREL in self._tags and file.program_headers.has_descriptors:
            raise file.refusal("fill the PLT's function descriptors")

    @property
    def extents(self) -> list[Extent]:
        """mmap brings whole pages of the file, so each segment comes with its surroundings."""
        exact = super().extents
        mappable = (each for each in exact if (each.address - each.file_offset) % PAGE == 0)
        return [*(self._whole_pages(each) for each in mappable if each.file_size), *exact]

    def _whole_pages(self, extent: Extent) -> Extent:
        address, size, offset, stored, permissions = extent
        before = address % PAGE
        after = 0 if size > stored else -(address + size) % PAGE
        after = max(min(after, self.file.source.size - offset - stored), 0)
        size = before + stored + after
        return Extent(address - before, size, offset - before, size, permissions)

    @property
    def protected(self) -> list[range]:
        headers = self.file.program_headers.of_type(elf.PT_GNU_RELRO)
        return [range(each.p_vaddr, each.p_vaddr + each.p_memsz) for each in headers[-1:]]

    @property
    def tls(self) -> TlsTemplate | None:
        for each in reversed(self.file.program_headers.of_type(elf.PT_TLS)):
            if each.p_memsz:
                stored = min(each.p_filesz, each.p_memsz)
                return TlsTemplate(each.p_vaddr, stored, each.p_memsz, max(each.p_align, 1))
        return None

    @property
    def initializers(self) -> list[Initializer]:
        tags, found = self._tags, list[Initializer]()
        if self.file.kind == FileKind.EXECUTABLE:
            found += self._array("preinit_array", elf.DT_PREINIT_ARRAY, elf.DT_PREINIT_ARRAYSZ)
        if elf.DT_INIT in tags:
            found.append(Initializer("init", tags[elf.DT_INIT]))
        return found + self._array("init_array", elf.DT_INIT_ARRAY, elf.DT_INIT_ARRAYSZ)

    def _array(self, kind: str, address_tag: int, size_tag: int) -> list[Initializer]:
        tags = self._tags
        spans = [(tags[address_tag], tags.get(size_tag, 0))] if address_tag in tags else []
        if not tags and self.file.opened.has_sound_sections:  # A static program.
            sections = self.file.section_table
            spans = [(sections.address[id], sections.size[id]) for id in sections.find(f".{kind}")]
        return [each for span in spans for each in self.pointer_array(kind, *span)]

    def reference(self, id: int) -> Reference:
        name, info, other, section, _, size, versym = self._rows[id]
        version, library, _ = self.file.versions.named_by(versym)
        is_import = section == elf.SHN_UNDEF
        is_private = info >> 4 == elf.STB_LOCAL or other & 3 != elf.STV_DEFAULT
        own = self.offer(id) if is_private and not is_import else None
        weak = info >> 4 == elf.STB_WEAK
        return Reference(name, Lookup.SCOPE, library, version or None, weak, size, is_import, own)

    @lazy
    def offered(self) -> Mapping[Key, Sequence[int]]:
        symbols = self.file.dynamic_symbol_table
        records = symbols.records
        info, visibility = records["st_info"], records["st_other"] & 3
        is_visible = (visibility == elf.STV_DEFAULT) | (visibility == elf.STV_PROTECTED)
        may_be_zero = (info & 0xF == elf.STT_TLS) | (records["st_shndx"] == elf.SHN_ABS)
        has_value = (records["st_value"] != 0) | may_be_zero & (records["st_shndx"] != 0)
        ids = (is_visible & has_value & (info >> 4 != elf.STB_LOCAL)).nonzero()[0]
        return index_by(symbols.name, ids)

    def offer(self, id: int) -> Offer:
        name, info, _, section, value, size, versym = self._rows[id]
        kind = _KINDS.get(info & 0xF, OfferKind.PLAIN)
        if section == elf.SHN_UNDEF:
            kind = OfferKind.STUB
        elif section == elf.SHN_ABS:
            kind = OfferKind.ABSOLUTE
        return Offer(
            name,
            value,
            kind,
            size,
            weak=info >> 4 == elf.STB_WEAK,
            version=self.file.versions.named_by(versym).name or None,
            is_default_version=not versym & elf.VERSYM_HIDDEN,
            is_oldest_version=versym & ~elf.VERSYM_HIDDEN <= _FIRST_VERSION,
            is_unique=info >> 4 == elf.STB_GNU_UNIQUE,
        )

    @lazy
    def _rows(self) -> list[tuple[str, int, int, int, int, int, int]]:
        fields = ("name", "st_info", "st_other", "st_shndx", "st_value", "st_size", "versym")
        return list(zip(*map(self.file.dynamic_symbol_table.values, fields), strict=True))


def _uses_musl(file: "ElfFile") -> bool:
    if file.interpreter:
        return "ld-musl" in file.interpreter
    return any(name == "libc.so" or name.startswith("libc.musl") for name in file.libraries)
