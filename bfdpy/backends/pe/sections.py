"""Sections. A section's id is its number less one."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from bfdpy.backends.pe import characteristics
from bfdpy.backends.pe import constants as c
from bfdpy.backends.pe.names import section_name_offset
from bfdpy.backends.pe.schemas import LINE_NUMBER
from bfdpy.codec.arrays import Array
from bfdpy.codec.schema import layout
from bfdpy.codec.strings import decode_padded, encode
from bfdpy.errors import LayoutError
from bfdpy.model.kinds import NO_ID, USUAL_FLAGS, ZERO_FILLED, SectionFlag, SectionKind
from bfdpy.model.table import Constant, derived, stored
from bfdpy.model.tables import NewSection, SectionTable

if TYPE_CHECKING:
    from bfdpy.backends.pe.file import CoffFile

DIRECTIVES = ".drectve"


def check_size(name: str, size: int) -> None:
    if size > c.LARGEST_WORD:
        raise LayoutError(f"section {name!r} cannot hold {size:#x} bytes: COFF sizes have 32 bits")


def _bits_of(new: NewSection) -> int:
    bits = characteristics.bits_for(new.name, new.kind, new.flags)
    return characteristics.with_alignment(bits, new.alignment)


class CoffSections(SectionTable):
    def __init__(self, file: "CoffFile") -> None:
        super().__init__(file, len(file.section_records), records=file.section_records)

    @stored
    def name(self) -> list[str]:
        names = list(map(decode_padded, self.records["Name"].tolist()))
        long = {
            id: offset
            for id, name in enumerate(names)
            if "/" in name and (offset := section_name_offset(name)) is not None
        }
        if long and self.has_strings():
            found = self.file.symbol_records.strings_at(np.array([*long.values()]), "section Name")
            for id, name in zip(long, found, strict=True):
                names[id] = name
        return names

    def has_strings(self) -> bool:
        return True

    @stored
    def file_offset(self) -> Array:
        return self.records["PointerToRawData"]

    @derived("name", "Characteristics", "file_size")
    @staticmethod
    def kind(name: str, bits: int, file_size: int) -> SectionKind:
        return characteristics.kind_of(name, bits, file_size > 0)

    flags = derived("name", "Characteristics")(staticmethod(characteristics.flags_of))

    def bits(self, id: int) -> int:
        return int(self.values("Characteristics")[id])

    def set_name(self, id: int, name: str) -> None:
        symbols, old = self.file.symbol_table, self.name[id]
        own = [symbol for symbol in symbols.where("section", id) if symbols.names_section[symbol]]
        if own:
            symbols.prepare_columns()  # Damage must show before anything has changed.
        self.put(id, name=name)
        for symbol in own:
            if symbols.name[symbol] == old:
                symbols.put(symbol, name=name)
        symbols.forget("kind")

    def set_kind(self, id: int, kind: SectionKind) -> None:
        if (kind in ZERO_FILLED) != (self.kind[id] in ZERO_FILLED):
            raise self.file.refusal("change whether a section is zero-filled")
        self._set_meaning(id, kind, USUAL_FLAGS[kind])

    def set_flags(self, id: int, flags: frozenset[SectionFlag]) -> None:
        self._set_meaning(id, self.kind[id], flags)

    def _set_meaning(self, id: int, kind: SectionKind, flags: frozenset[SectionFlag]) -> None:
        bits = characteristics.bits_for(self.name[id], kind, flags)
        self.set_Characteristics(id, self.bits(id) & ~characteristics.MEANING | bits)

    def set_Characteristics(self, id: int, bits: int) -> None:
        if (bits ^ self.bits(id)) & (c.SCN_CNT_UNINITIALIZED_DATA | c.SCN_LNK_COMDAT):
            raise self.file.refusal("flip the zero-fill or COMDAT bit of a section")
        self.put(id, Characteristics=bits)
        self.file.symbol_table.forget("kind")


class ObjectSections(CoffSections):
    changed = Constant(False)
    """Whether the size, contents or relocations differ from what its symbol records."""
    words = Constant(None)
    """Edited directives, joined only when they are read so that one edit takes constant time."""

    @stored
    def address(self) -> Array:
        return self.records["VirtualAddress"]

    @stored
    def size(self) -> Array:
        return self.records["SizeOfRawData"]

    @stored
    def file_size(self) -> Array:
        is_empty = self.records["Characteristics"] & c.SCN_CNT_UNINITIALIZED_DATA != 0
        is_empty |= self.records["PointerToRawData"] == 0
        return np.where(is_empty, 0, self.records["SizeOfRawData"])

    alignment = derived("Characteristics")(staticmethod(characteristics.alignment_of))

    @stored
    def group(self) -> Array:
        if not np.count_nonzero(self.records["Characteristics"] & c.SCN_LNK_COMDAT):
            return np.full(self.count, NO_ID)
        return self.file.comdats.group  # type: ignore[no-any-return]

    @stored
    def parent(self) -> Array:
        """The section that this one is kept or discarded with."""
        return self.file.comdats.parent  # type: ignore[no-any-return]

    @stored
    def symbol(self) -> Array:
        """The symbol whose auxiliary record defines the section."""
        return self.file.comdats.definition  # type: ignore[no-any-return]

    @stored
    def line_numbers(self) -> list[bytes]:
        source, size = self.file.source, layout(LINE_NUMBER).size
        offsets, counts = self.records["PointerToLinenumbers"], self.records["NumberOfLinenumbers"]
        source.check(0, int(counts.sum()) * size, "NumberOfLinenumbers")
        return [
            source.read(offset, count * size, "PointerToLinenumbers") if count else b""
            for offset, count in zip(offsets.tolist(), counts.tolist(), strict=True)
        ]

    def add(self, new: NewSection) -> int:
        return self.add_all([new])[0]

    def add_all(self, new: Sequence[NewSection]) -> Sequence[int]:
        for one in new:
            check_size(one.name, one.size)
        ids = self.extend(
            len(new),
            name=[one.name for one in new],
            size=[one.size for one in new],
            replacement=[one.data for one in new],
            Characteristics=list(map(_bits_of, new)),
            parent=[-1] * len(new),
            symbol=[-1] * len(new),
            line_numbers=[b""] * len(new),
        )
        for one in new:
            self.file.section_changed(one.name)
        return ids

    def set_name(self, id: int, name: str) -> None:
        from bfdpy.backends.pe.references import holds_indices

        if holds_indices(self.name[id]) and not holds_indices(name):
            raise self.file.refusal(f"rename {self.name[id]!r}, which holds symbol indices,")
        self._note(id)
        super().set_name(id, name)
        self._note(id)

    def data(self, id: int) -> bytes:
        words = self.words[id] if self.edited else None
        return super().data(id) if words is None else encode("".join(words))

    def set_words(self, id: int, words: list[str], size: int) -> None:
        self.put(id, words=words, size=size, changed=True)

    def set_data(self, id: int, data: bytes) -> None:
        check_size(self.name[id], len(data))
        self.put(id, replacement=data, words=None, size=len(data), changed=True)
        self._note(id)

    def set_size(self, id: int, size: int) -> None:
        check_size(self.name[id], size)
        self.put(id, size=size, changed=True)

    def set_alignment(self, id: int, alignment: int) -> None:
        self.put(id, Characteristics=characteristics.with_alignment(self.bits(id), alignment))

    def remove(self, ids: Sequence[int]) -> None:
        self.drop(ids)
        for id in ids:
            self._note(id)

    def reorder(self, ids: Sequence[int]) -> None:
        self.arrange(self.after_parents(ids))

    def after_parents(self, ids: Sequence[int]) -> list[int]:
        """link.exe takes an associative section only after the one that it belongs to."""
        placed: dict[int, None] = {}
        for id in ids:
            chain: dict[int, None] = {}
            while id >= 0 and id not in placed and id not in chain:
                chain[id] = None
                id = self.parent[id]
            placed |= dict.fromkeys(reversed(chain))
        return list(placed)

    def companions(self, id: int) -> Iterable[int]:
        return self.where("parent", id)

    def _note(self, id: int) -> None:
        self.file.section_changed(self.name[id])
