"""Link-time relocations: those of every relocation section, in one table."""

from collections.abc import Callable, Iterator, Mapping, Set
from itertools import accumulate
from typing import TYPE_CHECKING

import numpy as np

from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf import relocation_records as formats
from bfdpy.backends.elf.machines import IN_PLACE_ADDENDS
from bfdpy.backends.elf.relocation_records import Records
from bfdpy.backends.elf.relocation_sections import RelocationSections, decode
from bfdpy.backends.elf.relocation_types import types_for
from bfdpy.codec.arrays import Array, groups
from bfdpy.codec.schema import layout
from bfdpy.errors import RelocationError
from bfdpy.model.kinds import NO_ID
from bfdpy.model.relocation_table import RelocationTable
from bfdpy.model.table import stored
from bfdpy.reloc.howto import Howto, NativeType

if TYPE_CHECKING:
    from bfdpy.backends.elf.file import ElfFile


class ElfRelocations(RelocationTable):
    file: "ElfFile"
    native_columns = ("further_types",)

    def __init__(self, files: Mapping["ElfFile", Set[int] | None]) -> None:
        """By file, the sections to read for, or None for all.

        A linker reads many objects as one. Ids in the cells then stay those of their file.
        """
        file = next(iter(files))
        found = [
            RelocationSections(each.opened, each.relocation_targets, wanted)
            for each, wanted in files.items()
        ]
        self._homes, self.explicit = found[0].ids, found[0].explicit
        self._counts = [count for each in found for count in each.counts]
        self.file_counts = [sum(each.counts) for each in found]
        self._opened = decode(file.opened, [part for each in found for part in each.parts])
        symbols, types = self._opened.symbol, self._opened.type
        for each, end, count in zip(files, accumulate(self.file_counts), self.file_counts):  # noqa: B905
            most = len(each.symbol_table.records)
            each.opened.check_indices(symbols[end - count : end], most, "r_sym")
        targets = np.array([target for each in found for target in each.targets], np.int64)
        sections, offsets = targets.repeat(self._counts), self._opened.offset.view(np.uint64)
        if not file.is_object:
            offsets = offsets - file.opened.sections["sh_addr"][sections]
        if np.count_nonzero(symbols) < len(symbols):
            symbols = np.where(symbols, symbols, NO_ID)
        if (mask := formats.type_mask(file.arch)) != formats.WHOLE_TYPE:
            types = types & mask
        super().__init__(
            file, len(sections), section=sections, offset=offsets, symbol=symbols, type_id=types
        )

    @property
    def types(self) -> Mapping[int, NativeType]:
        return types_for(self.file.arch)

    @stored
    def further_types(self) -> Array:
        """The rest of `r_info`: MIPS64's second and third types and special symbol, a byte each."""
        return self._opened.type >> formats.type_mask(self.file.arch).bit_length()

    @stored
    def home(self) -> Array:
        """The relocation section; 0 for a new row, which goes to its section's first."""
        return np.array(self._homes, np.int64).repeat(self._counts)

    @stored
    def addend(self) -> Array:
        addends = self._opened.addend
        # In an image the linker has overwritten any addends that were in place.
        has_some = self.file.is_object and not all(self.explicit.values())
        if has_some and len(rows := self._in_place(self.array("home"))):
            data, positions, _ = self._gather(rows, self.file.section_table.opened_data)
            addends = addends.copy()
            addends[rows] = self.read_addends(data, positions, *self._types_of(rows))
        return addends

    def _in_place(self, homes: Array) -> Array:
        implicit = [home for home, is_explicit in self.explicit.items() if not is_explicit]
        if len(implicit) == len(self.explicit):
            return np.arange(len(homes))
        return np.isin(homes, implicit).nonzero()[0] if implicit else homes[:0]

    def _types_of(self, rows: Array) -> tuple[Array, Array]:
        return self.array("type_id")[rows], self.array("howto")[rows]

    def _gather(
        self, rows: Array, data_of: Callable[[int], bytes]
    ) -> tuple[bytearray, Array, dict[int, slice]]:
        """Join the rows' sections, so that each type is handled once for the whole file."""
        data, positions, spans = bytearray(), self.array("offset")[rows], {}
        for section, within in groups(self.array("section")[rows]):
            contents = data_of(section)
            if (worst := int(positions[within].max())) > len(contents):
                raise self.file.source.error("lies outside its section", 0, "r_offset", worst)
            positions[within] += len(data)
            spans[section] = slice(len(data), len(data) + len(contents))
            data += contents
            self.file.source.check_limit("expanded_bytes", len(data), 0, "relocated sections")
        return data, positions.astype(np.int64), spans

    # Edits

    def _home_of(self, section: int) -> int:
        homes = self.file.section_table.where("described", section)
        return next((home for home in homes if home in self.explicit), 0)

    def _is_explicit(self, section: int) -> bool:
        usual = self.file.arch.name not in IN_PLACE_ADDENDS
        return self.explicit.get(self._home_of(section), usual)

    def check_addends(self, section: int, type_id: int, howto: Howto, values: Array) -> None:
        if not self._is_explicit(section):
            super().check_addends(section, type_id, howto, values)
        elif self.file.arch.bits == 32 and (values != values.astype(np.int32)).any():
            raise RelocationError("an addend does not fit the 32 bits of r_addend")

    def prepare(self, section: int) -> None:
        file, sections = self.file, self.file.section_table
        if not file.is_object or sections.is_table(section):
            raise self.refusal("edit")
        self.prepare_columns()
        if self._home_of(section):
            return
        is_explicit = self._is_explicit(section)
        file.symbol_table.make_section()
        home = sections.add_table(
            (".rela" if is_explicit else ".rel") + sections.name[section],
            elf.SHT_RELA if is_explicit else elf.SHT_REL,
            sh_flags=elf.SHF_INFO_LINK,
            sh_link=file.symbol_table.section_id,
            sh_info=section,
            alignment=file.arch.bits // 8,
            entry_size=layout(formats.schema_of(file.opened, is_explicit)).size,
        )
        self.explicit[home] = is_explicit
        if sections.group[section] != NO_ID:
            file.group_table.enrol(home, sections.group[section])

    def drop_home(self, home: int) -> None:
        if home in self.explicit:
            self.prepare_columns()
            section = self.file.section_table.described[home]
            mine = (home, 0) if self._home_of(section) == home else (home,)
            self.drop([id for id in self.where("section", section) if self.home[id] in mine])
            del self.explicit[home]

    # Writing

    def new_targets(self) -> list[int]:
        """The symbols that edits have made relocations refer to."""
        symbols, count = self.array("symbol"), len(self._opened.symbol)
        changed = symbols[:count][symbols[:count] != self._opened.symbol]
        return [*changed.tolist(), *symbols[count:].tolist()]

    def encode(self, symbol_index: Array) -> Iterator[tuple[int, bytes]]:
        """Each relocation section, and each section whose bytes hold addends."""
        ids = self.id_array()
        homes = self.array("home")[ids].astype(np.int64)
        is_new = (homes == 0).nonzero()[0]
        for section, rows in groups(self.array("section")[ids[is_new]]):
            homes[is_new[rows]] = self._home_of(section)
        yield from self._encode_records(ids, homes, symbol_index)
        rows = ids[self._in_place(homes)]
        if self.file.is_object and len(rows):
            data, positions, spans = self._gather(rows, self.file.section_table.data)
            self.write_addends(data, positions, *self._types_of(rows), self.array("addend")[rows])
            yield from ((section, bytes(data[span])) for section, span in spans.items())

    def _encode_records(
        self, ids: Array, homes: Array, symbol_index: Array
    ) -> Iterator[tuple[int, bytes]]:
        file, opened = self.file, self.file.opened
        order = np.argsort(homes, kind="stable")
        ids, homes = ids[order], homes[order]
        further = self.array("further_types")[ids].astype(np.int64)
        columns = (
            self.array("offset" if file.is_object else "address")[ids].astype(np.int64),
            np.maximum(symbol_index[self.array("symbol")[ids]], 0),
            self.array("type_id")[ids] | further << formats.type_mask(file.arch).bit_length(),
            self.array("addend")[ids],
        )
        bounds = (
            homes.searchsorted(list(self.explicit), side).tolist() for side in ("left", "right")
        )
        whole: dict[bool, bytes] = {}
        for (home, is_explicit), start, end in zip(self.explicit.items(), *bounds, strict=True):
            if file.section_table.values("sh_type")[home] == elf.SHT_CREL:
                if file.edited:  # It has many valid encodings, so it keeps its own until then.
                    part = Records._make([*(cells[start:end] for cells in columns), is_explicit])
                    yield home, formats.encode_crel(opened, part)
                continue
            if is_explicit not in whole:
                whole[is_explicit] = formats.encode(opened, Records(*columns, is_explicit))
            step = layout(formats.schema_of(opened, is_explicit)).size
            yield home, whole[is_explicit][start * step : end * step]
