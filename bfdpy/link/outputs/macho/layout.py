"""Sections of one name are joined, in the segments and the order that ld64 gives them."""

from typing import NamedTuple

import numpy as np

from bfdpy.backends.macho import constants as c
from bfdpy.backends.macho.section_kinds import usual_segment
from bfdpy.codec.arrays import Array, align_up, groups
from bfdpy.link import eh_frame
from bfdpy.link.job import Job
from bfdpy.link.layout import OutputSection, new_output, pack
from bfdpy.model.kinds import NO_ID, SectionFlag, SectionKind

TEXT, DATA, DATA_CONST = "__TEXT", "__DATA", "__DATA_CONST"
_JOINED = {
    "COMMON": "__DATA,__common",
    eh_frame.NAME: "__TEXT,__eh_frame",
    "__TEXT,__StaticInit": "__TEXT,__text",
    "__TEXT,__textcoal_nt": "__TEXT,__text",
    "__TEXT,__const_coal": "__TEXT,__const",
    "__DATA,__const_coal": "__DATA,__const",
    "__DATA,__datacoal_nt": "__DATA,__data",
}
_CONSTANT = ("__got", "__mod_init_func", "__mod_term_func", "__const", "__cfstring")
"""dyld protects these once it has fixed them up."""
_SEGMENT_RANKS = {TEXT: -3, DATA_CONST: -2, DATA: -1}
_FIRST = ("__text", "__stubs", "__stub_helper", "__got", "__la_symbol_ptr")
_LAST = ("__unwind_info", "__eh_frame")
_NAME_RANKS = {name: rank for rank, name in enumerate(_FIRST, -len(_FIRST))}
_NAME_RANKS |= {name: rank for rank, name in enumerate(_LAST, 1)}
_KIND_RANKS = {
    SectionKind.CODE: -1,
    SectionKind.TLS_DATA: 1,  # The two kinds of thread-local data form one template.
    SectionKind.TLS_BSS: 2,
    SectionKind.BSS: 3,
}
_LARGEST_FILE = 1 << 32


class Region(NamedTuple):
    """A segment."""

    name: str
    address: int
    size: int
    file_offset: int
    file_size: int
    sections: list[OutputSection]


class MachOLayout:
    def __init__(self, base: int) -> None:
        self.base = base
        self.slots: dict[str, int] = {}
        self.regions: list[Region] = []

    def define(self, job: Job) -> None:
        """Readers number segments by their sections, so __TEXT has one even if it is empty."""
        self.text = job.add_section("__TEXT,__text", SectionKind.CODE, 0)

    def output_name(self, job: Job, id: int) -> str:
        sections = job.sections
        name: str = _JOINED.get(sections.name[id], sections.name[id])
        segment, comma, short = name.partition(",")
        if not comma:
            segment, short = usual_segment(sections.kind[id], sections.flags[id]), name
        is_constant = segment == DATA and short in _CONSTANT and job.options.relro
        return f"{DATA_CONST if is_constant else segment},{short}"

    def assign(self, job: Job, ids: Array) -> None:
        names = job.sections.name[ids].tolist()
        samples = dict(zip(names, ids.tolist(), strict=True))
        slots = {
            name: self.slots.setdefault(self.output_name(job, id), len(self.slots))
            for name, id in samples.items()
        }
        job.sections.slot[ids] = [slots[name] for name in names]

    def place(self, job: Job) -> None:
        segments: dict[str, list[OutputSection]] = {TEXT: []}
        for output in self._outputs(job):
            segments.setdefault(output.name.partition(",")[0], []).append(output)
        self.regions, address, offset = [], self.base, 0
        for name in sorted(segments, key=lambda name: _SEGMENT_RANKS.get(name, 0)):
            region = _place_segment(job, name, sorted(segments[name], key=_rank), address, offset)
            self.regions.append(region)
            address, offset = address + region.size, offset + region.file_size
        job.outputs = [output for region in self.regions for output in region.sections]

    def _outputs(self, job: Job) -> list[OutputSection]:
        """An empty section is left out unless a symbol is in it."""
        sections, names = job.sections, list(self.slots)
        ids = sections.in_order((sections.live & (sections.slot != NO_ID)).nonzero()[0])
        is_used = sections.size > 0
        is_named = np.zeros(job.symbols.count, np.bool_)
        is_named[job.global_ids()] = is_named[job.relocations.symbol] = True
        homes = job.symbols.section[is_named]
        is_used[homes[homes >= 0]] = is_used[self.text] = True
        outputs = [
            new_output(sections, names[slot], ids[rows])
            for slot, rows in groups(sections.slot[ids])
            if is_used[ids[rows]].any()
        ]
        template = [output for output in outputs if SectionFlag.TLS in output.flags]
        for output in template:
            output.alignment = max(each.alignment for each in template)
        return outputs

    def check(self, job: Job) -> None:
        if len(job.outputs) > c.MAX_SECT:
            job.errors.append(f"an image has at most {c.MAX_SECT} sections, not {len(job.outputs)}")
        last = self.regions[-1]
        if last.file_offset + last.file_size >= _LARGEST_FILE or last.address + last.size >> 62:
            job.errors.append("the image is too large for Mach-O, or its address too high")
        job.check()


def _rank(output: OutputSection) -> tuple[int, int]:
    return _KIND_RANKS.get(output.kind, 0), _NAME_RANKS.get(output.name.partition(",")[2], 0)


def _place_segment(
    job: Job, name: str, outputs: list[OutputSection], start: int, offset: int
) -> Region:
    end = stored_end = start + job.header_size * (name == TEXT)
    for output in outputs:
        output.address = align_up(end, output.alignment)
        end = pack(job.sections, output.members, output.address)
        output.size = end - output.address
        if output.has_bytes:
            output.file_offset, stored_end = offset + output.address - start, end
    size, file_size = (align_up(each - start, job.page_size) for each in (end, stored_end))
    return Region(name, start, size, offset, file_size, outputs)
