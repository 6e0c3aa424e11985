"""The section header table, and the sections whose bytes come from the model."""

from collections.abc import Mapping, Set
from typing import TYPE_CHECKING

import numpy as np

from bfdpy.backends.elf import compression, schemas
from bfdpy.backends.elf import constants as elf
from bfdpy.codec.arrays import Array
from bfdpy.codec.lazy import lazy
from bfdpy.codec.leb128 import Cursor, uleb
from bfdpy.codec.schema import layout, pack_rows
from bfdpy.codec.strings import StringTableBuilder

if TYPE_CHECKING:
    from bfdpy.backends.elf.file import ElfFile

_FROM_COLUMN = {"sh_addr": "address", "sh_offset": "file_offset", "sh_entsize": "entry_size"}


class SectionTables:
    """Settles every index. Whoever lays the file out then fills in `fields["sh_offset"]`."""

    def __init__(self, file: "ElfFile", omitted: Set[int] = frozenset()) -> None:
        self.file, self.sections = file, file.section_table
        sections = self.sections
        self.fields = {
            field: sections.array(_FROM_COLUMN.get(field, field)).astype(np.uint64)
            for field in sections.fields
        }
        """Each header field, by id."""
        self.contents: dict[int, bytes] = {}
        """The sections that are not to be copied from the source."""
        self.order = self._order(omitted)
        self.index_of = np.zeros(sections.count, np.int64)
        self.index_of[self.order] = np.arange(len(self.order))
        self._builders: dict[int, StringTableBuilder] = {}
        self._added_names: list[str] = []
        self._fill_sizes()
        if sections.edited and len(self.order) >= elf.SHN_LORESERVE:
            self._extend_indices()

    def add(self, name: str, **fields: int) -> None:
        """A section that only the saved file has."""
        for field, cells in self.fields.items():
            self.fields[field] = np.append(cells, np.uint64(fields.get(field, 0)))
        self.order = np.append(self.order, len(self.index_of))
        self.index_of = np.append(self.index_of, len(self.order) - 1)
        self._added_names.append(name)

    def _extend_indices(self) -> None:
        table = self.file.symbol_table.section_id
        if table and not self.of_type(elf.SHT_SYMTAB_SHNDX):
            header = {"sh_type": elf.SHT_SYMTAB_SHNDX, "sh_addralign": 4, "sh_entsize": 4}
            self.add(".symtab_shndx", sh_link=table, **header)

    def _index(self, id: int) -> int:
        """0 for a section that is gone, or that a damaged header made up."""
        return int(self.index_of[id]) if id < self.sections.count else 0

    @property
    def has_headers(self) -> bool:
        return len(self.order) > 1 or len(self.file.opened.sections) > 0

    @property
    def is_renumbered(self) -> bool:
        opened = np.arange(len(self.sections.records))
        return not np.array_equal(self.index_of[opened], opened)

    def _order(self, omitted: Set[int]) -> Array:
        sections, types = self.sections, self.fields["sh_type"]
        ids = np.array([0, *(id for id in sections.ids if id not in omitted)])
        if not sections.edited:
            return ids
        if elf.SHT_GROUP in types:  # A group's header must come before those of its members.
            places, homes = sections.positions(), self.file.group_table.home
            groups = sections.array("group")[ids]
            members = ids[groups >= 0]
            owners = np.array(homes, np.int64)[groups[groups >= 0]]
            is_late = np.isin(ids, owners[places[owners] > places[members]])
            ids = np.concatenate([ids[:1], ids[is_late], ids[~is_late][1:]])
        return ids

    def _fill_sizes(self) -> None:
        sections, alignments = self.sections, self.fields["sh_addralign"]
        is_plain = np.ones(sections.count, bool)
        is_plain[list(sections.compressed)] = False
        self.fields["sh_size"][is_plain] = sections.array("size")[is_plain]
        # 0 and 1 both mean no alignment, so whichever the file had stays.
        is_stated = (sections.array("alignment") > 1) | (alignments > 1)
        is_stated[len(sections.records) :] = True
        alignments[is_plain & is_stated] = sections.array("alignment")[is_plain & is_stated]
        for id in sections.ids if sections.edited else ():
            if sections.replacement[id] is not None and not sections.is_loaded(id):
                self.store(id, sections.replacement[id])

    def store(self, id: int, data: bytes) -> None:
        if header := self.sections.compressed.get(id):
            data = compression.compress(header, data, self.sections.alignment[id])
            if hasattr(header, "ch_type"):
                self.fields["sh_addralign"][id] = self.file.arch.bits // 8
        self.contents[id] = data
        self.fields["sh_size"][id] = len(data)

    def of_type(self, sh_type: int) -> list[int]:
        return self.order[self.fields["sh_type"][self.order] == sh_type].tolist()  # type: ignore[no-any-return]

    def encode(self, moves: Mapping[int, int]) -> None:
        """Fill `contents`. `moves` says how far the addresses of any sections have moved."""
        file = self.file
        everything = file.is_object or not file.edited or file.has_edited("symbol_table")
        has_symbols = bool(self.of_type(elf.SHT_SYMTAB))
        is_renamed = self._shares_names and self._renames_sections
        if has_symbols and (
            everything or is_renamed or self.is_renumbered or file.symbol_table.lies_in(moves)
        ):
            self._encode_symbols(moves)
        if everything:
            self._encode_relocations()
            self._encode_groups()
        if self._renames_sections:
            names = [*self.sections.name, *self._added_names]
            builder = self._builder(self.sections.names_section)
            self.fields["sh_name"][self.order[1:]] = builder.add_all(
                names[id] for id in self.order[1:].tolist()
            )
        for id, builder in self._builders.items():
            self.store(id, bytes(builder.data))

    @lazy
    def _shares_names(self) -> bool:
        """LLVM keeps the names of symbols and of sections in one table."""
        links = self.fields["sh_link"][self.of_type(elf.SHT_SYMTAB)]
        return self.sections.names_section in links

    @lazy
    def _renames_sections(self) -> bool:
        is_due = self.sections.edited or bool(self._added_names)
        is_due |= self._shares_names and self.file.has_edited("symbol_table")
        return bool(is_due and self.sections.names_section)

    def _builder(self, id: int) -> StringTableBuilder:
        """A table starts afresh, so that removed names vanish, unless something else uses it."""
        if id not in self._builders:
            if not self._index(id) or self.sections.is_loaded(id):
                raise self.file.refusal(f"store names in section {id}")
            links, types = self.fields["sh_link"][self.order], self.fields["sh_type"][self.order]
            is_shared = ((links == id) & (types != elf.SHT_SYMTAB))[1:].any()
            start = self.sections.data(id) + b"\0" if is_shared else b"\0"
            self._builders[id] = StringTableBuilder(start)
        return self._builders[id]

    @lazy
    def _symbol_order(self) -> Array:
        return self.file.symbol_table.written_order()

    @lazy
    def _symbol_index(self) -> Array:
        """By id, and -1 for a removed symbol or `NO_ID`."""
        indices = np.full(self.file.symbol_table.count + 1, -1)
        indices[self._symbol_order] = np.arange(len(self._symbol_order))
        return indices

    def _encode_symbols(self, moves: Mapping[int, int]) -> None:
        symbols, order = self.file.symbol_table, self._symbol_order
        id = symbols.section_id
        st_name = symbols.array("st_name")[order]
        is_new = id >= len(self.sections.records)
        if not (is_new or symbols.edited or self.fields["sh_size"][id]):
            return
        if is_new or symbols.edited or (self._shares_names and self._renames_sections):
            builder, names = self._builder(int(self.fields["sh_link"][id])), symbols.name
            st_name = builder.add_all([names[symbol] for symbol in order.tolist()])
            self.fields["sh_info"][id] = symbols.count_locals(order)
        table, extended = symbols.encode(order, st_name, self.index_of, moves)
        self.store(id, table)
        for other in self._serving(id, elf.SHT_SYMTAB_SHNDX):
            word = schemas.word(*self.file.shape)
            self.store(other, pack_rows(word, len(order), {"value": extended}))
        is_stale = symbols.edited or self.file.has_edited("relocation_table")
        for other in self._serving(id, elf.SHT_LLVM_ADDRSIG) if is_stale else ():
            self.store(other, self._renumbered_addrsig(other))

    def _serving(self, id: int, sh_type: int) -> list[int]:
        return [other for other in self.of_type(sh_type) if self.fields["sh_link"][other] == id]

    def _renumbered_addrsig(self, id: int) -> bytes:
        """The symbols whose address matters to the program, so that linkers may fold the rest."""
        opened, symbols = self.file.opened, self.file.symbol_table
        stream = Cursor(opened.source, *opened.section_span(id, "sh_offset"), ".llvm_addrsig")
        ids = []
        while stream:
            ids.append(min(stream.uleb(), symbols.count))
        ids += range(len(symbols.records), symbols.count)  # Nothing is known of new ones.
        ids += self.file.relocation_table.new_targets()
        indices = dict.fromkeys(self._symbol_index[ids].tolist())
        return b"".join(uleb(index) for index in indices if index > 0)

    def _encode_relocations(self) -> None:
        sections = self.sections
        for id, data in self.file.relocation_table.encode(self._symbol_index):
            if id not in sections.compressed or data != sections.data(id):
                self.store(id, data)

    def _encode_groups(self) -> None:
        groups = self.file.group_table
        for id in groups.ids:
            self.store(groups.home[id], groups.encode(id, self.index_of))
            self.fields["sh_info"][groups.home[id]] = self._symbol_index[groups.symbol[id]]

    def header_table(self, segment_count: int) -> tuple[bytes, dict[str, int]]:
        """The table, and the file header's fields that describe it and count the segments."""
        order, schema = self.order, schemas.shdr(*self.file.shape)
        rows = {field: cells[order] for field, cells in self.fields.items()}
        is_link = np.array(self.sections.described + [0] * len(self._added_names))[order] != 0
        for field, holds in (("sh_link", order != 0), ("sh_info", is_link)):
            holds = holds & (rows[field] < self.sections.count)
            rows[field][holds] = self.index_of[rows[field][holds]]
        if not self.file.edited:
            return pack_rows(schema, len(order), rows), {}
        names = self._index(self.sections.names_section)
        counts = {"e_shentsize": layout(schema).size}
        for field, value, limit, escape, extension in (
            ("e_shnum", len(order), elf.SHN_LORESERVE, 0, "sh_size"),
            ("e_shstrndx", names, elf.SHN_LORESERVE, elf.SHN_XINDEX, "sh_link"),
            ("e_phnum", segment_count, elf.PN_XNUM, elf.PN_XNUM, "sh_info"),
        ):
            counts[field], rows[extension][0] = (value, 0) if value < limit else (escape, value)
        return pack_rows(schema, len(order), rows), counts
