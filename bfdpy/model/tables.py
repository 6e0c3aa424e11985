"""The columns that a backend provides for each collection, and the edits that it may take on."""

from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from bfdpy.codec.arrays import Array
from bfdpy.codec.source import Source
from bfdpy.model.kinds import (
    NO_ID,
    UNDEFINED,
    Binding,
    SectionFlag,
    SectionKind,
    Selection,
    SymbolKind,
    Visibility,
)
from bfdpy.model.table import Constant, Table, derived


class NewSection(NamedTuple):
    name: str
    data: bytes
    """Empty if the section is zero-filled."""
    size: int
    kind: SectionKind
    flags: frozenset[SectionFlag]
    alignment: int = 1
    entry_size: int = 0


class NewSymbol(NamedTuple):
    name: str
    section: int = UNDEFINED
    """A section's id, or UNDEFINED, ABSOLUTE or COMMON."""
    offset: int = 0
    size: int = 0
    binding: Binding = Binding.GLOBAL
    kind: SymbolKind = SymbolKind.NONE
    visibility: Visibility = Visibility.DEFAULT
    alignment: int = 0


class NewSymbols(Sequence[NewSymbol]):
    """Many, without a row for each. Those of one sort differ only in name, offset and size."""

    def __init__(
        self, name: list[str], offset: Array, size: Array, examples: list[NewSymbol], sort: Array
    ) -> None:
        """`sort` indexes `examples`. Offsets and sizes are uint64."""
        self.name, self.offset, self.size = name, offset, size
        self.examples, self.sort = examples, sort

    @classmethod
    def of(cls, new: Sequence[NewSymbol]) -> Self:
        if isinstance(new, cls):
            return new
        keys = [(one.section, one.binding, one.kind, one.visibility, one.alignment) for one in new]
        examples = dict(zip(keys, new, strict=True))
        sorts = dict(zip(examples, range(len(examples)), strict=True))
        return cls(
            [one.name for one in new],
            np.array([one.offset for one in new], np.uint64),
            np.array([one.size for one in new], np.uint64),
            list(examples.values()),
            np.fromiter(map(sorts.__getitem__, keys), np.int64),
        )

    def __len__(self) -> int:
        return len(self.name)

    def __getitem__(self, row: Any) -> Any:
        return self.examples[self.sort[row]]._replace(
            name=self.name[row], offset=self.offset.item(row), size=self.size.item(row)
        )

    def greatest(self, field: str) -> NewSymbol:
        found: NewSymbol = self[getattr(self, field).argmax()]
        return found

    def each(self, cells: list[Any], dtype: Any) -> Array:
        """A column, given a cell for each example."""
        found: Array = np.array(cells, dtype)[self.sort]
        return found


class SpanTable(Table):
    """Rows that each hold a span of the file."""

    file_offset = Constant(0)
    file_size = Constant(0)
    """The bytes that the file holds, and 0 for a zero-filled section."""
    replacement = Constant(None)
    """New contents that have no place in the file yet."""
    size = Constant(0)
    _totals_are_checked = False

    def check_totals(self) -> None:
        """Called before contents are read. Many rows, each within the limits, multiply the work."""
        if not self._totals_are_checked:
            self._check_totals(self.file.source, f"contents of the {self.noun}s")
            self._totals_are_checked = True

    def _stored_rows(self) -> list[tuple[int, int]]:
        """The bytes that the file holds, and the size, of each row that can be read from it."""
        end = self.file.source.size
        rows = zip(self.file_offset, self.file_size, self.size, self.replacement, strict=True)
        return [(held, size) for at, held, size, new in rows if 0 < held <= end - at and not new]

    def _check_totals(self, source: Source, field: str) -> None:
        source.check_limit("shared_bytes", sum([held for held, _ in self._stored_rows()]), 0, field)


class SectionTable(SpanTable):
    noun = "section"
    name = Constant("")
    address = Constant(0)
    alignment = Constant(1)
    kind = Constant(SectionKind.OTHER)
    flags = Constant(frozenset())
    entry_size = Constant(0)
    group = Constant(NO_ID)

    def data(self, id: int) -> bytes:
        replacement: bytes | None = self.replacement[id]
        if replacement is not None:
            return replacement
        self.check_totals()
        size = self.file_size[id]
        field = f"contents of section {self.name[id]!r}"
        return self.file.read_span(self.file_offset[id], size, field) if size else b""

    def _check_totals(self, source: Source, field: str) -> None:
        super()._check_totals(source, field)
        most = source.allowance("expanded_bytes")  # One that exceeds it alone is refused alone.
        total = sum([size for _, size in self._stored_rows() if size <= most])
        source.check_limit("expanded_bytes", total, 0, field)

    def takes_memory(self, id: int) -> bool:
        # Thread-local bss is only a size: whatever follows it has the same address.
        return SectionFlag.ALLOC in self.flags[id] and self.kind[id] != SectionKind.TLS_BSS

    def holding(self, address: int) -> list[int]:
        starts, sizes = self.array("address"), self.array("size")
        found = ((starts <= address) & (address - starts < sizes)).nonzero()[0].tolist()
        return [id for id in found if self.is_listed(id) and self.takes_memory(id)]

    def add(self, new: NewSection) -> int:
        raise self.refusal("add")

    def add_all(self, new: Sequence[NewSection]) -> Sequence[int]:
        return list(map(self.add, new))

    def set_data(self, id: int, data: bytes) -> None:
        """Also resizes. A zero-filled section is resized by `set_size` instead."""
        raise self.refusal("replace the contents of")

    def companions(self, id: int) -> Iterable[int]:
        """Sections that only describe this one, and so are removed with it."""
        return ()

    def user_of(self, id: int, leaving: Set[int]) -> str | None:
        """Describe something native that needs the section once the `leaving` ones are gone."""
        return None


