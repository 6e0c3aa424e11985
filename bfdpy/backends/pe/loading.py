"""What Windows' loader reads. Each import's slot is one more fixup, with the import as symbol."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from bfdpy.backends.pe.exports import forward_library
from bfdpy.codec.arrays import align_up
from bfdpy.codec.lazy import lazy
from bfdpy.model.kinds import FileKind
from bfdpy.model.loading import (
    Extent,
    FixupColumns,
    Initializer,
    Key,
    Loading,
    Lookup,
    Need,
    NeedKind,
    Offer,
    Reference,
    TlsTemplate,
    index_by,
)

if TYPE_CHECKING:
    from bfdpy.backends.pe.image import ImageFile

_ALIGNMENT_SHIFT, _ALIGNMENT_MASK = 20, 0xF
_LONGEST_ORDINAL = 5


class CoffLoading(Loading):
    system = "windows"


class PeLoading(CoffLoading):
    file: "ImageFile"

    @property
    def needs(self) -> list[Need]:
        return [
            Need(library.name, NeedKind.DELAYED if library.is_delayed else NeedKind.LOAD)
            for library in self.file.import_directory.libraries
        ]

    @property
    def extents(self) -> list[Extent]:
        """A section fills its alignment, with whatever raw data lies beyond its virtual size."""
        table, found = self.file.section_table, super().extents[:1]
        for id in table.ids:
            size = align_up(table.size[id], self.file.section_alignment)
            offset, stored = table.file_offset[id], min(table.file_size[id], size)
            stored = min(stored, max(self.file.source.size - offset, table.size[id]))
            permissions = self.file.segment_table.permissions[id + 1]
            found.append(Extent(table.address[id], size, offset, stored, permissions))
        return [extent for extent in found if extent.size]

    @property
    def tls(self) -> TlsTemplate | None:
        if (record := self.file.tls) is None:
            return None
        stored = max(record.EndAddressOfRawData - record.StartAddressOfRawData, 0)
        power = max((record.Characteristics >> _ALIGNMENT_SHIFT & _ALIGNMENT_MASK) - 1, 0)
        size, slot = stored + record.SizeOfZeroFill, record.AddressOfIndex or None
        return TlsTemplate(record.StartAddressOfRawData, stored, size, 1 << power, slot)

    @property
    def initializers(self) -> list[Initializer]:
        found = [Initializer("tls_callback", address) for address in self.file.tls_callbacks]
        if self.file.kind == FileKind.LIBRARY and self.file.entry is not None:
            found.append(Initializer("entry", self.file.entry))
        return found

    @lazy
    def fixups(self) -> FixupColumns:
        imports, index = self.file.import_table, self.file.arch.howto_index
        ids = imports.id_array()
        howtos = np.where(imports.array("is_delayed")[ids], index["jump_slot"], index["got_slot"])
        slots = (imports.array("address")[ids], howtos, ids, np.zeros_like(ids))
        return FixupColumns(*map(np.concatenate, zip(self.listed_fixups(), slots, strict=True)))

    def type_of(self, row: int) -> str:
        return super().type_of(row) if row < len(self.file.fixup_table) else "import slot"

    def reference(self, id: int) -> Reference:
        imports = self.file.import_table
        key = imports.ordinal[id] if imports.name[id] is None else imports.name[id]
        return Reference(key, Lookup.LIBRARY, imports.library[id])

    @lazy
    def offered(self) -> Mapping[Key, Sequence[int]]:
        exports = self.file.export_table
        return index_by(exports.name, exports.ids) | index_by(exports.ordinal, exports.ids)

    def offer(self, id: int) -> Offer:
        exports = self.file.export_table
        if (forward := exports.forward[id]) is None:
            return Offer(exports.name[id], exports.address[id])
        name = forward.rpartition(".")[2]
        number = name.removeprefix("#")
        is_ordinal = number != name and number.isdecimal() and len(number) <= _LONGEST_ORDINAL
        key = int(number) if is_ordinal else name
        return Offer(exports.name[id], 0, forward=(forward_library(forward), key))
