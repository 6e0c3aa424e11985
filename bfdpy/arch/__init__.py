"""CPUs. What a CPU's relocations compute is stated here once, for every file format."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from types import ModuleType

import numpy as np

from bfdpy.arch.common import common_rows
from bfdpy.codec.arrays import Array, ByteOrder
from bfdpy.codec.lazy import lazy
from bfdpy.errors import InvalidValueError
from bfdpy.reloc.howto import Howto

__all__ = ["Arch", "get_arch", "named_arch", "register_cpu"]

# Each CPU's usual width and byte order, and the module with its own relocation kinds.
CPUS: dict[str, tuple[int, ByteOrder, str | None]] = {
    "x86_64": (64, "little", "bfdpy.arch.x86_64"),
    "i386": (32, "little", "bfdpy.arch.i386"),
    "aarch64": (64, "little", "bfdpy.arch.aarch64"),
    "arm": (32, "little", "bfdpy.arch.arm"),
    "riscv64": (64, "little", "bfdpy.arch.riscv"),
    "riscv32": (32, "little", "bfdpy.arch.riscv"),
    "ppc": (32, "big", "bfdpy.arch.ppc"),
    "ppc64": (64, "big", "bfdpy.arch.ppc"),
    "s390": (32, "big", "bfdpy.arch.s390"),
    "s390x": (64, "big", "bfdpy.arch.s390"),
    "mips": (32, "big", "bfdpy.arch.mips"),
    "mips64": (64, "big", "bfdpy.arch.mips"),
    "loongarch32": (32, "little", "bfdpy.arch.loongarch"),
    "loongarch64": (64, "little", "bfdpy.arch.loongarch"),
    "sparc": (32, "big", "bfdpy.arch.sparc"),
    "sparc64": (64, "big", "bfdpy.arch.sparc"),
    "m68k": (32, "big", "bfdpy.arch.m68k"),
    "bpf": (64, "little", None),
}
_ALIASES = {"amd64": "x86_64", "arm64": "aarch64", "i686": "i386", "x86": "i386"}
_registered: dict[str, tuple[int, ByteOrder]] = {}
_registered_rows: dict[str, tuple[Howto, ...]] = {}


@dataclass(frozen=True)
class Arch:
    name: str
    """As "x86_64", "i386", "aarch64", "arm" or "riscv64"; "unknown-N" for machine number N."""
    bits: int
    byteorder: ByteOrder

    @lazy
    def howtos(self) -> tuple[Howto, ...]:
        """Every relocation kind of this CPU. Row 0 is "unknown"."""
        own = getattr(self._module, "ROWS", _registered_rows.get(self.name, ()))
        return tuple({row.kind: row for row in (*common_rows(self.bits), *own)}.values())

    @property
    def dtp_bias(self) -> int:
        """How far into a module's TLS block the origin of its offsets, the term DTP, lies."""
        return getattr(self._module, "DTP_BIAS", 0)

    @lazy
    def _module(self) -> ModuleType | None:
        name = CPUS[self.name][2] if self.name in CPUS else None
        return import_module(name) if name else None

    @lazy
    def howto_index(self) -> dict[str, int]:
        return {row.kind: index for index, row in enumerate(self.howtos)}

    @lazy
    def field_sizes(self) -> Array:
        """For each of `howtos`, the bytes that it patches."""
        return np.array([row.field.size if row.field else 0 for row in self.howtos])

    def howto(self, kind: str) -> Howto:
        if kind not in self.howto_index:
            raise InvalidValueError(f"{self.name} has no relocation kind {kind!r}")
        return self.howtos[self.howto_index[kind]]

    def __str__(self) -> str:
        return self.name


get_arch = cache(Arch)
"""The one instance for a name, width and byte order, so that its rows are built once."""


def named_arch(name: "str | Arch") -> Arch:
    """A CPU in its usual width and byte order."""
    if isinstance(name, Arch):
        return get_arch(name.name, name.bits, name.byteorder)
    name = _ALIASES.get(name, name)
    known = CPUS | _registered
    if name not in known:
        raise InvalidValueError(f"unknown CPU {name!r}; choose from {', '.join(known)}")
    return get_arch(name, *known[name][:2])


def register_cpu(name: str, bits: int, byteorder: ByteOrder, rows: Iterable[Howto] = ()) -> Arch:
    """Add a CPU. `bits` is the width of an address in its files.

    `rows` are its relocation kinds, beside or in place of the data kinds that every CPU has.
    """
    if name in CPUS | _ALIASES | _registered:
        raise InvalidValueError(f"there is a CPU named {name!r} already")
    if bits not in (32, 64) or byteorder not in ("little", "big"):
        raise InvalidValueError('a CPU has 32 or 64 bits, and is "little" or "big"')
    _registered_rows[name] = tuple(rows)
    _registered[name] = bits, byteorder
    get_arch.cache_clear()  # A file opened earlier may have had the name, without these rows.
    return named_arch(name)
