"""Finds the fields of 32-bit DWARF, versions 2 to 5, that hold an offset into a DWARF section.

Section numbers are those of DWARF 5.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from bfdpy.codec.arrays import ByteOrder
from bfdpy.codec.leb128 import Cursor
from bfdpy.codec.source import Source
from bfdpy.convert import dwarf_values as values
from bfdpy.convert.dwarf_values import OFFSET_SIZE, Found, Reader

# Attributes: section 7.5.4. Any other that holds an offset names a location list.
_ATTRIBUTE_TARGETS = {
    0x10: "line",
    0x43: "macinfo",
    0x72: "str_offsets",
    **dict.fromkeys((0x2C, 0x55, 0x74, 0x2132), "ranges"),
    **dict.fromkeys((0x73, 0x2133), "addr"),
    **dict.fromkeys((0x79, 0x2119), "macro"),
}
_OFFSETS_IN_DATA4 = (0x02, 0x10, 0x40, 0x43, 0x55, 0x2119, 0x2137)  # Before version 4.
_LOCATION_LISTS = ("loc", "loclists")
_NOT_LISTS = (0x8C, 0x2137)  # The base of the lists, and GNU's views.
_NOT_EXPRESSIONS = (0x1C, 0x3D)  # A constant's bytes, and a list of discriminants.
_SINCE_VERSION_5 = {"ranges": "rnglists", "loc": "loclists"}
_UNIT_HEADER_ENDINGS = {2: 12, 4: 8, 5: 8, 6: 12}  # By unit type: section 7.5.1.
_TYPE_SIGNATURE_AND_OFFSET = 12
_COMPILE_UNIT = 0x11
_CIE_ID = 0xFFFFFFFF

# The operands of each macro entry, as forms: section 6.3.2.
_MACRO_OPERANDS = {
    **dict.fromkeys((1, 2), (values.UDATA, values.STRING)),
    **dict.fromkeys((3, 0xB, 0xC), (values.UDATA, values.UDATA)),
    **dict.fromkeys((5, 6), (values.UDATA, values.STRP)),
    4: (),
}
_MACRO_IMPORT, _MACRO_HAS_LINE_OFFSET = 7, 2

_Lists = dict[tuple[str, int], tuple[int, int]]
"""The version and address size of each location list, by its section and offset."""


class _Step(NamedTuple):
    form: int
    target: str | None
    attribute: int


def _target_of(attribute: int, form: int, version: int) -> str | None:
    if form == values.SEC_OFFSET or (
        form == values.DATA4 and version < 4 and attribute in _OFFSETS_IN_DATA4
    ):
        target = _ATTRIBUTE_TARGETS.get(attribute, "loc")
        return _SINCE_VERSION_5.get(target, target) if version >= 5 else target
    return None


def _specifications(table: Cursor) -> Iterator[tuple[int, int]]:
    """One abbreviation's attributes and forms. Each is yielded with the cursor just after it."""
    while (pair := (table.uleb(), table.uleb())) != (0, 0):
        yield pair
        if pair[1] == values.IMPLICIT_CONST:
            table.sleb()


def _abbreviations(table: Cursor, start: int, version: int) -> dict[int, list[_Step]]:
    table.position = start
    found: dict[int, list[_Step]] = {0: []}  # Code 0 ends a list of siblings.
    while table and (code := table.uleb()):
        table.uleb()  # The tag, and whether it has children.
        table.byte()
        found[code] = [
            _Step(form, _target_of(attribute, form, version), attribute)
            for attribute, form in _specifications(table)
            if values.SIZES.get(form) != 0
        ]
    return found


def simplified_abbreviations(source: Source) -> bytes:
    """The first table gets the unit's entry at its start, and DW_FORM_strp for line_strp."""
    table = Cursor(source, 0, source.size, "DWARF")
    data, start = bytearray(table.data), 0
    while table and table.uleb():
        tag, _ = table.uleb(), table.byte()
        for _, form in _specifications(table):
            if form == values.LINE_STRP:
                data[table.position - 1] = values.STRP
        if tag == _COMPILE_UNIT:
            data[: table.position] = data[start : table.position] + data[:start]
        start = table.position
    return bytes(data)


