"""The tables of an image that have no neutral form. Fields of the records can be assigned."""

from typing import TYPE_CHECKING, NamedTuple

from bfdpy.backends.pe import constants as c
from bfdpy.backends.pe import schemas
from bfdpy.backends.pe.constants import Directory
from bfdpy.backends.pe.headers import ImageHeaders
from bfdpy.codec.arrays import Array, align_up, words
from bfdpy.codec.lazy import lazy
from bfdpy.codec.schema import Record, Schema, layout
from bfdpy.codec.source import Source
from bfdpy.codec.strings import decode_padded
from bfdpy.model import checks

if TYPE_CHECKING:
    from bfdpy.backends.pe.hybrid import HybridPatch

_CERTIFICATE_ALIGNMENT = 8
_RICH_END, _RICH_START, _RICH_PADDING = b"Rich", b"DanS", 16


class Certificate(NamedTuple):
    revision: int
    type: int
    """2 is Authenticode's PKCS #7 SignedData."""
    data: bytes


class RichEntry(NamedTuple):
    """How many of the linker's inputs one build of one of Microsoft's tools made."""

    build: int
    product: int
    uses: int


class ImageDirectories(ImageHeaders):
    new_overlay: bytes | None = None
    drops_certificates = False

    def _record(self, which: Directory, schema: Schema) -> Record | None:
        rva, _ = self.directory(which)
        return self.record_at(schema, rva, f"{which.name} directory") if rva else None

    @property
    def tls(self) -> Record | None:
        return self._record(Directory.TLS, schemas.tls_directory(self.bits))

    @property
    def tls_callbacks(self) -> list[int]:
        if self.tls is None or not self.tls.AddressOfCallBacks:
            return []
        rva = self.tls.AddressOfCallBacks - self.image_base
        rows = self.memory.rows_until_zero(schemas.number(self.bits), "Value", rva, "TLS callbacks")
        return rows["Value"].tolist()  # type: ignore[no-any-return]

    @property
    def clr_header(self) -> Record | None:
        """That of a .NET assembly."""
        return self._record(Directory.CLR, schemas.CLR_HEADER)

    @property
    def load_config(self) -> Record | None:
        """It has only the fields that its `Size` covers."""
        rva, _ = self.directory(Directory.LOAD_CONFIG)
        if not rva:
            return None
        (size,) = self.memory.rows(schemas.number(32), rva, 1, "LOAD_CONFIG directory").item()
        size = min(
            max(size, layout(schemas.number(32)).size), schemas.load_config(self.bits).sizeof()
        )
        return self._record(Directory.LOAD_CONFIG, schemas.load_config(self.bits, size))

    @lazy
    def dynamic_relocations_section(self) -> int | None:
        number = getattr(self.load_config, "DynamicValueRelocTableSection", 0)
        return number - 1 if 0 < number <= len(self.section_records) else None

    @lazy
    def hybrid_patches(self) -> "list[HybridPatch]":
        """What turns an ARM64X image into its ARM64EC view."""
        from bfdpy.backends.pe.hybrid import read_hybrid_patches

        return read_hybrid_patches(self)

    def hybrid_directory(self, which: Directory) -> "list[HybridPatch]":
        """The patches to one entry of the data directory."""
        size = layout(schemas.DATA_DIRECTORY).size
        start = self.directories_offset + which * size
        return sorted(patch for patch in self.hybrid_patches if start <= patch.rva < start + size)

    @property
    def is_hybrid(self) -> bool:
        """Whether it is ARM64EC or ARM64X, or for i386, CHPE."""
        return bool(getattr(self.load_config, "CHPEMetadataPointer", 0))

    @property
    def runtime_functions(self) -> Array:
        """The exception table, as a read-only structured array of RVAs."""
        is_arm = self.arch.name in ("aarch64", "arm")
        schema = schemas.ARM_RUNTIME_FUNCTION if is_arm else schemas.RUNTIME_FUNCTION
        rva, size = self.directory(Directory.EXCEPTION)
        return self.memory.rows(schema, rva, size // layout(schema).size, "EXCEPTION directory")

    @property
    def debug_entries(self) -> list[Record]:
        return list(self.debug_entries_by_rva().values())

    def debug_entries_by_rva(self) -> dict[int, Record]:
        (rva, size), step = self.directory(Directory.DEBUG), layout(schemas.DEBUG_DIRECTORY).size
        self.memory.read(rva, size, "DEBUG directory")
        places = range(rva, rva + size - step + 1, step)
        return {at: self.record_at(schemas.DEBUG_DIRECTORY, at, "debug entry") for at in places}

    def debug_data(self, entry: Record) -> bytes:
        if entry.AddressOfRawData:
            return self.memory.read(entry.AddressOfRawData, entry.SizeOfData, "AddressOfRawData")
        return self.source.read(entry.PointerToRawData, entry.SizeOfData, "PointerToRawData")

    def _codeview(self) -> tuple[bytes, str] | tuple[None, None]:
        size = layout(schemas.CODEVIEW).size
        for entry in self.debug_entries:
            if entry.Type == c.DEBUG_TYPE_CODEVIEW and entry.SizeOfData >= size:
                data = self.debug_data(entry)
                record = Source(data).record(schemas.CODEVIEW, 0, "CodeView record")
                if record.Signature == b"RSDS":
                    return record.GuidAndAge, decode_padded(data[size:])
        return None, None

    @property
    def build_id(self) -> bytes | None:
        return self._codeview()[0]

    @property
    def pdb_path(self) -> str | None:
        return self._codeview()[1]

    @property
    def rich_header(self) -> list[RichEntry]:
        """Microsoft's linker hides it before the PE signature, XORed with a key that follows it."""
        stub = self.source.read(0, self.signature_offset, "DOS stub")
        step = len(_RICH_END)
        end = stub.rfind(_RICH_END, 0, len(stub) - step)
        if end < 0 or end % step:
            return []
        cells = words(stub, step, "little")
        plain = (cells[:end:step] ^ cells[end + step]).astype(cells.dtype).tobytes()
        start = plain.rfind(_RICH_START)
        count = (end - start - _RICH_PADDING) // layout(schemas.RICH_ENTRY).size
        if start < 0 or count < 0:
            return []
        rows = Source(plain).rows(schemas.RICH_ENTRY, start + _RICH_PADDING, count, "Rich header")
        return [RichEntry(*row) for row in rows.tolist()]

    @property
    def certificates(self) -> list[Certificate]:
        at, size = self.directory(Directory.CERTIFICATE)  # A file offset, not an RVA.
        end, header, found = at + size, layout(schemas.CERTIFICATE).size, []
        while at + header <= end and not self.drops_certificates:
            record = self.source.record(schemas.CERTIFICATE, at, "certificate table")
            if not record.dwLength:
                break
            data = self.source.read(at + header, record.dwLength - header, "dwLength")
            found.append(Certificate(record.wRevision, record.wCertificateType, data))
            at += align_up(record.dwLength, _CERTIFICATE_ALIGNMENT)
        return found

    def remove_certificates(self) -> None:
        if self.directory(Directory.CERTIFICATE)[1]:
            self.touch()
            self.drops_certificates = True

    @property
    def sections_end(self) -> int:
        """The file offset after the last section's bytes."""
        records = self.section_records
        starts, sizes = records["PointerToRawData"].tolist(), records["SizeOfRawData"].tolist()
        ends = (start + size for start, size in zip(starts, sizes, strict=True) if start and size)
        return int(max(ends, default=self.headers_size))

    def overlay_span(self) -> tuple[int, int]:
        start, end = min(self.sections_end, self.source.size), self.source.size
        start = max(start, self.symbols_span()[1])
        certificates, size = self.directory(Directory.CERTIFICATE)
        return start, certificates if size and start <= certificates < end else end

    def symbols_span(self) -> tuple[int, int]:
        """Where the symbols and their strings are, or (0, 0)."""
        raw = self.symbol_records
        if not (self.section_table.has_strings() or 0 < raw.strings_offset == self.source.size):
            return 0, 0
        return raw.offset, raw.strings_offset + raw.strings_size

    @property
    def overlay(self) -> bytes:
        """What was appended after the sections and symbols, and before any certificate."""
        if self.new_overlay is not None:
            return self.new_overlay
        start, end = self.overlay_span()
        return self.source.read(start, end - start, "overlay")

    @overlay.setter
    def overlay(self, data: bytes) -> None:
        if checks.data(data) != self.overlay:
            self.touch()
            self.new_overlay = checks.data(data)
