"""The contents of an object's sections, with their relocations applied."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from bfdpy.codec.arrays import Array
from bfdpy.codec.lazy import lazy
from bfdpy.errors import InvalidValueError, RelocationError, UnsupportedError
from bfdpy.model import checks
from bfdpy.model.kinds import COMMON, UNDEFINED, FileKind, SectionFlag, SymbolKind
from bfdpy.model.sections import Section
from bfdpy.model.symbols import Symbol, Symbols
from bfdpy.reloc.engine import relocate
from bfdpy.reloc.faults import Site

if TYPE_CHECKING:
    from bfdpy.model.binary import Binary

Addresses = Mapping[Any, int]
"""By item or by name."""
GivenTerms = Mapping[str, int | Addresses]
"""By the term's name: one value for every relocation, or one for each symbol."""

_CALLERS_TERMS = {
    "GOT": "the address of the GOT",
    "G": "the address of the symbol's GOT slot",
    "TP": "the thread pointer",
    "MODULE": "a TLS module id",
    "G_TP": "the address of the symbol's initial-exec TLS slot",
    "G_GD": "the address of the symbol's general-dynamic TLS slots",
    "G_LD": "the address of the module's local-dynamic TLS slots",
    "G_DESC": "the address of the symbol's TLS descriptor",
    "G_TLV": "the address of the symbol's thread-local pointer",
    "SLIDE": "the distance that the image has moved",
}
_OPTIONAL_TERMS = ("L", "Z", "FUNCTION", "IMAGE", "SECTION", "SECTION_INDEX", "DTP")


def relocated(
    binary: "Binary",
    which: Iterable[Section | str],
    sections: Addresses | None,
    symbols: Addresses | None,
    terms: GivenTerms | None,
) -> list[bytes]:
    native = binary.native
    ids = list(map(binary.sections.id_of, [which] if isinstance(which, str) else which))
    if binary.kind != FileKind.OBJECT:  # Any relocations that it kept are applied already.
        if sections or symbols or terms:
            raise UnsupportedError(f"{binary.name} is linked; rebased() moves an image as a whole")
        return list(map(native.section_table.data, ids))

    data, spans = bytearray(), {}
    starts, ends = np.zeros((2, native.section_table.count), np.int64)
    for id in dict.fromkeys(ids):
        start = len(data)
        data += native.section_table.data(id)
        starts[id], ends[id], spans[id] = start, len(data), slice(start, len(data))

    job = _ObjectJob(binary, list(spans), sections or {}, symbols or {}, terms or {})
    positions = starts[job.section] + np.minimum(job.offset, len(data)).view(np.int64)
    relocate(binary.arch, data, positions, ends[job.section], job.column("howto"), job)
    view = memoryview(data)
    return [bytes(view[spans[id]]) for id in ids]


def by_symbol(symbols: Symbols, given: Addresses) -> tuple[Array, Array]:
    """A value for each symbol id and one for NO_ID, and which of them are given.

    Names that the file does not have are passed over, so that one table can serve many files.
    """
    table = symbols.table
    values, is_given = np.zeros(table.count + 1, np.uint64), np.zeros(table.count + 1, np.bool_)
    for key, value in given.items():
        if isinstance(key, Symbol) or key in symbols:
            namesakes = table.find(key) if isinstance(key, str) else ()
            ids = [id for id in namesakes if not table.is_defined[id]] or [symbols.id_of(key)]
            values[ids], is_given[ids] = checks.unsigned(value), True
    return values, is_given


def symbol_name(binary: "Binary", symbols: Any, id: int) -> str | None:
    """The symbol's name, or its section's if it has none."""
    if id < 0:
        return None
    section = symbols.section[id]
    return symbols.name[id] or (binary.native.section_table.name[section] if section >= 0 else "")


