"""The tables that load commands point to: where each is, and how a set of them is laid out."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bfdpy.backends.macho import constants as c
from bfdpy.backends.macho.commands import LoadCommand, first
from bfdpy.backends.macho.schemas import Schemas
from bfdpy.codec.arrays import align_up, words
from bfdpy.codec.patchwork import Patchwork
from bfdpy.codec.schema import layout
from bfdpy.codec.source import Source

Blob = bytes | Source


class Place(NamedTuple):
    commands: tuple[int, ...]
    offset_field: str = "dataoff"
    count_field: str = "datasize"


def _dyld_info(name: str) -> Place:
    return Place(c.DYLD_INFO_COMMANDS, f"{name}_off", f"{name}_size")


PLACES = {
    **{name: _dyld_info(name) for name in ("rebase", "bind", "weak_bind", "lazy_bind", "export")},
    "chained_fixups": Place((c.LC_DYLD_CHAINED_FIXUPS,)),
    "exports_trie": Place((c.LC_DYLD_EXPORTS_TRIE,)),
    "function_variants": Place((c.LC_FUNCTION_VARIANTS,)),
    "function_variant_fixups": Place((c.LC_FUNCTION_VARIANT_FIXUPS,)),
    "local_relocations": Place((c.LC_DYSYMTAB,), "locreloff", "nlocrel"),
    "split_info": Place((c.LC_SEGMENT_SPLIT_INFO,)),
    "function_starts": Place((c.LC_FUNCTION_STARTS,)),
    "data_in_code": Place((c.LC_DATA_IN_CODE,)),
    "atom_info": Place((c.LC_ATOM_INFO,)),
    "signing_requirements": Place((c.LC_DYLIB_CODE_SIGN_DRS,)),
    "optimization_hints": Place((c.LC_LINKER_OPTIMIZATION_HINT,)),
    "symbols": Place((c.LC_SYMTAB,), "symoff", "nsyms"),
    "twolevel_hints": Place((c.LC_TWOLEVEL_HINTS,), "offset", "nhints"),
    "external_relocations": Place((c.LC_DYSYMTAB,), "extreloff", "nextrel"),
    "indirect_symbols": Place((c.LC_DYSYMTAB,), "indirectsymoff", "nindirectsyms"),
    "contents": Place((c.LC_DYSYMTAB,), "tocoff", "ntoc"),
    "modules": Place((c.LC_DYSYMTAB,), "modtaboff", "nmodtab"),
    "references": Place((c.LC_DYSYMTAB,), "extrefsymoff", "nextrefsyms"),
    "strings": Place((c.LC_SYMTAB,), "stroff", "strsize"),
    "signature": Place((c.LC_CODE_SIGNATURE,)),
}
"""In the order that Apple's strip and codesign_allocate insist on."""

TABLE_COMMANDS = frozenset(cmd for place in PLACES.values() for cmd in place.commands)
_POINT_ANYWHERE = (c.LC_NOTE, c.LC_FILESET_ENTRY)
_MODULE_SIZE = {32: 52, 64: 56}


def entry_size(name: str, schemas: Schemas) -> int:
    index = layout(schemas.index).size
    if name == "symbols":
        return layout(schemas.nlist).size
    if name.endswith("relocations"):
        return layout(schemas.relocation).size
    if name == "modules":
        return _MODULE_SIZE[schemas.bits]
    if name in ("twolevel_hints", "indirect_symbols", "references"):
        return index
    return 2 * index if name == "contents" else 1


def span(commands: Sequence[LoadCommand], name: str) -> tuple[int, int]:
    """The table's offset and size, which are zero if there is none."""
    place = PLACES[name]
    command = first(commands, *place.commands)
    if command is None:
        return 0, 0
    fields = vars(command.record)
    size = fields[place.count_field] * entry_size(name, command.schemas)
    return (fields[place.offset_field], size) if size else (0, 0)


def spans(commands: Sequence[LoadCommand]) -> dict[str, tuple[int, int]]:
    """The tables that are not empty."""
    return {name: found for name in PLACES if (found := span(commands, name))[1]}


def repointed(
    commands: Sequence[LoadCommand], places: Mapping[str, tuple[int, int]]
) -> list[LoadCommand]:
    """The commands, with these offsets and sizes for their tables."""
    result = []
    for command in commands:
        fields = {}
        for name, (offset, size) in places.items():
            place = PLACES[name]
            if command.cmd in place.commands:
                is_optional = command.cmd in (c.LC_DYSYMTAB, *c.DYLD_INFO_COMMANDS)
                fields[place.offset_field] = 0 if is_optional and not size else offset
                fields[place.count_field] = size // entry_size(name, command.schemas)
        result.append(command.replace(**fields) if fields else command)
    return result


def append_tables(
    out: Patchwork, commands: Sequence[LoadCommand], tables: Mapping[str, Blob]
) -> list[LoadCommand]:
    """Put the commands' tables, other than the signature, at the end of `out`."""
    places = {}
    for name, place in PLACES.items():
        command = first(commands, *place.commands)
        if command is not None and name != "signature":
            start = out.append(tables.get(name, b""), command.schemas.pointer_size)
            places[name] = start, out.size - start
    return repointed(commands, places)


def padded(data: bytes | bytearray, alignment: int) -> bytes:
    return bytes(data).ljust(align_up(len(data), alignment), b"\0")


def unowned(
    source: Source, owned: Sequence[tuple[int, int]], start: int, end: int
) -> Iterator[bytes]:
    """What lies between the `owned` spans and is not padding."""
    for offset, size in [*sorted(owned), (end, 0)]:
        offset = min(offset, end)
        if offset > start and (gap := source.read(start, offset - start, "padding")).strip(b"\0"):
            yield gap
        start = max(start, offset + size)


def command_pointing_into(
    commands: Sequence[LoadCommand], start: int, end: int
) -> LoadCommand | None:
    """A command that is not understood, and has a word that could be an offset in this range."""
    for command in commands:
        schemas = command.schemas
        if command.cmd not in schemas.commands or command.cmd in _POINT_ANYWHERE:
            body = command.data[layout(schemas.load_command).size :]
            values = words(body, 4, schemas.byteorder)[::4].astype(np.int64)
            if ((values >= start) & (values < end)).any():
                return command
    return None
