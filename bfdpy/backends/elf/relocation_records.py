"""REL and RELA records, and the packed forms that stand for them: RELR, Android's and CREL."""

from typing import NamedTuple

import numpy as np

from bfdpy.arch import Arch
from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf import schemas
from bfdpy.backends.elf.headers import Headers
from bfdpy.codec.arrays import Array
from bfdpy.codec.leb128 import Cursor, sleb, uleb
from bfdpy.codec.schema import Schema, pack_rows
from bfdpy.errors import LayoutError

WHOLE_TYPE = 0xFFFFFFFF
_WRAP = (1 << 64) - 1
_INT64S = (np.dtype(np.int64), np.dtype(np.uint64))


class Records(NamedTuple):
    """Columns of int64."""

    offset: Array
    symbol: Array
    type: Array
    """All of `r_info` but the symbol. MIPS64 and SPARC keep more than the first type in it."""
    addend: Array
    is_explicit: bool
    """False if the addends are in the bytes being relocated."""


_NO_CELLS = np.zeros(0, np.int64)
_NO_RECORDS = Records(_NO_CELLS, _NO_CELLS, _NO_CELLS, _NO_CELLS, is_explicit=True)


def concatenate(parts: list[Records]) -> Records:
    """`is_explicit` is lost."""
    parts = [part for part in parts if len(part.offset)] or [_NO_RECORDS]
    if len(parts) == 1:
        return parts[0]
    offset, symbol, type, addend = (np.concatenate([part[n] for part in parts]) for n in range(4))
    return Records(offset, symbol, type, addend, is_explicit=True)


def schema_of(opened: Headers, is_explicit: bool) -> Schema:
    return (schemas.rela if is_explicit else schemas.rel)(*opened.shape)


def type_mask(arch: Arch) -> int:
    return 0xFF if arch.name in ("mips64", "sparc64") else WHOLE_TYPE


def from_rows(opened: Headers, rows: Array) -> Records:
    is_explicit = "r_addend" in (rows.dtype.names or ())
    addend = _as_int64(rows["r_addend"]) if is_explicit else np.zeros(len(rows), np.int64)
    symbol, type = _split_info(opened, rows["r_info"].astype(np.uint64, copy=False))
    return Records(_as_int64(rows["r_offset"]), symbol, type, addend, is_explicit)


def _as_int64(cells: Array) -> Array:
    """Without a copy, where the bits are the same."""
    return cells.view(np.int64) if cells.dtype in _INT64S else cells.astype(np.int64)


def encode(opened: Headers, records: Records) -> bytes:
    symbol, type = records.symbol.astype(np.uint64), records.type.astype(np.uint64)
    if opened.shape[0] == 32:
        if (type > 0xFF).any():
            raise LayoutError("a relocation type does not fit 32-bit r_info")
        info = symbol << 8 | type
    elif _is_little_mips64(opened):
        info = symbol | type.astype(np.uint32).byteswap().astype(np.uint64) << 32
    else:
        info = symbol << 32 | type
    columns = {"r_offset": records.offset.astype(np.uint64), "r_info": info}
    if records.is_explicit:
        columns["r_addend"] = records.addend
    return pack_rows(schema_of(opened, records.is_explicit), len(info), columns)


def _split_info(opened: Headers, info: Array) -> tuple[Array, Array]:
    if opened.shape[0] == 32:
        symbol, type = info >> 8, info & 0xFF
    elif _is_little_mips64(opened):
        symbol, type = info & 0xFFFFFFFF, info.byteswap() & 0xFFFFFFFF
    else:
        symbol, type = info >> 32, info & 0xFFFFFFFF
    return symbol.view(np.int64), type.view(np.int64)


def _is_little_mips64(opened: Headers) -> bool:
    """Its `r_info` is a word and four bytes, and so is no little-endian number."""
    return opened.header.e_machine == elf.EM_MIPS and opened.shape == (64, "<")


