"""Finds equal runs of bytes among hundreds of thousands, without an object for each."""

import numpy as np

from bfdpy.codec.arrays import Array, groups

_WORD = 8
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio, which spreads bits well.


def first_equals(data: bytes, starts: Array, sizes: Array) -> Array:
    """For each run, the index of the first one with the same bytes.

    A run whose hash clashes with that of an earlier, different run counts as the first of its kind.
    """
    firsts = np.arange(len(starts))
    padded = data + bytes(2 * int(sizes.max(initial=0)) + _WORD)
    for bits, ids in groups(np.frexp((sizes - 1) // _WORD)[1]):
        rows = _padded_rows(padded, starts[ids], sizes[ids], _WORD << bits)
        earlier = _first_of_each(_hashes(rows) + sizes[ids].astype(np.uint64))
        differences = np.einsum("ij->i", rows != rows.take(earlier, axis=0))
        firsts[ids] = np.where(differences | (sizes[ids] != sizes[ids[earlier]]), ids, ids[earlier])
    return firsts


def _padded_rows(data: bytes, starts: Array, sizes: Array, width: int) -> Array:
    """The runs as rows of words, with zeros after their ends."""

    def rows_at(source: bytes, offsets: Array) -> Array:
        windows = np.ndarray((len(source) - width + 1,), f"V{width}", source, strides=(1,))
        return windows[offsets].view("<u8").reshape(len(offsets), -1)

    rows = rows_at(data, starts)
    rows &= rows_at(b"\xff" * width + bytes(width), width - sizes)
    return rows


def _hashes(rows: Array) -> Array:
    factors = np.full(rows.shape[1], _GOLDEN).cumprod()
    hashes: Array = (rows ^ rows >> 29) @ factors
    return hashes


def _first_of_each(hashes: Array) -> Array:
    """Each row's number takes the place of its hash's low bits, so that a plain sort will do."""
    bits = len(hashes).bit_length()
    keys = (hashes ^ hashes >> 32) * _GOLDEN >> bits << bits
    keys |= np.arange(len(hashes), dtype=np.uint64)
    keys.sort()
    order, prefixes = (keys & (1 << bits) - 1).view(np.int64), keys >> bits
    leaders = np.append(True, prefixes[1:] != prefixes[:-1]).nonzero()[0]
    firsts = np.empty(len(order), np.int64)
    firsts[order] = order[leaders].repeat(np.diff(leaders, append=len(order)))
    return firsts
