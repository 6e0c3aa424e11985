"""The program counter in LC_UNIXTHREAD, which is the entry point of programs without LC_MAIN."""

from bfdpy.backends.macho import constants as c
from bfdpy.backends.macho.commands import LoadCommand
from bfdpy.codec.schema import Record, layout
from bfdpy.codec.source import Source

_X86_THREAD_STATE = 7  # Wraps a state of either width, with that state's own flavor and count.
_COUNT_UNIT = 4


def _general_registers(command: LoadCommand, cputype: int) -> tuple[int, Record] | None:
    """Their offset in the command's tail, and their values."""
    schemas, tail = command.schemas, Source(command.tail, command.source.name)
    at, head_size = 0, layout(schemas.thread_state).size
    while at + head_size <= tail.size:
        state = tail.record(schemas.thread_state, at, "flavor")
        at += head_size
        if schema := schemas.registers.get((cputype, state.flavor)):
            return at, tail.record(schema, at, "thread state")
        if state.flavor != _X86_THREAD_STATE or cputype & ~c.CPU_ARCH_ABI64 != c.CPU_TYPE_X86:
            at += state.count * _COUNT_UNIT
    return None


def program_counter(command: LoadCommand, cputype: int) -> int | None:
    found = _general_registers(command, cputype)
    return found[1].pc if found else None


def with_program_counter(command: LoadCommand, cputype: int, address: int) -> LoadCommand | None:
    found = _general_registers(command, cputype)
    if found is None:
        return None
    at, registers = found[0], found[1].encode(pc=address)
    return command.replace(command.tail[:at] + registers + command.tail[at + len(registers) :])
