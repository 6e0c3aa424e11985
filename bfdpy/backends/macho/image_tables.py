"""An image's sections and symbols. The edits are in modules that load when one is made."""

from collections.abc import Sequence, Set
from typing import Any

from bfdpy.backends.macho.section_kinds import flags_of, is_compressed, is_sibling
from bfdpy.backends.macho.sections import MachOSections
from bfdpy.backends.macho.symbols import MachOSymbols
from bfdpy.model.kinds import UNDEFINED, Binding, SectionFlag, SectionKind, Visibility
from bfdpy.model.table import derived
from bfdpy.model.tables import NewSection, NewSymbol


class ImageSections(MachOSections):
    @property
    def are_renumbered(self) -> bool:
        """Whether any section of the file as opened is gone, or has another number."""
        count = len(self.records)
        return list(self.ids[:count]) != list(range(count))

    @derived("kind", "section_flags", "name")
    def flags(self, kind: SectionKind, bits: int, name: str) -> frozenset[SectionFlag]:
        flags = flags_of(kind, bits)
        return flags | {SectionFlag.COMPRESSED} if is_compressed(kind, name) else flags

    def data(self, id: int) -> bytes:
        stored = super().data(id)
        if SectionFlag.COMPRESSED not in self.flags[id]:
            return stored
        from bfdpy.codec.compression import decode_zdebug

        return decode_zdebug(self.file.source, self.file_offset[id], stored)

    def find(self, name: str) -> Sequence[int]:
        """A section that was added to a full segment is still found by the name it was given."""
        segment, _, short = name.partition(",")
        return super().find(name) or [
            id for id in self.where("name", short) if is_sibling(self.segment_name[id], segment)
        ]

    def add(self, new: NewSection) -> int:
        from bfdpy.backends.macho.image_sections import add_section

        return add_section(self.file, new)

    def set_data(self, id: int, data: bytes) -> None:
        from bfdpy.backends.macho.image_sections import replace_section
        from bfdpy.codec.compression import encode_zdebug

        if SectionFlag.COMPRESSED in self.flags[id]:
            data = encode_zdebug(data)
        replace_section(self.file, id, data)

    def remove(self, ids: Sequence[int]) -> None:
        from bfdpy.backends.macho.image_sections import remove_sections

        remove_sections(self.file, ids)

    def user_of(self, id: int, leaving: Set[int]) -> str | None:
        from bfdpy.backends.macho.image_sections import section_user

        return section_user(self.file, id)


class ImageSymbols(MachOSymbols):
    """An edit to an imported or exported symbol is an edit to the import or export."""

    def is_exported(self, id: int) -> bool:
        return self.binding[id] != Binding.LOCAL and bool(
            self.file.export_table.find(self.name[id])
        )

    def new_cells(self, new: NewSymbol, n_desc: int = 0) -> dict[str, Any]:
        start = self.file.section_table.address[new.section] if new.section >= 0 else 0
        offset = (start + new.offset) % (1 << 64)
        cells = super().new_cells(new._replace(offset=offset), n_desc)
        return cells | {"offset": new.offset, "address": offset}

    def add(self, new: Sequence[NewSymbol]) -> Sequence[int]:
        if any(one.binding != Binding.LOCAL for one in new):
            raise self.file.refusal("add symbols other than local ones; use exports.add")
        return self.append_rows([self.new_cells(one) for one in new])

    def set_name(self, id: int, name: str) -> None:
        if self.section[id] == UNDEFINED:
            from bfdpy.backends.macho.edit_linkage import rename_import

            rename_import(self.file, self.name[id], self._library_of(id), name)
        elif self.is_exported(id):
            exports = self.file.export_table
            exports.set_name(exports.find(self.name[id])[0], name)
        else:
            super().set_name(id, name)

    def set_binding(self, id: int, binding: Binding) -> None:
        if self.section[id] == UNDEFINED:
            from bfdpy.backends.macho.edit_linkage import weaken_imports

            weaken_imports(
                self.file, [self.name[id]], self._library_of(id), binding == Binding.WEAK
            )
        elif binding == Binding.LOCAL:
            self._hide(id)
        elif binding == Binding.GLOBAL and self.binding[id] == Binding.LOCAL:
            from bfdpy.backends.macho.edit_linkage import add_export

            add_export(self.file, self.name[id], self.address[id], None)
        else:
            raise self.file.refusal("change whether a definition is weak")

    def set_visibility(self, id: int, visibility: Visibility) -> None:
        if visibility != Visibility.HIDDEN or self.section[id] == UNDEFINED:
            raise self.file.refusal(f"make a symbol {visibility}")
        self._hide(id)

    def _library_of(self, id: int) -> str | None:
        """An import's binds may name a library that its symbol does not."""
        imports = self.file.import_table
        bound = (imports.library[row] for row in imports.find(self.name[id]))
        return self.library[id] or next(bound, None)

    def _hide(self, id: int) -> None:
        if self.is_exported(id):
            self.file.export_table.remove(list(self.file.export_table.find(self.name[id])))
        self.restate(id, binding=Binding.LOCAL, visibility=Visibility.HIDDEN)

    def user_of(self, id: int, leaving: Set[int]) -> str | None:
        if self.section[id] == UNDEFINED and self.file.import_table.find(self.name[id]):
            return super().user_of(id, leaving) or "an import"
        if not self.file.trie_table and self.is_exported(id):
            return "an export"
        return super().user_of(id, leaving)
