"""Calling conventions: the System V x86-64 psABI, Microsoft's x64, and AAPCS64."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import unicorn
from unicorn import arm64_const as arm
from unicorn import x86_const as x86

from bfdpy.arch import Arch
from bfdpy.errors import UnsupportedError

WORD = 8


class Convention(NamedTuple):
    cpu: tuple[int, int]
    """Unicorn's architecture and mode."""
    integers: Sequence[int]
    floats: Sequence[int]
    result: int
    stack_pointer: int
    program_counter: int
    link_register: int | None
    """None if the return address is on the stack."""
    thread_pointer: int
    return_code: bytes
    descriptor_code: bytes
    """Returns a TLS descriptor's argument."""
    shares_positions: bool = False
    """Whether the nth argument takes the nth register of its class, and has room on the stack."""

    def places(self, are_floats: Sequence[bool]) -> Iterator[tuple[int | None, int]]:
        """Each argument's register, or else its offset from the stack pointer on entry."""
        registers = {False: iter(self.integers), True: iter(self.floats)}
        offset = WORD * (self.link_register is None)
        for is_float in are_floats:
            register = next(registers[is_float], None)
            yield register, offset
            if self.shares_positions:
                next(registers[not is_float], None)
            offset += WORD * (register is None or self.shares_positions)


def _named(module: object, prefix: str, names: str) -> list[int]:
    return [getattr(module, prefix + name) for name in names.split()]


_SYSTEM_V = Convention(
    cpu=(unicorn.UC_ARCH_X86, unicorn.UC_MODE_64),
    integers=_named(x86, "UC_X86_REG_", "RDI RSI RDX RCX R8 R9"),
    floats=_named(x86, "UC_X86_REG_XMM", "0 1 2 3 4 5 6 7"),
    result=x86.UC_X86_REG_RAX,
    stack_pointer=x86.UC_X86_REG_RSP,
    program_counter=x86.UC_X86_REG_RIP,
    link_register=None,
    thread_pointer=x86.UC_X86_REG_FS_BASE,
    return_code=bytes.fromhex("c3"),  # ret
    descriptor_code=bytes.fromhex("48 8b 40 08 c3"),  # mov 8(%rax), %rax; ret
)
_WIN64 = _SYSTEM_V._replace(
    integers=_named(x86, "UC_X86_REG_", "RCX RDX R8 R9"),
    floats=_SYSTEM_V.floats[:4],
    thread_pointer=x86.UC_X86_REG_GS_BASE,
    shares_positions=True,
)
_AAPCS64 = Convention(
    cpu=(unicorn.UC_ARCH_ARM64, unicorn.UC_MODE_ARM),
    integers=_named(arm, "UC_ARM64_REG_X", "0 1 2 3 4 5 6 7"),
    floats=_named(arm, "UC_ARM64_REG_Q", "0 1 2 3 4 5 6 7"),
    result=arm.UC_ARM64_REG_X0,
    stack_pointer=arm.UC_ARM64_REG_SP,
    program_counter=arm.UC_ARM64_REG_PC,
    link_register=arm.UC_ARM64_REG_LR,
    thread_pointer=arm.UC_ARM64_REG_TPIDR_EL0,
    return_code=bytes.fromhex("c0035fd6"),  # ret
    descriptor_code=bytes.fromhex("000440f9 c0035fd6"),  # ldr x0, [x0, #8]; ret
)
_USUAL = {"x86_64": _SYSTEM_V, "aarch64": _AAPCS64}
_SPECIAL = {
    ("x86_64", "windows"): _WIN64,
    ("x86_64", "dyld"): _SYSTEM_V._replace(thread_pointer=x86.UC_X86_REG_GS_BASE),
    ("aarch64", "windows"): _AAPCS64._replace(thread_pointer=arm.UC_ARM64_REG_X18),
}


def convention_for(arch: Arch, system: str) -> Convention:
    if arch.name not in _USUAL or (arch.bits, arch.byteorder) != (64, "little"):
        raise UnsupportedError(
            f"cannot emulate {arch.bits}-bit {arch.byteorder}-endian {arch}, only x86_64 and"
            " aarch64; space.regions can be mapped into any emulator"
        )
    return _SPECIAL.get((arch.name, system), _USUAL[arch.name])


def new_cpu(convention: Convention) -> Any:
    """With floating point switched on, and set as a process starts."""
    cpu = unicorn.Uc(*convention.cpu)
    if convention.cpu == _AAPCS64.cpu:
        cpu.ctl_set_cpu_model(arm.UC_CPU_ARM64_MAX)
        cpu.reg_write(arm.UC_ARM64_REG_CPACR_EL1, 0b11 << 20)  # FPEN
    else:
        cpu.reg_write(x86.UC_X86_REG_MXCSR, 0x1F80)  # psABI, "Initial Stack and Register State".
        cpu.reg_write(x86.UC_X86_REG_FPCW, 0x37F)
    return cpu
