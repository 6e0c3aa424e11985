"""Laying an archive out afresh. The result depends on nothing but the members."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bfdpy.backends.archive import ARMAG, THINMAG, entries, index
from bfdpy.backends.archive.entries import ARFMAG, HEADER_SIZE, INLINE_NAME
from bfdpy.backends.archive.index import Listing, Shape
from bfdpy.backends.archive.schemas import AR_HEADER, Bits, Order
from bfdpy.codec.arrays import Array
from bfdpy.codec.patchwork import Patchwork
from bfdpy.codec.schema import Record, layout, new_record
from bfdpy.codec.strings import encode
from bfdpy.errors import LayoutError
from bfdpy.model.members import Flavor

_NAME_SIZE = len(layout(AR_HEADER).zero["ar_name"])
_DARWIN = (Flavor.DARWIN, Flavor.DARWIN64)
_BSD = (Flavor.BSD, *_DARWIN)
_WIDENED = {Flavor.GNU: Flavor.GNU64, Flavor.DARWIN: Flavor.DARWIN64, Flavor.BSD: Flavor.DARWIN64}
_OBJECT_ALIGNMENT = 8
_LD64_STEP = 4  # ld64 looks for the next header at a multiple of 4; other readers, of 2.


class Item(NamedTuple):
    name: str
    content: Patchwork
    is_object: bool
    header: Record | None = None
    """The one it had, for its date, owner and mode."""
    origin: int | None = None


class Symbols(NamedTuple):
    native: Listing
    ec: Listing
    order: Order


def write_archive(flavor: Flavor, items: Sequence[Item], symbols: Symbols | None) -> Patchwork:
    long_names = _LongNames(flavor)
    members, offsets = Patchwork(), np.zeros(len(items), np.int64)
    for position, item in enumerate(items):
        offsets[position] = members.size
        _append(members, flavor, item, long_names)
    bits: Bits = 64 if flavor in (Flavor.GNU64, Flavor.DARWIN64) else 32
    indexes = _indexes(flavor, bits, symbols, len(items))
    start = _front(flavor, indexes, np.zeros_like(offsets), long_names).size
    if symbols and start + int(offsets.max(initial=0)) >= 1 << bits:
        if flavor not in _WIDENED:
            raise LayoutError(f"a {flavor} archive cannot index members beyond 4 GiB")
        return write_archive(_WIDENED[flavor], items, symbols)
    archive = _front(flavor, indexes, offsets + start, long_names)
    archive.append(members)
    return archive


_Indexes = list[tuple[str, Shape, Listing]]


def _indexes(flavor: Flavor, bits: Bits, symbols: Symbols | None, count: int) -> _Indexes:
    if symbols is None:
        return []
    if flavor in _BSD:
        name = entries.SYMDEF_64 if bits == 64 else entries.SYMDEF
        return [(name, index.bsd_shape(bits, symbols.order), symbols.native)]
    name = entries.INDEX_64 if bits == 64 else entries.INDEX
    indexes = [(name, index.gnu_shape(bits), symbols.native)]
    if flavor == Flavor.WINDOWS and count <= index.MOST_NUMBERED_MEMBERS:
        indexes.append((entries.INDEX, index.WINDOWS, symbols.native.sorted()))
    if symbols.ec.symbols:
        if count > index.MOST_NUMBERED_MEMBERS:
            raise LayoutError(f"an ARM64EC index cannot number {count} members")
        indexes.append((entries.EC_INDEX, index.EC, symbols.ec.sorted()))
    return indexes


class _LongNames:
    def __init__(self, flavor: Flavor) -> None:
        self.table = bytearray()
        self._terminator = b"\0" if flavor == Flavor.WINDOWS else b"/\n"
        self._offsets: dict[bytes, int] = {}

    def field(self, name: bytes, origin: int | None) -> bytes:
        if name not in self._offsets:
            self._offsets[name] = len(self.table)
            self.table += name + self._terminator
        return b"/%d" % self._offsets[name] + (b"" if origin is None else b":%d" % origin)


def _front(flavor: Flavor, indexes: _Indexes, offsets: Array, names: _LongNames) -> Patchwork:
    """Everything before the first member. On Darwin it is a multiple of 8 bytes long."""
    tables = [(name, listing.index(shape, offsets).encode()) for name, shape, listing in indexes]
    if names.table:  # It comes before the ARM64EC index.
        tables.insert(2, (entries.LONG_NAMES, bytes(names.table + b"\n" * (len(names.table) % 2))))
    front = Patchwork()
    front.append(THINMAG if flavor == Flavor.THIN else ARMAG)
    for name, data in tables:
        field, inline = encode(name), b""
        if flavor in _DARWIN:
            field, inline = _inline_name(field, front.size)
        front.append(_header(_TABLE_HEADER, field, len(inline) + len(data)) + inline + data)
    return front


def _append(members: Patchwork, flavor: Flavor, item: Item, long_names: _LongNames) -> None:
    name, size = encode(item.name), item.content.size
    inline = filler = b""
    if flavor in _BSD and item.name in entries.BSD_INDEXES:
        raise LayoutError(f"a {flavor} archive keeps the name {item.name!r} for its index")
    if flavor in _DARWIN and item.is_object:
        field, inline = _inline_name(name, members.size)
        filler = b"\n" * (-size % _LD64_STEP)
    elif flavor in _DARWIN:  # Aligning its end instead leaves the contents as they are.
        field, inline = _inline_name(name, members.size + size)
    elif flavor == Flavor.BSD:
        is_plain = len(name) <= _NAME_SIZE and b" " not in name and b"/" not in name
        field, inline = (name, b"") if is_plain else _inline_name(name, members.size)
    elif flavor != Flavor.THIN and len(name) < _NAME_SIZE and b"/" not in name:
        field = name + b"/"
    else:
        field = long_names.field(name, item.origin)
    members.append(
        _header(item.header or _MEMBER_HEADER, field, len(inline + filler) + size) + inline
    )
    if flavor != Flavor.THIN:
        members.append(item.content)
        members.append(filler + b"\n" * ((members.size + len(filler)) % 2))


def _inline_name(name: bytes, offset: int) -> tuple[bytes, bytes]:
    """BSD's name field, and the name padded so that what follows a header at `offset` aligns."""
    inline = name + bytes(-(offset + HEADER_SIZE + len(name)) % _OBJECT_ALIGNMENT)
    return INLINE_NAME + b"%d" % len(inline), inline


def _padded(**fields: bytes) -> dict[str, bytes]:
    blank = layout(AR_HEADER).zero
    for field, text in fields.items():
        if len(text) > len(blank[field]):
            raise LayoutError(f"{text.decode()} does not fit an archive header's {field}")
    return {field: text.ljust(len(blank[field])) for field, text in fields.items()}


def _header(template: Record, name: bytes, size: int) -> bytes:
    return template.encode(**_padded(ar_name=name, ar_size=b"%d" % size))


def _template(mode: bytes) -> Record:
    fields = _padded(ar_date=b"0", ar_uid=b"0", ar_gid=b"0", ar_mode=mode, ar_fmag=ARFMAG)
    return new_record(AR_HEADER, None, **fields)


_TABLE_HEADER, _MEMBER_HEADER = _template(b"0"), _template(b"644")
