"""What ELF inputs say beyond the neutral model, and ELF names for other formats' sections."""

import numpy as np

from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf import schemas
from bfdpy.backends.elf.file import ElfFile
from bfdpy.backends.elf.new import shape_of
from bfdpy.codec.arrays import Array
from bfdpy.codec.schema import layout
from bfdpy.link import foreign
from bfdpy.link.job import Group, Job
from bfdpy.link.layout import init_priority
from bfdpy.link.outputs import Output
from bfdpy.link.outputs.elf import attributes
from bfdpy.link.tables import NO_SYMBOL
from bfdpy.model.binary import Binary
from bfdpy.model.kinds import NO_ID, USUAL_FLAGS, Format, SectionKind, Selection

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

    def admit(self) -> None:
        job, sections = self.job, self.job.sections
        dtype = layout(schemas.shdr(*self.shape)).dtype
        files = [each.binary.native for each in job.objects]
        is_own = foreign.is_native(job, self.format)
        parts = (
            file.opened.sections.data or bytes(dtype.itemsize)
            if isinstance(file, ElfFile)
            else bytes(file.section_table.count * dtype.itemsize)
            for file in files
        )
        self.records = np.frombuffer(b"".join(parts), dtype)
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
        table = file.section_table
        for home, id in zip(*np.unique(homes, return_index=True), strict=True):
            if home != NO_ID and (record := self.record_of(id)) is not None:
                cells = {"sh_type": int(record["sh_type"])}
                if sections.owner[id] != NO_ID:
                    cells["sh_flags"] = table.values("sh_flags")[home] | elf.SHF_LINK_ORDER
                    cells["sh_link"] = int(homes[sections.owner[id]])
                table.put(int(home), **cells)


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
