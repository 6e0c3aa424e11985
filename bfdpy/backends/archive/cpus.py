"""The CPU types of <mach/machine.h>, under the names that lipo gives them."""

from bfdpy.arch import get_arch, named_arch
from bfdpy.model.slices import Cpu

_ABI64, _ABI64_32 = 0x0100_0000, 0x0200_0000
_CAPABILITY_BITS = 0xFF00_0000
_X86, _ARM, _POWERPC = 7, 12, 18

_ARM_VARIANTS = {5: "armv4t", 6: "armv6", 7: "armv5", 9: "armv7", 11: "armv7s", 12: "armv7k"}
_ARM_VARIANTS |= {0: "arm", 14: "armv6m", 15: "armv7m", 16: "armv7em"}
_POWERPC_VARIANTS = {0: "ppc", 9: "ppc750", 10: "ppc7400", 11: "ppc7450", 100: "ppc970"}

_CPUS = {
    _X86: (named_arch("i386"), {3: "i386"}),
    _X86 | _ABI64: (named_arch("x86_64"), {3: "x86_64", 8: "x86_64h"}),
    _ARM: (named_arch("arm"), _ARM_VARIANTS),
    _ARM | _ABI64: (named_arch("aarch64"), {0: "arm64", 1: "arm64v8", 2: "arm64e"}),
    _ARM | _ABI64_32: (get_arch("aarch64", 32, "little"), {1: "arm64_32"}),
    _POWERPC: (named_arch("ppc"), _POWERPC_VARIANTS),
    _POWERPC | _ABI64: (named_arch("ppc64"), {0: "ppc64", 100: "ppc970-64"}),
}


def cpu_of(cputype: int, cpusubtype: int) -> Cpu:
    unknown = get_arch(f"unknown-{cputype}", 64 if cputype & _ABI64 else 32, "little")
    arch, variants = _CPUS.get(cputype, (unknown, {}))
    variant = cpusubtype & ~_CAPABILITY_BITS
    return Cpu(variants.get(variant, f"{arch.name}-{variant}"), arch)


def page_bits(cputype: int) -> int:
    """Apple's Arm systems have 16 KB pages, and the others 4 KB."""
    return 14 if cputype & ~_CAPABILITY_BITS == _ARM else 12