class Globals(NamedTuple):
    """The symbols that are not local: all that a linker needs to choose its inputs."""

    ids: list[int]
    names: list[str]
    is_defined: Sequence[int]
    is_strong: Sequence[int]


class SymbolTable(Table):
    """Unlisted rows can serve as relocation targets: see `for_section`."""

    noun = "symbol"
    label_prefixes: ClassVar[tuple[str, ...]] = ()
    """How the names start that assemblers give to local places, rather than to things."""
    name_prefix = ""
    """What the platform's C compiler puts before a name."""

    name = Constant("")
    section = Constant(UNDEFINED)
    offset = Constant(0)
    address = Constant(0)
    size = Constant(0)
    alignment = Constant(0)
    binding = Constant(Binding.GLOBAL)
    kind = Constant(SymbolKind.NONE)
    visibility = Constant(Visibility.DEFAULT)
    version = Constant(None)
    is_default_version = Constant(True)
    library = Constant(None)

    @derived("section")
    @staticmethod
    def is_defined(section: int) -> bool:
        return section != UNDEFINED

    def start_of(self, id: int) -> int:
        """Where the symbol's bytes start, if its address also carries a flag."""
        return int(self.address[id])

    def prefer(self, ids: Sequence[int]) -> Sequence[int]:
        def rank(id: int) -> tuple[bool, ...]:
            return (
                self.kind[id] not in (SymbolKind.DEBUG, SymbolKind.FILE),
                self.binding[id] != Binding.LOCAL,
                self.is_defined[id],
                self.is_default_version[id],
            )

        best = max(map(rank, ids))
        return [id for id in ids if rank(id) == best]

    def add(self, new: Sequence[NewSymbol]) -> Sequence[int]:
        raise self.refusal("add")

    def spread(self, new: NewSymbols, rows: list[dict[str, Any]]) -> dict[str, Any]:
        """The columns of new symbols, given the row of each example."""
        self.prepare_columns()
        return {
            column: new.each([row[column] for row in rows], self._dtype(column))
            for column in rows[0]
        } | {"name": new.name, "offset": new.offset}

    def move(self, id: int, section: int, offset: int) -> None:
        raise self.refusal("move")

    def for_section(self, section: int) -> int:
        """A symbol of kind "section" at the section's start, made if there is none."""
        raise self.refusal("add")

    def for_sections(self, sections: Sequence[int]) -> list[int]:
        return list(map(self.for_section, sections))

    def globals(self) -> Globals:
        """Of a file as it was opened."""
        bindings, places, local, weak = self.binding, self.section, Binding.LOCAL, Binding.WEAK
        ids = [id for id in self.ids if bindings[id] != local]
        names = list(map(self.name.__getitem__, ids))
        is_defined = [places[id] != UNDEFINED for id in ids]
        return Globals(ids, names, is_defined, [bindings[id] != weak for id in ids])

    def fallbacks(self) -> dict[str, str]:
        """By weak symbol, the global one that it stands for if nothing else defines it."""
        return {}

    def stand_ins(self, section: int) -> Iterable[int]:
        """The unlisted symbols that relocations use to refer to the section."""
        return ()

    def user_of(self, id: int, leaving: Set[int]) -> str | None:
        """Describe something native that needs the symbol once the `leaving` sections are gone."""
        return None

    def is_needed(self, id: int) -> bool:
        """Whether stripping keeps this local symbol although nothing refers to it."""
        return False


class GroupTable(Table):
    """Its members are the sections whose "group" column holds the group's id."""

    noun = "group"
    name = Constant("")
    address = Constant(0)
    symbol = Constant(NO_ID)
    selection = Constant(Selection.ANY)

    def add(self, symbol: int, sections: Sequence[int], selection: Selection) -> int:
        raise self.refusal("add")

    def add_all(self, members: Mapping[int, Sequence[int]], selection: Selection) -> Sequence[int]:
        """A group for each symbol, with its sections."""
        return [self.add(symbol, sections, selection) for symbol, sections in members.items()]


class SegmentTable(SpanTable):
    noun = "segment"
    name = Constant("")
    address = Constant(0)
    permissions = Constant("---")
    alignment = Constant(1)

    @derived("address")
    def load_address(self, address: int) -> int:
        return address

    def sections_in(self, id: int) -> Sequence[int]:
        sections, start, size = self.file.section_table, self.address[id], self.size[id]
        inside = (each for each in sections.ids if 0 <= sections.address[each] - start < size)
        return list(filter(sections.takes_memory, inside))


class ImportTable(Table):
    noun = "import"
    name = Constant(None)
    library = Constant(None)
    ordinal = Constant(None)
    version = Constant(None)
    weak = Constant(False)
    is_delayed = Constant(False)
    address = Constant(0)

    def add(self, name: str | None, library: str | None, ordinal: int | None, weak: bool) -> int:
        raise self.refusal("add")


class ExportTable(Table):
    noun = "export"
    name = Constant(None)
    address = Constant(0)
    ordinal = Constant(None)
    version = Constant(None)
    is_default_version = Constant(True)
    forward = Constant(None)
    weak = Constant(False)

    def prefer(self, ids: Sequence[int]) -> Sequence[int]:
        return [id for id in ids if self.is_default_version[id]] or ids

    def add(self, name: str, address: int | None, forward: str | None, ordinal: int | None) -> int:
        raise self.refusal("add")
