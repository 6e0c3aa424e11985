"""The tables of relocations and fixups, and what all formats share in editing them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

import numpy as np

from bfdpy.codec.arrays import Array, Buffer, ascending, few_groups, groups, is_rising, translate
from bfdpy.codec.blocks import blocks
from bfdpy.errors import InUseError, InvalidValueError, UnsupportedError
from bfdpy.model.kinds import NO_ID
from bfdpy.model.table import Constant, Table, derived, stored
from bfdpy.reloc import addends
from bfdpy.reloc.howto import Howto, NativeType, unknown_type


class TypedTable(Table):
    """Rows whose "type_id" is a key of `types`, and whose "howto" indexes `arch.howtos`."""

    type_id = Constant(0)
    symbol = Constant(NO_ID)
    addend = Constant(0)

    @property
    def types(self) -> Mapping[int, NativeType]:
        return {}

    def native_type(self, type_id: int) -> NativeType:
        return self.types.get(type_id) or unknown_type(self.number_of(type_id))

    def number_of(self, type_id: int) -> int:
        """The number in the file, for formats whose keys hold more than that."""
        return type_id

    def howtos_of(self, type_ids: Array) -> Array:
        """The howto that each type usually means."""
        index = self.file.arch.howto_index
        return translate(type_ids, lambda type_id: index.get(self.native_type(type_id).kind, 0))

    @stored
    def howto(self) -> Array:
        return self.howtos_of(self.array("type_id"))

    @derived("howto")
    def kind(self, howto: int) -> str:
        return str(self.file.arch.howtos[howto].kind)

    @derived("type_id")
    def type(self, type_id: int) -> str:
        return self.native_type(type_id).name

    @derived("type_id")
    def number(self, type_id: int) -> int:
        return self.number_of(type_id)

    # Addends that live in the bytes. `positions` index `data`, which may hold many sections.

    def read_addends(self, data: Buffer, positions: Array, type_ids: Array, howtos: Array) -> Array:
        values = np.zeros(len(positions), np.int64)
        for native, howto, rows in self._batches(type_ids, howtos):
            at = positions[rows].astype(np.int64, copy=False)
            if field := addends.addend_field(native, howto):
                worst = at.view(np.uint64).item(at.view(np.uint64).argmax())
                if worst + field.size > len(data):
                    problem = "lies outside the bytes that it relocates"
                    raise self.file.source.error(problem, worst, f"offset of {native.name}", worst)
            values[rows] = addends.read_addends(native, howto, data, at, self.file.arch.byteorder)
        return values

    def write_addends(
        self, data: Buffer, positions: Array, type_ids: Array, howtos: Array, values: Array
    ) -> None:
        order = self.file.arch.byteorder
        for native, howto, rows in self._batches(type_ids, howtos):
            addends.write_addends(native, howto, data, positions[rows], order, values[rows])

    def _batches(self, type_ids: Array, howtos: Array) -> Iterator[tuple[NativeType, Howto, Array]]:
        known = self.file.arch.howtos
        for howto, rows in few_groups(howtos):
            own = type_ids[rows]
            if not np.count_nonzero(own != own[0]):  # Few kinds have several types.
                yield self.native_type(own.item(0)), known[howto], rows
                continue
            for type_id, within in groups(own):
                yield self.native_type(type_id), known[howto], rows[within]


class FixupTable(TypedTable):
    """Its symbols are ids in the file's `dynamic_symbol_table`."""

    noun = "fixup"
    address = Constant(0)


