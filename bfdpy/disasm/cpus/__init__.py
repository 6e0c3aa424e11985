"""One module for each family of CPUs, imported when it is needed."""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from bfdpy.arch import Arch
from bfdpy.errors import UnsupportedError
from bfdpy.model.code_map import Content

if TYPE_CHECKING:
    from bfdpy.disasm.cpus.base import Cpu

_CLASSES = {
    "x86_64": "x86.X86",
    "i386": "x86.I386",
    "arm": "arm.Arm",
    "aarch64": "aarch64.AArch64",
    **dict.fromkeys(("riscv32", "riscv64"), "riscv.RiscV"),
    **dict.fromkeys(("ppc", "ppc64"), "ppc.PowerPc"),
    **dict.fromkeys(("mips", "mips64"), "mips.Mips"),
    **dict.fromkeys(("s390", "s390x"), "s390.S390"),
}


@cache
def cpu_for(arch: Arch, content: Content) -> "type[Cpu]":
    if arch.name not in _CLASSES:
        raise UnsupportedError(f"cannot disassemble {arch} code, only {', '.join(_CLASSES)}")
    module, name = ("arm.Thumb" if content is Content.THUMB else _CLASSES[arch.name]).split(".")
    return getattr(import_module(f"{__name__}.{module}"), name)  # type: ignore[no-any-return]
