"""What a member contributes to the symbol index."""

from collections.abc import Sequence

from bfdpy.backends.archive.schemas import ANON_OBJECT_START
from bfdpy.codec.schema import layout
from bfdpy.errors import FormatError, UnsupportedError
from bfdpy.model.binary import Binary
from bfdpy.model.kinds import Binding, Format, SymbolKind
from bfdpy.model.members import Member

_ANONYMOUS = b"\0\0\xff\xff"
_FOREIGN_OBJECTS = {
    b"BC\xc0\xde": "LLVM bitcode",
    b"\xde\xc0\x17\x0b": "LLVM bitcode",
    _ANONYMOUS: "an MSVC /GL object",
    b"\0asm": "a WebAssembly object",
}
_SLIM_LTO_MARKERS = frozenset({"__gnu_lto_slim", "___gnu_lto_slim"})
_NOT_DEFINITIONS = (SymbolKind.DEBUG, SymbolKind.FILE, SymbolKind.SECTION)

_ARM64, _ARM64EC, _ARM64X, _AMD64 = 0xAA64, 0xA641, 0xA64E, 0x8664


def readable_binary(member: Member) -> Binary | None:
    """None for a damaged member too, which an archive carries along like any other."""
    try:
        return member.binary
    except (FormatError, UnsupportedError):
        return None


def defined_symbols(member: Member) -> list[str] | None:
    """None if it is not an object. Refuses an object whose symbols are out of reach."""
    if member.given_symbols is not None and not member.edited:
        return member.given_symbols
    if member.binary is None:
        magic = member.source.read(0, min(member.source.size, len(_ANONYMOUS)), "magic")
        if magic in _FOREIGN_OBJECTS:
            raise _unreadable(member, _FOREIGN_OBJECTS[magic])
        return None
    names = _global_definitions(member.binary)
    if not _SLIM_LTO_MARKERS.isdisjoint(names):
        raise _unreadable(member, "a slim GCC LTO object")
    return names


def _global_definitions(binary: Binary) -> list[str]:
    table = binary.native.symbol_table
    name, binding, is_defined, kind = table.name, table.binding, table.is_defined, table.kind
    return [
        name[id]
        for id in table.ids
        if binding[id] != Binding.LOCAL and is_defined[id] and kind[id] not in _NOT_DEFINITIONS
    ]


def _unreadable(member: Member, what: str) -> UnsupportedError:
    return UnsupportedError(
        f"{member.source.name} is {what}, whose symbols cannot be read for the archive's index:"
        " name them with add(..., symbols=[...])"
    )


def ec_members(members: Sequence[Member], has_ec_index: bool) -> set[Member]:
    """Those whose symbols go in the ARM64EC index. x86-64 code is EC's too, beside Arm code."""
    machines = {member: _machine(member) for member in members}
    is_hybrid = has_ec_index or not {_ARM64, _ARM64EC, _ARM64X}.isdisjoint(machines.values())
    wanted = (_ARM64EC, _ARM64X, _AMD64) if is_hybrid else ()
    return {member for member, machine in machines.items() if machine in wanted}


def serves_both_indexes(name: str) -> bool:
    """An import library's descriptors are ARM64 objects, which ARM64EC links need as well."""
    starts = ("__IMPORT_DESCRIPTOR_", "__NULL_IMPORT_DESCRIPTOR")
    return name.startswith(starts) or name.endswith("_NULL_THUNK_DATA")


def _machine(member: Member) -> int | None:
    source = member.source
    if source.size < layout(ANON_OBJECT_START).size:
        return None
    start = source.record(ANON_OBJECT_START, 0, "Machine")
    if bytes(start).startswith(_ANONYMOUS):
        return int(start.Machine)
    binary = readable_binary(member)
    return int(start.Sig1) if binary and binary.format == Format.COFF else None
