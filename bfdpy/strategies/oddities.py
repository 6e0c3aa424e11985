"""What is legal but rare, and has broken other tools. Each changes an object or an image."""

from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

from hypothesis import strategies as st

from bfdpy.api import open_binary
from bfdpy.errors import InvalidValueError
from bfdpy.model.binary import Binary

_TOO_MANY_FOR_16_BITS = 1 << 16
_UNKNOWN_COMMAND = 0x7F
_OBJECTS = ("elf object", "coff object", "macho object")


def _names_not_utf8(binary: Binary) -> None:
    section = binary.sections.add("x\udcff", b"\1", "rodata")
    binary.symbols.add("\udc80odd\udcfe", section)


def _repeated_names(binary: Binary) -> None:
    for data in (b"\1", b"\2"):
        binary.symbols.add("twin", binary.sections.add("twin", data), binding="local")


def _many_sections(binary: Binary) -> None:
    for _ in range(_TOO_MANY_FOR_16_BITS):
        last = binary.sections.add("many", kind="rodata")
    binary.symbols.add("in_the_last", last)


def _many_relocations(binary: Binary) -> None:
    size, target = binary.arch.bits // 8, binary.symbols.add("often_used")
    relocations = binary.sections.add("pointers", size=size * _TOO_MANY_FOR_16_BITS).relocations
    for number in range(_TOO_MANY_FOR_16_BITS):
        relocations.add(number * size, target, f"abs{binary.arch.bits}")


def _unknown_command(binary: Binary) -> None:
    native: Any = binary.native
    native.add_command(_UNKNOWN_COMMAND, None, bytes(8))


def _no_section_headers(binary: Binary) -> bytes:
    native: Any = binary.native
    header: bytes = native.header.encode(e_shoff=0, e_shnum=0, e_shstrndx=0)
    return header + binary.to_bytes()[len(header) :]


def _overlay(binary: Binary) -> bytes:
    longer = open_binary(binary.to_bytes() + b"overlay")
    if update_checksum := getattr(longer.native, "update_checksum", None):
        update_checksum()
    return longer.to_bytes()


def _import_by_ordinal(binary: Binary) -> None:
    binary.libraries.append("ordinals.dll")


def _forwarder(binary: Binary) -> None:
    binary.exports.add("forwarded", forward="other.function")


class Oddity(NamedTuple):
    files: tuple[str, ...]
    """Each is a format, then "object" or "image"."""
    apply: Callable[[Binary], bytes | None]
    """Edits the binary, or gives the bytes that take its place."""


# They are applied in this order.
_SMALL = {
    "names_not_utf8": Oddity(_OBJECTS, _names_not_utf8),
    "repeated_names": Oddity(_OBJECTS[:2], _repeated_names),
    "unknown_command": Oddity(("macho object", "macho image"), _unknown_command),
    "import_by_ordinal": Oddity(("pe image",), _import_by_ordinal),
    "forwarder": Oddity(("pe image",), _forwarder),
    "stripped": Oddity(("elf image", "pe image", "macho image"), Binary.strip),
    "no_section_headers": Oddity(("elf image",), _no_section_headers),
    "overlay": Oddity(("elf object", "elf image", "pe image"), _overlay),
}
_ALL = {
    "many_sections": Oddity(_OBJECTS[:2], _many_sections),
    "many_relocations": Oddity(_OBJECTS, _many_relocations),
    **_SMALL,
}
ODDITIES = tuple(_SMALL)
"""All but "many_sections" and "many_relocations", which take seconds for each example."""


def with_oddities(
    binaries: st.SearchStrategy[Binary], names: Iterable[str]
) -> st.SearchStrategy[Binary]:
    """Each example gets some of those that its format has."""
    names = {names} if isinstance(names, str) else set(names)
    if unknown := names - _ALL.keys():
        raise InvalidValueError(f"{min(unknown)!r} is not one of {', '.join(_ALL)}")
    if not names:
        return binaries
    switches = st.fixed_dictionaries({name: st.booleans() for name in _ALL if name in names})
    chosen = switches.map(lambda on: [name for name in on if on[name]])
    return st.builds(made_odd, binaries, chosen)


def made_odd(binary: Binary, names: Collection[str]) -> Binary:
    file = f"{binary.format} {'object' if binary.kind == 'object' else 'image'}"
    for name, oddity in _ALL.items():
        if name in names and file in oddity.files:
            binary = open_binary(oddity.apply(binary) or binary.to_bytes())
    return binary
