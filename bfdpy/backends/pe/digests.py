"""Checking an image against its checksum, and against the hash in its Authenticode signature."""

import hashlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from bfdpy.backends.pe import schemas
from bfdpy.backends.pe.checksum import checksum
from bfdpy.backends.pe.constants import Directory, Subsystem
from bfdpy.codec.patchwork import Patchwork
from bfdpy.codec.schema import layout

if TYPE_CHECKING:
    from bfdpy.backends.pe.image import ImageFile

_SIGNED_DATA = 2
_ALGORITHMS = ("sha256", "sha1", "sha384", "sha512", "md5")
_CHECKSUM_SIZE = layout(schemas.number(32)).size


def digest_faults(file: "ImageFile") -> Iterator[str]:
    stored = file.optional_header.CheckSum
    if stored and file.subsystem == Subsystem.NATIVE:  # Windows verifies only a driver's.
        content = Patchwork(file.source)
        content.write(_checksum_offset(file), bytes(_CHECKSUM_SIZE))
        if stored != (actual := checksum(content)):
            yield f"the CheckSum is {stored:#x}, but the file sums to {actual:#x}"
    for certificate in file.certificates:
        # The message holds the image's hash as plain bytes, so finding them needs no ASN.1.
        digests = (_authenticode(file, algorithm) for algorithm in _ALGORITHMS)
        if certificate.type == _SIGNED_DATA and not any(one in certificate.data for one in digests):
            yield "the Authenticode signature is for other contents"


def _checksum_offset(file: "ImageFile") -> int:
    optional = layout(schemas.optional_header(file.bits))
    return file.directories_offset - optional.size + optional.offset_of("CheckSum")


def _authenticode(file: "ImageFile", algorithm: str) -> bytes:
    """The hash of all but the checksum, the certificates and their directory entry."""
    entry_size, content = layout(schemas.DATA_DIRECTORY).size, Patchwork(file.source)
    left_out = [
        (_checksum_offset(file), _CHECKSUM_SIZE),
        (file.directories_offset + Directory.CERTIFICATE * entry_size, entry_size),
        file.directory(Directory.CERTIFICATE),
        (content.size, 0),
    ]
    digest, start = hashlib.new(algorithm), 0
    for offset, size in left_out:
        file.source.check(start, offset - start, "certificate table")
        for chunk in content.slice(start, offset - start).chunks():
            digest.update(chunk)
        start = offset + size
    return digest.digest()
