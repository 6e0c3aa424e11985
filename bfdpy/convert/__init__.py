"""Converting objects, archives and images from one format to another."""

from typing import TYPE_CHECKING, Any, overload

from bfdpy.api import Openable
from bfdpy.arch import Arch
from bfdpy.model.binary import Binary
from bfdpy.model.containers import Archive

if TYPE_CHECKING:
    from bfdpy.convert.results import Converted, ConvertedArchive


@overload
def convert(
    source: Binary, format: str, allow_foreign_abi: bool = False, **options: Any
) -> "Converted": ...
@overload
def convert(
    source: Archive, format: str, allow_foreign_abi: bool = False, **options: Any
) -> "ConvertedArchive": ...
@overload
def convert(
    source: Openable, format: str, allow_foreign_abi: bool = False, **options: Any
) -> "Converted | ConvertedArchive": ...
def convert(
    source: Binary | Archive | Openable,
    format: str,
    allow_foreign_abi: bool = False,
    **options: Any,
) -> "Converted | ConvertedArchive":
    """A copy in another format. Its `left_out` lists what that format has no use for.

    An object, or an archive of them, goes to "elf", "coff" or "macho", with `options` as for
    `bfdpy.new`. An image goes to "raw", "ihex" or "srec", or to "pe" as an EFI application.

    Machine code is not translated. `allow_foreign_abi` vouches that it follows the target's ABI
    and needs no unwind tables. `ConversionError` lists every obstacle, with its remedy.
    """
    from bfdpy.convert.files import convert_file

    return convert_file(source, format, allow_foreign_abi, options)


def embed(
    source: Openable,
    format: str,
    arch: str | Arch,
    name: str | None = None,
    *,
    alignment: int = 16,
    writable: bool = False,
    **options: Any,
) -> Binary:
    """An object that holds any file, between the C symbols `<name>_start` and `<name>_end`.

    `<name>_size` is a `size_t` variable. For "logo.png", `name` defaults to "_binary_logo_png".
    """
    from bfdpy.convert.blobs import blob_object

    return blob_object(source, format, arch, name, alignment, writable, options)
