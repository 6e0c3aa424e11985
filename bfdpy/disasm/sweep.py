"""Decoding a range from front to back, starting afresh at each symbol."""

from collections.abc import Iterator

from bfdpy.disasm.cpus.base import Cpu, Row
from bfdpy.disasm.instruction import NO_REFERENCE, Instruction
from bfdpy.disasm.program import Program
from bfdpy.disasm.regions import Region
from bfdpy.disasm.relocated import Relocated
from bfdpy.model.binary import Binary
from bfdpy.model.code_map import Content

_CHUNK = 2048
_MARGIN = 32
"""The end of a chunk is decoded again with the next. It holds any instruction, or IT block."""
_WORD = 4
_DIRECTIVES = {1: ".byte", 2: ".short", 4: ".long", 8: ".quad"}


class Sweep:
    def __init__(self, binary: Binary, program: Program, region: Region) -> None:
        self._program, self._region = program, region
        self._relocated = Relocated(binary, program, region)
        self._holds_stubs = program.code_map.holds_stubs(region.section)
        self._stub_end = 0
        self._pending = 0, NO_REFERENCE
        """Where the field of the last relocation ends, and what it refers to."""

    def instructions(self, start: int, stop: int) -> Iterator[Instruction]:
        program, region = self._program, self._region
        stop = min(stop, region.stored_stop)
        while start < stop:
            content, end = program.run_at(region, start)
            end = min(end, stop)
            if content is Content.DATA:
                run = self._data(start, end)
            else:
                run = self._code(program.cpu(content), start, end)
            first = next(run)
            yield first._replace(labels=first.labels or program.names.at(region, start))
            yield from run
            start = end

    def _chunk(self, address: int, stop: int) -> bytes:
        data = self._program.regions.read(self._region, address, min(stop - address, _CHUNK))
        assert data
        return data

    def _data(self, address: int, stop: int) -> Iterator[Instruction]:
        """In aligned words, or as wide as a relocation's field."""
        relocated, order = self._relocated, self._program.arch.byteorder
        while address < stop:
            size = next(n for n in (_WORD, 2, 1) if not address % n and address + n <= stop)
            for relocation in relocated.within(address, 1)[:1]:
                width = min(relocated.field_end(relocation), stop) - address
                size = width if width in _DIRECTIVES else size
            data = self._chunk(address, address + size)
            value = f"{int.from_bytes(data, order):#0{2 + 2 * size}x}"
            line = Instruction(address, data, _DIRECTIVES[size], value)
            yield self._with_relocations(line, None)
            address += size

    def _code(self, cpu: Cpu, address: int, stop: int) -> Iterator[Instruction]:
        cpu.span = range(address, stop)
        if self._holds_stubs:
            cpu.enter_stubs()
        is_plain = not (self._relocated.offsets or self._holds_stubs)
        listed_stubs, literals = self._program.listed_stubs, cpu.literals
        reference, region, follow = self._program.reference, self._region, cpu.follow
        while address < stop:
            if address in literals:
                end = min(address + literals.pop(address), stop)
                yield from self._data(address, end)
                address = end
                continue
            origin, code = address, self._chunk(address, stop)
            last = stop if origin + len(code) == stop else origin + len(code) - _MARGIN
            for at, size, mnemonic, operands in _rows(cpu, code, origin, last):
                if address in literals:
                    break
                data, address = code[at - origin : at - origin + size], address + size
                target = follow(at, size, mnemonic, operands)
                if target is None:
                    line = Instruction(at, data, mnemonic, operands)
                else:
                    found = reference(target & cpu.address_mask, region, mnemonic in cpu.calls)
                    line = Instruction(at, data, mnemonic, operands, (), (), *found)
                if not is_plain or at in listed_stubs:
                    line = self._with_stub_label(self._with_relocations(line, cpu))
                yield line

    def _with_relocations(self, line: Instruction, cpu: Cpu | None) -> Instruction:
        relocated = self._relocated
        relocations = relocated.within(line.address, line.size) if relocated.offsets else ()
        if relocations:
            line = line._replace(relocations=relocations)
        if not self._program.regions.is_object:  # An image's relocations are applied already.
            return line
        if relocations and not relocated.is_marker(first := relocations[0]):
            found = relocated.reference(first, cpu, line)
            self._pending = max(relocated.field_end(first), line.address + 1), found
        end, found = self._pending
        if line.address >= end:
            return line
        if cpu:
            cpu.known.clear()  # What it took from the placeholder means nothing.
            cpu.literals.clear()
        return line._replace(**found._asdict())

    def _with_stub_label(self, line: Instruction) -> Instruction:
        program = self._program
        name = program.listed_stubs.get(line.address)
        if self._holds_stubs and line.address >= self._stub_end:
            name, self._stub_end = program.stub_at(self._region, line.address)
        return line._replace(labels=(name + program.code_map.stub_suffix,)) if name else line


def _rows(cpu: Cpu, code: bytes, origin: int, last: int) -> Iterator[Row]:
    """Those that start before `last`. What capstone does not know is data, of the right length."""
    into = 0
    while origin + into < last:
        for row in cpu.decode(code[into:], origin + into):
            if origin + into >= last and not cpu.is_in_block:
                return
            yield (origin + into, *row[1:])
            into += row[1]
        if origin + into < last:
            unknown = code[into : into + cpu.length(code[into : into + _MARGIN])]
            yield origin + into, len(unknown), ".byte", ", ".join(f"{x:#04x}" for x in unknown)
            into += len(unknown)
