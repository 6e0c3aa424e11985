"""s390 and s390x. The first two bits of an instruction give its length."""

import re

import capstone  # type: ignore[import-untyped]

from bfdpy.disasm.cpus.base import Cpu, last_number, words

_RELATIVE = re.compile(
    r"j.*|brasl?|brcl?|brct[gh]?|brx(h|hg|le|lg)|cl?g?[ri]j.*"  # Branches
    r"|larl|exrl|pfdrl|(ll?g?[fh]?|st[gh]?|cl?g?[fh]?)rl"  # "Relative long" operands
)
_LENGTHS = (2, 4, 4, 6)


class S390(Cpu):
    family = capstone.CS_ARCH_SYSZ
    calls = words("brasl jg")
    stub_step = re.compile(r"(larl|lg|lgrl) %r1,")
    stub_jump = re.compile(r"br %r1$")

    def length(self, code: bytes) -> int:
        return _LENGTHS[code[0] >> 6]

    def follow(self, address: int, size: int, mnemonic: str, operands: str) -> int | None:
        return last_number(operands) if _RELATIVE.fullmatch(mnemonic) else None
