"""The tables by which a loader finds a dynamic symbol: the gABI's, and GNU's with its filter."""

from collections.abc import Sequence
from functools import reduce
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf import schemas
from bfdpy.backends.elf.headers import Headers
from bfdpy.backends.elf.schemas import Shape
from bfdpy.codec import strings
from bfdpy.codec.arrays import Array, Number
from bfdpy.codec.lazy import lazy
from bfdpy.codec.schema import Schema, layout, pack, pack_rows

if TYPE_CHECKING:
    from bfdpy.backends.elf.file import ElfFile

_BLOOM_SHIFT = 26
_CHAIN_STEP = 256
_FEW_NAMES = 64


class SysvHash(NamedTuple):
    buckets: Array
    chains: Array

    def encode(self, element: Schema) -> bytes:
        return _pack(element, np.concatenate([[len(self.buckets), len(self.chains)], *self]))


class GnuHash(NamedTuple):
    symoffset: int
    """The index of the first symbol in the table. Those before it cannot be looked up."""
    bloom_shift: int
    bloom: Array
    buckets: Array
    chains: Array

    def encode(self, shape: Shape) -> bytes:
        header = pack(
            schemas.gnu_hash(*shape),
            nbuckets=len(self.buckets),
            symoffset=self.symoffset,
            bloom_size=len(self.bloom),
            bloom_shift=self.bloom_shift,
        )
        word = schemas.word(*shape)
        tables = (schemas.addr(*shape), self.bloom), (word, self.buckets), (word, self.chains)
        return header + b"".join(_pack(*table) for table in tables)


def _pack(element: Schema, values: Array) -> bytes:
    return pack_rows(element, len(values), {"value": values})


def sysv_element(opened: Headers) -> Schema:
    """Two 64-bit ABIs widened the table, against the gABI. lld follows the gABI even there."""
    if opened.header.e_machine in (elf.EM_S390, elf.EM_ALPHA):
        wide, offset = (
            schemas.addr(*opened.shape),
            opened.offset_of(opened.tags[elf.DT_HASH], "DT_HASH"),
        )
        if not opened.source.record(wide, offset, "DT_HASH").value >> 32:
            return wide
    return schemas.word(*opened.shape)


class HashTables:
    """The tables as the file was opened. Each is None if the file lacks it."""

    def __init__(self, file: "ElfFile") -> None:
        self._opened = file.opened

    def _values(self, element: Schema, offset: int, count: int, field: str) -> Array:
        return self._opened.source.rows(element, offset, count, field)["value"]

    @lazy
    def sysv(self) -> SysvHash | None:
        opened = self._opened
        if elf.DT_HASH not in opened.tags:
            return None
        element = sysv_element(opened)
        offset = opened.offset_of(opened.tags[elf.DT_HASH], "DT_HASH")
        nbucket, nchain = self._values(element, offset, 2, "DT_HASH").tolist()
        values = self._values(element, offset, 2 + nbucket + nchain, "nchain")
        return SysvHash(values[2 : 2 + nbucket], values[2 + nbucket :])

    @lazy
    def gnu(self) -> GnuHash | None:
        opened, shape = self._opened, self._opened.shape
        if elf.DT_GNU_HASH not in opened.tags:
            return None
        word = schemas.word(*shape)
        offset = opened.offset_of(opened.tags[elf.DT_GNU_HASH], "DT_GNU_HASH")
        header = opened.source.record(schemas.gnu_hash(*shape), offset, "DT_GNU_HASH")
        offset += layout(schemas.gnu_hash(*shape)).size
        bloom = self._values(schemas.addr(*shape), offset, header.bloom_size, "bloom_size")
        buckets = self._values(word, offset := offset + bloom.nbytes, header.nbuckets, "nbuckets")
        offset += buckets.nbytes
        last = int(buckets.max(initial=0))
        count = self._chain_end(offset, last - header.symoffset) if last else 0
        chains = self._values(word, offset, count, "GNU hash chains")
        return GnuHash(header.symoffset, header.bloom_shift, bloom, buckets, chains)

    def _chain_end(self, offset: int, index: int) -> int:
        """The table does not give its size. The last chain ends with an odd entry."""
        word = schemas.word(*self._opened.shape)
        while True:
            left = (self._opened.source.size - offset) // 4 - index
            count = min(max(left, 1), _CHAIN_STEP) if index >= 0 else -1
            ends = (self._values(word, offset + 4 * index, count, "GNU hash chains") & 1).nonzero()
            if len(ends[0]):
                return index + int(ends[0][0]) + 1
            index += count