def _info(reader: Reader, table: Cursor, lists: _Lists) -> None:
    known: dict[tuple[int, int], dict[int, list[_Step]]] = {}
    for end in reader.units():
        key = _unit_header(reader), reader.version
        if key not in known:
            known[key] = _abbreviations(table, *key)
        abbreviations = known[key]
        while reader.position < end:
            code = reader.uleb()
            if code not in abbreviations:
                raise reader.error("is no abbreviation's code", code)
            for step in abbreviations[code]:
                _attribute(reader, step, lists)


def _attribute(reader: Reader, step: _Step, lists: _Lists) -> None:
    form, target, attribute = step
    if target in _LOCATION_LISTS and attribute not in _NOT_LISTS:
        lists[target, reader.offset_into(target)] = reader.version, reader.address_size
    elif (
        reader.version < 4
        and form in values.BLOCK_LENGTH_SIZES
        and attribute not in _NOT_EXPRESSIONS
    ):
        reader.expression(form)
    else:
        reader.value(form, target)


def _unit_header(reader: Reader) -> int:
    """Returns where the unit's abbreviations are."""
    reader.version = reader.number(2)
    if reader.version >= 5:
        unit_type, reader.address_size = reader.byte(), reader.byte()
        start = reader.offset_into("abbrev")
        reader.skip(_UNIT_HEADER_ENDINGS.get(unit_type, 0))
    else:
        start, reader.address_size = reader.offset_into("abbrev"), reader.byte()
        reader.skip(_TYPE_SIGNATURE_AND_OFFSET if reader.name == "types" else 0)
    return start


def _line(reader: Reader) -> None:
    """Section 6.2.4."""
    for _ in reader.units():
        if reader.number(2) < 5:
            continue
        reader.skip(2 + OFFSET_SIZE + 5)  # Up to opcode_base.
        reader.skip(max(reader.byte() - 1, 0))
        for _ in ("directories", "files"):
            forms = [(reader.uleb(), reader.uleb())[1] for _ in range(reader.byte())]
            count = reader.uleb()
            if count > len(reader.data):
                raise reader.error("counts more names than there are bytes", count)
            for form in forms * count:
                reader.value(form)


def _str_offsets(reader: Reader) -> None:
    for end in reader.units():
        reader.skip(4)  # The version, and padding.
        while reader.position < end:
            reader.offset_into("str")


def _index(reader: Reader) -> None:
    for _ in reader.units():
        reader.skip(2)  # The version.
        reader.offset_into("info")


def _frame(reader: Reader) -> None:
    for _ in reader.units():
        if reader.number(OFFSET_SIZE) != _CIE_ID:
            reader.found[reader.name, "frame"].append(reader.position - OFFSET_SIZE)


def _macro(reader: Reader) -> None:
    while reader:
        reader.skip(2)  # The version.
        if flags := reader.byte():
            if flags != _MACRO_HAS_LINE_OFFSET:
                raise reader.error("are unknown flags", flags)
            reader.offset_into("line")
        while opcode := reader.byte():
            if opcode == _MACRO_IMPORT:
                reader.offset_into("macro")
            elif opcode not in _MACRO_OPERANDS:
                raise reader.error("is an unknown macro entry", opcode)
            for form in _MACRO_OPERANDS.get(opcode, ()):
                reader.value(form)


_WALKS = {
    "line": _line,
    "str_offsets": _str_offsets,
    "frame": _frame,
    "macro": _macro,
    **dict.fromkeys(("aranges", "pubnames", "pubtypes", "gnu_pubnames", "gnu_pubtypes"), _index),
}
_UNITS = ("info", "types")
_LEAVES = ("abbrev", "addr", "line_str", "loc", "loclists", "macinfo", "ranges", "rnglists", "str")
UNDERSTOOD = frozenset({*_WALKS, *_UNITS, *_LEAVES})


def find(sections: Mapping[str, Source], byteorder: ByteOrder) -> Found:
    found: Found = defaultdict(list)
    abbreviations = Reader("abbrev", sections.get("abbrev", Source(b"")), byteorder, found)
    readers = {name: Reader(name, source, byteorder, found) for name, source in sections.items()}
    lists: _Lists = {}
    for name, reader in readers.items():
        if name in _UNITS:
            _info(reader, abbreviations, lists)
        elif name in _WALKS:
            _WALKS[name](reader)
    for (name, start), shape in sorted(lists.items()):
        if name in readers and start >= readers[name].position:  # Lists may share their tails.
            reader = readers[name]
            reader.position, (reader.version, reader.address_size) = start, shape
            reader.location_list()
    return found
