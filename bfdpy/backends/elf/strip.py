"""Stripping, and moving debug data to a file of its own (GDB manual, "Separate Debug Files")."""

import zlib

from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf import schemas, tail
from bfdpy.backends.elf.file import ElfFile
from bfdpy.backends.elf.section_tables import SectionTables
from bfdpy.codec import strings
from bfdpy.codec.arrays import align_up
from bfdpy.codec.patchwork import Patchwork
from bfdpy.codec.schema import pack
from bfdpy.codec.source import Source
from bfdpy.errors import InvalidValueError
from bfdpy.model import checks, removal
from bfdpy.model.binary import Binary
from bfdpy.model.kinds import FileKind, SectionKind

_DEBUG_LINK = ".gnu_debuglink"


def strip(file: ElfFile, debug_only: bool) -> None:
    sections = file.section_table
    if file.is_object or debug_only:
        removal.strip(file, debug_only)
        return
    # The loader uses none of these, so an image's own symbol table can go whole.
    link_time = (elf.SHT_SYMTAB, *elf.RELOCATION_SECTIONS)
    leaving = {
        id
        for id in sections.ids
        if not sections.is_loaded(id)
        and (sections.kind[id] == SectionKind.DEBUG or sections.values("sh_type")[id] in link_time)
    }
    if leaving:
        removal.remove_sections(file, leaving, with_all_symbols=True)


def split_debug(file: ElfFile, file_name: str) -> Binary:
    sections = file.section_table
    if file.kind not in (FileKind.EXECUTABLE, FileKind.LIBRARY) or not len(sections):
        raise file.refusal("split off debug data")
    if not checks.name(file_name) or "/" in file_name:
        raise InvalidValueError(
            f"a debug link is a file's name without a folder, not {file_name!r}"
        )
    whole = Binary(file).to_bytes()
    debug = _debug_only(ElfFile(Source(whole, file.source.name)))
    strip(file, debug_only=True)
    name = strings.encode(file_name) + b"\0"
    link = name.ljust(align_up(len(name), 4), b"\0")
    link += pack(schemas.word(*file.shape), value=zlib.crc32(debug))
    for id in sections.find(_DEBUG_LINK) or [
        sections.add_table(_DEBUG_LINK, elf.SHT_PROGBITS, alignment=4)
    ]:
        sections.set_data(id, link)
    return Binary(ElfFile(Source(debug, file_name)))


def _debug_only(file: ElfFile) -> bytes:
    """The file without its loaded bytes. Notes stay, since the build id pairs the two files."""
    file.touch()
    sections, tables, out = file.section_table, SectionTables(file), Patchwork()
    headers = list(file.program_headers)
    out.append(bytes(file.header))
    phoff = out.append(bytes(file.opened.segments.nbytes))
    moved = {}
    for id in filter(sections.is_loaded, sections.ids):
        if sections.kind[id] == SectionKind.NOTE:
            alignment = min(sections.alignment[id], 8)  # No note needs more.
            moved[sections.address[id]] = out.append(sections.data(id), alignment)
        else:
            tables.fields["sh_type"][id] = elf.SHT_NOBITS
        tables.fields["sh_offset"][id] = moved.get(sections.address[id], out.size)
    tail.append_sections(file, tables, out, 0)
    for header in headers:
        if header.p_type == elf.PT_PHDR:
            header.p_offset = phoff
        elif header.p_type in (elf.PT_NOTE, elf.PT_GNU_PROPERTY) and header.p_vaddr in moved:
            header.p_offset = moved[header.p_vaddr]
        else:
            header.p_offset, header.p_filesz = header.p_vaddr % max(header.p_align, 1), 0
    out.write(phoff, b"".join(map(bytes, headers)))
    table, counts = tables.header_table(len(headers))
    shoff = out.append(table, file.arch.bits // 8)
    out.write(0, file.header.encode(e_phoff=phoff, e_shoff=shoff, **counts))
    return out.read(0, out.size)
