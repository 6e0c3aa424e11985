"""What an image takes from others: its imports, and the targets of its binds."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from bfdpy.backends.macho import constants as c
from bfdpy.backends.macho.symbols import is_import
from bfdpy.codec.arrays import Array
from bfdpy.codec.schema import layout
from bfdpy.codec.strings import StringTable
from bfdpy.model.kinds import Binding
from bfdpy.model.table import derived
from bfdpy.model.tables import ImportTable, SymbolTable

if TYPE_CHECKING:
    from bfdpy.backends.macho.file import MachOFile

OWN_DEFINITION = (c.BIND_SPECIAL_DYLIB_SELF, c.BIND_SPECIAL_DYLIB_WEAK_LOOKUP)
"""The ordinals of binds that the image itself may satisfy, besides flat lookups."""


class BindTargets(SymbolTable):
    """A row for each name, library and flags that a bind uses. Edit them through `imports`."""

    name_prefix = "_"
    native_columns = ("library_ordinal", "bind_flags")

    def __init__(self, file: "MachOFile") -> None:
        targets = file.bind_data.targets
        names, ordinals, flags = ([target[part] for target in targets] for part in range(3))
        super().__init__(file, len(targets), name=names, library_ordinal=ordinals, bind_flags=flags)

    @derived("library_ordinal")
    def library(self, ordinal: int) -> str | None:
        return self.file.libraries_by_ordinal.get(ordinal)  # type: ignore[no-any-return]

    @derived("bind_flags")
    def binding(self, flags: int) -> Binding:
        return Binding.WEAK if flags & c.BIND_SYMBOL_FLAGS_WEAK_IMPORT else Binding.GLOBAL

    def prefer(self, ids: Sequence[int]) -> Sequence[int]:
        ordinals = self.values("library_ordinal")
        return [id for id in ids if ordinals[id] not in OWN_DEFINITION] or ids

    def set_name(self, id: int, name: str) -> None:
        from bfdpy.backends.macho.edit_linkage import rename_target

        rename_target(self.file, id, name)


class MachOImports(ImportTable):
    """The undefined symbols or, if the symbol table has none, the targets of the binds."""

    native_columns = ("library_ordinal",)

    def __init__(self, file: "MachOFile") -> None:
        records = _undefined_symbols(file)
        if len(records):
            names = _names(file, records["n_strx"])
            ordinals = (records["n_desc"] >> c.DESC_HIGH_SHIFT).tolist()
            weak = (records["n_desc"] & c.N_WEAK_REF != 0).tolist()
            if not file.is_two_level:
                ordinals = [0] * len(names)
            if 0 in ordinals and not file.is_classic:  # Go names libraries only in its binds.
                bound = {
                    name: ordinal for name, ordinal, _ in file.bind_data.targets if ordinal > 0
                }
                ordinals = [
                    old or bound.get(name, 0) for name, old in zip(names, ordinals, strict=True)
                ]
        else:
            found = {
                (name, ordinal): bool(flags & c.BIND_SYMBOL_FLAGS_WEAK_IMPORT)
                for name, ordinal, flags in file.bind_data.targets
                if ordinal not in OWN_DEFINITION
            }
            names, ordinals = [name for name, _ in found], [ordinal for _, ordinal in found]
            weak = list(found.values())
        super().__init__(file, len(names), name=names, library_ordinal=ordinals, weak=weak)

    @derived("library_ordinal")
    def library(self, ordinal: int) -> str | None:
        return self.file.libraries_by_ordinal.get(ordinal)  # type: ignore[no-any-return]

    def set_name(self, id: int, name: str) -> None:
        from bfdpy.backends.macho.edit_linkage import rename_import

        rename_import(self.file, self.name[id], self.library[id], name)

    def set_weak(self, id: int, weak: bool) -> None:
        from bfdpy.backends.macho.edit_linkage import weaken_imports

        weaken_imports(self.file, [self.name[id]], self.library[id], weak)


def _undefined_symbols(file: "MachOFile") -> Array:
    offset, size = file.table_span("symbols")
    entry = layout(file.schemas.nlist).size
    start, count = 0, size // entry
    ranges = file.opened_command(c.LC_DYSYMTAB)
    if ranges and ranges.nundefsym and ranges.iundefsym + ranges.nundefsym <= count:
        start, count = ranges.iundefsym, ranges.nundefsym
    records = file.source.rows(file.schemas.nlist, offset + start * entry, count, "symoff")
    imports: Array = records[is_import(records)]
    return imports


def _names(file: "MachOFile", offsets: Array) -> list[str]:
    """Reads only the part of the string table that they lie in, which may be a sliver of it."""
    start, size = file.table_span("strings")
    low, high = int(offsets.min()), int(offsets.max())
    if high >= size:
        raise file.source.error("points outside its string table", start, "n_strx", high)
    step = 256
    while high < size and 0 not in file.source.read(start + high, min(step, size - high), "stroff"):
        high, step = high + step, step * 2
    table = StringTable(file.source, start + low, min(high + step, size) - low, "stroff")
    return table.many(offsets.astype(np.int64) - low, "n_strx")
