"""Load-time relocations, found as the loader finds them."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf import relocation_records as formats
from bfdpy.backends.elf.headers import Headers
from bfdpy.backends.elf.relocation_records import Records
from bfdpy.backends.elf.relocation_types import types_for
from bfdpy.codec.arrays import Array
from bfdpy.codec.lazy import lazy
from bfdpy.codec.schema import layout
from bfdpy.model.kinds import NO_ID
from bfdpy.model.relocation_table import FixupTable
from bfdpy.model.table import stored
from bfdpy.reloc.howto import NativeType

if TYPE_CHECKING:
    from bfdpy.backends.elf.file import ElfFile

# The tags of each table's address and size, and the section type of its form.
_TABLES = (
    (elf.DT_RELA, elf.DT_RELASZ, elf.SHT_RELA),
    (elf.DT_REL, elf.DT_RELSZ, elf.SHT_REL),
    (elf.DT_RELR, elf.DT_RELRSZ, elf.SHT_RELR),
    (elf.DT_ANDROID_RELR, elf.DT_ANDROID_RELRSZ, elf.SHT_RELR),
    (elf.DT_ANDROID_RELA, elf.DT_ANDROID_RELASZ, elf.SHT_ANDROID_RELA),
    (elf.DT_ANDROID_REL, elf.DT_ANDROID_RELSZ, elf.SHT_ANDROID_REL),
)
_PLT_FORMS = {elf.DT_RELA: elf.SHT_RELA, elf.DT_REL: elf.SHT_REL, elf.DT_CREL: elf.SHT_CREL}
PLAIN_FORMS = (elf.SHT_REL, elf.SHT_RELA)
# The loader ignores what these find in place: a slot starts out pointing into the PLT.
_WITHOUT_ADDEND = ("got_slot", "jump_slot", "tls_module")


class Stream(NamedTuple):
    offset: int
    size: int
    form: int
    tag: int = elf.DT_NULL
    """The dynamic entry that gives its address."""


class ElfFixups(FixupTable):
    file: "ElfFile"

    def __init__(self, file: "ElfFile") -> None:
        self.streams = sorted(find_streams(file.opened))
        self._packed = {s: _unpack(file, s) for s in self.streams if s.form not in PLAIN_FORMS}
        self._plain = {s: _rows(file, s) for s in self.streams if s.form in PLAIN_FORMS}
        addresses = [
            self._plain[s]["r_offset"] if s in self._plain else self._packed[s].offset
            for s in self.streams
        ]
        address = np.concatenate(
            [np.zeros(0, np.uint64), *addresses], dtype=np.uint64, casting="unsafe"
        )
        super().__init__(file, len(address), address=address)

    @lazy
    def parts(self) -> list[Records]:
        """The rows of each stream."""
        opened = self.file.opened
        return [
            self._packed.get(s) or formats.from_rows(opened, self._plain[s]) for s in self.streams
        ]

    @lazy
    def _opened(self) -> Records:
        return formats.concatenate(self.parts)

    @property
    def types(self) -> Mapping[int, NativeType]:
        return types_for(self.file.arch)

    @property
    def symbol_limit(self) -> int:
        """One more than the highest symbol index in use."""
        return int(self._opened.symbol.max(initial=0)) + 1

    @stored
    def type_id(self) -> Array:
        return self._opened.type & formats.type_mask(self.file.arch)

    @stored
    def symbol(self) -> Array:
        symbols, count = self._opened.symbol, len(self.file.dynamic_symbol_table.records)
        self.file.opened.check_indices(symbols, count, "r_sym")
        return np.where(symbols, symbols, NO_ID)

    @stored
    def addend(self) -> Array:
        addends, howtos = self._opened.addend.copy(), self.array("howto")
        sizes = [len(records.offset) for records in self.parts]
        in_place = np.repeat([not records.is_explicit for records in self.parts], sizes)
        if not in_place.any():
            return addends
        in_place &= ~np.isin(howtos, [self.file.arch.howto_index[k] for k in _WITHOUT_ADDEND])
        addresses, width = self.array("address"), self.file.arch.bits // 8
        for load in self.file.opened.loads:
            into = addresses - np.uint64(load.address)
            rows = (in_place & (into < load.size)).nonzero()[0]
            if len(rows):
                in_place[rows] = False
                low, high = int(into[rows].min()), min(int(into[rows].max()) + width, load.size)
                data = self.file.source.read(load.offset + low, high - low, "p_offset")
                types = self.array("type_id")[rows], howtos[rows]
                addends[rows] = self.read_addends(data + bytes(width), into[rows] - low, *types)
        if width == 4:  # An address is not negative.
            addends[howtos == self.file.arch.howto_index["relative"]] &= 0xFFFFFFFF
        return addends

    def encode(self, symbol_index: Array) -> Iterator[tuple[Stream, bytes]]:
        """The bytes of each table of fixed records."""
        start = 0
        for stream, records in zip(self.streams, self.parts, strict=True):
            rows = slice(start, start + len(records.offset))
            start = rows.stop
            if stream.form in PLAIN_FORMS:
                symbols = np.maximum(symbol_index[self.array("symbol")[rows]], 0)
                current = records._replace(offset=self.array("address")[rows], symbol=symbols)
                yield stream, formats.encode(self.file.opened, current)


def find_streams(opened: Headers) -> Iterator[Stream]:
    tags = opened.tags
    if not tags:  # A static program applies its own IFUNC relocations.
        if opened.header.e_type != elf.ET_REL and opened.has_sound_sections:
            yield from _loaded_sections(opened)
        return
    plt, plt_size = tags.get(elf.DT_JMPREL, 0), tags.get(elf.DT_PLTRELSZ, 0)
    if plt_size and elf.DT_JMPREL in tags:
        form = _PLT_FORMS.get(tags.get(elf.DT_PLTREL, 0))
        if form is None:
            raise opened.source.error("is not a form of relocation", 0, "DT_PLTREL")
        yield Stream(opened.offset_of(plt, "DT_JMPREL"), plt_size, form, elf.DT_JMPREL)
    for address_tag, size_tag, form in _TABLES:
        address, size = tags.get(address_tag), tags.get(size_tag, 0)
        if address is not None and address <= plt and address + size == plt + plt_size:
            size -= plt_size  # Some linkers count the PLT's relocations in both tables.
        if address is not None and size:
            yield Stream(opened.offset_of(address, "relocation table"), size, form, address_tag)
    if elf.DT_CREL in tags:
        yield Stream(*opened.rest_of_segment(tags[elf.DT_CREL], "DT_CREL"), elf.SHT_CREL)


def _loaded_sections(opened: Headers) -> Iterator[Stream]:
    flags = opened.sections["sh_flags"].tolist()
    found = [
        id
        for id, sh_type in enumerate(opened.section_types)
        if sh_type in PLAIN_FORMS and flags[id] & elf.SHF_ALLOC
    ]
    opened.check_total_size(found)
    for id in found:
        yield Stream(*opened.section_span(id, "sh_offset"), opened.section_types[id])


def _rows(file: "ElfFile", stream: Stream) -> Array:
    schema = formats.schema_of(file.opened, stream.form == elf.SHT_RELA)
    count = stream.size // layout(schema).size
    return file.source.rows(schema, stream.offset, count, "size of the relocation table")


def _unpack(file: "ElfFile", stream: Stream) -> Records:
    opened, (offset, size, form, _) = file.opened, stream
    if form == elf.SHT_RELR:
        relative = (
            number for number, row in types_for(file.arch).items() if row.kind == "relative"
        )
        return formats.decode_relr(opened, offset, size, next(relative, 0))
    if form == elf.SHT_CREL:
        return formats.decode_crel(opened, offset, size)
    return formats.decode_android(opened, offset, size, form == elf.SHT_ANDROID_RELA)
