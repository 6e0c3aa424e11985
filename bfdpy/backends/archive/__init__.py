"""Containers: ar archives of every flavor, and Apple's universal ("fat") files."""

from bfdpy.codec.source import Source
from bfdpy.model.containers import Archive, Universal
from bfdpy.model.kinds import Format
from bfdpy.model.registry import Backend

ARMAG, THINMAG = b"!<arch>\n", b"!<thin>\n"
FAT_MAGIC, FAT_MAGIC_64 = b"\xca\xfe\xba\xbe", b"\xca\xfe\xba\xbf"

# A Java class has the same magic, and its version where the count of slices would be.
_OLDEST_JAVA = (45).to_bytes(4, "big")


def _is_universal(head: bytes) -> bool:
    return head.startswith(FAT_MAGIC_64) or FAT_MAGIC <= head < FAT_MAGIC + _OLDEST_JAVA


def _open_archive(source: Source) -> Archive:
    from bfdpy.backends.archive.file import ArchiveFile

    return Archive(ArchiveFile(source))


def _open_universal(source: Source) -> Universal:
    from bfdpy.backends.archive.fat import FatFile

    return Universal(FatFile(source))


BACKENDS = (
    Backend(Format.ARCHIVE, lambda head: head.startswith((ARMAG, THINMAG)), _open_archive),
    Backend(Format.UNIVERSAL, _is_universal, _open_universal),
)
