"""The pointers in __eh_frame: LSB Core, "Exception Frames".

Assemblers may work out a PC-relative one themselves and leave no relocation, since the linker
parses the section anyway. It must then be worked out anew when sections move.
"""

from collections.abc import Container, Iterator
from typing import NamedTuple

from bfdpy.codec.arrays import ByteOrder, words
from bfdpy.codec.leb128 import Cursor
from bfdpy.codec.source import Source

_OMIT, _FORMAT, _APPLICATION, _PCREL, _ABSPTR = 0xFF, 0x0F, 0x70, 0x10, 0x00
_SIZES = {0x02: 2, 0x03: 4, 0x04: 8, 0x0A: 2, 0x0B: 4, 0x0C: 8}
_WORD = 4
_CUT_SHORT = "an entry is cut short"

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

    def number(self, size: int) -> int:
        self.position += size
        if self.position > len(self.data):
            raise self.error(_CUT_SHORT)
        data = self.data[self.position - size : self.position]
        return int.from_bytes(data, self.byteorder, signed=True)

    def size_of(self, encoding: int) -> int:
        size = (
            self.pointer_size if encoding & _FORMAT == _ABSPTR else _SIZES.get(encoding & _FORMAT)
        )
        if size is None:
            raise self.error("is no pointer encoding of fixed size", encoding)
        return size

    def pointer(self, encoding: int) -> None:
        if encoding == _OMIT:
            return
        size = self.size_of(encoding)
        offset, value = self.position, self.number(size)
        if encoding & _APPLICATION == _PCREL and value:
            self.found.append((offset, size, value))


def relative_pointers(
    source: Source, pointer_size: int, byteorder: ByteOrder, relocated: Container[int]
) -> list[Pointer]:
    """Those in the section `source` that are not at one of the `relocated` offsets."""
    reader = _Reader(source, 0, source.size, "__eh_frame")
    reader.byteorder, reader.pointer_size, reader.found = byteorder, pointer_size, []
    cies: dict[int, _Encodings] = {}
    for start, back in _entries(reader):
        if start + _WORD in relocated:  # `ld -r` relocates every pointer, even that to the CIE.
            continue
        reader.position = start + 2 * _WORD
        if not back:
            cies[start] = _cie(reader)
        elif (encodings := cies.get(start + _WORD - back)) is None:
            raise reader.error("an FDE has no CIE", back)
        elif encodings.lsda != _OMIT or reader.position not in relocated:
            _fde(reader, encodings)
    return [pointer for pointer in reader.found if pointer[0] not in relocated]


def _entries(reader: _Reader) -> Iterator[tuple[int, int]]:
    """Where each starts, and how far back its CIE is."""
    word_at, at, end = words(reader.data, _WORD, reader.byteorder).item, 0, len(reader.data)
    try:
        while at < end and (length := word_at(at)):
            yield at, word_at(at + _WORD)
            at += _WORD + length
    except IndexError:
        reader.position = at
        raise reader.error(_CUT_SHORT) from None


def _fde(reader: _Reader, encodings: _Encodings) -> None:
    reader.pointer(encodings.function)
    if encodings.lsda != _OMIT:
        reader.pointer(encodings.function & _FORMAT)  # The function's length.
        if reader.uleb():
            reader.pointer(encodings.lsda)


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
            reader.size_of(encodings.function)  # FDEs with a relocation are not read.
    return encodings
