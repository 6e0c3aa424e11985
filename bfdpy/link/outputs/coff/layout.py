"""The layout of an image: "PE Format", "Grouped Sections", with MinGW's additions."""

import os
from collections.abc import Mapping
from functools import cache

import numpy as np

from bfdpy.backends.pe import constants as c
from bfdpy.codec.arrays import Array, align_up, groups
from bfdpy.errors import LinkError
from bfdpy.link.job import Job
from bfdpy.link.layout import OutputSection, new_output, pack
from bfdpy.model.kinds import SectionFlag

HEADERS = "<headers>"
"""An empty section at the image's base, so that symbols there move with the image."""

_JOINED = {"COMMON": ".bss", ".ctors": ".rdata", ".dtors": ".rdata"}
# fmt: off
_ORDER = (
    ".text", ".data", ".rdata", ".pdata", ".xdata", ".bss", ".edata", ".idata", ".CRT", ".tls", "",
    ".rsrc", ".reloc",
)
# fmt: on
_SORTED_AS = {".tls$AAA": "", ".tls$ZZZ": ".tls~"}
"""The runtime's marks go round every variable, whatever its section is called."""
_TABLES = {".edata", ".idata", ".pdata", ".tls", ".rsrc", ".reloc"}
"""The directories go by these names."""
_LOADER_BITS = c.SCN_MEM_SHARED | c.SCN_MEM_NOT_PAGED | c.SCN_MEM_NOT_CACHED


def output_name(name: str) -> str:
    """GCC also adds ".startup", ".unlikely" or a constructor's priority to a name."""
    stem = name[:1] + name[1:].partition(".")[0]
    return _JOINED.get(stem, stem)


def order_import_members(job: Job) -> None:
    """A GNU import library's head, entries and tail only make a table in their names' order."""
    sections, real_path = job.sections, cache(os.path.realpath)
    ids = sections.named(".idata$")
    keys = [(real_path(each.archive) if each.archive else "", each.path) for each in job.objects]
    order = sorted(range(len(keys)), key=keys.__getitem__)
    sections.rank[ids] = np.argsort(order)[sections.file[ids]]
    sections.alignment[sections.named(".idata$4", ".idata$5")] = job.arch.bits // 8


class PeLayout:
    def __init__(self, base: int, native_bits: Array, merges: Mapping[str, str]) -> None:
        """`native_bits` has the Characteristics of each input section."""
        self.base, self._native_bits = base, native_bits & _LOADER_BITS
        self._merges = merges
        self._slots: dict[tuple[str, bool, int], int] = {}
        """By output name, by whether the sections are loaded, and by their bits for the loader."""
        self.loader_bits: dict[OutputSection, int] = {}

    def define(self, job: Job) -> None:
        """The output defines the symbols."""

    def assign(self, job: Job, ids: Array) -> None:
        sections, slots = job.sections, self._slots
        bits = np.append(self._native_bits, 0).take(ids, mode="clip")
        is_loaded = sections.having(SectionFlag.ALLOC)[ids]
        stems = [name.partition("$")[0] for name in sections.name[ids].tolist()]
        keys = zip(map(cache(self._home), stems), is_loaded.tolist(), bits.tolist(), strict=True)
        sections.slot[ids] = [slots.setdefault(key, len(slots)) for key in keys]

    def _home(self, stem: str) -> str:
        name, seen = stem if stem in self._merges else output_name(stem), set()
        while (target := self._merges.get(name, name)) != name:
            if name in seen or not _TABLES.isdisjoint((name, target)):
                raise LinkError(f"cannot merge the section {name!r} into {target!r}")
            seen.add(name)
            name = target
        return name

    def place(self, job: Job) -> None:
        job.outputs, address = [], self.base + align_up(max(job.header_size, 1), c.PAGE)
        for output in sorted(self._outputs(job), key=_rank):
            is_empty = not job.sections.size[output.members].any()
            if output.name == HEADERS:
                pack(job.sections, output.members, self.base)
            elif is_empty:  # Offsets into absent debug data are 0.
                job.sections.address[output.members] = address * output.is_loaded
            else:
                output.address = address
                output.size = pack(job.sections, output.members, address) - address
                address = align_up(output.end, c.PAGE)
                job.outputs.append(output)

    def _outputs(self, job: Job) -> list[OutputSection]:
        sections, slots = job.sections, list(self._slots)
        ids = sections.in_order(sections.live.nonzero()[0])
        names = sections.name[ids].tolist()
        names = list(map(_SORTED_AS.get, names, names))
        ids = ids[sorted(range(len(ids)), key=names.__getitem__)]
        self.loader_bits = {}
        for slot, rows in groups(sections.slot[ids]):
            name, _, bits = slots[slot]
            self.loader_bits[new_output(sections, name, ids[rows])] = bits
        return list(self.loader_bits)

    def check(self, job: Job) -> None:
        if job.outputs and job.outputs[-1].end - self.base >= 1 << 31:
            job.errors.append("a PE image has to be smaller than 2 GiB")


def _rank(output: OutputSection) -> tuple[bool, int]:
    return not output.is_loaded, _ORDER.index(output.name if output.name in _ORDER else "")
