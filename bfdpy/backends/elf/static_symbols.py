"""The symbol table that linkers and debuggers use: ".symtab"."""

from collections.abc import Sequence, Set
from typing import TYPE_CHECKING

from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf import references, schemas
from bfdpy.backends.elf.symbols import ElfSymbols
from bfdpy.codec.lazy import lazy
from bfdpy.codec.schema import layout
from bfdpy.codec.strings import StringTable
from bfdpy.model.kinds import Binding, SymbolKind
from bfdpy.model.tables import Globals, NewSymbol

if TYPE_CHECKING:
    from bfdpy.backends.elf.file import ElfFile


class StaticSymbols(ElfSymbols):
    def __init__(self, file: "ElfFile") -> None:
        index = file.opened.first_section(elf.SHT_SYMTAB)
        records = file.opened.section_rows(index, schemas.sym(*file.shape)) if index else None
        super().__init__(file, records, index)
        self._section_symbols: dict[int, int] = {}

    @lazy
    def strings(self) -> StringTable:
        opened = self.file.opened
        index = opened.first_section(elf.SHT_SYMTAB)
        if not index:
            return StringTable(opened.source, 0, 0, "sh_link")
        return opened.section_strings(int(opened.sections["sh_link"][index]), "sh_link")

    def globals(self) -> Globals:
        records = self.records
        bindings = records["st_info"] >> 4
        bindings[0] = elf.STB_LOCAL
        ids = bindings.nonzero()[0]
        names = self.strings.many(records["st_name"][ids], "st_name")
        is_strong = bindings[ids] != elf.STB_WEAK
        return Globals(ids.tolist(), names, records["st_shndx"][ids].tolist(), is_strong.tolist())

    @lazy
    def opaque_holders(self) -> list[int]:
        return references.find_opaque_holders(self.file.opened)

    def check_editable(self) -> None:
        references.check_symbols_may_move(self.file)

    def set_name(self, id: int, name: str) -> None:
        self.put(id, name=name)
        self.file.forget("group_table", "name")

    def make_section(self) -> None:
        if not self.section_id:
            sections, shape = self.file.section_table, self.file.shape
            self.section_id = sections.add_table(
                ".symtab",
                elf.SHT_SYMTAB,
                sh_link=sections.add_table(".strtab", elf.SHT_STRTAB),
                alignment=shape[0] // 8,
                entry_size=layout(schemas.sym(*shape)).size,
            )

    def for_section(self, section: int) -> int:
        known = self._section_symbols.get(section)
        for id in self.where("section", section) if known is None else [known]:
            if self.kind[id] == SymbolKind.SECTION and self.is_listed(id) and not self.offset[id]:
                break
        else:
            new = NewSymbol("", section, binding=Binding.LOCAL, kind=SymbolKind.SECTION)
            (id,) = self.add([new])
        self._section_symbols[section] = id
        return id

    def is_needed(self, id: int) -> bool:
        # Linkers read mapping symbols to tell code from data (AAELF32, "Mapping symbols").
        return self.file.is_object and bool(self.name[id].startswith(("$a", "$t", "$d", "$x")))

    def user_of(self, id: int, leaving: Set[int]) -> str | None:
        return references.opaque_symbol_holder(self.file, leaving)

    def remove(self, ids: Sequence[int]) -> None:
        self.drop(ids)

    def reorder(self, ids: Sequence[int]) -> None:
        self.check_editable()
        self.arrange(ids)