class _ObjectJob:
    """Arrays by id have one more element, which serves NO_ID."""

    def __init__(
        self,
        binary: "Binary",
        patched: list[int],
        sections: Addresses,
        symbols: Addresses,
        terms: GivenTerms,
    ) -> None:
        self.binary, self.patched, self.terms = binary, patched, terms
        self.table, self.sections = binary.native.relocation_table, binary.native.section_table
        self.symbols = binary.native.symbol_table
        self.ids = self.select()
        self.section, self.offset = self.column("section"), self.column("offset")
        if strangers := terms.keys() - {*_CALLERS_TERMS, *_OPTIONAL_TERMS}:
            choices = ", ".join([*_CALLERS_TERMS, *_OPTIONAL_TERMS])
            raise InvalidValueError(f"{strangers.pop()!r} is no term to give: {choices}")

        self.section_address = _with_spare(self.sections.array("address"))
        for key, address in sections.items():
            self.section_address[binary.sections.id_of(key)] = checks.unsigned(address)
        place = _with_spare(self.symbols.array("section"))
        self.home = np.maximum(place, -1)
        self.home[-1] = -1
        own = self.section_address[self.home] + _with_spare(self.symbols.array("offset"))
        values, self.is_given = by_symbol(binary.symbols, symbols)
        self.is_unplaced = (place == UNDEFINED) | (place == COMMON)
        self.address = np.where(self.is_given | self.is_unplaced, values, own)

    def select(self) -> Array:
        wanted = np.zeros(self.sections.count, np.bool_)
        wanted[self.patched] = True
        chosen = wanted[self.table.array("section")]
        if len(self.table) < self.table.count:
            chosen &= self.table.positions()[:-1] >= 0
        return chosen.nonzero()[0]

    def column(self, name: str) -> Array:
        cells, ids = self.table.array(name), self.ids
        is_one_run = len(ids) and ids[-1] - ids[0] + 1 == len(ids)  # Then a view will do.
        return cells[ids[0] : ids[-1] + 1] if is_one_run else cells[ids]

    def site(self, row: int) -> Site:
        table, id = self.table, self.ids[row]
        place = f"{self.binary.name}:{self.sections.name[self.section[row]]}+{self.offset[row]:#x}"
        type = table.native_type(table.type_id[id]).name
        return Site(type, place, symbol_name(self.binary, self.symbols, table.symbol[id]))

    def term(self, name: str, rows: Array) -> Array:
        given = self.terms.get(name)
        if given is None:
            return self.default(name, rows)
        if not isinstance(given, Mapping):
            return np.full(len(rows), checks.unsigned(given), np.uint64)
        values, is_given = by_symbol(self.binary.symbols, given)
        symbols = self.symbol[rows]
        found: Array = values[symbols]
        if not (known := is_given[symbols]).all():
            found[~known] = self.default(name, rows[~known])
        return found

    def default(self, name: str, rows: Array) -> Array:
        match name:
            case "A":
                values = self.addend[rows].view(np.uint64)
            case "P":
                values = self.section_address[self.section[rows]] + self.offset[rows]
            case "S" | "L":
                values = self.addresses(self.symbol[rows], rows)
            case "M":
                values = self.addresses(self.column("subtrahend")[rows], rows)
            case "Z":
                values = _with_spare(self.symbols.array("size"))[self.symbol[rows]]
            case "FUNCTION":  # An undefined symbol seldom says what it is.
                is_function = self.is_kind(SymbolKind.FUNCTION, SymbolKind.IFUNC) | self.is_unplaced
                values = is_function[self.symbol[rows]]
            case "SECTION":
                values = self.section_address[self.home[self.symbol[rows]]]
            case "SECTION_INDEX":
                values = self.sections.positions()[self.home[self.symbol[rows]]] + 1
            case "IMAGE":
                values = np.zeros(len(rows), np.uint64)
            case "DTP":
                values = np.full(len(rows), self.tls_origin, np.uint64)
            case _:
                raise RelocationError(
                    f"{self.site(rows[0])} needs {_CALLERS_TERMS[name]}; give it in terms[{name!r}]"
                )
        return values.astype(np.uint64, copy=False)

    def addresses(self, symbols: Array, rows: Array) -> Array:
        """Debug data takes 0 for a symbol without an address, as it does from a linker."""
        if self.patches_loaded_bytes:
            lacking = self.lacks_address[symbols] & self.is_loaded[self.section[rows]]
            if lacking.any():
                names = dict.fromkeys(self.symbols.name[id] for id in symbols[lacking].tolist())
                raise RelocationError(
                    f"{self.site(rows[lacking][0])}: undefined, common and indirect symbols need"
                    f" an address in `symbols`: {', '.join(map(repr, list(names)[:10]))}"
                )
        return self.address[symbols]

    def is_kind(self, *kinds: SymbolKind) -> Array:
        return np.array([*(kind in kinds for kind in self.symbols.kind), False])

    @lazy
    def symbol(self) -> Array:
        return self.column("symbol")

    @lazy
    def addend(self) -> Array:
        return self.column("addend")

    @lazy
    def is_loaded(self) -> Array:
        return np.array([SectionFlag.ALLOC in flags for flags in self.sections.flags])

    @lazy
    def patches_loaded_bytes(self) -> bool:
        return any(SectionFlag.ALLOC in self.sections.flags[id] for id in self.patched)

    @lazy
    def lacks_address(self) -> Array:
        return (self.is_unplaced | self.is_kind(SymbolKind.IFUNC)) & ~self.is_given  # type: ignore[no-any-return]

    @lazy
    def tls_origin(self) -> int:
        template = [id for id in self.sections.ids if SectionFlag.TLS in self.sections.flags[id]]
        start = min(self.section_address[template].tolist(), default=0)
        return int(start + self.binary.arch.dtp_bias) % (1 << 64)


def _with_spare(column: Array) -> Array:
    return np.concatenate([column, np.zeros(1, column.dtype)])
