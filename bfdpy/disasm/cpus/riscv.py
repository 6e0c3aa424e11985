"""RISC-V. AUIPC or LUI sets the high bits of an address. Branches show a distance."""

import re

import capstone  # type: ignore[import-untyped]

from bfdpy.disasm.cpus.base import Cpu, first_operand, last_number, signed, words

_CONDITIONAL = words("beq bne blt bge bltu bgeu beqz bnez blez bgez bltz bgtz c.beqz c.bnez")
_JUMPS = words("j c.j jr c.jr ret")
_CALLS = words("jal c.jal jalr c.jalr")
_INDIRECT = words("jr c.jr jalr c.jalr")
_STORES = words("sb sh sw sd c.sw c.sd c.swsp c.sdsp")
_SAVED = frozenset(f"s{number}" for number in range(12))
_UNCOMPRESSED = 3


class RiscV(Cpu):
    family = capstone.CS_ARCH_RISCV
    calls = _JUMPS | _CALLS
    stub_step = re.compile(r"(auipc|l[wd]) t3,")
    stub_jump = re.compile(r"jalr t1, t3")

    def mode(self) -> int:
        is_wide = self.context.arch.name == "riscv64"
        base = capstone.CS_MODE_RISCV64 if is_wide else capstone.CS_MODE_RISCV32
        return int(base | capstone.CS_MODE_RISCVC)

    def length(self, code: bytes) -> int:
        return 4 if code[0] & _UNCOMPRESSED == _UNCOMPRESSED else 2

    def follow(self, address: int, size: int, mnemonic: str, operands: str) -> int | None:
        if mnemonic in ("auipc", "lui"):
            value = signed((last_number(operands) or 0) << 12, 32)
            if mnemonic == "auipc":
                self.known[first_operand(operands)] = address + value
            else:
                self.assign(
                    first_operand(operands), value if self.is_near_address(value, 12) else None
                )
            return None
        if mnemonic in _CONDITIONAL or mnemonic in self.calls:
            return self._branch(address, mnemonic, operands)
        if not self.known:
            return None
        if mnemonic == "mv":  # An ADDI of 0.
            mnemonic, operands = "addi", operands + ", 0"
        target = self.sum_of(operands) if mnemonic == "addi" else self.displaced(operands)
        if mnemonic not in _STORES:
            self.known.pop(first_operand(operands), None)
        return target

    def _branch(self, address: int, mnemonic: str, operands: str) -> int | None:
        number = last_number(operands)
        if mnemonic in _INDIRECT:
            target = self.known.get(operands) if number is None else self.sum_of(operands)
        else:
            target = None if number is None else address + signed(number, 32)
        if mnemonic not in _CONDITIONAL:
            self.keep_only(_SAVED if mnemonic in _CALLS else frozenset())
        return target
