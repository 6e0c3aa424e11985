"""The relocations of each instruction, and where they will make it point."""

from bisect import bisect_left

import numpy as np

from bfdpy.codec.arrays import groups
from bfdpy.disasm.cpus.base import Cpu
from bfdpy.disasm.instruction import NO_REFERENCE, Instruction, Reference
from bfdpy.disasm.names import with_offset
from bfdpy.disasm.program import Program
from bfdpy.disasm.regions import Region
from bfdpy.model.binary import Binary
from bfdpy.model.kinds import SymbolKind
from bfdpy.model.relocations import Relocation
from bfdpy.model.symbols import Symbol
from bfdpy.reloc.howto import UNKNOWN

_DIRECT_TERMS = frozenset({"S", "L", "A", "P", "GOT", "IMAGE", "FUNCTION", "STORED"})
"""With any other term, the instruction reaches a slot or an offset rather than the symbol."""


class Relocated:
    def __init__(self, binary: Binary, program: Program, region: Region) -> None:
        self._relocations, self._program, self._region = binary.relocations, program, region
        self._howto = binary.arch.howto
        self.offsets, self._ids = _by_section(binary).get(region.section, ([], []))

    def within(self, address: int, size: int) -> tuple[Relocation, ...]:
        offset = address - self._region.start
        rows = slice(bisect_left(self.offsets, offset), bisect_left(self.offsets, offset + size))
        if rows.start == rows.stop:
            return ()
        return tuple(sorted(self._relocations.items(self._ids[rows]), key=self.is_marker))

    def is_marker(self, relocation: Relocation) -> bool:
        howto = self._howto(relocation.kind)
        return howto.expression is None and howto.kind != UNKNOWN.kind

    def field_end(self, relocation: Relocation) -> int:
        field = self._howto(relocation.kind).field
        return relocation.address + (field.size if field else 0)

    def reference(self, relocation: Relocation, cpu: Cpu | None, line: Instruction) -> Reference:
        """Data has no `cpu`."""
        symbol, expression = relocation.symbol, self._howto(relocation.kind).expression
        if symbol is None:
            return NO_REFERENCE
        if expression is None and cpu and line.mnemonic in cpu.calls and symbol.name:
            return self._to(symbol, 0)  # Whatever the type, a call goes to its symbol.
        terms = expression.terms if expression else frozenset()
        if "ANCHOR" in terms:
            return self._anchored(symbol.address, cpu, line)
        if terms <= _DIRECT_TERMS and not terms.isdisjoint(("S", "L")):
            if "P" not in terms:
                return self._to(symbol, relocation.addend)
            if cpu and cpu.counts_from_pc(relocation):
                ahead = cpu.pc(line.address, line.size) - relocation.address
                return self._to(symbol, relocation.addend + ahead)
        return Reference(None, symbol.name or None)

    def _to(self, symbol: Symbol, offset: int) -> Reference:
        table, name = self._relocations.symbols.table, with_offset(symbol.name, offset)
        if symbol.section is None:
            return Reference(symbol.address + offset if symbol.is_absolute else None, name)
        home = self._program.regions.of_section(symbol.section._id)
        found = self._program.reference(table.start_of(symbol._id) + offset, home)
        is_label = symbol.kind == SymbolKind.SECTION or symbol.name.startswith(table.label_prefixes)
        return found if is_label else found._replace(target_name=name)

    def _anchored(self, address: int, cpu: Cpu | None, line: Instruction) -> Reference:
        """The low half of a pair goes where the high half does."""
        for high in self.within(address, 1):
            expression = self._howto(high.kind).expression
            if expression and "ANCHOR" not in expression.terms:
                return self.reference(high, cpu, line._replace(address=address))
        return NO_REFERENCE


def _by_section(binary: Binary) -> dict[int, tuple[list[int], list[int]]]:
    """The offsets and ids of the relocations of each section, by offset."""
    table = binary.native.relocation_table
    if Relocated not in table.memo:
        ids, offsets = table.id_array(), table.array("offset")
        ids = ids[np.argsort(offsets[ids], kind="stable")]
        table.memo[Relocated] = {
            section: (offsets[ids[rows]].tolist(), ids[rows].tolist())
            for section, rows in groups(table.array("section")[ids])
        }
    return table.memo[Relocated]  # type: ignore[no-any-return]
