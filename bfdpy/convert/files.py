"""Chooses the conversion that suits a file."""

from collections.abc import Mapping
from typing import Any, cast

from bfdpy import api
from bfdpy.codec.source import Source
from bfdpy.convert.results import Converted, ConvertedArchive
from bfdpy.errors import ConversionError, InvalidValueError
from bfdpy.model import registry
from bfdpy.model.binary import Binary
from bfdpy.model.containers import Archive
from bfdpy.model.document import Document
from bfdpy.model.kinds import FileKind, SectionFlag, SectionKind
from bfdpy.model.obstacles import Obstacle, ObstacleError

_OTHER_KINDS = {
    FileKind.IMPORT: Obstacle("it imports from a DLL", "link with the target's own library"),
    FileKind.OTHER: Obstacle("it is no object", "convert the objects that it was made from"),
}
_LINKED = Obstacle("it is linked already", "convert the objects that it was linked from")
_UNREADABLE = Obstacle(
    "it is no object file; LLVM bitcode and /GL objects hold no machine code",
    "compile with -fno-lto or /GL-, or remove the member",
)
_BITCODE_MAGICS = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")


def convert_file(
    source: Document | api.Openable,
    format: str,
    allow_foreign_abi: bool,
    options: Mapping[str, Any],
) -> Converted | ConvertedArchive:
    backend = registry.backend_named(format)
    document = source if isinstance(source, Document) else _open(api.as_source(source), format)
    if backend.new and isinstance(document, Archive):
        return _convert_archive(document, format, allow_foreign_abi, options)
    if not isinstance(document, Binary):
        remedy = "convert one of its binaries()"
        raise ObstacleError(document.name, format, [Obstacle("it is a container", remedy)])
    if backend.new or document.format == format:
        return _convert_binary(document, format, allow_foreign_abi, options)
    if not backend.from_image:
        raise ConversionError(f"nothing can be converted to the {format} format")
    if options:
        raise InvalidValueError(f"converting to {format} takes no option {', '.join(options)}")
    unloaded = [
        section.name
        for section in document.sections
        if SectionFlag.ALLOC not in section.flags and section.kind != SectionKind.METADATA
    ]
    return Converted(backend.from_image(document), unloaded)


def _open(source: Source, format: str) -> Document:
    if source.read(0, min(source.size, registry.HEAD_SIZE), "magic").startswith(_BITCODE_MAGICS):
        raise ObstacleError(source.name, format, [_UNREADABLE])
    return registry.open_source(source)


def _copy(binary: Binary) -> Binary:
    source = Source(binary.to_bytes(), binary.name)
    return cast(Binary, registry.backend_named(binary.format).open(source))


def _convert_binary(
    binary: Binary, format: str, allow_foreign_abi: bool, options: Mapping[str, Any]
) -> Converted:
    from bfdpy.convert.objects import convert_object

    if binary.format == format and not options:
        return Converted(_copy(binary))
    if binary.kind != FileKind.OBJECT:
        raise ObstacleError(binary.name, format, [_OTHER_KINDS.get(binary.kind, _LINKED)])
    return convert_object(binary, format, allow_foreign_abi, options)


def _convert_archive(
    archive: Archive, format: str, allow_foreign_abi: bool, options: Mapping[str, Any]
) -> ConvertedArchive:
    result = Archive.new()
    left_out: list[str] = []
    obstacles: list[Obstacle] = []
    for member in archive.members:
        try:
            if member.binary is None:
                raise ObstacleError(member.name, format, [_UNREADABLE])
            converted = _convert_binary(member.binary, format, allow_foreign_abi, options)
        except ObstacleError as error:
            obstacles += [Obstacle(f"{member.name}: {what}", how) for what, how in error.obstacles]
            continue
        result.add(member.name.rpartition("/")[2], converted)  # A thin archive holds paths.
        left_out += [f"{member.name}: {what}" for what in converted.left_out]
    if obstacles:
        raise ObstacleError(archive.name, format, obstacles)
    return ConvertedArchive(result, left_out)
