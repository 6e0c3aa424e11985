"""ELF: the System V gABI, with the GNU, LLVM and Android extensions."""

from typing import TYPE_CHECKING

from bfdpy.arch import Arch
from bfdpy.codec.source import Source
from bfdpy.model.binary import Binary
from bfdpy.model.kinds import Format
from bfdpy.model.registry import Backend

if TYPE_CHECKING:
    from bfdpy.model.platform import Platform


def _open(source: Source) -> Binary:
    import bfdpy.backends.elf.file as reader

    return Binary(reader.ElfFile(source))


def _new(arch: Arch) -> Binary:
    from bfdpy.backends.elf.new import new_object

    return Binary(new_object(arch))


def _platform(arch: Arch) -> "Platform":
    from bfdpy.backends.elf.platform import describe

    return describe(arch)


BACKENDS = (Backend(Format.ELF, lambda head: head.startswith(b"\x7fELF"), _open, _new, _platform),)
