"""PowerPC. LIS or ADDIS sets the high half of an address, and in 64-bit code r2 holds the TOC."""

import re

import capstone  # type: ignore[import-untyped]

from bfdpy.disasm.cpus.base import Cpu, first_operand, last_number, signed, words

_THROUGH_REGISTER = re.compile(r"(lr|ctr)l?[+-]?$")
_NOT_BRANCHES = ("bcd", "bperm", "br")
_READ_ONLY = ("st", "cmp", "mt")
_SAVED = frozenset(f"r{number}" for number in range(14, 32))
_TOC = "r2"


class PowerPc(Cpu):
    family = capstone.CS_ARCH_PPC
    calls = words("b bl")
    stub_step = re.compile(r"std r2,|(addis|lis|ld|lwz|mtctr) r(2|11|12)\b")
    stub_jump = re.compile("bctr ")

    def mode(self) -> int:
        is_wide = self.context.arch.name == "ppc64"
        return int(capstone.CS_MODE_64 if is_wide else capstone.CS_MODE_32) | self.byte_order()

    def follow(self, address: int, size: int, mnemonic: str, operands: str) -> int | None:
        if mnemonic.startswith("b") and not mnemonic.startswith(_NOT_BRANCHES):
            if mnemonic in ("bl", "bctrl", "blrl"):
                self.keep_only(_SAVED)
            elif mnemonic in ("b", "bctr", "blr"):
                self.known.clear()
            return None if _THROUGH_REGISTER.search(mnemonic) else last_number(operands)
        if self.context.arch.name == "ppc64":
            self.assign(_TOC, self.context.global_pointer)
        register = first_operand(operands)
        if mnemonic in ("lis", "addis"):
            self.assign(register, self._high(mnemonic, operands))
            return None
        target = self.sum_of(operands) if mnemonic == "addi" else self.displaced(operands)
        if not mnemonic.startswith(_READ_ONLY):
            self.known.pop(register, None)
        if register == _TOC:  # A function's first instructions work it out anew.
            return None
        return target if _TOC in self.known else self.if_address(target)

    def _high(self, mnemonic: str, operands: str) -> int | None:
        high = signed(last_number(operands) or 0, 16) << 16
        if mnemonic == "lis":
            return None if _TOC in self.known else high
        base = self.known.get(operands.split(", ")[1])
        return None if base is None else base + high