def decode_relr(opened: Headers, offset: int, size: int, relative: int) -> Records:
    """An even entry is an address. An odd one is a bitmap of the words that follow."""
    bits = opened.shape[0]
    width = bits // 8
    rows = opened.source.rows(schemas.addr(*opened.shape), offset, size // width, "DT_RELR")
    entries = rows["value"].astype(np.uint64)
    is_address = entries & 1 == 0
    if len(entries) and not is_address[0]:
        raise opened.source.error("starts with a bitmap, not an address", offset, "DT_RELR")
    opened.source.check_limit("items", int(np.bitwise_count(entries).sum()), offset, "DT_RELR")
    numbers = np.arange(len(entries))
    anchors = np.maximum.accumulate(np.where(is_address, numbers, 0))
    words_before = np.where(is_address, 0, 1 + (numbers - anchors - 1) * (bits - 1))
    bitmaps = np.where(is_address, 1, entries >> 1).astype("<u8")
    set_bits = np.unpackbits(bitmaps.view(np.uint8), bitorder="little").nonzero()[0]
    entry, bit = np.divmod(set_bits, 64)
    addresses = entries.view(np.int64)[anchors[entry]] + (words_before[entry] + bit) * width
    zeros = np.zeros(len(addresses), np.int64)
    return Records(addresses, zeros, zeros + relative, zeros, is_explicit=False)


_BY_INFO, _BY_STEP, _BY_ADDEND, _HAS_ADDEND = 1, 2, 4, 8


def decode_android(opened: Headers, offset: int, size: int, is_explicit: bool) -> Records:
    """Bionic's "APS2": groups of relocations, each with some fields in common."""
    stream = Cursor(opened.source, offset, size, "Android relocations")
    if bytes(stream.byte() for _ in range(4)) != b"APS2":
        raise stream.error('they do not start with "APS2"')
    total, address, addend = stream.sleb(), stream.sleb(), 0
    stream.check_limit("items", total)
    cells: list[int] = []
    while (left := total - len(cells) // 3) > 0:
        count, flags = stream.sleb(), stream.sleb()
        if not 0 < count <= left:
            raise stream.error("a group's size does not fit the total", count)
        step = stream.sleb() if flags & _BY_STEP else 0
        info = stream.sleb() if flags & _BY_INFO else 0
        if not flags & _HAS_ADDEND:
            addend = 0
        elif flags & _BY_ADDEND:
            addend += stream.sleb()
        for _ in range(count):
            address += step if flags & _BY_STEP else stream.sleb()
            info = info if flags & _BY_INFO else stream.sleb()
            if flags & (_HAS_ADDEND | _BY_ADDEND) == _HAS_ADDEND:
                addend += stream.sleb()
            cells += (address & _WRAP, info & _WRAP, addend & _WRAP)
    addresses, infos, addends = np.array(cells, np.uint64).reshape(-1, 3).T
    addresses, infos = _unsigned(opened, addresses), _unsigned(opened, infos).view(np.uint64)
    return Records(addresses, *_split_info(opened, infos), _signed(opened, addends), is_explicit)


_CREL_EXPLICIT = 4


def decode_crel(opened: Headers, offset: int, size: int) -> Records:
    """LLVM's compact form: each row holds the fields that differ from the row before."""
    stream = Cursor(opened.source, offset, size, "CREL relocations")
    header = stream.uleb()
    is_explicit, shift = bool(header & _CREL_EXPLICIT), header & 3
    flag_bits = 2 + is_explicit
    deltas: list[int] = []
    for _ in range(header >> 3):
        first = stream.uleb()
        deltas.append(first >> flag_bits & _WRAP)
        for bit in range(3):
            deltas.append(stream.sleb() & _WRAP if bit < flag_bits and first >> bit & 1 else 0)
    offsets, symbols, types, addends = np.array(deltas, np.uint64).reshape(-1, 4).cumsum(0).T
    symbols, types = (column.astype(np.uint32).astype(np.int64) for column in (symbols, types))
    offsets = _unsigned(opened, offsets << shift)
    return Records(offsets, symbols, types, _signed(opened, addends), is_explicit)


def encode_crel(opened: Headers, records: Records) -> bytes:
    flag_bits = 2 + records.is_explicit
    parts = [uleb(len(records.offset) << 3 | _CREL_EXPLICIT * records.is_explicit)]
    columns = (records.offset, records.symbol, records.type, records.addend * records.is_explicit)
    for step, *others in np.diff(columns, prepend=0).T.tolist():
        flags = sum(1 << bit for bit, delta in enumerate(others) if delta)
        parts.append(uleb(step % (1 << opened.shape[0]) << flag_bits | flags))
        parts += map(sleb, filter(None, others))
    return b"".join(parts)


def _unsigned(opened: Headers, values: Array) -> Array:
    return values.astype(f"u{opened.shape[0] // 8}").astype(np.int64)


def _signed(opened: Headers, values: Array) -> Array:
    return values.astype(f"i{opened.shape[0] // 8}").astype(np.int64)
