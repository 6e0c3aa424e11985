"""CPUs by `e_machine`."""

from collections.abc import Mapping

from bfdpy.arch import Arch, get_arch
from bfdpy.backends.elf import relocation_types
from bfdpy.codec.arrays import ByteOrder
from bfdpy.errors import InvalidValueError, UnsupportedError
from bfdpy.reloc.howto import NativeType

# The CPU's name in 32-bit and in 64-bit files.
_NAMES = {
    2: ("sparc", "sparc"),
    3: ("i386", "i386"),
    4: ("m68k", "m68k"),
    8: ("mips", "mips64"),
    15: ("hppa", "hppa64"),
    18: ("sparc", "sparc"),
    20: ("ppc", "ppc"),
    21: ("ppc64", "ppc64"),
    22: ("s390", "s390x"),
    40: ("arm", "arm"),
    42: ("sh", "sh"),
    43: ("sparc64", "sparc64"),
    50: ("ia64", "ia64"),
    62: ("x86_64", "x86_64"),
    83: ("avr", "avr"),
    94: ("xtensa", "xtensa"),
    105: ("msp430", "msp430"),
    164: ("hexagon", "hexagon"),
    183: ("aarch64", "aarch64"),
    190: ("cuda", "cuda"),
    224: ("amdgpu", "amdgpu"),
    243: ("riscv32", "riscv64"),
    247: ("bpf", "bpf"),
    258: ("loongarch32", "loongarch64"),
    0x9026: ("alpha", "alpha"),
}

# What Linux toolchains put in `e_flags`: ARM's EABI 5, RISC-V's compressed instructions and
# double-float ABI, LoongArch's double-float ABI in object version 1, MIPS's o32 and release 2.
USUAL_FLAGS = {
    "arm": 0x05000000,
    "riscv32": 0x5,
    "riscv64": 0x5,
    "loongarch64": 0x43,
    "mips": 0x70001007,
    "mips64": 0x80000007,
}

IN_PLACE_ADDENDS = frozenset({"i386", "arm", "mips", "bpf"})
"""The CPUs whose ABI uses REL, not RELA."""


def arch_of(machine: int, bits: int, byteorder: ByteOrder) -> Arch:
    name = _NAMES[machine][bits == 64] if machine in _NAMES else f"unknown-{machine}"
    return get_arch(name, bits, byteorder)


def machine_of(arch: Arch) -> int:
    for machine, names in _NAMES.items():
        if names[arch.bits == 64] == arch.name:
            return machine
    raise UnsupportedError(f"ELF has no {arch.bits}-bit {arch.name}")


def register_elf_machine(machine: int, arch: Arch, types: Mapping[int, NativeType]) -> None:
    """Give a registered CPU its `e_machine`, and each relocation number one of the CPU's kinds."""
    for name in (arch.name, *_NAMES.get(machine, ())):
        if name in relocation_types.MODULES | relocation_types.registered:
            raise InvalidValueError(f"ELF has relocation types for {name} already")
    for each in types.values():
        arch.howto(each.kind)
    _NAMES[machine] = arch.name, arch.name
    relocation_types.registered[arch.name] = dict(types)
