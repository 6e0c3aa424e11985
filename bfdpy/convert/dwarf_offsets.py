"""Finds the fields of 32-bit DWARF, versions 2 to 5, that hold an offset into a DWARF section.

Section numbers are those of DWARF 5.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from bfdpy.codec.arrays import ByteOrder
from bfdpy.codec.leb128 import Cursor
from bfdpy.codec.source import Source

OFFSET_SIZE = 4
Found = dict[tuple[str, str], list[int]]
"""The offsets of the fields, by the section that they are in and the one that they refer to."""

# Forms: section 7.5.6.
_ADDR, _DATA4, _STRING, _REF_ADDR, _SEC_OFFSET, _IMPLICIT_CONST = 1, 6, 8, 0x10, 0x17, 0x21
_STRP, _UDATA, _LINE_STRP = 0x0E, 0x0F, 0x1F
_FORMS_BY_SIZE = {
    0: (0x19, _IMPLICIT_CONST),
    1: (0x0B, 0x0C, 0x11, 0x25, 0x29),
    2: (0x05, 0x12, 0x26, 0x2A),
    3: (0x27, 0x2B),
    4: (_DATA4, _STRP, _REF_ADDR, 0x13, _SEC_OFFSET, _LINE_STRP, 0x28, 0x2C),
    8: (0x07, 0x14, 0x20),
    16: (0x1E,),
}
_SIZES = {form: size for size, forms in _FORMS_BY_SIZE.items() for form in forms}
_LEB128_FORMS = (0x0D, _UDATA, 0x15, 0x1A, 0x1B, 0x22, 0x23, 0x1F01, 0x1F02)
_BLOCK_LENGTH_SIZES = {0x03: 2, 0x04: 4, 0x0A: 1, 0x09: 0, 0x18: 0}
_FORM_TARGETS = {_STRP: "str", _LINE_STRP: "line_str", _REF_ADDR: "info"}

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
_SINCE_VERSION_5 = {"ranges": "rnglists", "loc": "loclists"}
_UNIT_HEADER_ENDINGS = {2: 12, 4: 8, 5: 8, 6: 12}  # By unit type: section 7.5.1.
_TYPE_SIGNATURE_AND_OFFSET = 12
_COMPILE_UNIT = 0x11
_CIE_ID = 0xFFFFFFFF
_RESERVED_LENGTHS = 0xFFFFFFF0

# The operands of each macro entry, as forms: section 6.3.2.
_MACRO_OPERANDS = {
    **dict.fromkeys((1, 2), (_UDATA, _STRING)),
    **dict.fromkeys((3, 0xB, 0xC), (_UDATA, _UDATA)),
    **dict.fromkeys((5, 6), (_UDATA, _STRP)),
    4: (),
}
_MACRO_IMPORT, _MACRO_HAS_LINE_OFFSET = 7, 2


class _Step(NamedTuple):
    form: int
    target: str | None


class _Reader(Cursor):
    __slots__ = ("address_size", "byteorder", "found", "name", "version")

    def __init__(self, name: str, source: Source, byteorder: ByteOrder, found: Found) -> None:
        super().__init__(source, 0, source.size, "DWARF")
        self.name, self.byteorder, self.found = name, byteorder, found
        self.version = self.address_size = 0

    def skip(self, size: int) -> None:
        self.position += size
        if self.position > len(self.data):
            raise self.error("an entry is cut short")

    def number(self, size: int) -> int:
        self.skip(size)
        return int.from_bytes(self.data[self.position - size : self.position], self.byteorder)

    def offset_into(self, target: str) -> int:
        self.found[self.name, target].append(self.position)
        return self.number(OFFSET_SIZE)

    def units(self) -> Iterator[int]:
        """Goes to the start of each unit's header, and yields where the unit ends."""
        while self:
            length = self.number(OFFSET_SIZE)
            if length >= _RESERVED_LENGTHS:
                raise self.error("is 64-bit DWARF")
            end = self.position + length
            if length:
                yield end
            self.position = end

    def value(self, form: int, target: str | None = None) -> None:
        if target := target or _FORM_TARGETS.get(form):
            self.found[self.name, target].append(self.position)
        if form == _ADDR or (form == _REF_ADDR and self.version == 2):
            self.skip(self.address_size)
        elif form in _SIZES:
            self.skip(_SIZES[form])
        elif form in _LEB128_FORMS:
            self.uleb()
        elif form in _BLOCK_LENGTH_SIZES:
            size = _BLOCK_LENGTH_SIZES[form]
            self.skip(self.number(size) if size else self.uleb())
        elif form == _STRING:
            self.string()
        else:
            raise self.error("is an unknown form", form)


def _target_of(attribute: int, form: int, version: int) -> str | None:
    if form == _SEC_OFFSET or (form == _DATA4 and version < 4 and attribute in _OFFSETS_IN_DATA4):
        target = _ATTRIBUTE_TARGETS.get(attribute, "loc")
        return _SINCE_VERSION_5.get(target, target) if version >= 5 else target
    return None


def _specifications(table: Cursor) -> Iterator[tuple[int, int]]:
    """One abbreviation's attributes and forms. Each is yielded with the cursor just after it."""
    while (pair := (table.uleb(), table.uleb())) != (0, 0):
        yield pair
        if pair[1] == _IMPLICIT_CONST:
            table.sleb()


def _abbreviations(table: Cursor, start: int, version: int) -> dict[int, list[_Step]]:
    table.position = start
    found: dict[int, list[_Step]] = {0: []}  # Code 0 ends a list of siblings.
    while table and (code := table.uleb()):
        table.uleb()  # The tag, and whether it has children.
        table.byte()
        found[code] = [
            _Step(form, _target_of(attribute, form, version))
            for attribute, form in _specifications(table)
            if _SIZES.get(form) != 0
        ]
    return found


def simplified_abbreviations(source: Source) -> bytes:
    """The first table gets the unit's entry at its start, and DW_FORM_strp for line_strp."""
    table = Cursor(source, 0, source.size, "DWARF")
    data, start = bytearray(table.data), 0
    while table and table.uleb():
        tag, _ = table.uleb(), table.byte()
        for _, form in _specifications(table):
            if form == _LINE_STRP:
                data[table.position - 1] = _STRP
        if tag == _COMPILE_UNIT:
            data[: table.position] = data[start : table.position] + data[:start]
        start = table.position
    return bytes(data)


def _info(reader: _Reader, table: Cursor) -> None:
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
            for form, target in abbreviations[code]:
                reader.value(form, target)


def _unit_header(reader: _Reader) -> int:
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


def _line(reader: _Reader) -> None:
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


def _str_offsets(reader: _Reader) -> None:
    for end in reader.units():
        reader.skip(4)  # The version, and padding.
        while reader.position < end:
            reader.offset_into("str")


def _index(reader: _Reader) -> None:
    for _ in reader.units():
        reader.skip(2)  # The version.
        reader.offset_into("info")


def _frame(reader: _Reader) -> None:
    for _ in reader.units():
        if reader.number(OFFSET_SIZE) != _CIE_ID:
            reader.found[reader.name, "frame"].append(reader.position - OFFSET_SIZE)


def _macro(reader: _Reader) -> None:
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
    abbreviations = _Reader("abbrev", sections.get("abbrev", Source(b"")), byteorder, found)
    for name, source in sections.items():
        reader = _Reader(name, source, byteorder, found)
        if name in _UNITS:
            _info(reader, abbreviations)
        elif name in _WALKS:
            _WALKS[name](reader)
    return found
