"""The optional header's CheckSum."""

import numpy as np

from bfdpy.codec.patchwork import Patchwork

_MODULUS = 0xFFFF
_WORD = np.dtype(np.uint32).newbyteorder("little")


def checksum(content: Patchwork) -> int:
    """The ones' complement sum of the 16-bit words, plus the size. The field itself must be 0.

    That sum is the whole file, read as one little-endian number, modulo 0xFFFF.
    """
    total = position = 0
    for chunk in content.chunks():
        whole = len(chunk) // _WORD.itemsize
        part = int(np.frombuffer(chunk, _WORD, whole).sum(dtype=np.uint64))
        part += int.from_bytes(chunk[whole * _WORD.itemsize :], "little")
        total += part << 8 * (position % 2)
        position += len(chunk)
    return ((total - 1) % _MODULUS + 1 + content.size) % (1 << 32)
