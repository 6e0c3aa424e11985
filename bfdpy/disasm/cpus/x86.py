"""x86, in Intel's syntax. Lengths follow the Intel SDM, volume 2, chapter 2."""

import re

import capstone  # type: ignore[import-untyped]

from bfdpy.disasm.cpus.base import NUMBER, Cpu, first_operand, last_number, signed, words

_RIP_RELATIVE = re.compile(rf"\[rip(?: ([+-]) ({NUMBER}))?\]")
_ABSOLUTE = re.compile(r"(?<!:)\[(?:\w+(?:\*\d)? \+ )*(0x[0-9a-f]+)\]")
_BASED = re.compile(rf"\[(e\w\w)(?: ([+-]) ({NUMBER}))?\]")
_BRANCHES = ("j", "call", "loop", "xbegin", "bnd j", "bnd call")
_TAKE_ADDRESSES = words("mov movabs push")
_READ_ONLY = words("cmp test push")
_ENTRY, _LONGEST_FUNCTION = 4, 1 << 18
_SAVED = words("ebx esi edi ebp")

_PREFIXES = bytes.fromhex("26 2e 36 3e 64 65 66 67 f0 f2 f3")
_REX = range(0x40, 0x50)
_ESCAPE, _VEX2, _VEX3, _EVEX = 0x0F, 0xC5, 0xC4, 0x62
_ESCAPED_MAPS = {0x38: 2, 0x3A: 3}
_MAP1_WITH_IMMEDIATE = bytes.fromhex("70 71 72 73 c2 c4 c5 c6")
_MAP_WITH_IMMEDIATES = 3
_REGISTER, _HAS_SIB, _NO_BASE = 3, 4, 5
_LONGEST = 15


class X86(Cpu):
    family = capstone.CS_ARCH_X86
    calls = frozenset({"call", "jmp", "bnd call", "bnd jmp"})
    stub_step = re.compile("endbr")
    stub_jump = re.compile(r"(bnd |notrack )?jmp \w+ ptr")

    def mode(self) -> int:
        return int(capstone.CS_MODE_64)

    def pc(self, address: int, size: int) -> int:
        return address + size

    def follow(self, address: int, size: int, mnemonic: str, operands: str) -> int | None:
        if "[rip" in operands and (found := _RIP_RELATIVE.search(operands)):
            target = address + size + _displacement(found[1], found[2])
            if mnemonic == "lea" and address < target < self.span.stop:
                self._note_table(target, origin=target)
            return target
        if mnemonic.startswith(_BRANCHES) and operands[:1].isdigit() and ":" not in operands:
            return last_number(operands)
        if "0x" not in operands:
            return None
        if mnemonic in _TAKE_ADDRESSES and (number := self.if_address(last_number(operands))):
            return number
        found = _ABSOLUTE.search(operands)
        if found and mnemonic == "jmp" and "*4" in operands:
            self._note_table(int(found[1], 0), origin=0)
        return self.if_address(int(found[1], 0)) if found else None

    def _note_table(self, table: int, origin: int) -> None:
        """A jump table follows its function, and each entry leads back from `origin` into it."""
        end = table
        while end in self.span and table not in self.literals:
            entry = self.context.number_at(end, _ENTRY)
            case = -1 if entry is None else origin + signed(entry, 32)
            if not max(self.span.start, table - _LONGEST_FUNCTION) <= case < table:
                break
            end += _ENTRY
        if end > table:
            self.literals[table] = end - table

    def length(self, code: bytes) -> int:
        """What is newer than capstone has an escape or a vector prefix, and a ModRM byte."""
        code = code.ljust(2 * _LONGEST, b"\0")
        at = min(len(code) - len(code.lstrip(_PREFIXES)), _LONGEST)
        is_long_mode = self.mode() == capstone.CS_MODE_64
        at += is_long_mode and code[at] in _REX
        first, second = code[at : at + 2]
        is_vector = is_long_mode or second >> 6 == _REGISTER  # Otherwise LDS, LES or BOUND.
        if first == _ESCAPE and second in _ESCAPED_MAPS:
            opcode_map, at = _ESCAPED_MAPS[second], at + 2
        elif is_vector and first == _VEX2:
            opcode_map, at = 1, at + 2
        elif is_vector and first in (_VEX3, _EVEX):
            opcode_map, at = second & 7, at + (3 if first == _VEX3 else 4)
        elif first == _ESCAPE:
            opcode_map, at = 1, at + 1
        else:
            return 1
        has_immediate = opcode_map == _MAP_WITH_IMMEDIATES or (
            opcode_map == 1 and code[at] in _MAP1_WITH_IMMEDIATE
        )
        return at + 1 + _operand_length(code[at + 1], code[at + 2]) + has_immediate


class I386(X86):
    """Position-independent code finds its own address with a call, and adds the way to the GOT."""

    def mode(self) -> int:
        return int(capstone.CS_MODE_32)

    def enter_stubs(self) -> None:
        self.assign("ebx", self.context.global_pointer)

    def follow(self, address: int, size: int, mnemonic: str, operands: str) -> int | None:
        got = self.context.global_pointer
        if self.known and (found := _BASED.search(operands)) and found[1] in self.known:
            target: int | None = self.known[found[1]] + _displacement(found[2], found[3])
        else:
            target = super().follow(address, size, mnemonic, operands)
        if got and mnemonic == "add" and (distance := last_number(operands)):
            # The call returns here, or to a one-byte POP just before.
            is_got = (address + distance - got) & self.address_mask in (0, 1)
            self.assign(first_operand(operands), got if is_got else None)
        elif mnemonic == "call":
            self.keep_only(_SAVED)
        elif self.known and mnemonic not in _READ_ONLY:
            self.known.pop(first_operand(operands), None)
        return target


def _displacement(sign: str | None, number: str | None) -> int:
    return int(f"{sign}{number}", 0) if number else 0


def _operand_length(modrm: int, sib: int) -> int:
    """Of the ModRM byte, the SIB byte and the displacement."""
    mode, base = modrm >> 6, modrm & 7
    if mode == _REGISTER:
        return 1
    has_sib = base == _HAS_SIB
    is_absolute = mode == 0 and (sib & 7 if has_sib else base) == _NO_BASE
    return 1 + has_sib + (4 if is_absolute else (0, 1, 4)[mode])
