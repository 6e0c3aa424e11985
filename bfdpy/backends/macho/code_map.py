"""LC_FUNCTION_STARTS, LC_DATA_IN_CODE and the indirect symbol table."""

from bisect import bisect_right

from bfdpy.backends.macho import constants as c
from bfdpy.codec.leb128 import Cursor
from bfdpy.model.code_map import CodeMap, Content, Mark

_N_ARM_THUMB_DEF = 0x8


class MachOCodeMap(CodeMap):
    tells_code_from_data = True

    def marks(self) -> list[Mark]:
        functions = dict(self._arm_functions() if self.file.arch.name == "arm" else ())
        starts, base = sorted(functions), self.file.base_address
        runs = [(base + offset, length) for offset, length, _ in self.file.data_in_code]
        marks = []
        for start, length in runs:
            before = bisect_right(starts, start)
            is_thumb = before and functions[starts[before - 1]]
            marks.append((start + length, Content.THUMB if is_thumb else Content.CODE))
        marks += [(at, Content.THUMB if functions[at] else Content.CODE) for at in starts]
        marks += [(start, Content.DATA) for start, _ in runs]
        return [(id, at, content) for at, content in marks for id in self.sections.holding(at)]

    def _arm_functions(self) -> list[tuple[int, bool]]:
        """Where each starts, and whether it is Thumb code."""
        symbols = self.file.symbol_table
        found = [(start & ~1, bool(start & 1)) for start in self._tagged_starts()]
        return found + [
            (symbols.address[id], bool(symbols.values("n_desc")[id] & _N_ARM_THUMB_DEF))
            for id in symbols.ids
            if symbols.section[id] >= 0 and symbols.kind[id] != "debug"
        ]

    def function_starts(self) -> list[int]:
        starts = self._tagged_starts()
        return [start & ~1 for start in starts] if self.file.arch.name == "arm" else starts

    def _tagged_starts(self) -> list[int]:
        """Each is stored as the distance from the one before, and the first from the header."""
        offset, size = self.file.table_span("function_starts")
        cursor = Cursor(self.file.source, offset, size, "dataoff")
        address, starts = self.file.base_address, []
        while cursor and (distance := cursor.uleb()):
            address += distance
            starts.append(address)
        return starts

    def slots(self) -> dict[int, str]:
        return self._indirect(are_stubs=False)

    def stubs(self) -> dict[int, str]:
        return self._indirect(are_stubs=True)

    def _indirect(self, are_stubs: bool) -> dict[int, str]:
        sections = self.file.section_table
        tables = [
            range(sections.address[id], sections.address[id] + sections.size[id])
            for id in sections.ids
            if sections.section_type[id] == c.S_SYMBOL_STUBS
        ]
        return {
            address: name
            for address, name in self.file.indirect_symbols.items()
            if name and any(address in table for table in tables) == are_stubs
        }
