"""Tables being laid out at a known address."""

from bfdpy.codec.arrays import Buffer, align_up
from bfdpy.codec.strings import encode


class Area:
    def __init__(self, rva: int) -> None:
        self.rva = rva
        self.data = bytearray()

    @property
    def end(self) -> int:
        return self.rva + len(self.data)

    def add(self, data: Buffer, alignment: int = 1) -> int:
        """Append the bytes, and return their RVA."""
        rva = align_up(self.end, alignment)
        self.data += bytes(rva - self.end) + data
        return rva

    def add_string(self, text: str) -> int:
        return self.add(encode(text) + b"\0")

    def fill(self, rva: int, data: bytes) -> None:
        """Overwrite bytes that were added earlier."""
        self.data[rva - self.rva : rva - self.rva + len(data)] = data
