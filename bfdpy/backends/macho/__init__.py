"""Mach-O: Apple's <mach-o/loader.h>, <mach-o/nlist.h>, <mach-o/reloc.h> and their kin."""

from typing import TYPE_CHECKING

from bfdpy.arch import Arch
from bfdpy.backends.macho.magic import MAGICS
from bfdpy.codec.source import Source
from bfdpy.model.binary import Binary
from bfdpy.model.kinds import Format
from bfdpy.model.registry import Backend

if TYPE_CHECKING:
    from bfdpy.model.platform import Platform


def _open(source: Source) -> Binary:
    import bfdpy.backends.macho.file as reader

    return Binary(reader.MachOFile(source))


def _new(arch: Arch, platform: str = "macos", minimum_os: str | None = None) -> Binary:
    from bfdpy.backends.macho.new import new_object

    return Binary(new_object(arch, platform, minimum_os))


def _platform(arch: Arch) -> "Platform":
    from bfdpy.backends.macho.platform import describe

    return describe(arch)


BACKENDS = (Backend(Format.MACHO, lambda head: head[:4] in MAGICS, _open, _new, _platform),)
