"""ARM and Thumb. Addresses come from literal pools, or from a MOVW and a MOVT."""

import re

import capstone  # type: ignore[import-untyped]

from bfdpy.codec.arrays import ByteOrder
from bfdpy.disasm.cpus.base import NUMBER, Cpu, first_operand, last_number, words
from bfdpy.model.relocations import Relocation

_CONDITIONS = words("eq ne cs hs cc lo mi pl vs vc hi ls ge lt gt le") | {""}
_WIDTHS = ("", ".w")
_JUMPS = {f"b{condition}{width}" for condition in _CONDITIONS for width in _WIDTHS}
_CALLS = {call + condition for call in ("bl", "blx") for condition in _CONDITIONS}
_BRANCHES = _JUMPS | _CALLS | {"cbz", "cbnz"}
_READ_ONLY = ("str", "cmp", "cmn", "tst", "teq", "cb", "push")
_MEMORY = re.compile(rf"\[(\w+)(?:, (?:#({NUMBER})|(\w+)))?\]")
_SAVED = words("r4 r5 r6 r7 r8 sb sl fp")
_WIDE_THUMB = 0xE800  # A halfword from here up is the first of two.
_WORD = 4
_ALWAYS = 0xE
SAMPLE = 256


def looks_like_arm(code: bytes, address: int, byteorder: ByteOrder) -> bool:
    """Most ARM instructions start with the condition "always", and few words of Thumb code do."""
    conditions = [byte >> 4 for byte in code[0 if byteorder == "big" else _WORD - 1 :: _WORD]]
    return not address % _WORD and 5 * conditions.count(_ALWAYS) > 2 * len(conditions)


class Arm(Cpu):
    family = capstone.CS_ARCH_ARM
    calls = words("b b.w bl blx")
    stub_step = re.compile(r"(add|ldr|movw|movt) ip,|add\.w ip,")
    stub_jump = re.compile(r"ldr(\.w)? pc, \[ip")
    _ahead = 8

    def pc(self, address: int, size: int) -> int:
        return address + self._ahead

    def counts_from_pc(self, relocation: Relocation) -> bool:
        return "mov" not in relocation.kind

    def follow(self, address: int, size: int, mnemonic: str, operands: str) -> int | None:
        if mnemonic in _BRANCHES:
            if mnemonic in _CALLS:
                self.keep_only(_SAVED)
            elif mnemonic in ("b", "b.w"):
                self.known.clear()
            return last_number(operands)
        self.known["pc"] = self.pc(address, size)
        target, value = self._evaluate(mnemonic.removesuffix(".w"), operands)
        if mnemonic.startswith(("pop", "ldm", "ldrd", "bx")):
            self.known.clear()
        elif not mnemonic.startswith(_READ_ONLY):
            self.assign(first_operand(operands), value)
        return target

    def _evaluate(self, mnemonic: str, operands: str) -> tuple[int | None, int | None]:
        """The target, and the new value of the first operand."""
        if found := _MEMORY.search(operands):
            return self._access(mnemonic, operands, *found.groups())
        number = last_number(operands) if mnemonic in ("movw", "movt", "adr") else None
        if number is None:
            return self._add(operands.split(", ")) if mnemonic == "add" else (None, None)
        if mnemonic == "adr":
            return (self.known["pc"] & -_WORD) + number, None
        if mnemonic == "movw":
            return None, number
        low = self.known.get(first_operand(operands))
        value = None if low is None else number << 16 | low & 0xFFFF
        return self.if_address(value), value

    def _add(self, parts: list[str]) -> tuple[int | None, int | None]:
        """Only sums with the PC matter, and those with which a stub goes on from there."""
        first, second, *rotation = parts[1:] if len(parts) > 2 else parts
        if first not in self.known or not ("pc" in (first, second) or first == parts[0] == "ip"):
            return None, None
        if second.startswith("#"):
            number, turn = int(second[1:], 0), int(rotation[0][1:], 0) if rotation else 0
            value = self.known[first] + (number >> turn | number << 32 - turn) & self.address_mask
            return None if parts[0] in ("ip", "lr") else value, value
        if rotation or second not in self.known:
            return None, None
        value = self.known[first] + self.known[second] & self.address_mask
        return value, value if parts[0] == "ip" else None

    def _access(
        self, mnemonic: str, operands: str, base: str, offset: str | None, index: str | None
    ) -> tuple[int | None, int | None]:
        if base not in self.known or (index and index not in self.known):
            return None, None
        if index:
            return self.known[base] + self.known[index] if base == "pc" else None, None
        if base != "pc":
            target = self.known[base] + int(offset or "0", 0)
            is_address = operands.startswith("pc") or self.context.is_address(target)
            return target if is_address else None, None
        target = (self.known["pc"] & -_WORD) + int(offset or "0", 0)
        is_double = mnemonic.startswith("ldrd") or operands.startswith("d")
        if target >= self.known["pc"] - _WORD and not target % _WORD and "ldr" in mnemonic:
            self.literals[target] = 2 * _WORD if is_double else _WORD
        return target, self.context.number_at(target, _WORD) if mnemonic == "ldr" else None


class Thumb(Arm):
    _ahead = 4
    _conditional = 0
    """How many more instructions an IT instruction governs."""

    def mode(self) -> int:
        return int(capstone.CS_MODE_THUMB) | self.byte_order()

    def length(self, code: bytes) -> int:
        return 4 if int.from_bytes(code[:2], self.context.arch.byteorder) >= _WIDE_THUMB else 2

    def follow(self, address: int, size: int, mnemonic: str, operands: str) -> int | None:
        is_it = mnemonic.startswith("it")
        self._conditional = len(mnemonic) - 1 if is_it else max(self._conditional - 1, 0)
        self.is_in_block = self._conditional > 0
        return super().follow(address, size, mnemonic, operands)
