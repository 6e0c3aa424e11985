"""Edits to an object's sections. They share one address space, so growing one can move others."""

from collections.abc import Sequence, Set
from typing import Any

from bfdpy.backends.macho import section_kinds as kinds
from bfdpy.backends.macho.sections import MachOSections
from bfdpy.codec.arrays import align_up
from bfdpy.errors import LayoutError, UnsupportedError
from bfdpy.model.kinds import USUAL_FLAGS, SectionFlag, SectionKind, SymbolKind
from bfdpy.model.tables import NewSection


class ObjectSections(MachOSections):
    def add(self, new: NewSection) -> int:
        cells = self.new_fields(new)
        end = max((self.address[id] + self.size[id] for id in self.ids), default=0)
        address = align_up(end, new.alignment)
        self._check_end(address + new.size)
        self._check_editable()
        is_zero_fill = new.size and not new.data
        replacement = None if is_zero_fill else new.data
        return self.append(addr=address, segment=0, replacement=replacement, **cells)

    def set_data(self, id: int, data: bytes) -> None:
        self._reshape(id, len(data), self.alignment[id], replacement=data)

    def set_size(self, id: int, size: int) -> None:
        self._reshape(id, size, self.alignment[id])

    def set_alignment(self, id: int, alignment: int) -> None:
        self._reshape(id, self.size[id], alignment, align=self.align_field(alignment))

    def set_name(self, id: int, name: str) -> None:
        symbols = self.file.symbol_table
        self._check_editable()
        super().set_name(id, name)
        for stand_in in symbols.stand_ins(id):
            symbols.put(stand_in, name=self.name[id])
        self._retype_symbols(id)

    def set_kind(self, id: int, kind: SectionKind) -> None:
        self._retype(id, kind, USUAL_FLAGS[kind])

    def set_flags(self, id: int, flags: frozenset[SectionFlag]) -> None:
        self._retype(id, self.kind[id], flags)

    def set_section_flags(self, id: int, bits: int) -> None:
        self._check_editable()
        super().set_section_flags(id, bits)
        self._retype_symbols(id)

    def remove(self, ids: Sequence[int]) -> None:
        self._check_editable()
        self.drop(ids)

    def reorder(self, ids: Sequence[int]) -> None:
        addresses = self._packed(ids, {})
        self.arrange(ids)
        self._move(addresses)

    def user_of(self, id: int, leaving: Set[int]) -> str | None:
        from bfdpy.backends.macho.references import section_user

        return section_user(self.file, id, leaving)

    def _check_editable(self) -> None:
        self.file.symbol_table.check_editable()

    def _check_end(self, end: int) -> None:
        if end >> min(self.file.arch.bits, 63):
            raise LayoutError(f"sections up to {end:#x} do not fit the address space")

    def _retype(self, id: int, kind: SectionKind, flags: frozenset[SectionFlag]) -> None:
        bits = kinds.bits_for(kind, flags, self.entry_size[id], self.name[id])
        found = kinds.kind_of(bits, self.segment_name[id], self.name[id], None)
        if kinds.flags_of(found, bits) != flags or kind not in (found, self.kind[id]):
            raise UnsupportedError(
                f"a section of segment {self.segment_name[id]} cannot be {kind} with the flags"
                f' {", ".join(sorted(flags))}; name it "segment,section" to move it to another'
            )
        self.set_section_flags(id, bits)

    def _retype_symbols(self, id: int) -> None:
        symbols = self.file.symbol_table
        kind = symbols.kind_in(id)
        for symbol in symbols.where("section", id):
            if symbols.kind[symbol] not in (kind, SymbolKind.DEBUG, SymbolKind.SECTION):
                symbols.put(symbol, kind=kind)

    def _reshape(self, id: int, size: int, alignment: int, **cells: Any) -> None:
        if size != self.size[id]:
            self.check_resizable(id)
        self._check_editable()
        start, addresses = self.address[id], {}
        self._check_end(start + size)
        grows_into_another = size > self.size[id] and any(
            (other != id and start + self.size[id] <= self.address[other] < start + size)
            or (
                other != id
                and self.address[other] <= start < self.address[other] + self.size[other]
            )
            for other in self.ids
        )
        if grows_into_another or start % alignment:
            addresses = self._packed(self.ids, {id: (size, alignment)})
        self.put(id, size=size, **cells)
        self._move(addresses)

    def _packed(self, ids: Sequence[int], shapes: dict[int, tuple[int, int]]) -> dict[int, int]:
        """The addresses that change when sections follow each other, with zero-fill last."""
        from bfdpy.backends.macho.references import check_moving

        end, moved = 0, {}
        for id in sorted(ids, key=self.is_zero_fill):
            size, alignment = shapes.get(id, (self.size[id], self.alignment[id]))
            address = align_up(end, alignment)
            if address != self.address[id]:
                moved[id] = address
            end = address + size
        self._check_end(end)
        self._check_editable()
        if moved:
            check_moving(self.file)
        return moved

    def _move(self, addresses: dict[int, int]) -> None:
        for id, address in addresses.items():
            self.put(id, addr=address)
        if addresses:
            self.file.symbol_table.forget("address")
            self.file.symbol_table.memo.clear()
            self.file.relocation_table.forget("address")

    def is_intact(self, id: int) -> bool:
        """Whether the section is listed, and still starts with the bytes it was opened with."""
        data = self.replacement[id]
        return self.is_listed(id) and (data is None or data.startswith(self.opened_data(id)))
