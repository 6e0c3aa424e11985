"""Python in place of imports. A trap is a return instruction, with a hook that runs before it."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import unicorn

from bfdpy.emulate import values
from bfdpy.emulate.conventions import Convention
from bfdpy.emulate.memory import Memory
from bfdpy.errors import EmulationError, InvalidValueError, NotFoundError
from bfdpy.load.resolution import Resolution, State

Callback = Callable[..., Any]
Action = Callable[[], None]

_TRAP_SIZE = 16
_POINTER_SLOTS = ("abs64", "got_slot", "jump_slot")
_LACKING = (State.UNRESOLVED, State.DEFERRED)


class Traps:
    """Their pages cannot be read, so an unresolved variable is an error rather than garbage."""

    def __init__(
        self, memory: Memory, convention: Convention, fail: Callable[[BaseException], None]
    ) -> None:
        self._memory, self._convention, self._fail = memory, convention, fail
        self._actions: dict[int, tuple[str, Action]] = {}
        space = memory.space
        own = memory.map((len(space.bindings) + len(space.ifuncs) + 1) * _TRAP_SIZE, "--x")
        self._free = iter(own[::_TRAP_SIZE])
        for span in space.linker.reserved:
            memory.map_at(span, "--x")
        for span in (own, *space.linker.reserved):
            code = convention.return_code
            memory.write(span.start, code * (len(span) // len(code)))
            memory.unicorn.hook_add(unicorn.UC_HOOK_CODE, self._on_trap, None, span.start, span[-1])
            # Unicorn overlooks the permissions of a page that it has run code from.
            memory.unicorn.hook_add(
                unicorn.UC_HOOK_MEM_READ, self._on_read, None, span.start, span[-1]
            )
        self.finish = next(self._free)
        """Where a call from Python returns to."""

    def refusal(self, name: str, reason: str, address: int | None = None) -> int:
        return self._add(name, partial(_refuse, reason), address)

    def describe(self, address: int) -> str:
        trap = self._actions.get(address // _TRAP_SIZE * _TRAP_SIZE)
        return f"the unresolved variable {trap[0]!r}" if trap else self._memory.describe(address)

    def redirect(
        self, imports: Mapping[str, Callback], built_in: Mapping[str, Callback | int]
    ) -> set[int]:
        """Point slots at callbacks, or at refusals if they lack a target. Returns those slots."""
        space, changed = self._memory.space, set()
        bindings, prefix = space.bindings, space.name_prefix
        names = {binding.name for binding in bindings}
        if unused := [name for name in imports if names.isdisjoint((name, prefix + name))]:
            raise NotFoundError(f"no module imports {', '.join(map(repr, unused))}")
        chosen = {**built_in, **{prefix + name: f for name, f in imports.items()}, **imports}
        targets: dict[str, int] = {}
        for binding in bindings:
            name = binding.name
            if name in chosen or binding.state in _LACKING:
                if name not in targets:
                    targets[name] = self._target(binding, chosen.get(name))
                for slot in binding.slots:
                    if slot.kind in _POINTER_SLOTS:
                        self._memory.write_word(slot.address, targets[name] + slot.addend)
                        changed.add(slot.address)
        return changed

    def _target(self, binding: Resolution, choice: Callback | int | None) -> int:
        linked = None if binding.slots else binding.address  # An object's code has it built in.
        if choice is None:
            reason = f"{binding}; imports= can give it a callback"
            return self.refusal(binding.name, reason, linked)
        if isinstance(choice, int):
            return choice
        if linked is not None and binding.state == State.SUPPLIED:
            raise InvalidValueError(f"{binding.name!r} was linked to the address supplied for it")
        return self._add(binding.name, self._handler(choice), linked)

    def _add(self, name: str, action: Action, address: int | None) -> int:
        address = next(self._free) if address is None else address
        self._actions[address] = name, action
        return address

    def _handler(self, callback: Callback) -> Action:
        memory, convention, kinds = self._memory, self._convention, _parameter_types(callback)
        places, cpu = list(convention.places(list(map(values.is_float, kinds)))), memory.unicorn

        def handle() -> None:
            top = cpu.reg_read(convention.stack_pointer)
            bits = [
                memory.read_word(top + offset) if register is None else cpu.reg_read(register)
                for register, offset in places
            ]
            result = callback(*map(memory.value_of, bits, kinds))
            if result is not None:
                is_float = values.is_float(type(result))
                register = convention.floats[0] if is_float else convention.result
                cpu.reg_write(register, values.to_bits(result))

        return handle

    def _on_read(self, cpu: Any, access: int, address: int, *_: Any) -> None:
        self._fail(EmulationError(f"no access to {self.describe(address)}"))

    def _on_trap(self, cpu: Any, address: int, size: int, data: None) -> None:
        try:
            if address not in self._actions:
                raise EmulationError(f"a jump to {address:#x}, where there is no code")
            self._actions[address][1]()
        except BaseException as error:  # It is raised again once Unicorn has stopped.
            self._fail(error)


def _parameter_types(callback: Callback) -> list[Any]:
    try:
        parameters = inspect.signature(callback, eval_str=True).parameters.values()
    except (TypeError, ValueError):
        raise InvalidValueError(f"{callback!r} is not a function with named parameters") from None
    return [
        int if each.annotation is each.empty else each.annotation
        for each in parameters
        if each.kind <= each.POSITIONAL_OR_KEYWORD and each.default is each.empty
    ]


def _refuse(reason: str) -> None:
    raise EmulationError(f"cannot make a call: {reason}")
