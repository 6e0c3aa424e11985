"""AArch64. ADRP finds a page, and an ADD, a load or a store the place within it."""

import re

import capstone  # type: ignore[import-untyped]

from bfdpy.disasm.cpus.base import NUMBER, Cpu, last_number, words

_BRANCHES = words("b bl cbz cbnz tbz tbnz")
_LITERAL_LOADS = words("adr ldr ldrsw prfm")
_LEAVING = ("br", "ret")
_READ_ONLY = ("st", "cmp", "cmn", "ccm", "tst", "prf", "cb", "tb")
_MEMORY = re.compile(rf"\[(x\d+)(?:, #({NUMBER}))?\](.?)")
_SAVED = frozenset(f"x{number}" for number in range(19, 29))


class AArch64(Cpu):
    family = capstone.CS_ARCH_ARM64
    calls = words("b bl")
    stub_step = re.compile(r"bti|hint|auti|(adrp|ldr|add) [xw]1[67],")
    stub_jump = re.compile(r"br\w* x1[67]")

    def mode(self) -> int:
        return 0  # Instructions are little-endian whatever the order of data.

    def follow(self, address: int, size: int, mnemonic: str, operands: str) -> int | None:
        if mnemonic == "adrp":
            self.assign(operands.partition(",")[0], last_number(operands))
            return None
        is_literal = mnemonic in _LITERAL_LOADS and "[" not in operands
        is_direct = is_literal or mnemonic in _BRANCHES or mnemonic.startswith(("b.", "bc."))
        target = last_number(operands) if is_direct else None
        if self.known:
            target = target if is_direct else self._completed(mnemonic, operands)
            self._forget(mnemonic, operands)
        return target

    def _completed(self, mnemonic: str, operands: str) -> int | None:
        if mnemonic == "add":
            return self.sum_of(operands)
        found = _MEMORY.search(operands)
        if not found or found[1] not in self.known:
            return None
        is_written_back = bool(found[3])
        page = self.known.pop(found[1]) if is_written_back else self.known[found[1]]
        return page + int(found[2] or "0", 0)

    def _forget(self, mnemonic: str, operands: str) -> None:
        if mnemonic == "b" or mnemonic.startswith(_LEAVING):
            self.known.clear()
        elif mnemonic.startswith("bl"):
            self.keep_only(_SAVED)
        elif not mnemonic.startswith(_READ_ONLY):
            for register in operands.split(", ")[: 2 if mnemonic.startswith("ldp") else 1]:
                self.known.pop(register.replace("w", "x"), None)
