"""Encoding an export directory from plain data."""

from collections.abc import Sequence
from typing import NamedTuple

from bfdpy.backends.pe import schemas
from bfdpy.backends.pe.area import Area
from bfdpy.codec.arrays import Array
from bfdpy.codec.schema import layout, pack, pack_rows
from bfdpy.codec.strings import encode

_WORD = layout(schemas.number(32)).size


class Exported(NamedTuple):
    name: str | None
    ordinal: int
    target: int | str
    """An RVA, or the "DLL.name" to forward to."""


def encode_numbers(values: Sequence[int] | Array, bits: int = 32) -> bytes:
    return pack_rows(schemas.number(bits), len(values), {"Value": values})


def add_exports(
    area: Area, library: str | None, exports: Sequence[Exported], **fields: int
) -> tuple[int, int]:
    """Return the directory's RVA and size. `fields` may give its `Base`, version and timestamp."""
    ordinals = [export.ordinal for export in exports]
    base = min([fields.pop("Base", 1), *ordinals])
    # The loader finds a name by binary search over the bytes.
    named = sorted((encode(name), ordinal) for name, ordinal, _ in exports if name is not None)
    start = area.add(pack(schemas.EXPORT_DIRECTORY), _WORD)
    name_rvas = [area.add(name + b"\0") for name, _ in named]
    targets = [0] * (max(ordinals, default=base - 1) - base + 1)
    for _, ordinal, target in exports:  # A forward is known by lying inside the directory.
        targets[ordinal - base] = area.add_string(target) if isinstance(target, str) else target
    header = pack(
        schemas.EXPORT_DIRECTORY,
        Base=base,
        NumberOfFunctions=len(targets),
        NumberOfNames=len(named),
        AddressOfFunctions=area.add(encode_numbers(targets), _WORD),
        AddressOfNames=area.add(encode_numbers(name_rvas)),
        AddressOfNameOrdinals=area.add(encode_numbers([n - base for _, n in named], 16)),
        Name=area.add_string(library or ""),
        **fields,
    )
    area.fill(start, header)
    return start, area.end - start
