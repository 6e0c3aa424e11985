"""Instruction boundaries and branch targets, as llvm-objdump sees them."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from bfdpy.disasm.instruction import Instruction

OPTIONS = ("--disassemble", "--disassemble-zeroes", "--no-show-raw-insn")
_LINE = re.compile(r"^ *([0-9a-f]+):\s+(\S+)(.*)$", re.MULTILINE)
_TARGET = re.compile(r"(?:\s|,)0x([0-9a-f]+)(?: <.*>)?$")
_BRANCH = re.compile(r"call|c\.j|j|b(?!swap|t[crs]?[wlq]$|[fi][ci]|lend|zhi|extr)|[ct]bn?z|loop")
# LLVM gives these a line of their own.
_PREFIXES = {"lock", "rep", "repne", "data16", "addr32", "rex64", "cs", "ds", "es", "ss", "wait"}


class Line(NamedTuple):
    mnemonic: str
    target: int | None

    @property
    def is_data(self) -> bool:
        return self.mnemonic == "<unknown>" or self.mnemonic.startswith(".")


def parse(output: str) -> dict[int, Line]:
    """The lines of one section, by address."""
    lines = {}
    for address, mnemonic, rest in _LINE.findall(output):
        operands = re.split(r"\s(?:[#@;]|//|##) ", rest)[0].rstrip()
        found = _BRANCH.match(mnemonic) and _TARGET.search(operands)
        is_dump = re.fullmatch("[0-9a-f]{2}", mnemonic)  # Data keeps its bytes in front.
        lines[int(address, 16)] = Line(
            ".byte" if is_dump else mnemonic, int(found[1], 16) if found else None
        )
    return lines


def differences(ours: Iterable[Instruction], theirs: dict[int, Line]) -> Iterator[str]:
    """A relocated branch is left out: LLVM shows where its placeholder goes."""
    for line in ours:
        other = theirs.get(line.address)
        if line.is_data:
            continue
        if other is None:
            yield f"{line}: no instruction starts here"
        elif other.mnemonic in _PREFIXES:
            continue
        elif any(line.address + into in theirs for into in range(1, line.size)):
            yield f"{line}: {other.mnemonic} is shorter"
        elif other.target not in (None, line.target) and not line.relocations:
            yield f"{line}: {other.mnemonic} goes to {other.target:#x}"


def undecoded(ours: Iterable[Instruction], theirs: dict[int, Line]) -> list[Instruction]:
    """What is data here, and an instruction to LLVM."""
    return [x for x in ours if x.is_data and x.address in theirs and not theirs[x.address].is_data]
