"""What dyld reads."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from bfdpy.backends.macho import constants as c
from bfdpy.backends.macho.commands import first
from bfdpy.codec.arrays import words
from bfdpy.codec.lazy import lazy
from bfdpy.model.loading import (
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
    from bfdpy.backends.macho.file import MachOFile

_LOOKUPS = {
    c.BIND_SPECIAL_DYLIB_SELF: Lookup.OWN,
    c.BIND_SPECIAL_DYLIB_MAIN_EXECUTABLE: Lookup.PROGRAM,
    c.BIND_SPECIAL_DYLIB_FLAT_LOOKUP: Lookup.SCOPE,
    c.BIND_SPECIAL_DYLIB_WEAK_LOOKUP: Lookup.COALESCED,
}
_SUBTYPE_MASK = 0xFF_FFFF
_FIRST_SDK_WITHOUT_FALLBACKS = 14 << 16  # dyld(1), DYLD_FALLBACK_LIBRARY_PATH.
_INIT_OFFSET_SIZE = 4


class MachOLoading(Loading):
    file: "MachOFile"
    system = "dyld"

    def __init__(self, file: "MachOFile") -> None:
        super().__init__(file)
        header, build = file.header, first(file.commands, c.LC_BUILD_VERSION)
        self.variant = header.cpusubtype & _SUBTYPE_MASK
        self.is_shareable = header.filetype in (c.MH_DYLIB, c.MH_BUNDLE)
        self.has_weak_definitions = bool(header.flags & c.MH_WEAK_DEFINES)
        self.searches_default_paths = not build or build.sdk < _FIRST_SDK_WITHOUT_FALLBACKS

    @property
    def needs(self) -> list[Need]:
        return [
            Need(name, NeedKind.DELAYED if kind == "lazy" else NeedKind(kind))
            for name, kind in self.file.library_kinds.items()
        ]

    @property
    def protected(self) -> list[range]:
        segments = (each for each in self.file.segment_commands if each.flags & c.SG_READ_ONLY)
        return [range(each.vmaddr, each.vmaddr + each.vmsize) for each in segments]

    def _sections(self, *types: int) -> list[int]:
        table = self.file.section_table
        return [id for id in table.ids if table.section_type[id] in types]

    @property
    def tls(self) -> TlsTemplate | None:
        table = self.file.section_table
        if not (ids := self._sections(c.S_THREAD_LOCAL_REGULAR, c.S_THREAD_LOCAL_ZEROFILL)):
            return None
        start = min(table.address[id] for id in ids)
        size = max(table.address[id] + table.size[id] for id in ids) - start
        return TlsTemplate(start, size, size, max(table.alignment[id] for id in ids))

    @property
    def initializers(self) -> list[Initializer]:
        file, table = self.file, self.file.section_table
        routines = first(file.commands, c.LC_ROUTINES, c.LC_ROUTINES_64)
        found = [Initializer("init", routines.init_address)] if routines else []
        for id in self._sections(c.S_MOD_INIT_FUNC_POINTERS):
            found += self.pointer_array("init_array", table.address[id], table.size[id])
        for id in self._sections(c.S_INIT_FUNC_OFFSETS):
            cells = words(table.data(id), _INIT_OFFSET_SIZE, file.arch.byteorder)
            offsets = cells[::_INIT_OFFSET_SIZE].tolist()
            found += (Initializer("init_array", file.base_address + at) for at in offsets)
        return found

    def reference(self, id: int) -> Reference:
        targets = self.file.dynamic_symbol_table
        lookup = _LOOKUPS.get(targets.values("library_ordinal")[id], Lookup.LIBRARY)
        if lookup == Lookup.LIBRARY and not self.file.is_two_level:
            lookup = Lookup.SCOPE
        name, weak = targets.name[id], targets.binding[id] == "weak"
        is_import = lookup in (Lookup.LIBRARY, Lookup.PROGRAM) or name not in self.offered
        return Reference(name, lookup, targets.library[id], weak=weak, is_import=is_import)

    @lazy
    def offered(self) -> Mapping[Key, Sequence[int]]:
        return index_by(self.file.export_table.name, self.file.export_table.ids)

    def offer(self, id: int) -> Offer:
        exports = self.file.export_table
        name, other = exports.name[id], exports.values("extra")[id]
        if isinstance(other, str):
            library = self.file.libraries_by_ordinal.get(exports.values("value")[id], "")
            return Offer(name, 0, forward=(library, other or name))
        number = exports.values("export_flags")[id] & c.EXPORT_SYMBOL_FLAGS_KIND_MASK
        is_absolute = number == c.EXPORT_SYMBOL_FLAGS_KIND_ABSOLUTE
        kind = OfferKind.ABSOLUTE if is_absolute else OfferKind.PLAIN
        return Offer(name, exports.address[id], kind, weak=exports.weak[id])
