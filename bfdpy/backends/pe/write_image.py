"""Writing an image: the file as opened, with splices where parts came, went or changed size."""

import contextlib
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from bfdpy.backends.pe import constants as c
from bfdpy.backends.pe import image_layout, schemas
from bfdpy.backends.pe.checksum import checksum
from bfdpy.backends.pe.constants import Directory, DllFlag
from bfdpy.backends.pe.image_layout import Splice, Spliced
from bfdpy.backends.pe.image_sections import HOLE, TABLES
from bfdpy.backends.pe.image_symbols import ImageSymbolsWriter
from bfdpy.backends.pe.moved_tables import MovedTables
from bfdpy.backends.pe.rebuild import rebuild_tables
from bfdpy.codec.arrays import Buffer, align_up
from bfdpy.codec.patchwork import Patchwork
from bfdpy.codec.schema import layout, pack
from bfdpy.codec.source import Source
from bfdpy.errors import FormatError, LayoutError, SignatureError, UnsupportedError
from bfdpy.model.kinds import NO_ID

if TYPE_CHECKING:
    from bfdpy.backends.pe.image import ImageFile

_TOTALS = {
    "SizeOfCode": c.SCN_CNT_CODE,
    "SizeOfInitializedData": c.SCN_CNT_INITIALIZED_DATA,
}


class _Section(NamedTuple):
    id: int
    name: str
    header: dict[str, Any]
    data: Patchwork | None
    """None if it keeps the bytes that it has in the file."""


def write_image(file: "ImageFile", discard_certificate: bool) -> Patchwork:
    if file.edited and not discard_certificate:
        _check_unsigned(file)
    if file.edited:
        _check_fixed_fields(file)
    return _Writer(file).write()


def _check_unsigned(file: "ImageFile") -> None:
    clr = file.clr_header
    if file.directory(Directory.CERTIFICATE)[1] and not file.drops_certificates:
        signature = "Authenticode certificate"
    elif clr is not None and clr.Flags & c.COMIMAGE_STRONGNAMESIGNED:
        signature = "strong name signature"
    else:
        return
    raise SignatureError(
        f"{file.source.name}: the edit would void its {signature};"
        " pass discard_certificate=True to save it unsigned"
    )


def _check_fixed_fields(file: "ImageFile") -> None:
    opened = type(file)(file.source)
    opened.optional_header.ImageBase = file.image_base
    fixed = {
        "dos_header": ("e_magic", "e_lfanew"),
        "header": ("SizeOfOptionalHeader",),
        "optional_header": (
            *("Magic", "ImageBase", "SectionAlignment", "FileAlignment", "SizeOfHeaders"),
            "NumberOfRvaAndSizes",
        ),
    }
    for record, fields in fixed.items():
        for field in fields:
            if getattr(getattr(file, record), field) != getattr(getattr(opened, record), field):
                raise UnsupportedError(
                    f"the layout of an image depends on {field}; it cannot be set"
                )


def _patchwork(data: Buffer) -> Patchwork:
    return Patchwork(Source(bytes(data)))


def _offset_of(sections: list[_Section], rva: int) -> int | None:
    for header in (section.header for section in sections):
        if 0 <= rva - header["VirtualAddress"] < header["SizeOfRawData"]:
            return int(header["PointerToRawData"] + rva - header["VirtualAddress"])
    return None


