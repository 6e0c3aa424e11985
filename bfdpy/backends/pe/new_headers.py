"""Encoding the headers of a new image from plain data."""

from collections.abc import Mapping

from bfdpy.arch import Arch
from bfdpy.backends.pe import constants as c
from bfdpy.backends.pe import schemas
from bfdpy.codec.schema import layout, pack

FILE_ALIGNMENT = 0x200


def encode_headers(
    arch: Arch, directories: Mapping[c.Directory, tuple[int, int]], **fields: int
) -> bytes:
    """Everything before the section table. `fields` are the file and optional headers'."""
    own = {name: fields.pop(name) for name in layout(schemas.FILE_HEADER).names if name in fields}
    optional = pack(
        schemas.optional_header(arch.bits),
        Magic={bits: magic for magic, bits in c.OPTIONAL_MAGIC_BITS.items()}[arch.bits],
        SectionAlignment=c.PAGE,
        FileAlignment=FILE_ALIGNMENT,
        NumberOfRvaAndSizes=len(c.Directory),
        **fields,
    )
    for directory in c.Directory:
        rva, size = directories.get(directory, (0, 0))
        optional += pack(schemas.DATA_DIRECTORY, VirtualAddress=rva, Size=size)
    width = c.FILE_LARGE_ADDRESS_AWARE if arch.bits == 64 else c.FILE_32BIT_MACHINE
    own.setdefault("Characteristics", c.FILE_EXECUTABLE_IMAGE | width)
    file_header = pack(
        schemas.FILE_HEADER, Machine=c.machine_of(arch), SizeOfOptionalHeader=len(optional), **own
    )
    magic, start = int.from_bytes(b"MZ", "little"), layout(schemas.DOS_HEADER).size
    stub = pack(schemas.DOS_HEADER, e_magic=magic, e_lfanew=start)
    return stub + c.PE_SIGNATURE + file_header + optional
