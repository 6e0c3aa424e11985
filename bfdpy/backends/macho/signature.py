"""Code signatures: <kern/cs_blobs.h>. A code directory lists the hash of each page before it."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from bfdpy.backends.macho import schemas
from bfdpy.codec import strings
from bfdpy.codec.patchwork import Patchwork
from bfdpy.codec.schema import Record, layout, pack, pack_rows
from bfdpy.codec.source import Source

_MAGIC_SIGNATURE, _MAGIC_DIRECTORY = 0xFADE0CC0, 0xFADE0C02
_MAGIC_REQUIREMENTS, _MAGIC_WRAPPER = 0xFADE0C01, 0xFADE0B01
SLOT_DIRECTORY, SLOT_INFO, SLOT_REQUIREMENTS, SLOT_ENTITLEMENTS = 0, 1, 2, 5
SLOT_CERTIFICATE = 0x10000
_ALTERNATE_DIRECTORIES = range(0x1000, 0x1005)
_SPECIAL_SLOTS = range(1, 0x10)
_CS_ADHOC = 0x2
_CS_SUPPORTSEXECSEG = 0x20400
_CS_EXECSEG_MAIN_BINARY = 0x1
_SHA256 = 2
_HASHES = {1: hashlib.sha1, _SHA256: hashlib.sha256, 3: hashlib.sha256, 4: hashlib.sha384}
ALIGNMENT = 16
_PAGE_BITS = 12
_PAGES_PER_READ = 64


class Signature(NamedTuple):
    blobs: dict[int, bytes]
    """By slot, each with its magic and length."""

    @property
    def directories(self) -> dict[int, Record]:
        """There is one for each kind of hash."""
        return {
            slot: _directory(blob)
            for slot, blob in self.blobs.items()
            if slot == SLOT_DIRECTORY or slot in _ALTERNATE_DIRECTORIES
        }

    @property
    def identifier(self) -> str:
        blob = self.blobs[SLOT_DIRECTORY]
        return strings.decode_padded(blob[_directory(blob).identOffset :])

    @property
    def entitlements(self) -> bytes | None:
        """The property list."""
        return self._payload(SLOT_ENTITLEMENTS) or None

    @property
    def certificate(self) -> bytes | None:
        """The CMS message, which an ad-hoc signature lacks."""
        return self._payload(SLOT_CERTIFICATE) or None

    def _payload(self, slot: int) -> bytes:
        return self.blobs.get(slot, b"")[layout(schemas.BLOB).size :]

    def __repr__(self) -> str:
        return f"<Signature {self.identifier!r}: {'certified' if self.certificate else 'ad hoc'}>"


class Text(NamedTuple):
    """The segment that holds the header, which newer directories describe."""

    offset: int
    size: int
    is_program: bool


def _directory(blob: bytes) -> Record:
    source = Source(blob, "<code directory>")
    record = source.record(schemas.CODE_DIRECTORY, 0, "CS_CodeDirectory")
    if record.version < _CS_SUPPORTSEXECSEG:
        return record
    return source.record(schemas.CODE_DIRECTORY_EXECSEG, 0, "CS_CodeDirectory")


def decode_signature(source: Source) -> Signature:
    header = source.record(schemas.SUPER_BLOB, 0, "CS_SuperBlob")
    if header.magic != _MAGIC_SIGNATURE:
        raise source.error("is not that of a code signature", source.start, "magic", header.magic)
    index = source.rows(schemas.BLOB_INDEX, layout(schemas.SUPER_BLOB).size, header.count, "count")
    blobs, total = {}, 0
    for slot, offset in index.tolist():
        size = source.record(schemas.BLOB, offset, "CS_BlobIndex.offset").length
        total += size
        source.check(0, total, "length of the signature's blobs")
        blobs[slot] = source.read(offset, size, "length")
    if SLOT_DIRECTORY not in blobs:
        raise source.error("the signature has no code directory", source.start, "count")
    return Signature(blobs)


def adhoc_signature(identifier: str, kept: Mapping[int, bytes] | None = None) -> Signature:
    """A signature for `seal` to complete, with the entitlements among the `kept` blobs."""
    blobs = {slot: blob for slot, blob in (kept or {}).items() if slot in _SPECIAL_SLOTS}
    # Requirements name a certificate, so they start afresh; codesign writes these two empty.
    blobs[SLOT_REQUIREMENTS] = _super_blob(_MAGIC_REQUIREMENTS, {})
    size = hashlib.sha256().digest_size
    special = b"".join(
        hashlib.sha256(blobs[slot]).digest() if slot in blobs else bytes(size)
        for slot in range(max(blobs), 0, -1)
    )
    fixed, name = layout(schemas.CODE_DIRECTORY_EXECSEG).size, strings.encode(identifier) + b"\0"
    end = fixed + len(name) + len(special)
    directory = pack(
        schemas.CODE_DIRECTORY_EXECSEG,
        magic=_MAGIC_DIRECTORY,
        length=end,
        version=_CS_SUPPORTSEXECSEG,
        flags=_CS_ADHOC,
        hashOffset=end,
        identOffset=fixed,
        nSpecialSlots=max(blobs),
        hashSize=size,
        hashType=_SHA256,
        pageSize=_PAGE_BITS,
    )
    wrapper = pack(schemas.BLOB, magic=_MAGIC_WRAPPER, length=layout(schemas.BLOB).size)
    blobs |= {SLOT_DIRECTORY: directory + name + special, SLOT_CERTIFICATE: wrapper}
    return Signature(dict(sorted(blobs.items())))


def is_renewable(signature: Signature) -> bool:
    """Whether it is ad hoc, and each directory ends with a plain list of page hashes."""
    return not signature.certificate and all(
        record.hashType in _HASHES
        and 0 < record.hashSize <= _HASHES[record.hashType]().digest_size
        and _PAGE_BITS <= record.pageSize <= 2 * _PAGE_BITS
        and len(bytes(record)) <= record.identOffset < record.hashOffset
        and record.nSpecialSlots * record.hashSize < record.hashOffset - record.identOffset
        and record.hashOffset + record.nCodeSlots * record.hashSize <= len(signature.blobs[slot])
        and not vars(record).get("scatterOffset")
        for slot, record in signature.directories.items()
    )


def with_info_plist(signature: Signature, old: bytes | None, new: bytes) -> Signature:
    """Hash the embedded Info.plist, where the `old` one (or with None, anything) was hashed."""
    blobs = dict(signature.blobs)
    for slot, record in signature.directories.items():
        blob, end = blobs[slot], record.hashOffset
        start = end - SLOT_INFO * record.hashSize
        if record.nSpecialSlots and (old is None or blob[start:end] == _hash(record, old)):
            digest = _hash(record, new) if new else bytes(record.hashSize)
            blobs[slot] = blob[:start] + digest + blob[end:]
    return Signature(blobs)


def sealed_size(signature: Signature, code_size: int) -> int:
    """What `seal` will return, which the pages being hashed have to say."""
    sizes = {slot: len(blob) for slot, blob in signature.blobs.items()}
    for slot, record in signature.directories.items():
        sizes[slot] = record.hashOffset + _page_count(record, code_size) * record.hashSize
    return _index_size(len(sizes)) + sum(sizes.values())


def seal(
    signature: Signature, code: Patchwork, text: Text, original: Source | None = None
) -> bytes:
    """Encode the signature for `code`. Pages that are still the `original`'s keep their hashes."""
    blobs = dict(signature.blobs)
    for slot, record in signature.directories.items():
        hashes = _page_hashes(record, blobs[slot], code, original)
        fields = {
            "length": record.hashOffset + len(hashes),
            "nCodeSlots": _page_count(record, code.size),
            "codeLimit": code.size,
        }
        if record.version >= _CS_SUPPORTSEXECSEG and not record.nCodeSlots:
            flags = _CS_EXECSEG_MAIN_BINARY * text.is_program
            fields |= {"execSegBase": text.offset, "execSegLimit": text.size, "execSegFlags": flags}
        head = record.encode(**fields)
        blobs[slot] = head + blobs[slot][len(head) : record.hashOffset] + hashes
    return _super_blob(_MAGIC_SIGNATURE, blobs)


