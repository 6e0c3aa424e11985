"""The one thread: its control block, and each module's thread-local variables."""

from bfdpy.codec.arrays import align_up
from bfdpy.emulate.conventions import WORD
from bfdpy.emulate.memory import Memory
from bfdpy.emulate.traps import Callback
from bfdpy.errors import EmulationError
from bfdpy.load.module import Module
from bfdpy.load.tls import TlsBlock
from bfdpy.model.loading import PAGE

_CONTROL_BLOCK = 0x4000  # On both sides of the thread pointer; more than any system's takes.
_OWN_ADDRESS = (0, 0x10)  # glibc's tcbhead_t on x86-64: tcb and self.
_STACK_BASE, _STACK_LIMIT, _TEB_SELF, _TLS_POINTERS = 0x8, 0x10, 0x30, 0x58  # Windows' TEB.
_TLV_OFFSET = 2 * WORD  # Apple's tlv_descriptor: thunk, key, offset.


class Thread:
    def __init__(self, memory: Memory, stack: range) -> None:
        self._memory, space = memory, memory.space
        blocks = {module: module.tls for module in space.modules if module.tls}
        alignment = max((block.alignment for block in blocks.values()), default=1)
        reach = max((abs(b.offset or 0) + b.size for b in blocks.values()), default=0)
        reach = align_up(reach + _CONTROL_BLOCK, max(alignment, PAGE))
        self.pointer = memory.allocate(2 * reach, alignment) + reach
        self._blocks = {block.id: self._fill(module, block) for module, block in blocks.items()}
        if space.system == "windows":
            pointers = b"".join(at.to_bytes(WORD, "little") for at in self._blocks.values())
            cells = {_STACK_BASE: stack.stop, _STACK_LIMIT: stack.start, _TEB_SELF: self.pointer}
            cells[_TLS_POINTERS] = memory.allocate(pointers)
        else:
            cells = dict.fromkeys(_OWN_ADDRESS * (space.arch.name == "x86_64"), self.pointer)
        for offset, value in cells.items():
            memory.write_word(self.pointer + offset, value)
        self.imports: dict[str, Callback | int] = {
            "__tls_get_addr": self.elf_variable,
            "__tlv_bootstrap": self.apple_variable,
            f"{space.name_prefix}__stack_chk_guard": memory.allocate(WORD),
        }
        """What a loader itself would provide."""

    def _fill(self, module: Module, block: TlsBlock) -> int:
        if block.offset is None:
            address = self._memory.allocate(block.size, block.alignment)
        else:
            address = self.pointer + block.offset
        self._memory.write(
            address, bytes(module.view(block.template, block.data_size, "TLS template"))
        )
        return address

    def elf_variable(self, index: int) -> int:
        """__tls_get_addr, which takes the address of a module id and an offset."""
        id, offset = (self._memory.read_word(index + at) for at in (0, WORD))
        return self._block(id) + offset

    def apple_variable(self, descriptor: int) -> int:
        """What dyld puts in place of _tlv_bootstrap."""
        module = self._memory.space.module_at(descriptor)
        id = module.tls.id if module and module.tls else None
        return self._block(id) + self._memory.read_word(descriptor + _TLV_OFFSET)

    def _block(self, id: int | None) -> int:
        if id is None or id not in self._blocks:
            raise EmulationError("the code asks for a thread-local variable of no module")
        return self._blocks[id]
