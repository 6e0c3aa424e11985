"""The pointers in __eh_frame: LSB Core, "Exception Frames".

Assemblers may work out a PC-relative one themselves and leave no relocation, since the linker
parses the section anyway. It must then be worked out anew when sections move.
"""

from collections.abc import Container, Iterator
from typing import NamedTuple

from bfdpy.codec.arrays import ByteOrder
from bfdpy.codec.leb128 import Cursor
from bfdpy.codec.source import Source

_OMIT, _FORMAT, _APPLICATION, _PCREL, _ABSPTR = 0xFF, 0x0F, 0x70, 0x10, 0x00
_SIZES = {0x02: 2, 0x03: 4, 0x04: 8, 0x0A: 2, 0x0B: 4, 0x0C: 8}
_WORD = 4

Pointer = tuple[int, int, int]
"""Its offset, its size and its value."""


class _Encodings(NamedTuple):
    function: int = _ABSPTR
    lsda: int = _OMIT


class _Reader(Cursor):
    __slots__ = ("byteorder", "found", "pointer_size")
    byteorder: ByteOrder
    found: list[Pointer]
    pointer_size: int

    def number(self, size: int, signed: bool = False) -> int:
        self.position += size
        if self.position > len(self.data):
            raise self.error("an entry is cut short")
        data = self.data[self.position - size : self.position]
        return int.from_bytes(data, self.byteorder, signed=signed)

    def pointer(self, encoding: int) -> None:
        if encoding == _OMIT:
            return
        size = (
            self.pointer_size if encoding & _FORMAT == _ABSPTR else _SIZES.get(encoding & _FORMAT)
        )
        if size is None:
            raise self.error("is no pointer encoding of fixed size", encoding)
        offset, value = self.position, self.number(size, signed=True)
        if encoding & _APPLICATION == _PCREL and value:
            self.found.append((offset, size, value))


def relative_pointers(
    source: Source, pointer_size: int, byteorder: ByteOrder, relocated: Container[int]
) -> list[Pointer]:
    """`source` is the section's contents, and `relocated` the offsets of its relocations."""
    reader = _Reader(source, 0, source.size, "__eh_frame")
    reader.byteorder, reader.pointer_size, reader.found = byteorder, pointer_size, []
    cies: dict[int, _Encodings] = {}
    for start in _entries(reader):
        if reader.position in relocated:  # `ld -r` relocates every pointer, even that to the CIE.
            continue
        back = reader.number(_WORD)
        if not back:
            cies[start] = _cie(reader)
            continue
        encodings = cies.get(start + _WORD - back)
        if encodings is None:
            raise reader.error("an FDE has no CIE", back)
        reader.pointer(encodings.function)
        if encodings.lsda != _OMIT:
            reader.pointer(encodings.function & _FORMAT)  # The function's length.
            if reader.uleb():
                reader.pointer(encodings.lsda)
    return reader.found


def _entries(reader: _Reader) -> Iterator[int]:
    while reader and (length := reader.number(_WORD)):
        end = reader.position + length
        yield reader.position - _WORD
        reader.position = end


def _cie(reader: _Reader) -> _Encodings:
    version, augmentation, encodings = reader.byte(), reader.string(), _Encodings()
    if not augmentation.startswith("z"):
        return encodings
    reader.uleb()  # The code and data alignment factors, and the return address's register.
    reader.sleb()
    (reader.byte if version == 1 else reader.uleb)()
    reader.uleb()
    for letter in augmentation:
        if letter == "P":
            reader.pointer(reader.byte())
        elif letter == "L":
            encodings = encodings._replace(lsda=reader.byte())
        elif letter == "R":
            encodings = encodings._replace(function=reader.byte())
    return encodings
