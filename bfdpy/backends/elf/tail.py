"""Laying out all that is not loaded: sections, unexplained bytes, section headers, the overlay."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf.headers import Headers
from bfdpy.backends.elf.section_tables import SectionTables
from bfdpy.codec.patchwork import Patchwork
from bfdpy.errors import SignatureError

if TYPE_CHECKING:
    from bfdpy.backends.elf.file import ElfFile

_PADDING = 16  # A shorter gap is padding, whatever a tool left in it.
_LARGEST_ALIGNMENT = 1 << 16  # Beyond a page, alignment in the file serves nothing.
_MODULE_SIGNATURE = b"~Module signature appended~\n"


def append_sections(
    file: "ElfFile", tables: SectionTables, out: Patchwork, fixed: int
) -> dict[int, int]:
    """Add each section that has no place in the first `fixed` bytes. Gives old to new offsets."""
    sections, offsets, moved = file.section_table, tables.fields["sh_offset"], {}
    types, flags, sizes, alignments = (
        tables.fields[f].tolist() for f in ("sh_type", "sh_flags", "sh_size", "sh_addralign")
    )
    spans = _opened_spans(file.opened)
    if file.is_object:
        file.opened.check_total_size([id for id in spans if types[id] != elf.SHT_NOBITS])
    for id, (offset, size) in spans.items():
        if offset + size <= fixed and _is_rewritten(tables, id) and not sections.is_loaded(id):
            out.write(offset, bytes(size))
    for id in tables.order[1:].tolist():
        if flags[id] & elf.SHF_ALLOC and not file.is_object:
            continue
        offset, size = spans.get(id, (0, 0))
        if id in tables.contents:
            data: bytes | Patchwork = tables.contents[id]
        elif types[id] == elf.SHT_NOBITS or not sizes[id]:
            data = b""
        elif offset + size <= fixed:
            continue
        else:
            file.source.check(offset, size, f"sh_offset of {sections.name[id]!r}")
            data = file.content.slice(offset, size)
        offsets[id] = moved[offset] = out.append(data, min(alignments[id], _LARGEST_ALIGNMENT))
    for offset, size in _gaps(file.opened):
        start = max(offset, fixed)
        size -= start - offset
        if size >= _PADDING and offset + size < file.source.size:
            gap = file.content.slice(start, size)
            if any(bytes(chunk).strip(b"\0") for chunk in gap.chunks()):
                moved[start] = out.append(gap, _PADDING)
    return moved


def _is_rewritten(tables: SectionTables, id: int) -> bool:
    return id in tables.contents or not tables.index_of[id]


def _opened_spans(opened: Headers) -> dict[int, tuple[int, int]]:
    rows = opened.sections[["sh_type", "sh_offset", "sh_size"]].tolist()
    return {
        id: (offset, size)
        for id, (sh_type, offset, size) in enumerate(rows)
        if size and sh_type not in (elf.SHT_NULL, elf.SHT_NOBITS)
    }


def _gaps(opened: Headers) -> Iterator[tuple[int, int]]:
    """What no header accounts for. The last, which may be empty, is the overlay."""
    header = opened.header
    known = [
        (0, len(bytes(header))),
        (header.e_phoff, opened.segments.nbytes),
        (header.e_shoff, opened.sections.nbytes),
        *_opened_spans(opened).values(),
        *opened.segments[["p_offset", "p_filesz"]].tolist(),
    ]
    end = 0
    for offset, size in sorted(span for span in known if span[1]):
        if end < offset <= opened.source.size:
            yield end, offset - end
        end = max(end, min(offset + size, opened.source.size))
    yield end, opened.source.size - end


def overlay_span(opened: Headers) -> tuple[int, int]:
    *_, last = _gaps(opened)
    return last


def kept_overlay(file: "ElfFile", discard_certificate: bool) -> Patchwork:
    """What follows the edited file. A kernel module's signature is there, and covers it all."""
    overlay = file.content.slice(*overlay_span(file.opened))
    size = min(overlay.size, len(_MODULE_SIGNATURE))
    if overlay.read(overlay.size - size, size) != _MODULE_SIGNATURE:
        return overlay
    if not discard_certificate:
        raise SignatureError(
            f"{file.source.name} is a signed kernel module, and the edit voids its signature;"
            " pass discard_certificate=True to save it unsigned"
        )
    return Patchwork()
