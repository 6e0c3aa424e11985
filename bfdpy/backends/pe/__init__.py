"""PE images and COFF objects: Microsoft's "PE Format", with the GNU and LLVM extensions."""

from typing import TYPE_CHECKING

from bfdpy.arch import Arch
from bfdpy.codec.source import Source
from bfdpy.model.binary import Binary
from bfdpy.model.kinds import Format
from bfdpy.model.registry import Backend

if TYPE_CHECKING:
    from bfdpy.model.platform import Platform


def _open_image(source: Source) -> Binary:
    import bfdpy.backends.pe.image as reader

    return Binary(reader.ImageFile(source))


def _is_object(head: bytes) -> bool:
    if b"\0" not in head:  # Text, which need not wait for the schemas.
        return False
    import bfdpy.backends.pe.recognition as recognition

    return recognition.header_schema(head) is not None


def _open_object(source: Source) -> Binary:
    import bfdpy.backends.pe.object as reader

    return Binary(reader.open_object(source))


def _new(arch: Arch) -> Binary:
    from bfdpy.backends.pe.new import new_object

    return new_object(arch)


def _platform(arch: Arch) -> "Platform":
    from bfdpy.backends.pe.platform import describe

    return describe(arch)


def _from_image(image: Binary) -> Binary:
    from bfdpy.backends.pe.efi import application

    return _open_image(application(image))


BACKENDS = (
    Backend(Format.PE, lambda head: head.startswith(b"MZ"), _open_image, from_image=_from_image),
    Backend(Format.COFF, _is_object, _open_object, _new, _platform),
)
