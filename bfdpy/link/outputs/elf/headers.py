"""Section headers, and the tables that follow the sections in the file."""

from collections.abc import Callable, Mapping

import numpy as np

from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf import schemas, section_kinds
from bfdpy.backends.elf.new import shape_of
from bfdpy.codec.arrays import align_up
from bfdpy.codec.schema import layout, pack
from bfdpy.codec.strings import StringTableBuilder
from bfdpy.link.job import Job
from bfdpy.link.layout import OutputSection
from bfdpy.link.outputs.elf.segments import Header, is_exidx
from bfdpy.link.outputs.elf.symtab import SymbolTable
from bfdpy.model.kinds import NO_ID, SectionFlag

_POOL_FLAGS = frozenset({SectionFlag.MERGE, SectionFlag.STRINGS})


def section_header(
    job: Job,
    output: OutputSection,
    record_of: Callable[[int], np.void | None],
    own_fields: Mapping[int, Header],
) -> Header:
    """`own_fields` has, by input section, what the linker's own tables put in their headers."""
    header = {
        "sh_type": section_kinds.type_of(output.kind),
        "sh_flags": section_kinds.bits_of(output.flags),
        "sh_addr": output.address,
        "sh_offset": output.file_offset,
        "sh_size": output.size,
        "sh_addralign": output.alignment,
    }
    sections, members = job.sections, output.members
    if not len(members) or not output.has_bytes:
        return header
    first, last = (record_of(id) for id in members[[0, -1]])
    is_special = first is not None and first["sh_type"] not in (elf.SHT_PROGBITS, elf.SHT_NOBITS)
    if (
        is_special
        and first is not None
        and last is not None
        and first["sh_type"] == last["sh_type"]
    ):
        header["sh_type"] = int(first["sh_type"])
    if len(members) == 1 and (pool := _POOL_FLAGS & sections.flags[members[0]]):
        header["sh_flags"] |= section_kinds.bits_of(pool)
        header["sh_entsize"] = int(sections.entry_size[members[0]])
    if is_exidx(job, output) and (owner := sections.owner[members[0]]) != NO_ID:
        header["sh_flags"] |= elf.SHF_LINK_ORDER
        header["sh_link"] = int(sections.output[owner]) + 1
    return header | own_fields.get(members[sections.size[members].argmax()], {})


class Tail:
    """What follows the sections: the symbols, the section names and the section headers."""

    def __init__(self, job: Job, start: int) -> None:
        self.shape, self.word = shape_of(job.arch), job.arch.bits // 8
        self.start, self.data = start, bytearray()
        self.headers: list[Header] = [{}]
        self.names = StringTableBuilder()

    def describe(self, name: str, header: Header) -> None:
        self.headers.append(header | {"sh_name": self.names.add(name)})

    def add_symbols(self, table: SymbolTable) -> None:
        fields = {"sh_link": len(self.headers) + 1, "sh_info": table.first_global}
        fields["sh_entsize"] = layout(schemas.sym(*self.shape)).size
        self._add(".symtab", elf.SHT_SYMTAB, table.symbols, self.word, **fields)
        self._add(".strtab", elf.SHT_STRTAB, table.names, 1)

    def finish(self) -> Header:
        """Gives the fields of the file header that describe the section headers."""
        self.names.add(".shstrtab")
        self._add(".shstrtab", elf.SHT_STRTAB, bytes(self.names.data), 1)
        schema = schemas.shdr(*self.shape)
        table = b"".join(pack(schema, **header) for header in self.headers)
        return {
            "e_shoff": self._append(table, self.word),
            "e_shentsize": layout(schema).size,
            "e_shnum": len(self.headers),
            "e_shstrndx": len(self.headers) - 1,
        }

    def _add(self, name: str, sh_type: int, data: bytes, alignment: int, **fields: int) -> None:
        extent = {"sh_offset": self._append(data, alignment), "sh_size": len(data)}
        self.describe(name, {"sh_type": sh_type, "sh_addralign": alignment} | extent | fields)

    def _append(self, data: bytes, alignment: int) -> int:
        offset = align_up(self.start + len(self.data), alignment)
        self.data += bytes(offset - self.start - len(self.data)) + data
        return offset
