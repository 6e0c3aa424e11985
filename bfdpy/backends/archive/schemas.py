"""Records of <ar.h>, <mach-o/ranlib.h>, <mach-o/fat.h> and the PE format's "Archive" chapter."""

from functools import cache
from typing import Literal

from construct import Bytes, FormatField, Int8ul, Int16ul, Int32ub, Int64ub, Struct

Order = Literal["<", ">"]
Bits = Literal[16, 32, 64]

_UNSIGNED = {16: "H", 32: "L", 64: "Q"}

AR_HEADER = Struct(
    "ar_name" / Bytes(16),
    "ar_date" / Bytes(12),
    "ar_uid" / Bytes(6),
    "ar_gid" / Bytes(6),
    "ar_mode" / Bytes(8),
    "ar_size" / Bytes(10),
    "ar_fmag" / Bytes(2),
)

CHARACTER = Struct("value" / Int8ul)


@cache
def word(bits: Bits, order: Order) -> Struct:
    """A count, offset or member number in a symbol index."""
    return Struct("value" / FormatField(order, _UNSIGNED[bits]))


@cache
def ranlib(bits: Bits, order: Order) -> Struct:
    return Struct(
        "ran_strx" / FormatField(order, _UNSIGNED[bits]),
        "ran_off" / FormatField(order, _UNSIGNED[bits]),
    )


FAT_HEADER = Struct("magic" / Bytes(4), "nfat_arch" / Int32ub)

FAT_ARCH = Struct(
    "cputype" / Int32ub,
    "cpusubtype" / Int32ub,
    "offset" / Int32ub,
    "size" / Int32ub,
    "align" / Int32ub,
)

FAT_ARCH_64 = Struct(
    "cputype" / Int32ub,
    "cpusubtype" / Int32ub,
    "offset" / Int64ub,
    "size" / Int64ub,
    "align" / Int32ub,
    "reserved" / Int32ub,
)


@cache
def mach_header_start(order: Order) -> Struct:
    """As much of a Mach-O header as a slice's record repeats."""
    return Struct(
        "magic" / FormatField(order, "L"),
        "cputype" / FormatField(order, "L"),
        "cpusubtype" / FormatField(order, "L"),
    )


# How import, bigobj and /GL members start. A plain COFF object has its machine in Sig1.
ANON_OBJECT_START = Struct(
    "Sig1" / Int16ul,
    "Sig2" / Int16ul,
    "Version" / Int16ul,
    "Machine" / Int16ul,
)
