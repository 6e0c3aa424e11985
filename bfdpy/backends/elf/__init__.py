"""ELF: the System V gABI, with the GNU, LLVM and Android extensions."""

from bfdpy.arch import Arch
from bfdpy.codec.source import Source
from bfdpy.model.binary import Binary
from bfdpy.model.kinds import Format
from bfdpy.model.registry import Backend


def _open(source: Source) -> Binary:
    import bfdpy.backends.elf.file as reader

    return Binary(reader.ElfFile(source))


def _new(arch: Arch) -> Binary:
    from bfdpy.backends.elf.new import new_object

    return Binary(new_object(arch))


BACKENDS = (Backend(Format.ELF, lambda head: head.startswith(b"\x7fELF"), _open, _new),)
