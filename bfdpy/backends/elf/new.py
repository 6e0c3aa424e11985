"""An empty object."""

from bfdpy.arch import Arch
from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf import schemas
from bfdpy.backends.elf.file import ElfFile
from bfdpy.backends.elf.machines import USUAL_FLAGS, machine_of
from bfdpy.backends.elf.schemas import Shape
from bfdpy.codec.schema import Record, layout, new_record
from bfdpy.codec.source import Source

_PPC64_ELF_V2 = 2


def shape_of(arch: Arch) -> Shape:
    return (64 if arch.bits == 64 else 32, "<" if arch.byteorder == "little" else ">")


def new_header(arch: Arch, e_type: int) -> Record:
    schema, is_little = schemas.ehdr(*shape_of(arch)), arch.byteorder == "little"
    return new_record(
        schema,
        ei_mag=b"\x7fELF",
        ei_class=elf.ELFCLASS64 if arch.bits == 64 else elf.ELFCLASS32,
        ei_data=elf.ELFDATA2LSB if is_little else elf.ELFDATA2MSB,
        ei_version=elf.EV_CURRENT,
        e_type=e_type,
        e_machine=machine_of(arch),
        e_version=elf.EV_CURRENT,
        e_flags=_PPC64_ELF_V2
        if arch.name == "ppc64" and is_little
        else USUAL_FLAGS.get(arch.name, 0),
        e_ehsize=layout(schema).size,
    )


def new_object(arch: Arch) -> ElfFile:
    file = ElfFile(Source(bytes(new_header(arch, elf.ET_REL)), "<new object>"))
    file.executable_stack = False
    file.symbol_table.make_section()
    return file
