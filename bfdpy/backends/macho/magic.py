"""The first four bytes, which give the width and the byte order."""

from bfdpy.codec.arrays import ByteOrder

MH_MAGIC = {32: 0xFEEDFACE, 64: 0xFEEDFACF}
_ORDERS: tuple[ByteOrder, ...] = ("little", "big")
MAGICS: dict[bytes, tuple[int, ByteOrder]] = {
    magic.to_bytes(4, order): (bits, order) for bits, magic in MH_MAGIC.items() for order in _ORDERS
}
