"""What every CPU provides: decoding, the length of an unknown instruction, and targets.

Targets come from capstone's text, which is several times quicker to get than its operand
records. Where an address takes several instructions, `known` holds the registers that have been
set so far. It forgets whatever a call or a jump may have changed.
"""

import re
import threading
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NamedTuple

import capstone  # type: ignore[import-untyped]

from bfdpy.arch import Arch
from bfdpy.model.relocations import Relocation

Row = tuple[int, int, str, str]
"""Address, size, mnemonic and operands."""

NUMBER = r"-?(?:0x[0-9a-f]+|[0-9]+)"
_LAST_NUMBER = re.compile(rf"(?:^|, )#?({NUMBER})$")
_DISPLACED = re.compile(rf"({NUMBER})?\(([$%]?\w+)\)$")
_engines = threading.local()  # A capstone handle serves one thread.


class Context(NamedTuple):
    arch: Arch
    global_pointer: int | None
    number_at: Callable[[int, int], int | None]
    """The number of some size at an address, unless a linker or a loader may change it."""
    is_address: Callable[[int], bool]
    """Whether a constant is likely to be an address in this file."""


class Cpu:
    family: ClassVar[int]
    calls: ClassVar[frozenset[str]]
    """The branches that may lead to a stub."""
    stub_step: ClassVar[re.Pattern[str]]
    """The instructions that a stub may have before its jump."""
    stub_jump: ClassVar[re.Pattern[str]]
    is_in_block = False
    """Whether the next instruction can be decoded only along with the one before."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.address_mask = (1 << context.arch.bits) - 1
        self.span = range(0)
        """The code that is being decoded."""
        self.known: dict[str, int] = {}
        self.literals: dict[int, int] = {}
        """The size of each constant ahead that the code has loaded from among the instructions."""

    def mode(self) -> int:
        return self.byte_order()

    def byte_order(self) -> int:
        return int(capstone.CS_MODE_BIG_ENDIAN) if self.context.arch.byteorder == "big" else 0

    def decode(self, code: bytes, address: int) -> Iterator[Row]:
        """Stops at the first instruction that capstone does not know."""
        engines: dict[Any, Any] = vars(_engines).setdefault("by_mode", {})
        key = self.family, self.mode()
        if key not in engines:
            engines[key] = capstone.Cs(*key)
        return engines[key].disasm_lite(code, address)  # type: ignore[no-any-return]

    def length(self, code: bytes) -> int:
        """Of the instruction that `code` starts with."""
        return 4

    def follow(self, address: int, size: int, mnemonic: str, operands: str) -> int | None:
        """Take note of an instruction, and give the address that it refers to."""
        raise NotImplementedError

    def pc(self, address: int, size: int) -> int:
        """Where the instruction counts a distance from."""
        return address

    def counts_from_pc(self, relocation: Relocation) -> bool:
        """False if the field holds a distance that another instruction adds its address to."""
        return True

    def enter_stubs(self) -> None:
        """Take note of what callers have set up for a stub."""

    def run_stub(self, code: bytes, address: int) -> tuple[list[int], int]:
        """If `code` is a stub, the addresses that it refers to and its end."""
        self.enter_stubs()
        targets = []
        for at, size, mnemonic, operands in self.decode(code, address):
            text = f"{mnemonic} {operands}"
            is_jump = self.stub_jump.match(text)
            if not (is_jump or self.stub_step.match(text)):
                break
            if (target := self.follow(at, size, mnemonic, operands)) is not None:
                targets.append(target & self.address_mask)
            if is_jump:
                return targets, at + size
        return [], address

    def keep_only(self, registers: frozenset[str]) -> None:
        for register in self.known.keys() - registers:
            del self.known[register]

    def displaced(self, operands: str) -> int | None:
        """The address that a last operand such as "8(r3)" stands for."""
        found = _DISPLACED.search(operands)
        if not found or found[2] not in self.known:
            return None
        return self.known[found[2]] + int(found[1] or "0", 0)

    def sum_of(self, operands: str) -> int | None:
        """The result of an addition such as "r3, r4, 8"."""
        parts, number = operands.split(", "), last_number(operands)
        if len(parts) != 3 or parts[1] not in self.known or number is None:
            return None
        return self.known[parts[1]] + number

    def assign(self, register: str, value: int | None) -> None:
        if value is None:
            self.known.pop(register, None)
        else:
            self.known[register] = value

    def if_address(self, value: int | None) -> int | None:
        """For what may just as well be a large constant."""
        is_address = value is not None and self.context.is_address(value & self.address_mask)
        return value if is_address else None

    def is_near_address(self, high: int, low_bits: int) -> bool:
        """Whether adding a signed low part may make an address of it."""
        reach = 1 << low_bits - 1
        return any(self.if_address(high + low) for low in (-reach, 0, reach - 1))


def last_number(operands: str) -> int | None:
    found = _LAST_NUMBER.search(operands)
    return int(found[1], 0) if found else None


def first_operand(operands: str) -> str:
    return operands.partition(",")[0]


def signed(value: int, bits: int) -> int:
    sign = 1 << bits - 1
    return (value & 2 * sign - 1 ^ sign) - sign


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())
