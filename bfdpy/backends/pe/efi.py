"""A position-independent image as an EFI application: UEFI, section 2.1.1, "UEFI Images".

Its memory is laid out as it was, and each pointer in it gets a base relocation.
"""

from dataclasses import dataclass

import numpy as np

from bfdpy.backends.pe import constants as c
from bfdpy.backends.pe import schemas
from bfdpy.backends.pe.characteristics import bits_for
from bfdpy.backends.pe.checksum import checksum
from bfdpy.backends.pe.fixups import encode_base_relocations
from bfdpy.backends.pe.new_headers import FILE_ALIGNMENT, encode_headers
from bfdpy.codec.arrays import Array, align_up
from bfdpy.codec.patchwork import Patchwork
from bfdpy.codec.schema import layout, pack
from bfdpy.codec.source import Source
from bfdpy.errors import UnsupportedError
from bfdpy.model.binary import Binary
from bfdpy.model.kinds import USUAL_FLAGS, FileKind, SectionFlag, SectionKind
from bfdpy.model.obstacles import Obstacle, ObstacleError
from bfdpy.model.rebasing import Rebased

_IMAGE_BASE = 0x10000000
_CPUS = ("x86_64", "i386", "aarch64", "riscv64", "loongarch64")
_REMEDY = "link with -static-pie -nostdlib"


@dataclass
class _Section:
    name: str
    rva: int
    data: bytes
    size: int
    bits: int


def application(image: Binary) -> Source:
    _refuse(image, _obstacles(image))
    lowest = min(segment.address for segment in image.segments) // c.PAGE * c.PAGE
    to_rva = c.PAGE - lowest  # The first page is for the headers.
    absent = {
        each: 0 for each in image.dynamic_symbols if each.binding == "weak" and not each.is_defined
    }
    memory = image.rebased(image.base_address + _IMAGE_BASE + to_rva, absent)
    places, obstacles = _pointers(image, memory)
    _refuse(image, obstacles)
    sections = _sections(memory)
    sections.append(_base_relocations(places + to_rva, image.arch.bits, sections[-1]))
    return _encode(image, sections, (image.entry or 0) + to_rva)


def _refuse(image: Binary, obstacles: list[Obstacle]) -> None:
    if obstacles:
        raise ObstacleError(image.name, "pe", obstacles)


def _obstacles(image: Binary) -> list[Obstacle]:
    if image.kind not in (FileKind.EXECUTABLE, FileKind.LIBRARY) or not image.segments:
        return [Obstacle("it is not a linked image", f'{_REMEDY}, or convert an object to "coff"')]
    loaded = [section for section in image.sections if SectionFlag.ALLOC in section.flags]
    is_supported = image.arch.name in _CPUS and image.arch.byteorder == "little"
    checks = {
        Obstacle(f"EFI does not run on {image.arch}", f"compile for {', '.join(_CPUS)}"): (
            not is_supported
        ),
        Obstacle("it is not position-independent", f"compile with -fPIE and {_REMEDY}"): (
            not image.native.is_movable
        ),
        Obstacle("it has no entry point", "link with -e efi_main"): not image.entry,
        Obstacle(f"it needs {', '.join(image.libraries)}", _REMEDY): len(image.libraries) > 0,
        Obstacle("EFI has no thread-local storage (TLS)", "use plain variables"): any(
            SectionFlag.TLS in section.flags for section in loaded
        ),
        Obstacle("firmware aligns an image to 4 KiB, and it needs more", "align to less"): any(
            section.alignment > c.PAGE for section in loaded
        ),
    }
    return [obstacle for obstacle, applies in checks.items() if applies]


def _pointers(image: Binary, memory: Rebased) -> tuple[Array, list[Obstacle]]:
    """The places whose contents move with the image."""
    fixups, symbols = image.fixups.columns(), image.dynamic_symbols.columns()
    kinds, pointer = fixups["kind"], f"abs{image.arch.bits}"
    is_inside = np.append(symbols["section"] >= 0, False)[fixups["symbol"]]
    by_symbol = np.isin(kinds, [pointer, "got_slot", "jump_slot"])
    moves = (kinds == "relative") | by_symbol & is_inside
    stays = by_symbol | (kinds == "none") | np.isin(kinds, ["pcrel32", "call"]) & is_inside
    left = {
        f"{each.type} against {each.symbol.name!r}" if each.symbol else each.type
        for each in memory.pending
    }
    left = left or set(fixups["type"][~(moves | stays)])
    obstacles = [Obstacle(f"firmware cannot resolve {what}", _REMEDY) for what in sorted(left)]
    return np.unique(fixups["address"][moves]).astype(np.int64), obstacles


