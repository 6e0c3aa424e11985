"""Encoding the dynamic section and its tables after an edit."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf import hashes, schemas
from bfdpy.backends.elf.dynamic import STRING_TAGS, Entry
from bfdpy.backends.elf.loader_tables import DYNAMIC, LoaderTable
from bfdpy.backends.elf.section_tables import SectionTables
from bfdpy.backends.elf.versions import encode_needs
from bfdpy.codec.arrays import Array
from bfdpy.codec.schema import layout, pack_rows
from bfdpy.codec.strings import StringTableBuilder

if TYPE_CHECKING:
    from bfdpy.backends.elf.file import ElfFile


class DynamicWriter:
    """Creating it settles each table's size. `finish` fills in what depends on the layout."""

    def __init__(self, file: "ElfFile", tables: list[LoaderTable]) -> None:
        self.file, self.opened = file, file.opened
        self.symbols = file.dynamic_symbol_table
        self.tables = {table.key: table for table in tables}
        self.order = self.symbols.written_order()
        self.st_name = self.symbols.array("st_name")
        self._entries = list(file.dynamic)
        self._values: dict[int, int] = {}
        self._string_offsets = self._opened_strings()
        if self.symbols.renamed:
            self._encode_hashes()
        names = {*self._library_names(), *self._needed_names()}
        if self.symbols.renamed or file.versions.edited or names != self._string_offsets.keys():
            self._encode_strings()
        if self.symbols.edited:
            self._set(elf.DT_SYMTAB, bytes(len(self.order) * self.symbols.records.itemsize))
            self._set(elf.DT_VERSYM, self.symbols.encode_versions(self.order))
        if file.versions.edited and not file.versions.needed:
            self._drop_needs()
        count = max(len(self._entries) + 1, file.dynamic.capacity)
        self._set(DYNAMIC, bytes(count * layout(schemas.dyn(*file.shape)).size))

    def _set(self, key: int, data: bytes) -> None:
        if key in self.tables:
            self.tables[key].data = data

    def _encode_hashes(self) -> None:
        symbols, old, names = self.symbols, self.file.hash_tables, self.symbols.name
        if old.gnu and symbols.may_move:
            # A program's undefined function has an address, if the program compares pointers to it.
            has_address = (symbols.array("st_shndx") != 0) | (symbols.array("st_value") != 0)
            is_hashed = (has_address & (symbols.array("st_info") >> 4 != elf.STB_LOCAL))[self.order]
            hashed, others = self.order[is_hashed], self.order[~is_hashed]
            hashed_names = [names[id] for id in hashed.tolist()]
            table, order = hashes.build_gnu(hashed_names, len(others), self.file.arch.bits, old.gnu)
            self.order = np.concatenate([others, hashed[order]])
            self._set(elf.DT_GNU_HASH, table.encode(self.file.shape))
        if old.sysv:
            ordered = [names[id] for id in self.order.tolist()]
            sysv = hashes.build_sysv(ordered, old.sysv, symbols.count_locals(self.order))
            self._set(elf.DT_HASH, sysv.encode(hashes.sysv_element(self.opened)))

    # Strings

    def _library_names(self) -> list[str]:
        return [entry.value for entry in self._entries if isinstance(entry.value, str)]

    def _needed_names(self) -> list[str]:
        needed = self.file.versions.needed
        return [*needed, *(name for names in needed.values() for name in names)]

    def _opened_strings(self) -> dict[str, int]:
        """The strings that dynamic entries and version needs had, and where."""
        offsets = [value for tag, value in self.opened.dynamic_entries if tag in STRING_TAGS]
        for (_, need), versions in self.file.versions.need_records:
            offsets += [need.vn_file, *(version.vna_name for _, version in versions)]
        return {self.opened.dynamic_strings.at(offset, "name"): offset for offset in offsets}

    def _encode_strings(self) -> None:
        self.file.dynamic.check_strings([])
        definitions = [part for _, parts in self.file.versions.definition_records for part in parts]
        if self.symbols.renamed:
            builder, self._string_offsets = StringTableBuilder(), {}
            self.st_name = np.zeros(self.symbols.count, np.int64)
            self.st_name[self.order] = builder.add_all(
                [self.symbols.name[id] for id in self.order.tolist()]
            )
            self._rename_definitions(builder)
        else:
            fixed = np.append(self.st_name, [record.vda_name for _, record in definitions])
            builder = self._kept_strings(fixed.astype(np.int64))
        for name in (*self._library_names(), *self._needed_names()):
            if name not in self._string_offsets:
                self._string_offsets[name] = builder.add(name)
        if self.file.versions.needed:
            versions, offset_of = self.file.versions.by_index, self._string_offsets.__getitem__
            needs, count = encode_needs(self.file.shape, versions, offset_of)
            self._values[elf.DT_VERNEEDNUM] = count
            self._set(elf.DT_VERNEED, needs)
        self._set(elf.DT_STRTAB, bytes(builder.data).ljust(self.tables[elf.DT_STRTAB].size, b"\0"))

    def _kept_strings(self, fixed: Array) -> StringTableBuilder:
        """The table up to the last name at a `fixed` offset, with unused strings wiped out.

        Linkers let names share their tails, so none is ever overwritten.
        """
        old = self.opened.dynamic_strings.data
        old = old if old.endswith(b"\0") else old + b"\0"
        self.opened.check_indices(fixed, len(old), "st_name")
        builder = StringTableBuilder(old[: old.index(0, int(fixed.max())) + 1])
        kept = builder.data
        wanted, before = {*self._library_names(), *self._needed_names()}, self._string_offsets
        self._string_offsets = {n: at for n, at in before.items() if n in wanted and at < len(kept)}
        live = np.append(fixed, np.array(list(self._string_offsets.values()), np.int64))
        for name, start in before.items():
            if name not in wanted and start < len(kept):
                end = old.index(0, start)
                sharers = live[(live > old.rfind(0, 0, start)) & (live < end)]
                end = max(int(sharers.min(initial=end)), start)
                kept[start:end] = bytes(end - start)
        return builder

    def _rename_definitions(self, builder: StringTableBuilder) -> None:
        if (table := self.tables.get(elf.DT_VERDEF)) and table.old:
            data = self.file.content.slice(0, self.file.source.size)
            for _, names in self.file.versions.definition_records:
                for offset, record in names:
                    name = self.opened.dynamic_strings.at(record.vda_name, "vda_name")
                    data.write(offset, record.encode(vda_name=builder.add(name)))
            table.data = data.read(*table.old[1:])

    def _drop_needs(self) -> None:
        gone = [elf.DT_VERNEED, elf.DT_VERNEEDNUM]
        if elf.DT_VERDEF not in self.tables:  # glibc crashes on versions that index no list.
            gone.append(elf.DT_VERSYM)
        self._entries = [entry for entry in self._entries if entry.tag not in gone]
        for tag in gone:
            self._set(tag, b"")

    # After the layout

    def finish(self, sections: SectionTables, moves: Mapping[int, int]) -> None:
        symbols, tables = self.symbols, self.tables
        is_stale = symbols.edited or sections.is_renumbered or symbols.lies_in(moves)
        if elf.DT_SYMTAB in tables and is_stale:
            table, extended = symbols.encode(
                self.order, self.st_name[self.order], sections.index_of, moves
            )
            if extended.any():
                raise self.file.refusal("renumber dynamic symbols with extended section indices")
            self._set(elf.DT_SYMTAB, table)
        if symbols.edited and symbols.may_move:
            indices = np.full(symbols.count + 1, -1)
            indices[self.order] = np.arange(len(self.order))
            for stream, data in self.file.fixup_table.encode(indices):
                self._set(stream.tag, data.ljust(stream.size, b"\0"))
            self._set_info(sections, elf.DT_SYMTAB, symbols.count_locals(self.order))
        if elf.DT_VERNEEDNUM in self._values:
            self._set_info(sections, elf.DT_VERNEED, self._values[elf.DT_VERNEEDNUM])
        self._values |= {key: table.address for key, table in tables.items()}
        if elf.DT_STRTAB in tables and tables[elf.DT_STRTAB].data:
            self._values[elf.DT_STRSZ] = tables[elf.DT_STRTAB].size
        columns = {
            "d_tag": [entry.tag for entry in self._entries],
            "d_val": [self._value(*numbered) for numbered in enumerate(self._entries)],
        }
        data = pack_rows(schemas.dyn(*self.file.shape), len(self._entries), columns)
        self._set(DYNAMIC, data.ljust(tables[DYNAMIC].size, b"\0"))

    def _set_info(self, sections: SectionTables, key: int, value: int) -> None:
        if self.tables[key].section:
            sections.fields["sh_info"][self.tables[key].section] = value

    def _value(self, index: int, entry: Entry) -> int:
        if isinstance(entry.value, str):
            return self._string_offsets[entry.value]
        if entry.tag == elf.DT_MIPS_RLD_MAP_REL and self.opened.header.e_machine == elf.EM_MIPS:
            # It counts from the entry's own address.
            table, size = self.tables[DYNAMIC], layout(schemas.dyn(*self.file.shape)).size
            assert table.old
            was = table.old.address + size * self.opened.dynamic_entries.index(
                (entry.tag, entry.value)
            )
            return (entry.value + was - table.address - size * index) % (1 << self.file.arch.bits)
        return self._values.get(entry.tag, entry.value)
