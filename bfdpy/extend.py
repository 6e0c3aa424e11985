"""What another package needs to add a CPU or a file format."""

from bfdpy.arch import named_arch, register_cpu
from bfdpy.backends.elf.machines import register_elf_machine
from bfdpy.codec.patchwork import Patchwork
from bfdpy.codec.source import Source
from bfdpy.model.native import NativeFile
from bfdpy.model.platform import Platform
from bfdpy.model.registry import Backend
from bfdpy.model.registry import register as register_format
from bfdpy.model.relocation_table import RelocationTable
from bfdpy.model.tables import NewSection, NewSymbol, SectionTable, SymbolTable
from bfdpy.reloc.expression import A, L, P, S, function
from bfdpy.reloc.field import Field
from bfdpy.reloc.howto import Howto, NativeType, either, signed, unsigned

__all__ = [
    "A",
    "Backend",
    "Field",
    "Howto",
    "L",
    "NativeFile",
    "NativeType",
    "NewSection",
    "NewSymbol",
    "P",
    "Patchwork",
    "Platform",
    "RelocationTable",
    "S",
    "SectionTable",
    "Source",
    "SymbolTable",
    "either",
    "function",
    "named_arch",
    "register_cpu",
    "register_elf_machine",
    "register_format",
    "signed",
    "unsigned",
]
