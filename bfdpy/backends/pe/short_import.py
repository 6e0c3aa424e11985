"""A short member of an import library: one import, from which a linker makes the slot and stub."""

from enum import IntEnum
from typing import TYPE_CHECKING

from bfdpy.backends.pe import constants as c
from bfdpy.backends.pe.schemas import IMPORT_HEADER
from bfdpy.codec.lazy import lazy
from bfdpy.codec.patchwork import Patchwork
from bfdpy.codec.schema import layout, pack
from bfdpy.codec.source import Source
from bfdpy.codec.strings import decode, encode
from bfdpy.model.kinds import ELSEWHERE, FileKind, Format, SymbolKind
from bfdpy.model.native import NativeFile
from bfdpy.model.tables import ImportTable, SymbolTable

if TYPE_CHECKING:
    from bfdpy.backends.pe.inspector import ShortImportInspector

_HEADER_SIZE = layout(IMPORT_HEADER).size
_TYPE_MASK, _NAME_TYPE_SHIFT, _NAME_TYPE_MASK = 3, 2, 7


class ImportType(IntEnum):
    CODE = 0
    DATA = 1
    CONST = 2


class NameType(IntEnum):
    """How the name that the DLL exports follows from the symbol's."""

    ORDINAL = 0
    NAME = 1
    NOPREFIX = 2
    UNDECORATE = 3
    EXPORTAS = 4


def exported_name(symbol: str, name_type: int) -> str:
    if name_type == NameType.NAME:
        return symbol
    bare = symbol[1:] if symbol.startswith(("?", "@", "_")) else symbol
    return bare.partition("@")[0] if name_type == NameType.UNDECORATE else bare


def _strings(names: list[str]) -> bytes:
    return b"".join(encode(name) + b"\0" for name in names)


def encode_short_import(
    machine: int, symbol: str, library: str, name: str | None, number: int, type: ImportType
) -> bytes:
    """`number` is a hint, or the ordinal if there is no `name`."""
    name_type, names = NameType.ORDINAL, [symbol, library]
    if name is not None:
        rules = (NameType.NAME, NameType.NOPREFIX, NameType.UNDECORATE)
        fitting = (rule for rule in rules if exported_name(symbol, rule) == name)
        name_type = next(fitting, NameType.EXPORTAS)
        names += [name] * (name_type == NameType.EXPORTAS)
    data = _strings(names)
    header = pack(
        IMPORT_HEADER,
        Sig2=c.ANONYMOUS_SIGNATURE,
        Machine=machine,
        SizeOfData=len(data),
        OrdinalOrHint=number,
        TypeInfo=type | name_type << _NAME_TYPE_SHIFT,
    )
    return header + data


class ShortImport(NativeFile):
    format = Format.COFF

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.header = source.record(IMPORT_HEADER, 0, "import header", self.on_edit)
        self.arch = c.arch_of(self.header.Machine)
        self._name_type = self.header.TypeInfo >> _NAME_TYPE_SHIFT & _NAME_TYPE_MASK
        size, count = self.header.SizeOfData, 3 if self._name_type == NameType.EXPORTAS else 2
        *names, self._rest = source.read(_HEADER_SIZE, size, "SizeOfData").split(b"\0", count)
        if len(names) < count:
            raise source.error(f"does not hold {count} names", _HEADER_SIZE, "SizeOfData", size)
        self._end = _HEADER_SIZE + size
        self.symbol, self._library, *self._export_as = map(decode, names)

    @property
    def kind(self) -> FileKind:
        return FileKind.IMPORT

    @property
    def import_type(self) -> int:
        return int(self.header.TypeInfo & _TYPE_MASK)

    @lazy
    def symbol_table(self) -> SymbolTable:
        type, name = self.import_type, self.symbol
        is_ec = self.header.Machine in (c.MACHINE_ARM64EC, c.MACHINE_ARM64X)
        if is_ec:  # The stored name is that of the native entry point.
            name = name.removeprefix("#").replace("$$h", "", 1)
        stub = SymbolKind.FUNCTION if type == ImportType.CODE else SymbolKind.DATA
        symbols = [(f"__imp_{name}", SymbolKind.DATA)]
        if type != ImportType.DATA:
            symbols.append((name, stub))
            symbols += [(f"__imp_aux_{name}", SymbolKind.DATA), (self.symbol, stub)] * is_ec
        names, kinds = map(list, zip(*symbols, strict=True))
        homes = [ELSEWHERE] * len(names)
        return SymbolTable(self, len(names), name=names, kind=kinds, section=homes)

    @lazy
    def import_table(self) -> ImportTable:
        name, ordinal = None, None
        if self._name_type == NameType.ORDINAL:
            ordinal = self.header.OrdinalOrHint
        else:
            (name,) = self._export_as or [exported_name(self.symbol, self._name_type)]
        return ImportTable(self, 1, name=[name], library=[self._library], ordinal=[ordinal])

    @property
    def libraries(self) -> list[str]:
        return [self._library]

    @libraries.setter
    def libraries(self, names: list[str]) -> None:
        raise self.refusal("add or remove a library")

    def inspector(self) -> "ShortImportInspector":
        from bfdpy.backends.pe.inspector import ShortImportInspector

        return ShortImportInspector(self)

    def library_key(self, name: str) -> str:
        return name.lower()

    def replace_library(self, old: str, new: str) -> None:
        if self.library_key(old) != self.library_key(self._library):
            raise self.missing_library(old)
        self.import_table.put(0, library=new)
        self._library = new

    def write(self, *, rebuild: bool, discard_certificate: bool) -> Patchwork:
        data = _strings([self.symbol, self._library, *self._export_as]) + self._rest
        out = Patchwork(Source(self.header.encode(SizeOfData=len(data)) + data))
        out.append(self.source.window(self._end, self.source.size - self._end, "padding"))
        return out
