"""What `disassemble` gives."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import overload

from bfdpy.disasm.cpus import cpu_for
from bfdpy.disasm.instruction import Instruction
from bfdpy.disasm.program import Program
from bfdpy.disasm.regions import Region
from bfdpy.disasm.sweep import Sweep
from bfdpy.errors import InvalidValueError
from bfdpy.model import checks
from bfdpy.model.binary import Binary
from bfdpy.model.code_map import Content
from bfdpy.model.kinds import ELSEWHERE
from bfdpy.model.linkage import Export
from bfdpy.model.sections import Section
from bfdpy.model.symbols import Symbol

Subject = Symbol | Export | Section | Binary
Span = tuple[Region, int, int]


class Listing(Sequence[Instruction]):
    """A loop over it decodes as it goes. `len` and indexing decode everything, and keep it."""

    def __init__(self, what: Subject, start: int | None, stop: int | None) -> None:
        if not isinstance(what, Subject):
            raise InvalidValueError(f"give a symbol, export, section or binary, not {what!r}")
        if not isinstance(what, Binary):
            what._check_listed()
        self._binary = what if isinstance(what, Binary) else what._owner.binary
        self._program = Program.of(self._binary.native)
        self._spans = _narrowed(_spans(what, self._program), start, stop)
        self._kept: list[Instruction] | None = None
        if self._spans:
            cpu_for(self._binary.arch, Content.CODE)  # Refuse now rather than in the loop.

    def by_section(self) -> Iterator[tuple[str, Iterator[Instruction]]]:
        """The name and the instructions of each section, or segment if there are none."""
        for region, start, stop in self._spans:
            yield region.name, Sweep(self._binary, self._program, region).instructions(start, stop)

    def __iter__(self) -> Iterator[Instruction]:
        if self._kept is not None:
            yield from self._kept
            return
        for _, instructions in self.by_section():
            yield from instructions

    def _all(self) -> list[Instruction]:
        if self._kept is None:
            self._kept = list(iter(self))
        return self._kept

    def __len__(self) -> int:
        return len(self._all())

    def __bool__(self) -> bool:
        return bool(self._spans)

    @overload
    def __getitem__(self, key: int) -> Instruction: ...
    @overload
    def __getitem__(self, key: slice) -> list[Instruction]: ...
    def __getitem__(self, key: int | slice) -> Instruction | list[Instruction]:
        return self._all()[key]

    def __repr__(self) -> str:
        size = sum(stop - start for _, start, stop in self._spans)
        return f"<Listing of {size} bytes of {self._binary.name!r}>"


def _spans(what: Subject, program: Program) -> list[Span]:
    if isinstance(what, Binary):
        regions = [region for region in program.regions.loaded if region.is_code]
    elif isinstance(what, Section):
        regions = [program.regions.of_section(what._id)]
    elif isinstance(what, Symbol):
        return [_of_symbol(what, program)]
    else:
        return [_of_export(what, program)]
    return [(region, region.start, region.stop) for region in regions]


def _of_symbol(symbol: Symbol, program: Program) -> Span:
    start, section = symbol._owner.table.start_of(symbol._id), symbol._cell("section")
    if section >= 0:
        region: Region | None = program.regions.of_section(section)
    else:
        region = program.regions.at(start) if section == ELSEWHERE else None
    if region is None:
        raise InvalidValueError(f"{symbol.name!r} is not defined in a section of this file")
    return region, start, start + symbol.size if symbol.size else _end(program, region, start)


def _of_export(export: Export, program: Program) -> Span:
    if export.address is None:
        raise InvalidValueError(f"{export.name!r} is forwarded to {export.forward}")
    for symbol in export._owner.binary.dynamic_symbols.all(export.name or ""):
        if symbol.size and symbol.address == export.address:
            return _of_symbol(symbol, program)
    region = program.regions.at(export.address)
    if region is None:
        raise InvalidValueError(f"no section holds {export.name!r}, at {export.address:#x}")
    start = export.address & ~int(region.is_code and program.arch.name == "arm")
    return region, start, _end(program, region, start)


def _end(program: Program, region: Region, start: int) -> int:
    """Of something without a size: where the next thing starts, or the file says that it ends."""
    index = bisect_right(program.function_ends, start)
    return min([program.names.following(region, start), *program.function_ends[index : index + 1]])


def _narrowed(spans: list[Span], start: int | None, stop: int | None) -> list[Span]:
    low = 0 if start is None else checks.unsigned(start)
    high = 1 << 64 if stop is None else checks.unsigned(stop)
    if high < low:
        raise InvalidValueError(f"the range stops at {high:#x}, before it starts at {low:#x}")
    clipped = [
        (region, max(first, low, region.start), min(last, high, region.stored_stop))
        for region, first, last in spans
    ]
    return [(region, first, last) for region, first, last in clipped if first < last]
