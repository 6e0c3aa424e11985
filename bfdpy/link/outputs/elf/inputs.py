"""What ELF inputs say beyond the neutral model, and ELF names for other formats' sections."""

from collections.abc import Sequence
from functools import reduce
from operator import and_

import numpy as np

from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf import schemas
from bfdpy.backends.elf.combined import CombinedSections, CombinedSymbols, combined_relocations
from bfdpy.backends.elf.file import ElfFile
from bfdpy.backends.elf.new import shape_of
from bfdpy.codec.arrays import Array, groups, joined
from bfdpy.codec.schema import layout
from bfdpy.link import foreign
from bfdpy.link.job import Group, Job
from bfdpy.link.layout import init_priority
from bfdpy.link.outputs import Output, Wanted
from bfdpy.link.outputs.elf import attributes
from bfdpy.link.outputs.elf.ifuncs import is_ifunc
from bfdpy.link.outputs.elf.symtab import own_marks
from bfdpy.link.tables import NO_SYMBOL
from bfdpy.model.binary import Binary
from bfdpy.model.kinds import NO_ID, USUAL_FLAGS, Format, SectionFlag, SectionKind, Selection
from bfdpy.model.table import Table

_STACK_NOTE = ".note.GNU-stack"
_DROPPED = (
    _STACK_NOTE,
    ".note.GNU-split-stack",
    ".note.GNU-no-split-stack",
    ".note.gnu.build-id",
    ".note.gnu.property",  # Without it an image promises nothing, which is always true.
    ".gnu.warning",
    ".gnu.lto_",
    ".gnu.debuglto_",
    ".gnu_debuglink",
    ".llvm.lto",
    ".llvm.call-graph-profile",
    ".deplibs",
    ".sframe",
)
_SHF_MASKPROC = 0xF0000000
_METHODS = {"zlib": elf.ELFCOMPRESS_ZLIB, "zstd": elf.ELFCOMPRESS_ZSTD}
_LINKONCE, _LINKONCE_CODE = ".gnu.linkonce.", ".gnu.linkonce.t."
_NAME_OF_KIND = {
    SectionKind.CODE: ".text",
    SectionKind.DATA: ".data",
    SectionKind.RODATA: ".rodata",
    SectionKind.BSS: ".bss",
    SectionKind.INIT_ARRAY: ".init_array",
    SectionKind.FINI_ARRAY: ".fini_array",
}
_OLD_TABLES = {".ctors": SectionKind.INIT_ARRAY, ".dtors": SectionKind.FINI_ARRAY}


