"""The layout of an image that has no script: read-only data, code, then writable data."""

from itertools import pairwise

import numpy as np

from bfdpy.codec.arrays import Array, align_up, groups
from bfdpy.link.job import Job
from bfdpy.link.layout import OutputSection, init_priority, new_output, pack
from bfdpy.model.kinds import SectionFlag, SectionKind

# fmt: off
_STEMS = (
    ".text", ".rodata", ".data.rel.ro", ".data", ".bss.rel.ro", ".bss", ".tdata", ".tbss", ".sdata",
    ".sbss", ".srodata", ".ldata", ".lbss", ".lrodata", ".init_array", ".fini_array", ".ctors",
    ".dtors", ".gcc_except_table", ".ARM.exidx", ".ARM.extab",
)
_RELRO = frozenset({
    ".preinit_array", ".init_array", ".fini_array", ".ctors", ".dtors", ".jcr", ".data.rel.ro",
    ".bss.rel.ro", ".dynamic", ".got", ".eh_frame",
})
# fmt: on
_LINKONCE = {"t": ".text", "r": ".rodata", "d": ".data", "b": ".bss", "td": ".tdata", "tb": ".tbss"}
_BY_PRIORITY = (".init_array", ".fini_array")
_SMALL, LARGE = (".sdata", ".sbss"), (".ldata", ".lbss", ".lrodata")


def output_name(name: str) -> str:
    """Compilers give each function and variable a section by adding its name to the usual one."""
    if name.startswith(".gnu.linkonce."):
        return _LINKONCE.get(name.split(".")[3], name)
    if name == "COMMON":
        return ".bss"
    dotted = name + "."
    return next((stem for stem in _STEMS if dotted.startswith(stem + ".")), name)


def is_relro(output: OutputSection) -> bool:
    """Whether only start-up code writes to it."""
    is_named = output.name in _RELRO and SectionFlag.WRITE in output.flags
    return is_named or SectionFlag.TLS in output.flags


def permissions(output: OutputSection) -> tuple[bool, bool]:
    return SectionFlag.WRITE in output.flags, SectionFlag.EXECUTE in output.flags


class DefaultLayout:
    def __init__(self, base: int, has_headers: bool) -> None:
        self.base, self.has_headers = base, has_headers
        self.slots: dict[tuple[str, bool, bool], int] = {}
        """By name, and by whether the sections are loaded and thread-local."""

    def define(self, job: Job) -> None:
        job.maps_headers = self.has_headers

    def assign(self, job: Job, ids: Array) -> None:
        sections = job.sections
        keys = list(zip(sections.name[ids].tolist(), sections.flags[ids].tolist(), strict=True))
        slots = dict.fromkeys(keys, 0)
        for name, flags in slots:
            own = ".tbss" if name == "COMMON" and SectionFlag.TLS in flags else output_name(name)
            key = (own, SectionFlag.ALLOC in flags, SectionFlag.TLS in flags)
            slots[name, flags] = self.slots.setdefault(key, len(self.slots))
        sections.slot[ids] = [slots[key] for key in keys]

    def place(self, job: Job) -> None:
        outputs = sorted(self._outputs(job), key=lambda output: self._rank(job, output))
        if templates := [output for output in outputs if SectionFlag.TLS in output.flags]:
            templates[0].alignment = max(output.alignment for output in templates)
        job.outputs = [output for output in outputs if job.sections.size[output.members].any()]
        loaded = [output for output in job.outputs if output.is_loaded]
        before = {output: previous for previous, output in pairwise(loaded)}
        address = tls_end = self.base + job.header_size * self.has_headers
        for output in outputs:
            if not output.is_loaded:
                output.size = pack(job.sections, output.members, 0)
                continue
            if output in before:
                address = _after(job, before[output], output, address)
            start = address if output.takes_memory else max(address, tls_end)
            start = align_up(start, output.alignment)
            output.address = job.options.section_starts.get(output.name, start)
            output.size = pack(job.sections, output.members, output.address) - output.address
            if output.takes_memory:
                address = output.end
            else:
                tls_end = output.end

    def _outputs(self, job: Job) -> list[OutputSection]:
        sections, names = job.sections, [name for name, _, _ in self.slots]
        ids, outputs = sections.in_order(sections.live.nonzero()[0]), []
        for slot, within in groups(sections.slot[ids]):
            members = ids[within]
            if names[slot] in _BY_PRIORITY:
                priorities = [init_priority(name) for name in sections.name[members]]
                members = members[np.argsort(priorities, kind="stable")]
            outputs.append(new_output(sections, names[slot], members))
        return outputs

    def _rank(self, job: Job, output: OutputSection) -> tuple[bool, ...]:
        is_writable, is_code = permissions(output)
        is_table = output.kind in (SectionKind.NOTE, SectionKind.METADATA)
        # Where the caller chooses the code's address, its constants are expected to follow it.
        code_leads = not self.has_headers or ".text" in job.options.section_starts
        return (
            not output.is_loaded,
            not (is_table and self.has_headers and not is_writable),
            is_writable,
            is_code != code_leads,
            SectionFlag.TLS not in output.flags,
            not is_relro(output),
            not output.has_bytes,
            output.name in LARGE,
            (output.name in _SMALL) == output.has_bytes,  # Small data stays together.
            output.kind != SectionKind.NOTE,
            output.name not in (".text", ".data", ".rodata"),
        )

    def check(self, job: Job) -> None:
        """It has no regions to overflow."""


def _after(job: Job, previous: OutputSection, output: OutputSection, address: int) -> int:
    """Other permissions need another page. The same offset into it saves padding the file."""
    if job.options.relro and is_relro(previous) and not is_relro(output):
        return align_up(address, job.page_size)
    if permissions(previous) != permissions(output) and address % job.page_size:
        return address + job.page_size
    return address
