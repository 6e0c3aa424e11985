"""The symbol table and string table as the file has them. Edits never change these."""

import numpy as np

from bfdpy.backends.pe import constants as c
from bfdpy.backends.pe import schemas
from bfdpy.backends.pe.names import SIZE_FIELD, read_through_nul, split_names
from bfdpy.codec.arrays import Array
from bfdpy.codec.lazy import lazy
from bfdpy.codec.schema import Schema, layout
from bfdpy.codec.source import Source
from bfdpy.errors import FormatError

_SHORT, _TERMINATED = np.dtype(f"S{c.SHORT_NAME}"), np.dtype(f"S{c.SHORT_NAME + 1}")


def overlay(records: Array, schema: Schema) -> Array:
    """The same table, with the start of each record seen as `schema`."""
    return np.ndarray(len(records), layout(schema).dtype, records, strides=records.itemsize)


def is_function(types: Array) -> Array:
    found: Array = types & c.SYM_TYPE_DERIVED_MASK == c.SYM_TYPE_FUNCTION
    return found


def defines_section(records: Array) -> Array:
    """Which symbols are followed by an AUX_SECTION."""
    is_static = records["StorageClass"] == c.CLASS_STATIC
    found: Array = is_static & (records["NumberOfAuxSymbols"] > 0) & (records["Type"] == 0)
    return found


def associated_numbers(definitions: Array, big: bool) -> Array:
    high = definitions["HighNumber"].astype(np.int64) << 16 if big else 0
    numbers: Array = definitions["Number"].astype(np.int64) | high
    return numbers


class SymbolRecords:
    def __init__(self, source: Source, offset: int, count: int, big: bool) -> None:
        self.source, self.offset, self.big = source, offset, big
        self.count = count if offset else 0
        self.record_size = layout(schemas.symbol(big)).size
        self.strings_offset = offset + self.count * self.record_size

    def error(self, problem: str, index: int, field: str, value: int) -> FormatError:
        return self.source.error(problem, self.offset + int(index) * self.record_size, field, value)

    @lazy
    def rows(self) -> Array:
        """Every record, auxiliary ones included."""
        offset = self.offset if self.count else 0
        return self.source.rows(schemas.symbol(self.big), offset, self.count, "NumberOfSymbols")

    @lazy
    def is_symbol(self) -> Array:
        """False for an auxiliary record."""
        counts = self.rows["NumberOfAuxSymbols"]
        candidates = counts.nonzero()[0]
        marks, end = bytearray(b"\1") * self.count, 0
        for index, count in zip(candidates.tolist(), counts[candidates].tolist(), strict=True):
            if index >= end:
                end = index + 1 + count
                if end > self.count:
                    raise self.error("runs past the table", index, "NumberOfAuxSymbols", count)
                marks[index + 1 : end] = bytes(count)
        return np.frombuffer(marks, np.bool_)

    @lazy
    def section_numbers(self) -> Array:
        numbers = self.rows["SectionNumber"].astype(np.int64)
        if not self.big:
            numbers[numbers > c.MOST_SMALL_SECTIONS] -= 1 << 16
        numbers[~self.is_symbol] = c.SYM_DEBUG
        return numbers

    @lazy
    def has_weak(self) -> bool:
        return len(self.having(self.rows["StorageClass"] == c.CLASS_WEAK_EXTERNAL)) > 0

    def having(self, condition: Array) -> Array:
        """The indices of the symbols whose records meet the condition."""
        indices: Array = (condition & self.is_symbol).nonzero()[0]
        return indices

    def aux(self, schema: Schema, indices: Array) -> Array:
        """The first auxiliary record of each of these symbols."""
        found: Array = overlay(self.rows, schema)[indices + 1]
        return found

    @lazy
    def strings_size(self) -> int:
        """0 if the file ends where the table would start."""
        if not self.offset or self.strings_offset == self.source.size:
            return 0
        size = self.source.record(schemas.number(32), self.strings_offset, "string table").Value
        self.source.check(self.strings_offset, size, "size of the string table")
        return max(int(size), SIZE_FIELD)

    def read_strings(self, offset: int, size: int) -> bytes:
        return self.source.read(self.strings_offset + offset, size, "string table")

    def strings_at(self, offsets: Array, field: str) -> list[str]:
        first, last = offsets.item(offsets.argmin()), offsets.item(offsets.argmax())
        self._check_string(last, field)
        data = read_through_nul(self.read_strings, first, last, self.strings_size)
        return split_names(data, offsets - first, self.source.name, field)

    def names(self) -> list[str]:
        """Short names are laid out after the long ones, so that one pass splits them all."""
        references = overlay(self.rows, schemas.LONG_NAME)
        long = self.having((references["Zeroes"] == 0) & (references["Offset"] != 0))
        places = references["Offset"][long]
        short = self.rows["Name"].view(_SHORT).astype(_TERMINATED)
        short[~self.is_symbol] = short[long] = b""
        strings = b""
        if len(long):
            self._check_string(places.item(places.argmax()), "symbol Name")
            body = self.read_strings(SIZE_FIELD, self.strings_size - SIZE_FIELD)
            strings = bytes(SIZE_FIELD) + body + b"\0"
        offsets = np.arange(len(strings), len(strings) + short.nbytes, short.itemsize)
        offsets[long] = places
        return split_names(strings + short.tobytes(), offsets, self.source.name, "symbol Name")

    def _check_string(self, offset: int, field: str) -> None:
        if offset >= self.strings_size:
            problem = f"points outside the string table of {self.strings_size:#x} bytes"
            raise self.source.error(problem, self.strings_offset, field, offset)
