"""Apple's compact unwind entries as DWARF ones: <mach-o/compact_unwind_encoding.h>.

An entry describes its function's body, after the prologue, and so does the FDE made from it.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from construct import Int8ul, Int32ul, Int64ul, Struct

from bfdpy.codec.arrays import align_up
from bfdpy.codec.leb128 import sleb, uleb
from bfdpy.codec.schema import layout, pack
from bfdpy.codec.source import Source
from bfdpy.model.kinds import SectionKind

if TYPE_CHECKING:
    from bfdpy.convert.draft import Draft

ENTRY = Struct(
    "start" / Int64ul,
    "length" / Int32ul,
    "encoding" / Int32ul,
    "personality" / Int64ul,
    "lsda" / Int64ul,
)
CIE = Struct("length" / Int32ul, "id" / Int32ul, "version" / Int8ul)
FDE = Struct(
    "length" / Int32ul,
    "cie_pointer" / Int32ul,
    "pc_begin" / Int32ul,
    "pc_range" / Int32ul,
    "augmentation_length" / Int8ul,
)
_WORD, _LENGTH_SIZE = 8, 4
_DEF_CFA, _OFFSET_EXTENDED, _PCREL_SDATA4 = b"\x0c", b"\x05", b"\x1b"


class Frame(NamedTuple):
    """Registers go by their DWARF numbers."""

    base: int
    size: int
    """From the base register to the caller's stack pointer."""
    saved: list[int | None]
    """What each word holds, from the caller's stack pointer down."""


def _bits(encoding: int, low: int, count: int) -> int:
    return encoding >> low & (1 << count) - 1


_RBP, _RSP, _RIP = 6, 7, 16
_X86_SAVED = (3, 12, 13, 14, 15, _RBP)
_RBP_FRAME, _STACK_IMMEDIATE, _STACK_INDIRECT = 1, 2, 3


def _x86_64(encoding: int, code: bytes) -> Frame | None:
    mode, size = _bits(encoding, 24, 4), _bits(encoding, 16, 8)
    if mode == _RBP_FRAME:
        numbered = dict(enumerate(_X86_SAVED, 1))
        upwards = [numbered.get(_bits(encoding, 3 * slot, 3)) for slot in range(min(size, 5))]
        padding = [None] * (size - len(upwards))
        return Frame(_RBP, 2 * _WORD, [_RIP, _RBP, *padding, *reversed(upwards)])
    if mode == _STACK_INDIRECT:  # The size is the operand of a SUB, that far into the function.
        size = int.from_bytes(code[size : size + 4], "little") // _WORD + _bits(encoding, 13, 3)
    elif mode != _STACK_IMMEDIATE:
        return None
    return Frame(_RSP, size * _WORD, [_RIP, *reversed(_pushed(encoding))])


def _pushed(encoding: int) -> list[int]:
    """The permutation is a number whose digits each choose among the registers that are left."""
    left, permutation, digits = list(_X86_SAVED), _bits(encoding, 0, 10), []
    for index in reversed(range(min(_bits(encoding, 10, 3), len(left)))):
        permutation, digit = divmod(permutation, len(left) - index)
        digits.append(digit)
    return [left.pop(digit) for digit in reversed(digits)]


_FP, _LR, _SP = 29, 30, 31
_FIRST_OF_PAIRS = {0: 19, 1: 21, 2: 23, 3: 25, 4: 27, 8: 72, 9: 74, 10: 76, 11: 78}
_FRAMELESS, _FRAME = 2, 4


def _aarch64(encoding: int, code: bytes) -> Frame | None:
    firsts = [first for bit, first in _FIRST_OF_PAIRS.items() if _bits(encoding, bit, 1)]
    saved = [register for first in firsts for register in (first, first + 1)]
    if _bits(encoding, 24, 4) == _FRAME:
        return Frame(_FP, 2 * _WORD, [_LR, _FP, *saved])
    if _bits(encoding, 24, 4) == _FRAMELESS:
        return Frame(_SP, 2 * _WORD * _bits(encoding, 12, 12), [*saved])
    return None


_CPUS: dict[str, tuple[Callable[[int, bytes], Frame | None], int]] = {
    "x86_64": (_x86_64, _RIP),
    "aarch64": (_aarch64, _LR),
}
_PROLOGUE_REACH = 0x100 + 4


def expand(draft: "Draft", id: int, name: str) -> None:
    """Describe the functions that the section `name` does not describe yet."""
    if draft.arch.name not in _CPUS:
        return
    decode, return_register = _CPUS[draft.arch.name]
    step, contents = layout(ENTRY).size, Source(draft.contents(draft.sections[id]))
    entries = contents.rows(ENTRY, 0, contents.size // step, "compact unwind").tolist()
    tables = [index for index, piece in draft.kept() if piece.name == name]
    described = set(_targets(draft, tables).values())
    head = b"zR\0" + uleb(1) + sleb(-_WORD) + bytes([return_register]) + uleb(1) + _PCREL_SDATA4
    out, rows = bytearray(_entry(CIE, head, version=1)), []
    for offset, (section, start) in sorted(_targets(draft, [id]).items()):
        if offset % step or offset // step >= len(entries) or (section, start) in described:
            continue
        _, length, encoding, *_ = entries[offset // step]
        code = draft.sections[section].start + start
        if frame := decode(encoding, bytes(draft.data[code : code + _PROLOGUE_REACH])):
            rows.append((len(out) + layout(FDE).offset_of("pc_begin"), section, start))
            out += _entry(FDE, _rules(frame), cie_pointer=len(out) + _LENGTH_SIZE, pc_range=length)
    if rows:
        offsets, sections, starts = np.array(rows).T
        table = draft.add_section(name, SectionKind.UNWIND, out, _WORD)
        draft.add_relocations(table, offsets, "pcrel32", draft.section_symbols()[sections], starts)


def _targets(draft: "Draft", tables: list[int]) -> dict[int, tuple[int, int]]:
    """The section and offset of the code that each field points to."""
    rows = draft.relocations.select(np.isin(draft.relocations.section, tables))
    sections = draft.symbols.section[rows.symbol].tolist()
    starts = (draft.symbols.offset[rows.symbol] + rows.addend).tolist()
    return dict(zip(rows.offset.tolist(), zip(sections, starts, strict=True), strict=True))


def _rules(frame: Frame) -> bytes:
    saves = (
        _OFFSET_EXTENDED + uleb(register) + uleb(depth)
        for depth, register in enumerate(frame.saved, 1)
        if register is not None
    )
    return _DEF_CFA + uleb(frame.base) + uleb(frame.size) + b"".join(saves)


def _entry(schema: Struct, tail: bytes, **fields: int) -> bytes:
    size = align_up(layout(schema).size + len(tail), _WORD)
    return (pack(schema, length=size - _LENGTH_SIZE, **fields) + tail).ljust(size, b"\0")
