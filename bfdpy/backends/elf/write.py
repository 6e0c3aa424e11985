"""Writing a file: each record into its old place, an object afresh, or an image around its code."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf import hashes, notes, schemas, tail
from bfdpy.backends.elf.section_tables import SectionTables
from bfdpy.backends.elf.write_image import write_image
from bfdpy.codec.patchwork import Patchwork
from bfdpy.codec.schema import pack_rows

if TYPE_CHECKING:
    from bfdpy.backends.elf.file import ElfFile

Placed = Iterable[tuple[int, bytes]]


def write(file: "ElfFile", discard_certificate: bool) -> Patchwork:
    if not file.edited:
        return _rebuild(file)
    overlay = tail.kept_overlay(file, discard_certificate)
    out = _write_object(file) if file.is_object else write_image(file)
    out.append(overlay)
    return out


def _write_object(file: "ElfFile") -> Patchwork:
    tables, out = SectionTables(file), Patchwork()
    tables.encode({})
    out.append(bytes(file.header))
    tail.append_sections(file, tables, out, out.size)
    table, counts = tables.header_table(0)
    e_shoff = out.append(table, file.arch.bits // 8)
    out.write(0, file.header.encode(e_shoff=e_shoff, ei_osabi=_osabi(file), **counts))
    return out


def _osabi(file: "ElfFile") -> int:
    """GNU ld heeds SHF_GNU_RETAIN only in objects that say they are for GNU systems."""
    sections = file.section_table
    retains = (sections.array("sh_flags")[sections.id_array()] & elf.SHF_GNU_RETAIN).any()
    ei_osabi: int = file.header.ei_osabi
    return elf.ELFOSABI_GNU if retains and ei_osabi == elf.ELFOSABI_NONE else ei_osabi


def _rebuild(file: "ElfFile") -> Patchwork:
    out = Patchwork(file.source)
    for offset, data in rebuilt_records(file):
        out.write(offset, data)
    return out


def rebuilt_records(file: "ElfFile") -> Placed:
    """The offset and bytes of every fixed record of an unedited file."""
    header, tables = file.header, SectionTables(file)
    yield 0, bytes(header)
    yield header.e_phoff, b"".join(map(bytes, file.program_headers))
    if len(file.opened.sections):
        tables.encode({})
        yield header.e_shoff, tables.header_table(len(file.program_headers))[0]
        offsets = file.section_table.file_offset
        yield from ((offsets[id], data) for id, data in tables.contents.items())
        for id, compressed in file.section_table.compressed.items():
            yield offsets[id], bytes(compressed)
    yield from _note_headers(file)
    yield from _loader_records(file, tables)


def _note_headers(file: "ElfFile") -> Placed:
    sections = file.section_table
    runs = [(area.offset, area.data, area.alignment) for area in file.notes.areas]
    for id in sections.where("sh_type", elf.SHT_NOTE):
        if not sections.is_loaded(id) and id not in sections.compressed:
            runs.append((sections.file_offset[id], sections.data(id), sections.alignment[id]))
    for offset, data, alignment in runs:
        for position, header, _ in notes.headers(file, data, alignment):
            yield offset + position, bytes(header)


def _loader_records(file: "ElfFile", tables: SectionTables) -> Placed:
    opened, shape, symbols = file.opened, file.shape, file.dynamic_symbol_table
    order = symbols.written_order()
    for stream, data in file.fixup_table.encode(np.append(order, -1)):
        yield stream.offset, data
    if opened.dynamic_span is None:
        return
    values = [
        old if isinstance(entry.value, str) else entry.value
        for entry, (_, old) in zip(file.dynamic, opened.dynamic_entries, strict=True)
    ]
    columns = {"d_tag": [entry.tag for entry in file.dynamic], "d_val": values}
    yield opened.dynamic_span.offset, pack_rows(schemas.dyn(*shape), len(values), columns)
    sysv, gnu = file.hash_tables.sysv, file.hash_tables.gnu
    encoded = {
        elf.DT_SYMTAB: symbols.encode(order, symbols.array("st_name"), tables.index_of, {})[0],
        elf.DT_VERSYM: symbols.encode_versions(order),
        elf.DT_HASH: sysv.encode(hashes.sysv_element(opened)) if sysv else b"",
        elf.DT_GNU_HASH: gnu.encode(shape) if gnu else b"",
    }
    for tag in encoded.keys() & opened.tags.keys():
        yield opened.offset_of(opened.tags[tag], "dynamic entry"), encoded[tag]
    for head, parts in (*file.versions.need_records, *file.versions.definition_records):
        yield from ((offset, bytes(record)) for offset, record in (head, *parts))