def _sysv_step(value: Number, byte: Number) -> Number:
    value = (value << 4) + byte
    return (value ^ value >> 24 & 0xF0) & 0x0FFFFFFF  # type: ignore[no-any-return]


def sysv_hash(name: str) -> int:
    return reduce(_sysv_step, strings.encode(name), 0)


def sysv_hashes(names: Sequence[str]) -> list[int]:
    """A byte of every name at a time, for as long as many names have bytes left."""
    encoded = list(map(strings.encode, names))
    lengths = np.fromiter(map(len, encoded), np.int64)
    data, starts = np.frombuffer(b"".join(encoded), np.uint8), lengths.cumsum() - lengths
    values, rows, done = np.zeros(len(names), np.int64), np.arange(len(names)), 0
    while len(rows := rows[lengths[rows] > done]) > _FEW_NAMES:
        values[rows] = _sysv_step(values[rows], data[starts[rows] + done])
        done += 1
    hashes: list[int] = values.tolist()
    for row in rows.tolist():
        hashes[row] = reduce(_sysv_step, encoded[row][done:], hashes[row])
    return hashes


def gnu_hashes(names: Sequence[str]) -> Array:
    """h = 33 h + byte, from 5381: a polynomial in 33, so all names can be summed at once."""
    encoded = [b"\1" + strings.encode(name) for name in names]
    if not encoded:
        return np.zeros(0, np.uint32)
    lengths = np.fromiter(map(len, encoded), np.int64)
    ends = lengths.cumsum()
    terms = np.frombuffer(b"".join(encoded), np.uint8).astype(np.uint32)
    terms[ends - lengths] = 5381
    powers = np.concatenate([[1], np.full(lengths.max(), 33)]).cumprod(dtype=np.uint32)
    terms *= powers[(ends - 1).repeat(lengths) - np.arange(len(terms))]
    return np.add.reduceat(terms, ends - lengths, dtype=np.uint32)


def _bucket_count(symbols: int, old: int) -> int:
    """The old count lets the table stay in its place, so it is kept while chains stay short."""
    return old if old and symbols <= 8 * old else symbols // 4 | 1


def build_sysv(names: Sequence[str], old: SysvHash | None = None, first: int = 1) -> SysvHash:
    """Takes every symbol of the table. Those before the `first` cannot be looked up."""
    count = _bucket_count(len(names), len(old.buckets) if old else 0)
    buckets, chains = [0] * count, [0] * len(names)
    for index, value in enumerate(sysv_hashes(names[first:]), first):
        bucket = value % count
        chains[index], buckets[bucket] = buckets[bucket], index
    return SysvHash(np.array(buckets), np.array(chains))


def build_gnu(
    names: Sequence[str], symoffset: int, bits: int, old: GnuHash | None = None
) -> tuple[GnuHash, Array]:
    """The table for the symbols that can be looked up, and the order that they must take."""
    hashes = gnu_hashes(names)
    buckets = np.zeros(_bucket_count(len(names), len(old.buckets) if old else 0), np.uint32)
    order = np.argsort(hashes % len(buckets), kind="stable")
    hashes = hashes[order]
    used, firsts, counts = np.unique(hashes % len(buckets), return_index=True, return_counts=True)
    buckets[used] = symoffset + firsts
    chains = hashes & ~np.uint32(1)
    chains[firsts + counts - 1] |= 1
    words = 1 << (12 * len(names) // bits).bit_length()
    if old and len(old.buckets) == len(buckets) and len(old.bloom).bit_count() == 1:
        words = len(old.bloom)
    bloom = np.zeros(words, np.uint64)
    for bit in (hashes % bits, (hashes >> _BLOOM_SHIFT) % bits):
        np.bitwise_or.at(bloom, hashes // bits % len(bloom), np.uint64(1) << bit)
    return GnuHash(symoffset, _BLOOM_SHIFT, bloom, buckets, chains), order
