"""ELF's relocation numbers, one module for each family of CPUs.

Each maps a number to its name and to one of the CPU's kinds. A type without a kind can be listed
and copied but not applied. Of several types with one kind, the first is the one written.
"""

from collections.abc import Mapping
from functools import cache
from importlib import import_module

from bfdpy.arch import Arch
from bfdpy.reloc.howto import NativeType

MODULES = {
    **{name: name for name in ("x86_64", "i386", "aarch64", "arm", "ppc", "ppc64", "m68k", "bpf")},
    **dict.fromkeys(("riscv32", "riscv64"), "riscv"),
    **dict.fromkeys(("s390", "s390x"), "s390"),
    **dict.fromkeys(("mips", "mips64"), "mips"),
    **dict.fromkeys(("loongarch32", "loongarch64"), "loongarch"),
    **dict.fromkeys(("sparc", "sparc64"), "sparc"),
}

registered: dict[str, Mapping[int, NativeType]] = {}


def types_for(arch: Arch) -> Mapping[int, NativeType]:
    if arch.name not in MODULES:
        return registered.get(arch.name, {})
    return _built_in(MODULES[arch.name])


@cache
def _built_in(module: str) -> Mapping[int, NativeType]:
    types: Mapping[int, NativeType] = import_module(f"{__name__}.{module}").TYPES
    return types
