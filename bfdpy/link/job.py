"""The state of one link, which each pass takes further."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from bfdpy.arch import Arch
from bfdpy.arch.linking import Linking, linking_for
from bfdpy.codec.arrays import Array, Buffer
from bfdpy.codec.lazy import lazy
from bfdpy.codec.limits import limits
from bfdpy.errors import LinkError
from bfdpy.link.layout import OutputSection, Segment
from bfdpy.link.options import Input, Options
from bfdpy.link.tables import PLACED, Relocations, Sections, Symbols
from bfdpy.link.unloaded import Unloaded
from bfdpy.model.binary import Binary
from bfdpy.model.kinds import (
    NO_ID,
    UNDEFINED,
    USUAL_FLAGS,
    Binding,
    SectionKind,
    Selection,
    SymbolKind,
    Visibility,
)
from bfdpy.model.members import Member

File = TypeVar("File")

_SHOWN_ERRORS = 50


class Object(NamedTuple):
    binary: Binary
    path: str
    """As it was named; for a member, its name in the archive."""
    archive: str | None = None


class Library(NamedTuple):
    """A shared library, or a member of an import library."""

    binary: Binary
    input: Input


class ArchiveIndex(NamedTuple):
    keys: dict[str, int]
    """By the names that the members define, as the output spells them."""
    member_at: Callable[[int], Member]

    def get(self, name: str) -> Member | None:
        return self.member_at(self.keys[name]) if name in self.keys else None


class Group(NamedTuple):
    name: str
    selection: Selection
    symbol: int


class Winners(dict[str, int]):
    """By global name, the symbol that it means. Change it only an item at a time."""

    @lazy
    def ids(self) -> Array:
        ids = np.fromiter(self.values(), np.int64, len(self))
        ids.flags.writeable = False
        return ids

    def __setitem__(self, name: str, id: int) -> None:
        vars(self).clear()
        super().__setitem__(name, id)

    def __delitem__(self, name: str) -> None:
        vars(self).clear()
        super().__delitem__(name)


class Job:
    def __init__(self, options: Options, arch: Arch) -> None:
        self.options = options
        self.arch = arch
        self.errors: list[str] = []

        self.objects: list[Object] = []
        self.input_bytes = 0
        self.libraries: list[Library] = []
        self.names_images = False
        """Whether an input is a linked image. This is known before any input is chosen."""
        self.archive_indexes: list[ArchiveIndex] = []
        self.groups: list[Group] = []
        self.sections = Sections()
        self.symbols = Symbols()
        self.relocations = Relocations()
        """Those of loaded sections."""
        self.unloaded = Unloaded(np.arange(0), lambda _: ())
        self.globals = Winners()
        """Relocations refer to no other global symbols."""
        self.imports: dict[str, Library] = {}
        """The first library that offers each name."""

        self.outputs: list[OutputSection] = []
        self.segments: list[Segment] | None = None
        """None leaves them to the output format."""
        self.relro_end: int | None = None
        """Where a script says that the memory ends which only start-up code writes to."""
        self.page_size = 1
        self.header_size = 0
        """The bytes that the file's headers need."""
        self.maps_headers = True
        """Whether the headers are loaded, if they fit in the page before the first section."""

    @lazy
    def cpu(self) -> Linking:
        return linking_for(self.arch)

    def natives(self, kind: type[File]) -> dict[int, File]:
        """The objects of one backend, by their indices in `objects`."""
        files = enumerate(each.binary.native for each in self.objects)
        return {index: file for index, file in files if isinstance(file, kind)}

    # Symbols

    def global_ids(self) -> Array:
        return self.globals.ids

    def anchors(self, sections: Array) -> Array:
        """New symbols, for relocations to refer to the starts of those sections by."""
        return self.symbols.append(len(sections), section=sections, kind=SymbolKind.SECTION)

    def is_defined(self, name: str) -> bool:
        return name in self.globals and self.symbols.section[self.globals[name]] != UNDEFINED

    def undefined_names(self) -> list[str]:
        ids = self.global_ids()
        return self.symbols.name[ids[self.symbols.section[ids] == UNDEFINED]].tolist()  # type: ignore[no-any-return]

    def define(self, name: str, *, provide: bool = False, hidden: bool = False) -> int | None:
        """Make `name` a symbol that `set_address` will place, over any definition that it has.

        With `provide`, only if it is referred to and undefined; otherwise the result is None.
        """
        if provide and (name not in self.globals or self.is_defined(name)):
            return None
        if name not in self.globals:
            self.globals[name] = int(self.symbols.append(name=name)[0])
        id, symbols = self.globals[name], self.symbols
        symbols.section[id], symbols.offset[id], symbols.size[id] = PLACED, 0, 0
        symbols.binding[id] = Binding.GLOBAL
        if hidden:
            symbols.visibility[id] = Visibility.HIDDEN
        return id

    def set_address(self, symbol: int, address: int, output: int = NO_ID) -> None:
        """`output` indexes `outputs`. Without it the symbol is absolute."""
        self.symbols.offset[symbol] = np.uint64(address % (1 << 64)).view(np.int64)
        self.symbols.output[symbol] = output

    def address_of(self, symbol: int) -> int:
        section = self.symbols.section[symbol]
        base = int(self.sections.address[section]) if section >= 0 else 0
        return (base + int(self.symbols.offset[symbol])) % (1 << 64)

    def symbol_addresses(self) -> Array:
        return self.by_symbol(self.sections.address, 0) + self.symbols.offset

    def symbol_outputs(self) -> Array:
        """The output section that each symbol is in, or NO_ID."""
        homes = self.by_symbol(self.sections.output, NO_ID)
        return np.where(self.symbols.section == PLACED, self.symbols.output, homes)

    def are_functions(self, ids: Array) -> Array:
        """An odd address that is given as a number counts too: it can only mean Thumb code."""
        symbols = self.symbols
        is_odd = (symbols.section[ids] < UNDEFINED) & (symbols.offset[ids] & 1 == 1)
        return (symbols.kind[ids] == SymbolKind.FUNCTION) | is_odd  # type: ignore[no-any-return]

    def by_symbol(self, column: Array, otherwise: Any) -> Array:
        """For each symbol, its section's cell of `column`."""
        return np.append(column, [otherwise] * -PLACED).take(self.symbols.section)

    # Sections

    def add_section(self, name: str, kind: SectionKind, data: Buffer | int, **cells: Any) -> int:
        """A section of the linker's own, with those contents or that many zeros."""
        contents = {"size": data} if isinstance(data, int) else {"size": len(data), "buffer": data}
        cells = {"flags": USUAL_FLAGS[kind], "keep": True} | contents | cells
        return int(self.sections.append(1, name=name, kind=kind, **cells)[0])

    def output_named(self, name: str) -> OutputSection | None:
        return next((output for output in self.outputs if output.name == name), None)

    # Relocations

    def change_relocations(self, change: Callable[[Relocations], None]) -> None:
        """All of them. It is called again later, so it must not depend on the job's state."""
        change(self.relocations)
        self.unloaded.changes.append(change)

    def redirect(self, meanings: Array) -> None:
        """Make each reference to a symbol one to that symbol's cell."""

        def change(table: Relocations) -> None:
            table.symbol = meanings[table.symbol]
            if table.subtrahend.any():
                table.subtrahend = meanings[table.subtrahend]

        self.change_relocations(change)

    def is_kind(self, kinds: Iterable[str]) -> Array:
        """Which of `relocations` are of those kinds."""
        return self.kind_mask(kinds).take(self.relocations.howto)

    def kind_mask(self, kinds: Iterable[str]) -> Array:
        wanted = set(kinds)
        return np.array([row.kind in wanted for row in self.arch.howtos])

    def kinds_using(self, *terms: str) -> list[str]:
        return [
            row.kind
            for row in self.arch.howtos
            if row.expression and not row.expression.terms.isdisjoint(terms)
        ]

    # Faults

    def file_name(self, file: int) -> str:
        return "<linker>" if file == NO_ID else self.objects[file].binary.name

    def symbol_name(self, symbol: int) -> str:
        """Its own, or else its section's."""
        section = self.symbols.section[symbol]
        return str(
            self.symbols.name[symbol] or (self.sections.name[section] if section >= 0 else "")
        )

    def describe(self, section: int, offset: int | None = None) -> str:
        """As "libc.a(puts.o):(.text+0x10)"."""
        within = "" if offset is None else f"+{offset:#x}"
        file = self.file_name(self.sections.file[section])
        return f"{file}:({self.sections.name[section]}{within})"

    def allowed_bytes(self, limit: str = "expanded_bytes") -> int:
        """What one of `bfdpy.limits` comes to for all the objects together."""
        return limits.allowance(limit, self.input_bytes)

    def check(self) -> None:
        """Stop if there have been errors."""
        if errors := list(dict.fromkeys(self.errors)):
            if len(errors) > _SHOWN_ERRORS:
                errors[_SHOWN_ERRORS:] = [f"and {len(errors) - _SHOWN_ERRORS} more errors"]
            raise LinkError("\n".join(errors))
