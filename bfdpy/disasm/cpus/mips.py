"""MIPS. LUI sets the high half of an address, or a load from the GOT does.

The instruction after a branch runs before the branch takes effect.
"""

import re

import capstone  # type: ignore[import-untyped]

from bfdpy.disasm.cpus.base import Cpu, first_operand, last_number, signed, words

_NOT_BRANCHES = ("break", "bitswap", "bitrev", "balign", "baddu", "bins", "bclr", "bset", "bneg")
_CALLS, _JUMPS = words("jal jalr bal"), words("j jr b")
_STORES = words("sb sh sw sd swl swr sdl sdr")
_SAVED = frozenset(f"$s{number}" for number in range(8))


class Mips(Cpu):
    family = capstone.CS_ARCH_MIPS
    calls = words("j jal b bal")
    stub_step = re.compile(r"(lui|l[wd]|d?addiu) \$t[789],")
    stub_jump = re.compile(r"jr \$t9")
    _surviving: frozenset[str] | None = None
    """The registers that outlast the branch whose delay slot comes next."""

    def mode(self) -> int:
        # The 64-bit instruction set holds the 32-bit one, and some 32-bit files use it.
        return int(capstone.CS_MODE_MIPS64) | self.byte_order()

    def follow(self, address: int, size: int, mnemonic: str, operands: str) -> int | None:
        if mnemonic.startswith(("b", "j")) and not mnemonic.startswith(_NOT_BRANCHES):
            if mnemonic in _CALLS or mnemonic in _JUMPS:
                self._surviving = _SAVED if mnemonic in _CALLS else frozenset()
            return last_number(operands)
        self.assign("$gp", self.context.global_pointer)
        target, value = self._evaluate(mnemonic, operands)
        if mnemonic not in _STORES:
            self.assign(first_operand(operands), value)
        if self._surviving is not None:
            self.keep_only(self._surviving)
            self._surviving = None
        return target

    def _evaluate(self, mnemonic: str, operands: str) -> tuple[int | None, int | None]:
        """The target, and the new value of the first operand."""
        gp, parts = self.context.global_pointer, operands.split(", ")
        if mnemonic == "lui":
            high = signed(last_number(operands) or 0, 16) << 16
            return None, high if self.is_near_address(high, 16) else None
        if mnemonic in ("addu", "daddu") and parts[-1] == "$t9":  # How a function finds its GOT.
            return None, gp
        is_from_gp = gp is not None and any(self.known.get(_register(x)) == gp for x in parts[1:])
        if mnemonic in ("addiu", "daddiu"):
            is_setup = is_from_gp and (parts[0] == "$gp" or parts[1] != "$gp")
            return (None, gp) if is_setup else (self.sum_of(operands), None)
        if mnemonic == "move":
            return None, self.known.get(parts[1])
        target = self.displaced(operands)
        if target is None or not is_from_gp or mnemonic not in ("lw", "ld"):
            return target, None
        return target, self.context.number_at(target, 4 if mnemonic == "lw" else 8)


def _register(operand: str) -> str:
    return operand.rpartition("(")[2].rstrip(")")
