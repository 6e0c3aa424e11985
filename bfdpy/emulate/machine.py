"""An address space in Unicorn, with a stack and a thread, ready for calls."""

import ctypes
import math
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import unicorn
from unicorn import x86_const

from bfdpy.codec.arrays import Buffer
from bfdpy.emulate import values
from bfdpy.emulate.conventions import WORD, convention_for, new_cpu
from bfdpy.emulate.memory import ALIGNMENT, Memory
from bfdpy.emulate.threads import Thread
from bfdpy.emulate.traps import Callback, Traps
from bfdpy.errors import EmulationError, InvalidValueError, NotFoundError
from bfdpy.load.module import Module
from bfdpy.load.space import AddressSpace
from bfdpy.model import checks
from bfdpy.model.loading import PAGE, OfferKind

_STACK_SIZE = 8 << 20
_RED_ZONE = 128
_PROCESS_ATTACH = 1


class Machine(Memory):
    def __init__(self, space: AddressSpace, imports: Mapping[str, Callback], timeout: float):
        if not isinstance(space, AddressSpace):
            raise InvalidValueError("emulate takes what bfdpy.load returns")
        if not (isinstance(timeout, int | float) and 0 < timeout < math.inf):
            raise InvalidValueError(f"timeout is a positive number of seconds, not {timeout!r}")
        self._convention = convention = convention_for(space.arch, space.system)
        space.bind()
        super().__init__(space, new_cpu(convention))
        self.timeout = timeout
        self._deadline: float | None = None
        self._failure: BaseException | None = None
        self._watch()
        stack = self.map(_STACK_SIZE)
        thread = Thread(self, stack)
        self.unicorn.reg_write(convention.stack_pointer, stack.stop)
        self.unicorn.reg_write(convention.thread_pointer, thread.pointer)
        self._traps = Traps(self, convention, self._fail)
        self._finish_loading(self._traps.redirect(imports, thread.imports))

    def _finish_loading(self, redirected: set[int]) -> None:
        """What a loader needs running code for."""
        function = self.map(PAGE, "r-x").start
        self.write(function, self._convention.descriptor_code)
        for module in self.space.modules:
            for descriptor in module.tls_descriptors:
                self.write_word(descriptor.function_slot, function)
        for address, resolver, addend in self.space.ifuncs:
            if address not in redirected:
                try:
                    target = self._choice_of(resolver)
                except EmulationError as error:  # That matters only if the function is called.
                    target = self._traps.refusal("an IFUNC", f"its IFUNC resolver failed: {error}")
                self.write_word(address, target + addend)
        if self.space.system == "glibc":  # It points the thread's tables at the locale's.
            with suppress(NotFoundError):
                self._run(self.space.address_of("__ctype_init", version="GLIBC_PRIVATE"), [])

    def call(
        self,
        function: str | int,
        *arguments: Any,
        returns: Any = ctypes.c_int,
        module: Module | str | None = None,
    ) -> Any:
        """Call a function by name or address.

        Arguments are integers, floats (as double), ctypes numbers, None, or buffers, which are
        passed as pointers and, if writable, get the function's changes. `returns` is a ctypes
        number type, `int` (64 bits), `float` (double), `bytes` (a C string) or None.
        """
        address = self._address_of(function, module)
        buffers = {n: each for n, each in enumerate(arguments) if _is_buffer(each)}
        pointers = {n: self.allocate(checks.data(each) + b"\0") for n, each in buffers.items()}
        passed = [pointers.get(n, 0 if each is None else each) for n, each in enumerate(arguments)]
        integer, real = self._run(address, passed)
        for number, buffer in buffers.items():
            if not (view := memoryview(buffer)).readonly and view.nbytes:
                view.cast("B")[:] = self.read(pointers[number], view.nbytes)
        bits = real if values.is_float(returns) else integer
        return None if returns is None else self.value_of(bits, returns)

    def initialize(self, *modules: Module | str) -> None:
        """Run the initialisers of some modules, or of all, in the loader's order."""
        chosen = [self.space.module(each) if isinstance(each, str) else each for each in modules]
        empty = self.allocate(2 * WORD)  # As argv and the environment.
        for address, module, _ in self.space.initializers:
            if module in chosen or not chosen:
                is_windows = self.space.system == "windows"
                self._run(
                    address, [module.base, _PROCESS_ATTACH, 0] if is_windows else [0, empty, empty]
                )

    def _address_of(self, function: str | int, module: Module | str | None) -> int:
        if not isinstance(function, str):
            return checks.unsigned(function)
        found = self.space.lookup(function, module)
        return self._choice_of(found.address) if found.kind == OfferKind.IFUNC else found.address

    def _choice_of(self, resolver: int) -> int:
        return self._run(resolver, [0])[0]  # No hardware capabilities.

    def _run(self, address: int, arguments: Sequence[Any]) -> tuple[int, int]:
        """Returns both result registers. A callback may call in again, so the rest are restored."""
        cpu, convention, saved = self.unicorn, self._convention, self.unicorn.context_save()
        try:
            self._pass(arguments)
            self._execute(address)
            return cpu.reg_read(convention.result), cpu.reg_read(convention.floats[0])
        finally:
            cpu.context_restore(saved)

    def _execute(self, address: int) -> None:
        # Unicorn has one timer, and aborts if a call from a callback starts it again.
        outer = self._deadline
        self._deadline = deadline = outer or time.monotonic() + self.timeout
        microseconds = 0 if outer else math.ceil(self.timeout * 1e6)
        try:
            self.unicorn.emu_start(address, self._traps.finish, timeout=microseconds)
        except unicorn.UcError as error:
            self._fail(EmulationError(f"{error} at {self._here()}"))
        finally:
            self._deadline = outer
        failure, self._failure = self._failure, None
        if failure:
            raise failure
        has_ended = self.unicorn.reg_read(self._convention.program_counter) == self._traps.finish
        if time.monotonic() >= deadline and (outer or not has_ended):
            raise EmulationError(f"still running after {self.timeout} s, at {self._here()}")
        if not has_ended:
            raise EmulationError(f"stopped at {self._here()}")

    def _pass(self, arguments: Sequence[Any]) -> None:
        cpu, convention = self.unicorn, self._convention
        room = _RED_ZONE + WORD * (len(arguments) + len(convention.integers))
        top = (cpu.reg_read(convention.stack_pointer) - room) // ALIGNMENT * ALIGNMENT
        if convention.link_register is None:
            top -= WORD
            self.write_word(top, self._traps.finish)
            cpu.reg_write(convention.result, len(convention.floats))  # For a variadic function.
        else:
            cpu.reg_write(convention.link_register, self._traps.finish)
        cpu.reg_write(convention.stack_pointer, top)
        places = convention.places([values.is_float(type(each)) for each in arguments])
        for value, (register, offset) in zip(arguments, places, strict=True):
            if register is None:
                self.write_word(top + offset, values.to_bits(value))
            else:
                cpu.reg_write(register, values.to_bits(value))

    # Faults

    def _watch(self) -> None:
        def on_fault(cpu: Any, access: int, address: int, *_: Any) -> bool:
            place = self._traps.describe(address)
            self._fail(EmulationError(f"no access to {place} from {self._here()}"))
            return False

        def on_system_call(*_: Any) -> None:
            self._fail(EmulationError(f"a system call or trap at {self._here()}"))

        self.unicorn.hook_add(unicorn.UC_HOOK_MEM_INVALID, on_fault)
        self.unicorn.hook_add(unicorn.UC_HOOK_INTR, on_system_call)
        if self.space.arch.name == "x86_64":
            instruction = x86_const.UC_X86_INS_SYSCALL
            self.unicorn.hook_add(unicorn.UC_HOOK_INSN, on_system_call, aux1=instruction)

    def _fail(self, error: BaseException) -> None:
        self._failure = self._failure or error
        self.unicorn.emu_stop()

    def _here(self) -> str:
        return self.describe(self.unicorn.reg_read(self._convention.program_counter))


def _is_buffer(value: Any) -> bool:
    is_array = bool(getattr(value, "ndim", 0))
    return is_array or isinstance(value, Buffer | ctypes.Array | ctypes.Structure)
