"""An object made from nothing."""

from bfdpy.arch import Arch
from bfdpy.backends.pe.constants import MACHINE_I386, machine_of
from bfdpy.backends.pe.object import ObjectFile
from bfdpy.backends.pe.schemas import FILE_HEADER
from bfdpy.codec.schema import pack
from bfdpy.codec.source import Source
from bfdpy.model.binary import Binary
from bfdpy.model.kinds import Binding

_SAFE_SEH = 1
"""Says that every exception handler is listed in .sxdata. Linkers insist on it for i386."""


def new_object(arch: Arch) -> Binary:
    machine = machine_of(arch)
    binary = Binary(ObjectFile(Source(pack(FILE_HEADER, Machine=machine), "<new>")))
    binary.native.touch()
    if machine == MACHINE_I386:
        binary.symbols.add_absolute("@feat.00", _SAFE_SEH, Binding.LOCAL)
    return binary
