"""Lists the sections of a little-endian, 64-bit ELF file. It has a planted fault.

python examples/toy_parser.py FILE

docs/fuzzing.md finds the fault in two ways.
"""

import struct
import sys
from pathlib import Path

HEADER = struct.Struct("<6s34xQ12xHH")  # The start of e_ident, e_shoff, e_shnum, e_shstrndx
SECTION = struct.Struct("<I20xQQ24x")  # sh_name, sh_offset, sh_size


class Malformed(Exception):
    """The one error that bad input may cause."""


def section_names(data: bytes) -> list[bytes]:
    if len(data) < HEADER.size or not data.startswith(b"\x7fELF\2\1"):
        raise Malformed("not a little-endian, 64-bit ELF file")
    _, start, count, names_index = HEADER.unpack_from(data)
    if start + count * SECTION.size > len(data):
        raise Malformed("the section headers lie outside the file")
    sections = [SECTION.unpack_from(data, start + index * SECTION.size) for index in range(count)]
    if not sections:
        return []
    _, offset, size = sections[names_index]  # The fault: nothing checks this index.
    names = data[offset : offset + size]
    return [names[name:].partition(b"\0")[0] for name, _, _ in sections]


if __name__ == "__main__":
    try:
        print(*section_names(Path(sys.argv[1]).read_bytes()), sep="\n")
    except Malformed as error:
        sys.exit(str(error))
