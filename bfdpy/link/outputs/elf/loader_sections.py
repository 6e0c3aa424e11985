"""The sections that hold the loader's tables."""

from typing import NamedTuple

from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf import schemas
from bfdpy.backends.elf.new import shape_of
from bfdpy.codec.schema import layout
from bfdpy.link.job import Job
from bfdpy.link.outputs.elf.segments import Header
from bfdpy.model.kinds import NO_ID, USUAL_FLAGS, SectionKind


class _Table(NamedTuple):
    sh_type: int
    alignment: int
    link: str | None = None
    entry: str | None = None
    """The name of its records' schema."""


_TABLES = {
    ".interp": _Table(elf.SHT_PROGBITS, 1),
    ".hash": _Table(elf.SHT_HASH, 8, ".dynsym", "word"),
    ".gnu.hash": _Table(elf.SHT_GNU_HASH, 8, ".dynsym"),
    ".dynsym": _Table(elf.SHT_DYNSYM, 8, ".dynstr", "sym"),
    ".dynstr": _Table(elf.SHT_STRTAB, 1),
    ".gnu.version": _Table(elf.SHT_GNU_VERSYM, 2, ".dynsym", "half"),
    ".gnu.version_d": _Table(elf.SHT_GNU_VERDEF, 8, ".dynstr"),
    ".gnu.version_r": _Table(elf.SHT_GNU_VERNEED, 8, ".dynstr"),
    ".rela.dyn": _Table(elf.SHT_RELA, 8, ".dynsym", "rela"),
    ".rela.plt": _Table(elf.SHT_RELA, 8, ".dynsym", "rela"),
    ".dynamic": _Table(elf.SHT_DYNAMIC, 8, ".dynstr", "dyn"),
}


class LoaderSections:
    """Each starts empty, and is left out of the image if it stays so."""

    def __init__(self, job: Job) -> None:
        self.job, self.shape = job, shape_of(job.arch)
        self.ids = {name: self._add(name, table.alignment) for name, table in _TABLES.items()}
        self.sh_info: dict[str, int] = {}

    def _add(self, name: str, alignment: int) -> int:
        if name == ".dynamic":  # The loader writes to it.
            return self.job.add_section(name, SectionKind.DATA, 0, alignment=alignment)
        flags = USUAL_FLAGS[SectionKind.RODATA]
        return self.job.add_section(name, SectionKind.METADATA, 0, flags=flags, alignment=alignment)

    def fill(self, name: str, data: bytes) -> None:
        self.job.sections.set_contents(self.ids[name], data)

    def reserve(self, name: str, count: int) -> bool:
        """Make room for that many records, and tell whether that is a change."""
        before = self.size(name)
        self.job.sections.size[self.ids[name]] = count * self.entry_size(name)
        return self.size(name) != before

    def entry_size(self, name: str) -> int:
        entry = _TABLES[name].entry
        return layout(getattr(schemas, entry)(*self.shape)).size if entry else 0

    def size(self, name: str) -> int:
        return int(self.job.sections.size[self.ids[name]])

    def address(self, name: str) -> int:
        return int(self.job.sections.address[self.ids[name]])

    def headers(self) -> dict[int, Header]:
        """By section, what its header says of it."""
        numbers = {name: int(self.job.sections.output[id]) + 1 for name, id in self.ids.items()}
        return {
            self.ids[name]: {
                "sh_type": table.sh_type,
                "sh_entsize": self.entry_size(name),
                "sh_link": numbers[table.link] if table.link else 0,
                "sh_info": self.sh_info.get(name, 0),
            }
            for name, table in _TABLES.items()
        }

    def report_discarded(self, others: list[int]) -> None:
        """`others` are further sections that the loader uses."""
        sections = self.job.sections
        for name, id in [*self.ids.items(), *((sections.name[id], id) for id in others)]:
            if sections.size[id] and sections.output[id] == NO_ID:
                self.job.errors.append(f"the script discards {name}, which the loader needs")