class ElfOutput(Output):
    name_prefix = ""
    records: Array
    """The header of each input section, and zeros for those of other formats."""

    def __init__(self, job: Job) -> None:
        super().__init__(job, Format.ELF)
        self.shape = shape_of(job.arch)
        self.e_flags = 0
        self.executable_stack = False
        self.default_versions: dict[Binary, dict[str, str]] = {}
        """For each object, the names that it marks as NAME@@VERSION."""

    def spell(self, binary: Binary, names: list[str]) -> list[str]:
        if not isinstance(binary.native, ElfFile) or self.job.options.kind == "object":
            return super().spell(binary, names)
        if "@@" not in "".join(names):
            return names
        parts = [name.partition("@@") for name in names]  # The default version is the plain name.
        marks = {name: version for name, _, version in parts if version}
        self.default_versions.setdefault(binary, marks)
        return [name for name, _, _ in parts]

    def input_tables(self) -> tuple[Sequence[Table], Sequence[Table]]:
        files = list(self.job.natives(ElfFile).values())
        if not files or len(files) < len(self.job.objects):
            return super().input_tables()
        return [CombinedSections(files)], [CombinedSymbols(files)]

    def input_relocations(self, wanted: Wanted) -> tuple[Sequence[Table], dict[int, int]]:
        files = ((self.job.objects[at].binary.native, ids) for at, ids in wanted.items())
        own = {file: ids for file, ids in files if isinstance(file, ElfFile)}
        if len(own) < len(wanted) or (table := combined_relocations(own)) is None:
            return super().input_relocations(wanted)
        return [table], dict(zip(wanted, table.file_counts, strict=True))

    def admit(self) -> None:
        job, sections = self.job, self.job.sections
        dtype = layout(schemas.shdr(*self.shape)).dtype
        files = [each.binary.native for each in job.objects]
        is_own = foreign.is_native(job, self.format)
        parts = [
            file.section_table.records
            if isinstance(file, ElfFile)
            else np.zeros(file.section_table.count, dtype)
            for file in files
        ]
        self.records = joined([np.zeros(0, dtype), *parts])
        self._follow_links()
        stacks = self.records["sh_flags"][sections.name == _STACK_NOTE]
        asked = job.options.executable_stack
        self.executable_stack = bool((stacks & elf.SHF_EXECINSTR).any()) if asked is None else asked
        sections.live[sections.named(*_DROPPED)] = False
        for id in sections.named(".zdebug"):
            sections.name[id] = ".debug" + sections.name[id].removeprefix(".zdebug")
        _group_linkonce(job)
        self.e_flags = attributes.merge(job, self.records["sh_type"], is_own.nonzero()[0].tolist())
        adopted = foreign.adopt(job, self.format, _NAME_OF_KIND)
        old = sections.named(*_OLD_TABLES)
        is_left_alone = job.options.scripts or job.options.kind == "object"
        _modernise_tables(job, np.intersect1d(old, adopted) if is_left_alone else old)

    def _follow_links(self) -> None:
        job, sections, links = self.job, self.job.sections, self.records["sh_link"]
        ids = ((self.records["sh_flags"] & elf.SHF_LINK_ORDER != 0) & (links != 0)).nonzero()[0]
        owners = (ids - sections.native_id[ids] + links[ids]).clip(max=sections.count - 1)
        for id in ids[sections.native_id[owners] != links[ids]]:
            job.errors.append(f"{job.describe(id)}: sh_link names no section")
        sections.owner[ids] = owners

    def record_of(self, section: int) -> np.void | None:
        """The input's header for a section, or for the one that it was made from."""
        sections = self.job.sections
        if sections.native_id[section] == NO_ID:
            return None
        first = sections.file[: len(self.records)].searchsorted(sections.file[section])
        record: np.void = self.records[first + sections.native_id[section]]
        return record if record["sh_type"] else None

    def annotate(self, binary: Binary, homes: Array) -> None:
        file, sections = binary.native, self.job.sections
        assert isinstance(file, ElfFile)
        file.header.e_flags, file.executable_stack = self.e_flags, self.executable_stack
        table, ids = file.section_table, (homes != NO_ID).nonzero()[0]
        for home, within in groups(homes[ids]):
            first, records = ids[within[0]], list(map(self.record_of, ids[within]))
            if records[0] is None:
                continue
            shared = reduce(and_, (0 if r is None else int(r["sh_flags"]) for r in records))
            sh_flags = table.values("sh_flags")[home] | shared & _SHF_MASKPROC
            if sections.owner[first] != NO_ID:
                sh_flags |= elf.SHF_LINK_ORDER
                table.put(home, sh_link=int(homes[sections.owner[first]]))
            table.put(home, sh_type=int(records[0]["sh_type"]), sh_flags=sh_flags)
        self.compress_debug(binary)

    def annotate_symbols(self, binary: Binary, new_ids: Array) -> None:
        file, ids = binary.native, (new_ids != NO_ID).nonzero()[0]
        assert isinstance(file, ElfFile)
        file.header.ei_osabi, table = self.osabi(), file.symbol_table
        is_unique, cpu_bits = own_marks(self.job, ids)
        for id in new_ids[ids[is_unique]].tolist():
            table.set_st_info(id, elf.STB_GNU_UNIQUE << 4 | table.values("st_info")[id] & 0xF)
        for at in cpu_bits.nonzero()[0]:
            id = int(new_ids[ids[at]])
            table.set_st_other(id, table.values("st_other")[id] | int(cpu_bits[at]))

    def osabi(self) -> int:
        is_gnu = is_ifunc(self.job).any() or own_marks(self.job, self.job.global_ids())[0].any()
        return elf.ELFOSABI_GNU if is_gnu else elf.ELFOSABI_NONE

    def compress_debug(self, binary: Binary) -> bool:
        """Tells whether that is asked for."""
        if not (method := self.job.options.compress_debug):
            return False
        assert isinstance(binary.native, ElfFile)
        table = binary.native.section_table
        for id in table.where("kind", SectionKind.DEBUG):
            if table.name[id].startswith(".debug") and table.size[id]:
                table.set_flags(id, table.flags[id] | {SectionFlag.COMPRESSED})
                table.compressed[id].ch_type = _METHODS[method]
        return True


def _group_linkonce(job: Job) -> None:
    """They came before groups. A function's goes by its name, as a group for it would."""
    sections = job.sections
    for id in sections.named(_LINKONCE).tolist():
        if sections.group[id] == NO_ID:
            sections.group[id] = len(job.groups)
            name = sections.name[id].removeprefix(_LINKONCE_CODE)
            job.groups.append(Group(name, Selection.ANY, NO_SYMBOL))


def _modernise_tables(job: Job, ids: Array) -> None:
    """Today's start-up code runs .init_array, forwards, where it once ran .ctors backwards."""
    sections, table, word = job.sections, job.relocations, job.arch.bits // 8
    if not len(ids):
        return
    rows = np.isin(table.section, ids).nonzero()[0]
    table.offset[rows] = sections.size[table.section[rows]] - word - table.offset[rows]
    for id in np.unique(table.section[rows]).tolist():  # The others only mark a table's ends.
        old = sections.name[id]
        kind = _OLD_TABLES[old[: len(".ctors")]]
        suffix = "" if old in _OLD_TABLES else f".{init_priority(old):05}"
        sections.name[id], sections.kind[id] = _NAME_OF_KIND[kind] + suffix, kind
        sections.flags[id], sections.alignment[id] = USUAL_FLAGS[kind], word
