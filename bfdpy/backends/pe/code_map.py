"""The exception table and the import address tables."""

import numpy as np

from bfdpy.codec.arrays import Array
from bfdpy.codec.lazy import lazy
from bfdpy.model.code_map import CodeMap, Content

_CHAINED = 0x4 << 3  # UNW_FLAG_CHAININFO, in the first byte of x64 unwind information.
_ARM_FLAG, _ARM_FRAGMENT = 3, 2


class CoffCodeMap(CodeMap):
    stub_suffix = "@thunk"
    slot_suffix = "@iat"

    def usual_content(self, section: int) -> Content:
        """Windows runs only Thumb code on 32-bit ARM."""
        return Content.THUMB if self.file.arch.name == "arm" else Content.CODE


class ImageCodeMap(CoffCodeMap):
    def function_starts(self) -> list[int]:
        starts = self._entries["BeginAddress"][~self._are_fragments]
        return self._addresses(starts >> 1 << 1 if self.file.arch.name == "arm" else starts)

    def function_ends(self) -> list[int]:
        if self.file.arch.name != "x86_64":
            return []
        fragments = self._entries["BeginAddress"][self._are_fragments]
        return self._addresses(np.setdiff1d(self._entries["EndAddress"], fragments))

    @lazy
    def _entries(self) -> Array:
        return self.file.runtime_functions  # type: ignore[no-any-return]

    @lazy
    def _are_fragments(self) -> Array:
        """Which entries go on with a function that an earlier one began."""
        unwind = self._entries["UnwindData"].astype(np.int64)
        if self.file.arch.name != "x86_64":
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
