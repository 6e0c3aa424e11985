"""Lines of hexadecimal digits, which Intel HEX and S-records both consist of."""

import re
from collections.abc import Iterator
from itertools import islice

import numpy as np

from bfdpy.backends.raw.runs import Run
from bfdpy.codec.arrays import Array
from bfdpy.codec.source import Source
from bfdpy.errors import FormatError, LayoutError

BYTES_PER_LINE = 16
_NEWLINE = b"\r\n"
_END_OF_TEXT = "\x1a"  # DOS ends a file with it.


class Lines:
    """Each line is a mark, then bytes whose sum is fixed. `octets` has all those, end to end."""

    def __init__(self, source: Source, mark: str, mark_size: int, checksum: int) -> None:
        self._source = source
        text = source.read(0, source.size, "text").decode("utf-8-sig", "replace")
        self._text = text.rstrip(_END_OF_TEXT)
        record = rf"{mark}(?:[0-9A-Fa-f]{{2}}){{4,}}+(?!\S)"
        valid = re.match(rf"(?:\s*+{record})*+\s*", self._text)
        assert valid
        if valid.end() < len(self._text) or not self._text.strip():
            raise self._error_at(valid.end(), "is not a record: a mark, then pairs of hex digits")
        words = self._text.split()
        self.marks = [word[:mark_size] for word in words]
        digits = "".join([word[mark_size:] for word in words])
        self.octets = np.frombuffer(bytes.fromhex(digits), np.uint8)
        self.sizes = (np.fromiter(map(len, words), np.int64) - mark_size) // 2
        self.starts = np.cumsum(self.sizes) - self.sizes
        sums = np.add.reduceat(self.octets, self.starts, dtype=np.uint8)
        self.check(sums != checksum, "has a wrong checksum")

    def check(self, is_bad: Array, problem: str) -> None:
        if is_bad.any():
            raise self.error(int(is_bad.argmax()), problem)

    def error(self, record: int, problem: str) -> FormatError:
        word = next(islice(re.finditer(r"\S+", self._text), record, None))
        return self._error_at(word.start(), problem)

    def _error_at(self, position: int, problem: str) -> FormatError:
        line = len((self._text[:position] + ".").splitlines())
        return self._source.error(problem, position, f"line {line}")

    def numbers(self, starts: Array, sizes: Array | int) -> Array:
        """The big-endian numbers of up to four bytes at these places."""
        places = np.minimum(starts[:, None] + np.arange(4), len(self.octets) - 1)
        values: Array = self.octets[places].view(">u4")[:, 0].astype(np.int64) >> 8 * (4 - sizes)
        return values

    def runs(self, records: Array, addresses: Array, starts: Array, sizes: Array) -> list[Run]:
        """Join the data of these records, which may come in any order."""
        order = np.flatnonzero(sizes)[np.argsort(addresses[sizes > 0], kind="stable")]
        if not len(order):
            return []
        addresses, starts, sizes = addresses[order], starts[order], sizes[order]
        gaps = addresses[1:] - (addresses + sizes)[:-1]
        if (gaps < 0).any():
            second = int((gaps < 0).argmax()) + 1
            problem = f"gives the byte at {addresses[second]:#x} a second time"
            raise self.error(int(records[order[second]]), problem)
        offsets = np.cumsum(sizes) - sizes
        data = self.octets[np.repeat(starts - offsets, sizes) + np.arange(sizes.sum())].tobytes()
        firsts = [0, *(np.flatnonzero(gaps) + 1).tolist()]
        bounds = [*offsets[firsts].tolist(), len(data)]
        spans = zip(addresses[firsts].tolist(), bounds, bounds[1:], strict=False)
        return [Run(address, data[start:end]) for address, start, end in spans]


def check_addresses(runs: list[Run], entry: int | None) -> int:
    """The highest address, which must fit 32 bits."""
    highest = max([entry or 0, *(run.end - 1 for run in runs)])
    if highest >> 32:
        raise LayoutError(f'the address {highest:#x} needs more than 32 bits: convert to "raw"')
    return highest


def rows_of(run: Run) -> Iterator[tuple[Array, Array]]:
    """The addresses and data of the full lines, and then of the short last one."""
    octets, whole = np.frombuffer(run.data, np.uint8), len(run.data) // BYTES_PER_LINE
    split = whole * BYTES_PER_LINE
    if whole:
        yield np.arange(0, split, BYTES_PER_LINE) + run.address, octets[:split].reshape(whole, -1)
    if split < len(octets):
        yield np.array([run.address + split]), octets[None, split:]


def encode_lines(mark: bytes, heads: bytes, data: Array, checksum: int) -> bytes:
    """One line for each row of `data`, after its share of `heads`."""
    rows = np.hstack([np.frombuffer(heads, np.uint8).reshape(len(data), -1), data])
    rows = np.column_stack([rows, np.uint8(checksum) - rows.sum(axis=1, dtype=np.uint8)])
    digits = rows.tobytes().hex("\n", rows.shape[1]).upper().encode()
    return mark + digits.replace(b"\n", _NEWLINE + mark) + _NEWLINE


def as_row(data: bytes) -> Array:
    return np.frombuffer(data, np.uint8)[None]
