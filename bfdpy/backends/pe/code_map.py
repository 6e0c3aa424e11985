"""The exception table and the import address tables."""

import numpy as np

from bfdpy.codec.arrays import Array
from bfdpy.codec.lazy import lazy
from bfdpy.model.code_map import CodeMap, Content

_CHAINED = 0x4 << 3  # UNW_FLAG_CHAININFO, in the first byte of x64 unwind information.
_ARM_FLAG, _ARM_FRAGMENT = 3, 2
_ARM_UNITS = {"arm": 2, "aarch64": 4}
_PACKED_LENGTH, _RECORD_LENGTH = 0x7FF, 0x3FFFF


class CoffCodeMap(CodeMap):
    stub_suffix = "@thunk"
    slot_suffix = "@iat"
    tells_code_from_data = True

    def usual_content(self, section: int) -> Content:
        """Windows runs only Thumb code on 32-bit ARM."""
        return Content.THUMB if self.file.arch.name == "arm" else Content.CODE


class ImageCodeMap(CoffCodeMap):
    def function_starts(self) -> list[int]:
        return self._addresses(self._starts[~self._are_fragments])

    def function_ends(self) -> list[int]:
        unit = _ARM_UNITS.get(self.file.arch.name)
        ends = self._starts + self._arm_lengths() * unit if unit else self._entries["EndAddress"]
        return self._addresses(ends[~np.isin(ends, self._starts[self._are_fragments])])

    def _arm_lengths(self) -> Array:
        """An entry holds the length itself, or points to a record that starts with it."""
        unwind = self._entries["UnwindData"].astype(np.int64)
        lengths: Array = unwind >> 2 & _PACKED_LENGTH
        has_record = (unwind & _ARM_FLAG == 0) & (unwind != 0)
        records = self.file.memory.numbers(unwind[has_record], 4, "UnwindData")
        lengths[has_record] = records & _RECORD_LENGTH
        return lengths

    @lazy
    def _starts(self) -> Array:
        starts: Array = self._entries["BeginAddress"].astype(np.int64)
        return starts & ~1 if self.file.arch.name == "arm" else starts

    @lazy
    def _entries(self) -> Array:
        return self.file.runtime_functions  # type: ignore[no-any-return]

    @lazy
    def _are_fragments(self) -> Array:
        """Which entries go on with a function that an earlier one began."""
        unwind = self._entries["UnwindData"].astype(np.int64)
        if self.file.arch.name in _ARM_UNITS:
            return unwind & _ARM_FLAG == _ARM_FRAGMENT  # type: ignore[no-any-return]
        found: Array = unwind & 1 == 1  # Such an entry points to another entry.
        own = ~found & (unwind != 0)
        found[own] = self.file.memory.numbers(unwind[own], 1, "UnwindData") & _CHAINED != 0
        return found

    def _addresses(self, rvas: Array) -> list[int]:
        base = self.file.base_address
        return [base + rva for rva in rvas.tolist()]

    def slots(self) -> dict[int, str]:
        table = self.file.import_table
        return {
            table.address[id]: table.name[id] or f"{table.library[id]}#{table.ordinal[id]}"
            for id in table.ids
            if table.address[id]
        }
