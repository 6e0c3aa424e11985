"""Any file as an object."""

import os
import re
from collections.abc import Mapping
from typing import Any

from bfdpy import api
from bfdpy.arch import Arch
from bfdpy.codec.arrays import align_up
from bfdpy.errors import InvalidValueError
from bfdpy.model import checks, registry
from bfdpy.model.binary import Binary
from bfdpy.model.kinds import SectionKind, SymbolKind


def blob_object(
    file: api.Openable,
    format: str,
    arch: str | Arch,
    name: str | None,
    alignment: int,
    writable: bool,
    options: Mapping[str, Any],
) -> Binary:
    source = api.as_source(file)
    if name is None:
        if source.path is None:
            raise InvalidValueError("bytes have no file name to name symbols after: pass name=")
        name = "_binary_" + re.sub("[^0-9A-Za-z]", "_", os.path.basename(source.path))
    binary = api.new(format, arch, **options)
    name, word = binary.native.symbol_table.name_prefix + checks.name(name), binary.arch.bits // 8
    # The size is a variable, since position-independent code cannot read an absolute symbol.
    # A NUL comes first, so that text is a C string and the end is a place of its own.
    size_at = align_up(source.size + 1, word)
    contents = source.read(0, source.size, "contents").ljust(size_at, b"\0")
    kind = SectionKind.DATA if writable else SectionKind.RODATA
    section = binary.sections.add(
        registry.platform_of(format, binary.arch).section_names[kind],
        contents + source.size.to_bytes(word, binary.arch.byteorder),
        kind,
        max(checks.alignment(alignment), word),
    )
    places = {"start": (0, source.size), "end": (source.size, 0), "size": (size_at, word)}
    for ending, (offset, size) in places.items():
        binary.symbols.add(f"{name}_{ending}", section, offset, size, kind=SymbolKind.DATA)
    return binary
