"""Steps over DWARF's values, noting each that is an offset into a DWARF section.

Section numbers are those of DWARF 5.
"""

import re
from collections.abc import Iterator

from bfdpy.codec.arrays import ByteOrder
from bfdpy.codec.leb128 import Cursor
from bfdpy.codec.source import Source

OFFSET_SIZE = 4
Found = dict[tuple[str, str], list[int]]
"""The offsets of the fields, by the section that they are in and the one that they refer to."""
_RESERVED_LENGTHS = 0xFFFFFFF0

# Forms: section 7.5.6.
ADDR, DATA4, STRING, REF_ADDR, SEC_OFFSET, IMPLICIT_CONST = 1, 6, 8, 0x10, 0x17, 0x21
STRP, UDATA, LINE_STRP = 0x0E, 0x0F, 0x1F
DATA1, DATA2, DATA8, BLOCK, BLOCK1, BLOCK2, EXPRESSION = 0x0B, 5, 7, 9, 0x0A, 3, 0x18
_FORMS_BY_SIZE = {
    0: (0x19, IMPLICIT_CONST),
    1: (DATA1, 0x0C, 0x11, 0x25, 0x29),
    2: (DATA2, 0x12, 0x26, 0x2A),
    3: (0x27, 0x2B),
    4: (DATA4, STRP, REF_ADDR, 0x13, SEC_OFFSET, LINE_STRP, 0x28, 0x2C),
    8: (DATA8, 0x14, 0x20),
    16: (0x1E,),
}
SIZES = {form: size for size, forms in _FORMS_BY_SIZE.items() for form in forms}
_LEB128_FORMS = (0x0D, UDATA, 0x15, 0x1A, 0x1B, 0x22, 0x23, 0x1F01, 0x1F02)
BLOCK_LENGTH_SIZES = {BLOCK2: 2, 0x04: 4, BLOCK1: 1, BLOCK: 0, EXPRESSION: 0}
_FORM_TARGETS = {STRP: "str", LINE_STRP: "line_str", REF_ADDR: "info"}

# The operations that have operands, with GNU's, and those operands as forms: section 7.7.1.
_OPERATIONS_BY_OPERANDS = {
    (ADDR,): (0x03,),
    (DATA1,): (0x08, 0x09, 0x15, 0x94, 0x95),
    (DATA2,): (0x0A, 0x0B, 0x28, 0x2F, 0x98),
    (DATA4,): (0x0C, 0x0D, 0x99, 0xFA),
    (DATA8,): (0x0E, 0x0F),
    (UDATA,): (
        *(0x10, 0x11, 0x23, *range(0x70, 0x92), 0x93, 0xA1, 0xA2, 0xA8, 0xA9, 0xF7, 0xF9, 0xFB),
        *(0xFC, 0xA3, 0xF3),  # The last two give the length of the operations that follow.
    ),
    (UDATA, UDATA): (0x92, 0x9D, 0xA5, 0xF5),
    (DATA1, UDATA): (0xA6, 0xA7, 0xF6),
    (UDATA, BLOCK1): (0xA4, 0xF4),
    (BLOCK,): (0x9E,),
    (REF_ADDR,): (0x9A, 0xFD),
    (REF_ADDR, UDATA): (0xA0, 0xF2),
}
_OPERANDS = {code: forms for forms, codes in _OPERATIONS_BY_OPERANDS.items() for code in codes}
_MAY_REFER = re.compile(rb"[\x9a\xa0\xf2\xfd]")

# The entries of a location list, with GNU's view pairs: section 7.7.3.
_LIST_ENTRIES = {
    1: (UDATA,),
    **dict.fromkeys((2, 3, 4), (UDATA, UDATA, EXPRESSION)),
    5: (EXPRESSION,),
    6: (ADDR,),
    7: (ADDR, ADDR, EXPRESSION),
    8: (ADDR, UDATA, EXPRESSION),
    9: (UDATA, UDATA),
}


class Reader(Cursor):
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
        if form == ADDR or (form == REF_ADDR and self.version == 2):
            self.skip(self.address_size)
        elif form in SIZES:
            self.skip(SIZES[form])
        elif form in _LEB128_FORMS:
            self.uleb()
        elif form == EXPRESSION:
            self.expression(form)
        elif form in BLOCK_LENGTH_SIZES:
            self.skip(self._length(form))
        elif form == STRING:
            self.string()
        else:
            raise self.error("is an unknown form", form)

    def _length(self, form: int) -> int:
        size = BLOCK_LENGTH_SIZES[form]
        return self.number(size) if size else self.uleb()

    def expression(self, form: int) -> None:
        """A block of operations, of which a few name an entry by its offset."""
        length = self._length(form)
        end = self.position + length
        may_refer = _MAY_REFER.search(self.data, self.position, min(end, len(self.data)))
        while may_refer and self.position < end:
            for operand in _OPERANDS.get(self.byte(), ()):
                self.value(operand)
        self.skip(end - self.position)

    def location_list(self) -> None:
        if self.version < 5:
            self._older_location_list()
            return
        while kind := self.byte():
            if kind not in _LIST_ENTRIES:
                raise self.error("is an unknown entry of a location list", kind)
            for form in _LIST_ENTRIES[kind]:
                self.value(form)

    def _older_location_list(self) -> None:
        new_base = (1 << 8 * self.address_size) - 1
        while any(span := (self.number(self.address_size), self.number(self.address_size))):
            if span[0] != new_base:
                self.expression(BLOCK2)