def _sections(memory: Rebased) -> list[_Section]:
    """Sections take whole pages and leave no gaps, so segments that share a page share one."""
    parts: list[tuple[int, bytearray, set[str]]] = []
    for address, data, permissions in memory.regions:
        rva = address - _IMAGE_BASE
        if not parts or rva // c.PAGE * c.PAGE >= parts[-1][0] + len(parts[-1][1]):
            parts.append((rva // c.PAGE * c.PAGE, bytearray(), set()))
        start, contents, allowed = parts[-1]
        contents.extend(bytes(max(rva - start - len(contents), 0)))
        contents[rva - start : rva - start + len(data)] = data
        allowed.update(permissions)
    ends = [*(start for start, _, _ in parts[1:]), parts[-1][0] + len(parts[-1][1])]
    return [_section(*part, end) for part, end in zip(parts, ends, strict=True)]


def _section(rva: int, contents: bytearray, allowed: set[str], end: int) -> _Section:
    name, kind = (".data", SectionKind.DATA) if "w" in allowed else (".rdata", SectionKind.RODATA)
    flags = USUAL_FLAGS[kind]
    if "x" in allowed:
        name, flags = ".text", flags | {SectionFlag.EXECUTE}
    return _Section(
        name, rva, bytes(contents.rstrip(b"\0")), end - rva, bits_for(name, kind, flags)
    )


def _base_relocations(rvas: Array, bits: int, last: _Section) -> _Section:
    types = np.full(len(rvas), c.REL_BASED_DIR64 if bits == 64 else c.REL_BASED_HIGHLOW)
    if not len(rvas):  # Some firmware takes an image without the table for one that cannot move.
        rvas, types = np.array([c.PAGE]), np.array([c.REL_BASED_ABSOLUTE])
    data = encode_base_relocations(rvas, types)
    bits = bits_for(".reloc", SectionKind.OTHER, frozenset())
    return _Section(".reloc", align_up(last.rva + last.size, c.PAGE), data, len(data), bits)


def _encode(image: Binary, sections: list[_Section], entry: int) -> Source:
    out, table = Patchwork(), b""
    headers_size = align_up(
        len(_headers(image, sections, entry, 0, 0))
        + len(sections) * layout(schemas.SECTION_HEADER).size,
        FILE_ALIGNMENT,
    )
    if headers_size > c.PAGE:
        raise UnsupportedError(f"{image.name} has too many segments for one page of headers")
    out.resize(headers_size)
    for section in sections:
        data = section.data.ljust(align_up(len(section.data), FILE_ALIGNMENT), b"\0")
        table += pack(
            schemas.SECTION_HEADER,
            Name=section.name.encode(),
            VirtualSize=section.size,
            VirtualAddress=section.rva,
            SizeOfRawData=len(data),
            PointerToRawData=out.append(data) if data else 0,
            Characteristics=section.bits,
        )
    out.write(0, _headers(image, sections, entry, headers_size, 0) + table)
    out.write(0, _headers(image, sections, entry, headers_size, checksum(out)))
    return Source(out.read(0, out.size), f"<pe of {image.name}>")


def _headers(image: Binary, sections: list[_Section], entry: int, size: int, total: int) -> bytes:
    """Everything before the section table."""
    last = sections[-1]
    code = [section for section in sections if section.bits & c.SCN_CNT_CODE]
    return encode_headers(
        image.arch,
        {c.Directory.BASE_RELOCATION: (last.rva, last.size)},
        NumberOfSections=len(sections),
        SizeOfCode=sum(section.size for section in code),
        SizeOfInitializedData=sum(section.size for section in sections if section not in code),
        AddressOfEntryPoint=entry,
        BaseOfCode=code[0].rva if code else 0,
        ImageBase=_IMAGE_BASE,
        SizeOfImage=align_up(last.rva + last.size, c.PAGE),
        SizeOfHeaders=size,
        CheckSum=total,
        Subsystem=c.Subsystem.EFI_APPLICATION,
        DllCharacteristics=c.DllFlag.DYNAMIC_BASE,
    )
