"""Whether a file asks for an executable stack: by a section in objects, by a header in images."""

from typing import TYPE_CHECKING

from bfdpy.backends.elf import constants as elf

if TYPE_CHECKING:
    from bfdpy.backends.elf.file import ElfFile

_STACK_NOTE = ".note.GNU-stack"


def is_executable(file: "ElfFile") -> bool | None:
    if file.is_object:
        sections = file.section_table
        asks = ("execute" in sections.flags[id] for id in sections.find(_STACK_NOTE))
    else:
        stacks = file.program_headers.of_type(elf.PT_GNU_STACK)
        asks = (bool(stack.p_flags & elf.PF_X) for stack in stacks)
    return next(asks, None)


def set_executable(file: "ElfFile", executable: bool) -> None:
    if file.is_object:
        sections = file.section_table
        for id in sections.find(_STACK_NOTE) or [sections.add_table(_STACK_NOTE, elf.SHT_PROGBITS)]:
            sections.put(id, sh_flags=elf.SHF_EXECINSTR * executable)
    else:
        headers = file.program_headers
        for stack in headers.of_type(elf.PT_GNU_STACK) or [headers.add(p_type=elf.PT_GNU_STACK)]:
            stack.p_flags = elf.PF_R | elf.PF_W | elf.PF_X * executable
