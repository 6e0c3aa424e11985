"""Exports: the trie or, in an image from before there were tries, the external symbols."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from bfdpy.backends.macho import constants as c
from bfdpy.backends.macho.trie import Trie, decode_trie
from bfdpy.codec.arrays import Array
from bfdpy.model.kinds import ABSOLUTE
from bfdpy.model.table import stored
from bfdpy.model.tables import ExportTable

if TYPE_CHECKING:
    from bfdpy.backends.macho.file import MachOFile


class MachOExports(ExportTable):
    native_columns = ("export_flags", "value", "extra")
    """As in `Trie`."""

    def __init__(self, file: "MachOFile") -> None:
        if file.trie_table:
            trie = decode_trie(file.source, *file.table_span(file.trie_table))
        else:
            trie = _from_symbols(file)
        extras: list[int | str | None] = [None] * len(trie.names)
        for row, extra in trie.extras.items():
            extras[row] = extra
        columns = {"name": trie.names, "export_flags": trie.flags, "value": trie.values}
        super().__init__(file, len(extras), extra=extras, **columns)  # type: ignore[arg-type]

    def _has(self, mask: int, wanted: int) -> Array:
        return np.array([flags & mask == wanted for flags in self.values("export_flags")], bool)

    @stored
    def address(self) -> Array:
        values = np.array(self.values("value"), np.uint64)
        addresses = values + np.uint64(self.file.base_address)
        if max(self.values("export_flags"), default=0):
            absolute = self._has(
                c.EXPORT_SYMBOL_FLAGS_KIND_MASK, c.EXPORT_SYMBOL_FLAGS_KIND_ABSOLUTE
            )
            addresses[absolute] = values[absolute]
            addresses[[id for id, _ in self._reexports()]] = 0
        return addresses

    @stored
    def weak(self) -> Array:
        return self._has(*[c.EXPORT_SYMBOL_FLAGS_WEAK_DEFINITION] * 2)

    @stored
    def forward(self) -> list[str | None]:
        """Follows edits, since changing the libraries forgets it."""
        forwards: list[str | None] = [None] * self.count
        for id, other in self._reexports():
            library = self.file.libraries_by_ordinal.get(self.values("value")[id], "")
            forwards[id] = f"{library}.{other or self.name[id]}"
        return forwards

    def _reexports(self) -> list[tuple[int, str]]:
        extras = self.values("extra")
        if extras.count(None) == len(extras):
            return []
        return [(id, extra) for id, extra in enumerate(extras) if isinstance(extra, str)]

    def trie(self) -> Trie:
        names, flags, values, extras = (
            [cells[id] for id in self.ids]
            for cells in map(self.values, ("name", *self.native_columns))
        )
        return Trie(names, flags, values, {n: x for n, x in enumerate(extras) if x is not None})

    def add(self, name: str, address: int | None, forward: str | None, ordinal: int | None) -> int:
        from bfdpy.backends.macho.edit_linkage import add_export

        if ordinal is not None:
            raise self.refusal("give ordinals to")
        return add_export(self.file, name, address, forward)

    def set_name(self, id: int, name: str) -> None:
        from bfdpy.backends.macho.edit_linkage import rename_export

        rename_export(self.file, id, name)

    def remove(self, ids: Sequence[int]) -> None:
        from bfdpy.backends.macho.edit_linkage import hide_exports

        hide_exports(self.file, ids)


def _from_symbols(file: "MachOFile") -> Trie:
    symbols = file.symbol_table
    records, places = symbols.records, symbols.opened_sections
    is_external = records["n_type"] & (c.N_STAB | c.N_PEXT | c.N_EXT) == c.N_EXT
    ids = (is_external & ((places >= 0) | (places == ABSOLUTE))).nonzero()[0]
    is_absolute, is_weak = places[ids] == ABSOLUTE, records["n_desc"][ids] & c.N_WEAK_DEF != 0
    flags = is_absolute * c.EXPORT_SYMBOL_FLAGS_KIND_ABSOLUTE
    flags |= is_weak * c.EXPORT_SYMBOL_FLAGS_WEAK_DEFINITION
    values = records["n_value"][ids].astype(np.uint64)
    values[~is_absolute] -= np.uint64(file.base_address)
    names = symbols.strings.many(records["n_strx"][ids], "n_strx")
    return Trie(names, flags.tolist(), values.tolist(), {})
