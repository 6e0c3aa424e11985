"""An object format for x86-64: the word TINY, then the rows of its tables as JSON.

Importing this module registers it. To stay short, it trusts the files that it reads.
"""

import json

import bfdpy
from bfdpy import extend

MAGIC = b"TINY"
KINDS = ("abs64", "pcrel32", "call")
TYPES = {number: extend.NativeType(kind.upper(), kind) for number, kind in enumerate(KINDS)}

# The columns that JSON has no type for, with how to write and to read a cell.
ENCODERS = {"replacement": bytes.hex, "flags": sorted}
DECODERS = {"replacement": bytes.fromhex, "flags": frozenset}


class Sections(extend.SectionTable):
    saved = ("name", "replacement", "size", "kind", "flags", "alignment")

    def add(self, new):
        return self.append(**dict(zip(self.saved, new, strict=False)))


class Symbols(extend.SymbolTable):
    saved = extend.NewSymbol._fields

    def add(self, new):
        return [self.append(**symbol._asdict()) for symbol in new]

    def for_section(self, section):
        return self.append(section=section, binding="local", kind="section")


class Relocations(extend.RelocationTable):
    saved = ("section", "offset", "symbol", "type_id", "addend")
    types = TYPES

    def prepare(self, section):
        """Overriding this allows edits."""


class Tiny(extend.NativeFile):
    format, kind, arch = "tiny", "object", extend.named_arch("x86_64")

    def __init__(self, source):
        super().__init__(source)
        text = source.read(len(MAGIC), source.size - len(MAGIC), "tables")
        sections, symbols, relocations = json.loads(text)
        self.section_table = self._read(Sections, sections)
        self.symbol_table = self._read(Symbols, symbols)
        self.relocation_table = self._read(Relocations, relocations)

    def _read(self, table, rows):
        columns = {
            name: [DECODERS.get(name, same)(row[name]) for row in rows] for name in table.saved
        }
        return table(self, len(rows), **columns)

    def write(self, **options):
        tables = [
            [
                {name: ENCODERS.get(name, same)(table.values(name)[id]) for name in table.saved}
                for id in table.ids
            ]
            for table in (self.section_table, self.symbol_table, self.relocation_table)
        ]
        return extend.Patchwork(extend.Source(MAGIC + json.dumps(tables).encode()))


def same(cell):
    return cell


def open_tiny(source):
    return bfdpy.Binary(Tiny(source))


def new_tiny(arch):
    if arch != Tiny.arch:
        raise bfdpy.UnsupportedError(f"tiny has no {arch}")
    return open_tiny(extend.Source(MAGIC + b"[[], [], []]"))


extend.register_format(
    extend.Backend("tiny", lambda head: head.startswith(MAGIC), open_tiny, new_tiny)
)