def signature_faults(signature: Signature, file: Source, code_size: int) -> Iterator[str]:
    """Compare each directory's hashes with the pages before the signature, and with its blobs."""
    for slot, record in signature.directories.items():
        if record.hashType not in _HASHES or not _PAGE_BITS <= record.pageSize <= 2 * _PAGE_BITS:
            yield "the signature has a kind of hash or a page size that is not known"
            continue
        if record.codeLimit != code_size or record.nCodeSlots != _page_count(record, code_size):
            yield "the signature does not cover exactly what precedes it"
            continue
        blob, size = signature.blobs[slot], record.hashSize
        hashes = _page_hashes(record, blob, Patchwork(file).slice(0, code_size), None)
        actual = {
            page: hashes[page * size : (page + 1) * size] for page in range(record.nCodeSlots)
        }
        special = signature.blobs.keys() & _SPECIAL_SLOTS
        actual |= {-each: _hash(record, signature.blobs[each]) for each in special}
        wrong = [n for n in actual if not blob.startswith(actual[n], record.hashOffset + n * size)]
        if wrong and wrong[0] >= 0:
            offset = wrong[0] << record.pageSize
            yield f"{len(wrong)} of the signature's hashes are wrong, from the page at {offset:#x}"
        elif wrong:
            yield f"the signature's hash of its own slot {-wrong[0]} is wrong"


