"""What a backend implements for one binary. Users reach it as `binary.native`.

Every default describes a file that lacks the feature, and refuses to edit it.
"""

import weakref
from collections import Counter
from collections.abc import Callable, Set
from typing import TYPE_CHECKING, Any

from bfdpy.arch import Arch
from bfdpy.codec.lazy import lazy
from bfdpy.codec.patchwork import Patchwork
from bfdpy.codec.source import Source
from bfdpy.errors import NotFoundError, UnsupportedError
from bfdpy.model import removal
from bfdpy.model.kinds import FileKind
from bfdpy.model.relocation_table import FixupTable, RelocationTable
from bfdpy.model.tables import (
    ExportTable,
    GroupTable,
    ImportTable,
    SectionTable,
    SegmentTable,
    SymbolTable,
)

if TYPE_CHECKING:
    from bfdpy.model.code_map import CodeMap
    from bfdpy.model.inspector import Inspector
    from bfdpy.model.loading import Loading


class NativeFile:
    format: str
    arch: Arch
    edited = False

    def __init__(self, source: Source) -> None:
        self.source = source

    @property
    def kind(self) -> FileKind:
        return FileKind.OTHER

    @lazy
    def section_table(self) -> SectionTable:
        return SectionTable(self)

    @lazy
    def symbol_table(self) -> SymbolTable:
        return SymbolTable(self)

    @lazy
    def dynamic_symbol_table(self) -> SymbolTable:
        return SymbolTable(self)

    @lazy
    def relocation_table(self) -> RelocationTable:
        return RelocationTable(self)

    def relocated_sections(self) -> dict[int, int]:
        """The sections that have relocations in the file as opened, and roughly how many."""
        return Counter(self.relocation_table.section)

    def relocations_of(self, sections: Set[int]) -> RelocationTable:
        """A table to read, with those sections' relocations as opened."""
        table = self.relocation_table
        rows = [id for id in table.ids if table.section[id] in sections]
        names = ("section", "offset", "symbol", "addend", "howto", "subtrahend", "type_id")
        cells: dict[str, Any] = {name: table.array(name)[rows] for name in names}
        return RelocationTable(self, len(rows), **cells)

    @lazy
    def group_table(self) -> GroupTable:
        return GroupTable(self)

    @lazy
    def segment_table(self) -> SegmentTable:
        return SegmentTable(self)

    @lazy
    def fixup_table(self) -> FixupTable:
        return FixupTable(self)

    @lazy
    def import_table(self) -> ImportTable:
        return ImportTable(self)

    @lazy
    def export_table(self) -> ExportTable:
        return ExportTable(self)

    @lazy
    def loading(self) -> "Loading":
        from bfdpy.model.loading import Loading

        return Loading(self)

    @property
    def build_id(self) -> bytes | None:
        return None

    @property
    def base_address(self) -> int:
        """The address that the start of the file is linked for."""
        return 0

    @property
    def is_movable(self) -> bool:
        """Whether the image may be loaded at another address."""
        return True

    @property
    def entry(self) -> int | None:
        return None

    @entry.setter
    def entry(self, address: int | None) -> None:
        raise self.refusal("set the entry point")

    @property
    def soname(self) -> str | None:
        return None

    @soname.setter
    def soname(self, name: str | None) -> None:
        raise self.refusal("set the library name")

    @property
    def interpreter(self) -> str | None:
        return None

    @interpreter.setter
    def interpreter(self, path: str | None) -> None:
        raise self.refusal("set the interpreter")

    @property
    def libraries(self) -> list[str]:
        return []

    @libraries.setter
    def libraries(self, names: list[str]) -> None:
        raise self.refusal("change the needed libraries")

    def library_key(self, name: str) -> str:
        """Two names mean the same library if their keys are equal."""
        return name

    def replace_library(self, old: str, new: str) -> None:
        """Change every use of `old`; raise `self.missing_library(old)` if there is none."""
        raise self.refusal("change the needed libraries")

    def missing_library(self, name: str) -> NotFoundError:
        return NotFoundError(f"{name!r} is not among the libraries: {self.libraries}")

    @property
    def rpaths(self) -> list[str]:
        return []

    @rpaths.setter
    def rpaths(self, paths: list[str]) -> None:
        raise self.refusal("set rpaths")

    @property
    def rpaths_inherited(self) -> bool:
        return False

    @rpaths_inherited.setter
    def rpaths_inherited(self, inherited: bool) -> None:
        raise self.refusal("choose whether rpaths are inherited")

    def strip(self, debug_only: bool) -> None:
        removal.strip(self, debug_only)

    def code_map(self) -> "CodeMap":
        from bfdpy.model.code_map import CodeMap

        return CodeMap(self.section_table)

    def inspector(self) -> "Inspector":
        from bfdpy.model.inspector import Inspector

        return Inspector(self)

    # Bytes

    @lazy
    def content(self) -> Patchwork:
        """The file as opened, with the bytes that have been patched or added since."""
        return Patchwork(self.source)

    def read_span(self, offset: int, size: int, field: str) -> bytes:
        if not self.edited or offset + size > self.content.size:
            return self.source.read(offset, size, field)
        return self.content.read(offset, size)

    def check_span(self, offset: int, size: int, field: str) -> None:
        if offset + size > self.content.size:
            self.source.check(offset, size, field)

    def check_patch(self, offset: int, data: bytes) -> None:
        """Refuse a patch that saving would lose, or that would break the file."""

    def patch(self, offset: int, data: bytes) -> None:
        """Overwrite bytes of the file that a segment or section holds."""
        if self.read_span(offset, len(data), "patched bytes") != data:
            self.check_patch(offset, data)
            self.touch()
            self.content.write(offset, data)

    def write(self, *, rebuild: bool, discard_certificate: bool) -> Patchwork:
        """Encode the file from the model, which must stay as it is.

        Called only if the file was edited or `rebuild` is set. With no edit, every fixed record
        is encoded into the place it came from.
        """
        raise self.refusal("write")

    # Edits

    def touch(self) -> None:
        """Called just before any edit. It may still refuse."""
        if not self.edited and self.kind == FileKind.OBJECT:
            removal.prepare_tables(self)  # One edit can reach them all.
        self.edited = True

    @lazy
    def on_edit(self) -> Callable[[], None]:
        """`touch` for records to hold, without keeping the file alive."""
        proxy = weakref.proxy(self)
        return lambda: proxy.touch()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.source.name!r}>"

    def refusal(self, action: str) -> UnsupportedError:
        return UnsupportedError(
            f"{self.source.name}: cannot {action} in this {self.format} {self.kind}"
        )