class RelocationTable(TypedTable):
    """A backend allows edits by overriding `prepare`."""

    noun = "relocation"
    written_as: ClassVar[Mapping[str, str]] = {}
    """Kinds without a native type of their own, and the kind whose type serves them too."""

    section = Constant(NO_ID)
    offset = Constant(0)
    subtrahend = Constant(NO_ID)

    @derived("section", "offset")
    def address(self, section: int, offset: int) -> int:
        base = self.file.section_table.address[section] if section >= 0 else 0
        return int(base + offset) % (1 << 64)

    def prepare(self, section: int) -> None:
        """Get ready to change the section's relocations, or refuse. The last step that may."""
        raise self.refusal("edit")

    def type_for(self, kind: str) -> int:
        for wanted in (kind, self.written_as.get(kind)):
            for type_id, native in self.types.items():
                if native.kind == wanted:
                    return type_id
        raise UnsupportedError(f"{self.file.format} has no {kind} relocation for {self.file.arch}")

    def check_addends(self, section: int, type_id: int, howto: Howto, values: Array) -> None:
        """By default they must fit in place."""
        addends.check_addends(self.native_type(type_id), howto, values)

    def add(
        self,
        section: Array,
        offset: Array,
        symbol: Array,
        howto: Array,
        addend: Array,
        subtrahend: Array,
    ) -> range:
        """Add any number of rows. Every argument is an int64 column, which becomes the table's."""
        type_id = np.zeros(len(howto), np.int64)
        for block in blocks(len(howto)):
            for index, rows in few_groups(howto[block]):
                row = self.file.arch.howtos[index]
                type_id[block][rows] = chosen = self.type_for(row.kind)
                self.check_addends(int(section[block][rows[0]]), chosen, row, addend[block][rows])
        for id in ascending(section).tolist():
            self.prepare(id)
        return self.extend(
            len(howto),
            section=section,
            offset=offset.view(np.uint64),
            symbol=symbol,
            howto=howto,
            addend=addend,
            subtrahend=subtrahend,
            type_id=type_id,
        )

    def in_order(self, ranks: Array) -> tuple[list[Array | slice], Array]:
        """Blocks of ids, ordered by the ranks of their sections, and how many each rank has."""
        ids = slice(None) if self.ids == range(self.count) else self.id_array()
        keys = ranks.astype(np.int32)[self.array("section")[ids]]
        if not is_rising(keys):
            order = np.argsort(keys, kind="stable")
            ids, keys = self.id_array()[order], keys[order]
        parts = [part if isinstance(ids, slice) else ids[part] for part in blocks(len(keys))]
        bounds = np.arange(ranks.max(initial=-1) + 2, dtype=keys.dtype)
        return parts, np.diff(keys.searchsorted(bounds))

    def end_of(self, id: int) -> int:
        """The offset just past the relocation's field."""
        field = self.file.arch.howtos[self.howto[id]].field
        return int(self.offset[id] + (field.size if field else 0))

    def check_place(self, section: int, offset: int, howto: Howto) -> None:
        sections = self.file.section_table
        has_bytes = sections.file_size[section] or sections.replacement[section]
        room = sections.size[section] if has_bytes else 0
        if offset + (howto.field.size if howto.field else 0) > room:
            raise InvalidValueError(
                f"{howto.kind} at {offset:#x} does not lie within the {room:#x} bytes"
                f" of section {sections.name[section]!r}"
            )

    def check_overwrite(self, section: int, old: bytes, new: bytes) -> None:
        """Refuse to change bits that an addend or a linker will overwrite."""
        order = self.file.arch.byteorder
        for id in self.where("section", section):
            span, field = (
                slice(self.offset[id], self.end_of(id)),
                self.file.arch.howtos[self.howto[id]].field,
            )
            if field and old[span] != new[span] and span.stop <= len(old):
                before, after = (
                    field.read(each, np.array([span.start]), order, False) for each in (old, new)
                )
                if before != after:
                    raise InUseError(
                        f"the {self.type[id]} relocation at {self.address[id]:#x} sets those bytes;"
                        " change its addend, or remove it first"
                    )

    def remove(self, ids: Sequence[int]) -> None:
        for section in {self.section[id] for id in ids}:
            self.prepare(section)
        self.drop(ids)

    def set_symbol(self, id: int, symbol: int) -> None:
        self._change(id, symbol=symbol)

    def set_offset(self, id: int, offset: int) -> None:
        self.check_place(self.section[id], offset, self.file.arch.howtos[self.howto[id]])
        self._change(id, offset=offset)

    def set_addend(self, id: int, addend: int) -> None:
        howto = self.file.arch.howtos[self.howto[id]]
        self.check_addends(self.section[id], self.type_id[id], howto, np.array([addend]))
        self._change(id, addend=addend)

    def set_kind(self, id: int, kind: str) -> None:
        howto = self.file.arch.howto(kind)
        check_subtrahend(howto, self.subtrahend[id] != NO_ID)
        type_id = self.type_for(kind)
        self.check_place(self.section[id], self.offset[id], howto)
        self.check_addends(self.section[id], type_id, howto, np.array([self.addend[id]]))
        self._change(id, type_id=type_id, howto=self.file.arch.howto_index[kind])

    def _change(self, id: int, **cells: int) -> None:
        self.prepare(self.section[id])
        self.put(id, **cells)


def check_subtrahend(howto: Howto, given: bool) -> None:
    if given != (howto.expression is not None and "M" in howto.expression.terms):
        raise InvalidValueError(f"{howto.kind} {'takes no' if given else 'needs a'} subtrahend")
