"""A format that is registered from outside the package converts like any other."""

import ast

import pytest

import bfdpy
from bfdpy.arch import named_arch
from bfdpy.codec.patchwork import Patchwork
from bfdpy.codec.source import Source
from bfdpy.model import registry
from bfdpy.model.native import NativeFile
from bfdpy.model.relocation_table import RelocationTable
from bfdpy.model.table import Constant
from bfdpy.model.tables import NewSymbol, SectionTable, SymbolTable
from bfdpy.reloc.howto import NativeType
from tests.convert.programs import WEAK
from tests.convert.targets import compile_with, convert, link_and_run

TYPES = dict(enumerate(NativeType(kind, kind) for kind in ("abs64", "pcrel32", "call")))
COLUMNS = {
    "section_table": ("name", "replacement", "size", "kind", "flags", "alignment"),
    "symbol_table": NewSymbol._fields,
    "relocation_table": ("section", "offset", "symbol", "howto", "addend"),
}


class Sections(SectionTable):
    def add(self, new):
        return self.append(**dict(zip(COLUMNS["section_table"], new, strict=False)))


class Symbols(SymbolTable):
    def add(self, new):
        return [self.append(**symbol._asdict()) for symbol in new]

    def for_section(self, section):
        return self.append(section=section, binding="local", kind="section")


class Relocations(RelocationTable):
    types = TYPES
    howto = Constant(0)

    def prepare(self, section):
        pass


def plain(cell):
    if isinstance(cell, frozenset):
        return tuple(map(str, cell))
    return str(cell) if isinstance(cell, str) else cell


class Tiny(NativeFile):
    """The word TINY, then the columns as a Python literal."""

    format, kind, arch = "tiny", "object", named_arch("x86_64")

    def __init__(self, source):
        super().__init__(source)
        stored = ast.literal_eval(source.read(4, source.size - 4, "tables").decode())
        for name, table in zip(COLUMNS, (Sections, Symbols, Relocations), strict=True):
            columns = stored.get(name, {})
            if "flags" in columns:
                columns["flags"] = list(map(frozenset, columns["flags"]))
            setattr(self, name, table(self, len(next(iter(columns.values()), ())), **columns))

    def write(self, **options):
        tables = {
            name: {each: list(map(plain, getattr(self, name).values(each))) for each in columns}
            for name, columns in COLUMNS.items()
        }
        return Patchwork(Source(b"TINY" + repr(tables).encode()))


@pytest.fixture(autouse=True)
def tiny_format(monkeypatch):
    monkeypatch.setattr(registry, "_backends", dict(registry._backends))

    def opened(source):
        return bfdpy.Binary(Tiny(source))

    recognises, new = (lambda head: head[:4] == b"TINY"), (lambda _: opened(Source(b"TINY{}")))
    registry.register(registry.Backend("tiny", recognises, opened, new))


@pytest.mark.parametrize(("target", "linker"), [("elf", "ld"), ("macho", "ld64")])
def test_code_runs_after_passing_through_it(target, linker, tmp_path):
    data = compile_with("zig", "elf", "x86_64", WEAK, ["-O1", "-fPIC", "-gdwarf-4"], tmp_path)
    assert ".debug_info" in convert(data, "tiny").left_out
    assert link_and_run(linker, [convert(data, "tiny", target)], tmp_path) == [249]


def test_it_has_no_known_abi(tmp_path):
    with pytest.raises(bfdpy.ConversionError, match="tiny ABI"):
        bfdpy.convert(compile_with("zig", "elf", "x86_64", WEAK, ["-O1"], tmp_path), "tiny")
