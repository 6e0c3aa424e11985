"""What a linker has to know of a CPU beyond its relocations: the code that it writes itself."""

from collections.abc import Mapping
from importlib import import_module
from types import MappingProxyType
from typing import NamedTuple

from bfdpy.arch import CPUS, Arch
from bfdpy.codec.arrays import align_up
from bfdpy.errors import UnsupportedError

_LINKABLE = {"x86_64": 64, "i386": 32, "aarch64": 64, "arm": 32, "riscv64": 64, "riscv32": 32}


class Stub(NamedTuple):
    code: bytes
    relocations: tuple[tuple[int, str, int], ...]
    """The offset, kind and addend of each reference to the stub's target."""
    alignment: int = 4
    labels: tuple[tuple[int, str], ...] = ()
    """Mapping symbols, which tell disassemblers code from data."""
    tag: int = 0
    """What the stub's address has added to it: 1 for Thumb code."""


class Branch(NamedTuple):
    thunk: Stub
    addend: int = 0
    """That of a branch straight to its symbol."""
    stays_in_set: bool = False
    """Whether it needs the thunk to reach the other instruction set."""


class LazyBinding(NamedTuple):
    """An ELF procedure linkage table, whose first call of each function goes to the loader."""

    header: Stub
    """Its target is the start of the table of slots."""
    entry: Stub
    """Its target is its slot."""
    first_call: tuple[int, int, int] | None = None
    """Where an entry has the code that its slot first points to, that code's field for the
    entry's number, and its field for the way to the header. None if slots point to the header."""


class Pattern(NamedTuple):
    size: int
    bytes: dict[int, int]
    field: int
    call: int | None


def pattern(text: str) -> Pattern:
    """Bytes in hexadecimal, with ".." for any byte.

    "@" marks where the relocation is, and "!" where that of a call to a TLS helper is.
    """
    marks, known, size = {"@": 0}, {}, 0
    for token in text.split():
        if token in "@!":
            marks[token] = size
            continue
        if token != "..":
            known[size] = int(token, 16)
        size += 1
    return Pattern(size, known, marks["@"], marks.get("!"))


class Rewrite(NamedTuple):
    """Replaces the code around a relocation with as many other bytes."""

    kind: str
    before: Pattern
    after: Pattern
    new_kind: str
    addend_change: int = 0
    addend: int | None = None
    """The only addend that it is right for."""
    is_required: bool = False
    """Whether other rewrites count on every relocation of this kind being rewritten."""


class Linking(NamedTuple):
    nop: bytes
    jump_through_slot: Stub
    """For an image with a fixed address. Its target is the slot."""
    lazy_binding: LazyBinding | None = None
    branches: Mapping[str, Branch] = MappingProxyType({})
    """By relocation kind."""
    got_rewrites: tuple[Rewrite, ...] = ()
    """Reach a symbol of the same image without its GOT slot."""
    tls_rewrites: tuple[Rewrite, ...] = ()
    """Reach a variable of the program itself at a fixed distance from the thread pointer."""
    control_block: int | None = None
    """The bytes between the thread pointer and the TLS block. None if the block is below it."""
    counts_from_field_end: bool = False
    """Whether PC-relative addends include the distance to the end of the instruction."""
    skips_absent_targets: bool = True
    short_nop: bytes = b"\0"

    def padding(self, size: int) -> bytes:
        whole, rest = divmod(size, len(self.nop))
        return self.nop * whole + (self.short_nop * rest)[:rest]

    def thread_pointer(self, start: int, size: int, alignment: int) -> int:
        """The term TP for a TLS template: "ELF Handling For Thread-Local Storage", section 3."""
        if self.control_block is None:
            return align_up(start + size, alignment)
        return (start - self.control_block) // alignment * alignment


def linking_for(arch: Arch) -> Linking:
    if _LINKABLE.get(arch.name) != arch.bits or arch.byteorder != "little":
        raise UnsupportedError(
            f"cannot link images for {arch.bits}-bit {arch.byteorder}-endian {arch};"
            f" the linker knows little-endian {', '.join(_LINKABLE)}"
        )
    found: Linking = import_module(f"{CPUS[arch.name][2]}_linking").LINKING[arch.bits]
    return found


def instructions(*words: int, size: int = 4) -> bytes:
    return b"".join(word.to_bytes(size, "little") for word in words)
