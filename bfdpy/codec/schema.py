"""What a construct schema says about a fixed record, in forms that are quick to use.

A schema is a flat `construct.Struct` of integers (`FormatField`) and `Bytes`. From it come a
`struct` format for single records and a numpy dtype for tables.
"""

import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from construct import Bytes, FormatField, Struct

from bfdpy.codec.arrays import Array
from bfdpy.errors import InvalidValueError, LayoutError

Schema: TypeAlias = Struct

_assign = object.__setattr__


class Layout:
    def __init__(self, schema: Schema) -> None:
        fields = {str(member.name): member.subcon for member in schema.subcons}  # type: ignore[attr-defined]
        orders = {
            field.fmtstr[0]
            for field in fields.values()
            if isinstance(field, FormatField) and field.length > 1
        }
        (order,) = orders or {"<"}
        codes, types = [], []
        self.zero: dict[str, Any] = {}
        for name, field in fields.items():
            size = field.length
            if isinstance(field, Bytes):
                codes.append(f"{size}s")
                types.append((name, f"V{size}"))
                self.zero[name] = bytes(field.sizeof())
            else:
                code = field.fmtstr[1]
                codes.append(code)
                types.append((name, f"{order}{'i' if code.islower() else 'u'}{size}"))
                self.zero[name] = 0
        self.names = tuple(fields)
        self.struct = struct.Struct(order + "".join(codes))
        self.dtype = np.dtype(types)
        self.size = self.struct.size

    def offset_of(self, field: str) -> int:
        assert self.dtype.fields is not None
        return int(self.dtype.fields[field][1])


layout = cache(Layout)


def rows_of(records: Array, *fields: str) -> Iterator[tuple[Any, ...]]:
    """Some fields of each record. numpy's own way of choosing several is slow on short tables."""
    return zip(*[records[field].tolist() for field in fields])  # noqa: B905


def check_field(dtype: np.dtype[Any], field: str, value: object) -> None:
    """Refuse a value that a record's field cannot hold."""
    if field not in (dtype.names or ()):
        raise AttributeError(f"the record has no field {field!r}")
    kind = dtype[field]
    if kind.kind == "V":
        if not isinstance(value, bytes) or len(value) != kind.itemsize:
            raise InvalidValueError(f"{field} takes exactly {kind.itemsize} bytes, not {value!r}")
        return
    bounds = np.iinfo(kind)
    if not isinstance(value, int | np.integer) or not bounds.min <= value <= bounds.max:
        raise InvalidValueError(f"{field} takes {bounds.min} to {bounds.max}, not {value!r}")


class Record:
    """One fixed record. Its fields are attributes, checked on assignment; `bytes()` encodes it."""

    __slots__ = ("__dict__", "_layout", "_on_edit")
    _layout: Layout
    _on_edit: Callable[[], None] | None

    def __init__(
        self, shape: Layout, fields: dict[str, Any], on_edit: Callable[[], None] | None = None
    ) -> None:
        _assign(self, "__dict__", fields)
        _assign(self, "_layout", shape)
        _assign(self, "_on_edit", on_edit)

    if TYPE_CHECKING:  # A real one would slow the reading of every field.

        def __getattr__(self, field: str) -> Any: ...

    def __setattr__(self, field: str, value: object) -> None:
        check_field(self._layout.dtype, field, value)
        if vars(self)[field] != value:
            if self._on_edit:
                self._on_edit()
            vars(self)[field] = value if isinstance(value, bytes) else int(value)  # type: ignore[call-overload]

    def __bytes__(self) -> bytes:
        return self.encode()

    def encode(self, **changes: Any) -> bytes:
        """The record's bytes, with some fields given other values."""
        return _pack(self._layout, vars(self) | changes)

    def __repr__(self) -> str:
        shown = (
            f"{name}={value:#x}" if isinstance(value, int) else f"{name}={value!r}"
            for name, value in vars(self).items()
        )
        return f"Record({', '.join(shown)})"


def new_record(schema: Schema, on_edit: Callable[[], None] | None = None, **fields: Any) -> Record:
    """A record whose other fields are zero."""
    shape = layout(schema)
    return Record(shape, shape.zero | fields, on_edit)


def pack(schema: Schema, **fields: Any) -> bytes:
    """Encode one record whose other fields are zero. Short `Bytes` values are padded with NULs."""
    shape = layout(schema)
    return _pack(shape, shape.zero | fields)


def _pack(shape: Layout, fields: dict[str, Any]) -> bytes:
    try:
        return shape.struct.pack(*fields.values())
    except struct.error as error:
        raise LayoutError(f"a value does not fit its field ({error}): {fields}") from None


def pack_rows(schema: Schema, count: int, columns: Mapping[str, Array | Sequence[Any]]) -> bytes:
    """Encode a table from one column per field. Fields without a column are zero."""
    rows = np.zeros(count, layout(schema).dtype)
    for field, column in columns.items() if count else ():
        try:
            rows[field] = column
            fits = not isinstance(column, np.ndarray) or bool((rows[field] == column).all())
        except OverflowError:
            fits = False
        if not fits:
            raise LayoutError(f"a value does not fit the {rows[field].itemsize}-byte field {field}")
    return rows.tobytes()