class _Writer:
    def __init__(self, file: "ImageFile") -> None:
        self.file, self.table = file, file.section_table
        self.directories = dict(enumerate(file.directories))
        self.optional: dict[str, int] = {}
        self.splices: dict[object, Splice] = {}
        file.flush_records()
        self.content = file.content.copy()

    def write(self) -> Patchwork:
        file = self.file
        moved = MovedTables(file) if file.edited else None
        ids = self.table.fixed() if moved else self.table.ids
        if moved:
            self._apply(moved)
        else:
            rebuild_tables(file, self.content)
        names = moved.section_names if moved else {}
        sections = [self._section(id, names.get(id, self.table.name[id])) for id in ids]
        sections = self._with_holes(sections)
        symbols = ImageSymbolsWriter(file, [(part.id, part.name) for part in sections])
        for section, name in zip(sections, symbols.name_fields, strict=True):
            section.header["Name"] = name
        if moved:
            table = symbols.write(moved.area)
            self._add_tables(sections, moved)
            self._splice_sections(sections)
            self.splices |= table
            self._splice_tail()
        else:
            symbols.rebuild(self.content)
        spliced = Spliced(file, self.content, self.splices)
        for position, section in enumerate(sections):
            self._place(spliced, position, section)
        if moved:
            self._move_debug_data(spliced, sections)
            self._renumber_dynamic_relocations(spliced.out, sections)
        fields = symbols.header_fields(spliced, partial(_offset_of, sections))
        self._write_headers(spliced.out, sections, fields)
        return spliced.out

    # Sections

    def _section(self, id: int, name: str) -> _Section:
        table, names = self.table, layout(schemas.SECTION_HEADER).names
        header = {field: table.values(field)[id] for field in names}
        header["VirtualAddress"] = table.rva[id]
        if id >= len(table.records) or table.size[id] != (
            header["VirtualSize"] or table.file_size[id]
        ):
            header["VirtualSize"] = table.size[id] if self.file.edited else header["VirtualSize"]
        if table.is_in_place(id):
            return _Section(id, name, header, None)
        data = self.content.slice(table.file_offset[id], table.file_size[id])
        return _Section(id, name, header, data)

    def _made_section(self, name: str, rva: int, size: int, data: Buffer) -> _Section:
        bits = c.SCN_CNT_INITIALIZED_DATA if data else c.SCN_CNT_UNINITIALIZED_DATA
        header = layout(schemas.SECTION_HEADER).zero | {
            "Name": name.encode(),
            "VirtualAddress": rva,
            "VirtualSize": size,
            "Characteristics": bits | c.SCN_MEM_READ,
        }
        return _Section(NO_ID, name, header, _patchwork(data))

    def _apply(self, moved: MovedTables) -> None:
        self.directories |= moved.directories.items()
        for rva, data in moved.patches:
            self.content.write(self.file.memory.offset_of(rva, len(data), "table"), data)

    def _with_holes(self, sections: list[_Section]) -> list[_Section]:
        if not self.table.is_rearranged:
            return sections
        gaps = self.table.free_ranges()[:-1]
        holes = [self._made_section(HOLE, start, end - start, b"") for start, end in gaps]
        return sorted(sections + holes, key=lambda section: section.header["VirtualAddress"])

    def _add_tables(self, sections: list[_Section], moved: MovedTables) -> None:
        file, table = self.file, self.table
        _, limit = table.free_ranges()[-1]
        if area := moved.area.data:
            if moved.area.end > limit:
                raise LayoutError("the image has no addresses left for its tables")
            sections.append(self._made_section(TABLES, moved.area.rva, len(area), area))
        if table.is_rearranged or area or table.floating is not None:
            self.optional["SizeOfImage"] = align_up(moved.area.end, file.section_alignment)
        start, end = image_layout.bound_imports_span(file)
        if moved.changes_imports or 0 < start < table.headers_end(len(sections)):
            self.content.write(start, bytes(end - start))
            self._clear(Directory.BOUND_IMPORT)

    def _clear(self, which: Directory) -> None:
        if which in self.directories:
            self.directories[which] = (0, 0)

    def _splice_sections(self, sections: list[_Section]) -> None:
        file, records = self.file, self.table.records
        size = self.optional["SizeOfHeaders"] = image_layout.headers_size_for(file, len(sections))
        at = image_layout.first_section_offset(file)
        if size > max(at, file.optional_header.SizeOfHeaders):
            self.splices["headers"] = Splice(at, 0, _patchwork(bytes(size - at)))
        spans = {
            id: (offset, size)
            for id, (offset, size) in enumerate(
                records[["PointerToRawData", "SizeOfRawData"]].tolist()
            )
            if offset and size
        }
        for position, section in enumerate(sections):
            if section.data is None:
                at = max(at, sum(spans.pop(section.id, ())))
            elif section.data.size:
                section.data.resize(align_up(section.data.size, file.file_alignment))
                alignment = file.file_alignment
                if file.section_alignment < c.PAGE:  # The file is then mapped as it is.
                    alignment = section.header["VirtualAddress"]
                self.splices[position] = Splice(at, 0, section.data, alignment)
        for id, (offset, size) in spans.items():
            self.splices["removed", id] = Splice(offset, size, Patchwork())
        if self.splices:
            image_layout.check_layout(file)

    def _place(self, spliced: Spliced, position: int, section: _Section) -> None:
        header = section.header
        old = header["PointerToRawData"]
        if section.data is not None:
            header["PointerToRawData"] = spliced.starts.get(position, 0)
            header["SizeOfRawData"] = section.data.size
        elif old and header["SizeOfRawData"]:
            what = f"section {section.name!r}"
            header["PointerToRawData"] = spliced.moved(old, header["SizeOfRawData"], what)
        offset = header["PointerToRawData"]
        is_flat = self.file.section_alignment < c.PAGE and old in (0, header["VirtualAddress"])
        if is_flat and offset not in (0, header["VirtualAddress"]):
            raise LayoutError(
                f"section {section.name!r} has to stay at its address in the file too"
            )

    # What follows the sections

    def _splice_tail(self) -> None:
        file = self.file
        if file.new_overlay is not None:
            start, end = file.overlay_span()
            self.splices["overlay"] = Splice(start, end - start, _patchwork(file.new_overlay))
        start, size = file.directory(Directory.CERTIFICATE)
        if size:
            self._clear(Directory.CERTIFICATE)
            # With this flag, Windows would not load the unsigned file.
            self.optional["DllCharacteristics"] = int(file.dll_flags) & ~int(
                DllFlag.FORCE_INTEGRITY
            )
            if file.sections_end <= start < file.source.size:
                size = min(size, file.source.size - start)
                self.splices["certificates"] = Splice(start, size, Patchwork())

    def _move_debug_data(self, spliced: Spliced, sections: list[_Section]) -> None:
        entries = {}
        with contextlib.suppress(FormatError):  # No debugger can follow a damaged directory.
            entries = self.file.debug_entries_by_rva() if self.splices else {}
        for rva, entry in entries.items():
            place, old = _offset_of(sections, rva), entry.PointerToRawData
            if place is not None and 0 < old < self.file.source.size:
                new = _offset_of(sections, entry.AddressOfRawData)
                new = new or spliced.moved(old, 0, "debug data")
                spliced.out.write(place, entry.encode(PointerToRawData=new))

    def _renumber_dynamic_relocations(self, out: Patchwork, sections: list[_Section]) -> None:
        file = self.file
        if self.table.is_rearranged and (id := file.dynamic_relocations_section) is not None:
            field = layout(schemas.load_config(file.bits)).offset_of(
                "DynamicValueRelocTableSection"
            )
            number = [section.id for section in sections].index(id) + 1
            if place := _offset_of(sections, file.directory(Directory.LOAD_CONFIG)[0] + field):
                out.write(place, pack(schemas.number(16), Value=number))

    # Headers

    def _write_headers(
        self, out: Patchwork, sections: list[_Section], symbol_fields: dict[str, int]
    ) -> None:
        file, records = self.file, self.table.records
        if out.size > c.LARGEST_WORD and self.splices:
            raise LayoutError(f"an image cannot hold {out.size:#x} bytes: its offsets have 32 bits")
        headers = [section.header for section in sections]
        for field, bit in _TOTALS.items() if self.splices else ():
            old = int(records["SizeOfRawData"][records["Characteristics"] & bit != 0].sum())
            new = sum(each["SizeOfRawData"] for each in headers if each["Characteristics"] & bit)
            total = getattr(file.optional_header, field) + new - old
            self.optional[field] = min(max(total, 0), c.LARGEST_WORD)
        table = b"".join(pack(schemas.SECTION_HEADER, **header) for header in headers)
        directories = b"".join(
            pack(schemas.DATA_DIRECTORY, VirtualAddress=rva, Size=size)
            for rva, size in self.directories.values()
        )
        start = c.PE_SIGNATURE + file.header.encode(NumberOfSections=len(headers), **symbol_fields)
        out.write(0, bytes(file.dos_header))
        out.write(file.section_headers_offset, table.ljust(records.nbytes, b"\0"))
        out.write(file.directories_offset, directories)
        if file.edited:
            out.write(file.signature_offset, start + self._optional_header(CheckSum=0))
            self.optional["CheckSum"] = checksum(out)
        out.write(file.signature_offset, start + self._optional_header())

    def _optional_header(self, **changes: int) -> bytes:
        return self.file.optional_header.encode(**self.optional | changes)