def _hash(record: Record, data: bytes | memoryview) -> bytes:
    return _HASHES[record.hashType](data).digest()[: record.hashSize]


def _page_count(record: Record, size: int) -> int:
    return int(-(-size >> record.pageSize))


def _page_hashes(record: Record, blob: bytes, code: Patchwork, original: Source | None) -> bytes:
    count, size, page = _page_count(record, code.size), record.hashSize, 1 << record.pageSize
    old = blob[record.hashOffset : record.hashOffset + record.nCodeSlots * size]
    stale = np.ones(count, bool)
    if original and old[:size] == _hash(record, original.read(0, min(page, original.size), "page")):
        stale[: min(min(record.codeLimit, code.size) // page, record.nCodeSlots)] = False
        for offset, length in code.changes(original):
            stale[offset // page : _page_count(record, offset + length)] = True
    hashes = bytearray(old[: count * size].ljust(count * size, b"\0"))
    for start, end in _runs(stale):
        data = memoryview(code.read(start * page, min(end * page, code.size) - start * page))
        digests = [_hash(record, data[at : at + page]) for at in range(0, len(data), page)]
        hashes[start * size : end * size] = b"".join(digests)
    return bytes(hashes)


def _runs(marked: np.ndarray) -> Iterable[tuple[int, int]]:
    edges = np.flatnonzero(np.diff(marked, prepend=False, append=False)).tolist()
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        for at in range(start, end, _PAGES_PER_READ):
            yield at, min(at + _PAGES_PER_READ, end)


def _index_size(count: int) -> int:
    return layout(schemas.SUPER_BLOB).size + count * layout(schemas.BLOB_INDEX).size


def _super_blob(magic: int, blobs: Mapping[int, bytes]) -> bytes:
    *offsets, end = np.cumsum([_index_size(len(blobs)), *map(len, blobs.values())]).tolist()
    header = pack(schemas.SUPER_BLOB, magic=magic, length=end, count=len(blobs))
    index = pack_rows(schemas.BLOB_INDEX, len(blobs), {"type": list(blobs), "offset": offsets})
    return b"".join([header, index, *blobs.values()])
