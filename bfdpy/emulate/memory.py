"""The emulated memory: a copy of the address space, and a heap."""

from contextlib import suppress
from typing import Any

import unicorn

from bfdpy.codec.arrays import Buffer, align_up
from bfdpy.codec.limits import limits
from bfdpy.emulate import values
from bfdpy.emulate.conventions import WORD
from bfdpy.errors import EmulationError, LimitError
from bfdpy.load.placement import free_address
from bfdpy.load.space import AddressSpace
from bfdpy.model import checks
from bfdpy.model.display import escaped
from bfdpy.model.loading import PAGE

ALIGNMENT = 16
"""Of the stack, and of what malloc returns."""

_PROTECTIONS = {"r": unicorn.UC_PROT_READ, "w": unicorn.UC_PROT_WRITE, "x": unicorn.UC_PROT_EXEC}
_HEAP_STEP = 1 << 20


class Memory:
    def __init__(self, space: AddressSpace, cpu: Any) -> None:
        self.space = space
        self.unicorn = cpu
        """For hooks and registers."""
        self._taken = space.linker.occupied
        self._heap_next = self._heap_end = 0
        for address, data, permissions in space.regions:
            self.map_at(range(address, address + len(data)), permissions)
            cpu.mem_write(address, data)

    def map_at(self, span: range, permissions: str) -> None:
        protection = sum(_PROTECTIONS.get(letter, 0) for letter in permissions)
        try:
            self.unicorn.mem_map(span.start, len(span), protection)
        except unicorn.UcError as error:
            raise EmulationError(f"cannot map {span.start:#x}-{span.stop:#x}: {error}") from None

    def map(self, size: int, permissions: str = "rw-") -> range:
        """New pages, with an unmapped one on either side."""
        if size > limits.memory_bytes:
            raise LimitError(f"{size:#x} bytes are more than bfdpy.limits.memory_bytes allows")
        size = align_up(size, PAGE)
        start = free_address(size + 2 * PAGE, PAGE, self._taken, self.space.arch.bits)
        self._taken.append(range(start, start + size + 2 * PAGE))
        self.map_at(span := range(start + PAGE, start + PAGE + size), permissions)
        return span

    def allocate(self, contents: int | Buffer, alignment: int = ALIGNMENT) -> int:
        """The address of so many zeros, or of a copy of the bytes. It is never freed."""
        data = b"" if isinstance(contents, int) else checks.data(contents)
        size = max(checks.unsigned(contents) if isinstance(contents, int) else len(data), 1)
        alignment = max(checks.unsigned(alignment), ALIGNMENT)
        if align_up(self._heap_next, alignment) + size > self._heap_end:
            span = self.map(max(size + alignment, _HEAP_STEP))
            self._heap_next, self._heap_end = span.start, span.stop
        address = align_up(self._heap_next, alignment)
        self._heap_next = address + size
        self.write(address, data)
        return address

    def read(self, address: int, size: int) -> bytes:
        if checks.unsigned(size) <= limits.memory_bytes:
            with suppress(unicorn.UcError):
                return bytes(self.unicorn.mem_read(checks.unsigned(address), size))
        raise EmulationError(f"cannot read {size} bytes at {self.describe(address)}")

    def write(self, address: int, data: Buffer) -> None:
        """Permissions do not stop it."""
        try:
            self.unicorn.mem_write(checks.unsigned(address), checks.data(data))
        except unicorn.UcError:
            raise EmulationError(f"cannot write at {self.describe(address)}") from None

    def read_word(self, address: int) -> int:
        return int.from_bytes(self.read(address, WORD), "little")

    def write_word(self, address: int, value: int) -> None:
        self.write(address, (value % (1 << 8 * WORD)).to_bytes(WORD, "little"))

    def read_string(self, address: int) -> bytes:
        """Up to the first NUL."""
        pieces = [b""]
        while b"\0" not in pieces[-1]:
            pieces.append(self.read(address, PAGE - address % PAGE))
            address += len(pieces[-1])
        return b"".join(pieces).partition(b"\0")[0]

    def value_of(self, bits: int, kind: Any) -> Any:
        """What a register holds, as one of the types of `Machine.call`."""
        if kind in values.STRINGS:
            return self.read_string(bits) if bits else None
        return values.from_bits(bits, kind)

    def describe(self, address: int) -> str:
        if (module := self.space.module_at(address)) is None:
            return f"{address:#x}"
        symbol = module.binary.symbol_at(address - module.slide)
        return escaped(f"{address:#x} ({f'{symbol.name} in ' if symbol else ''}{module.name})")
