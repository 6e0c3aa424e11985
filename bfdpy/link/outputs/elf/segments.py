"""Program headers, and with them each section's place in the file."""

from collections.abc import Iterator
from itertools import groupby, pairwise

from bfdpy.backends.elf import constants as elf
from bfdpy.codec.arrays import align_up
from bfdpy.link.job import Job
from bfdpy.link.layout import OutputSection, Segment
from bfdpy.link.outputs.elf import cpus
from bfdpy.link.outputs.elf.layout import is_relro, permissions
from bfdpy.model.kinds import SectionFlag, SectionKind

Header = dict[str, int]

_BY_SECTION = {
    ".dynamic": elf.PT_DYNAMIC,
    ".eh_frame_hdr": cpus.PT_GNU_EH_FRAME,
}
SMALLEST_PAGE = 0x1000
_STACK_ALIGNMENT = 16


def usual_segments(job: Job, executable_stack: bool) -> list[Segment]:
    loaded = [output for output in job.outputs if output.is_loaded and output.size]
    segments = _loads(job, loaded)
    if interpreter := [output for output in loaded if output.name == ".interp"]:
        # The gABI has these two precede every loaded segment.
        has_table = any(segment.has_file_header for segment in segments)
        segments[:0] = [*[Segment(elf.PT_PHDR)] * has_table, Segment(elf.PT_INTERP, interpreter)]
    if templates := [output for output in loaded if SectionFlag.TLS in output.flags]:
        segments.append(Segment(elf.PT_TLS, templates, elf.PF_R))
    if job.options.relro and (fixed := _relro(job, loaded)):
        segments.append(Segment(cpus.PT_GNU_RELRO, fixed, elf.PF_R))
    for output in loaded:
        if output.name in _BY_SECTION:
            segments.append(Segment(_BY_SECTION[output.name], [output]))
        elif is_exidx(job, output):
            segments.append(Segment(cpus.PT_ARM_EXIDX, [output]))
    for (kind, _), run in groupby(loaded, lambda output: (output.kind, output.alignment)):
        if kind == SectionKind.NOTE:
            segments.append(Segment(elf.PT_NOTE, list(run)))
    stack = elf.PF_R | elf.PF_W | elf.PF_X * executable_stack
    return [*segments, Segment(elf.PT_GNU_STACK, flags=stack)]


def is_exidx(job: Job, output: OutputSection) -> bool:
    return any(name.startswith(".ARM.exidx") for name in job.sections.name[output.members[:1]])


def _loads(job: Job, loaded: list[OutputSection]) -> list[Segment]:
    segments: list[Segment] = []
    previous = None
    for output in sorted(loaded, key=lambda output: output.address):
        if output.takes_memory:
            if previous is None or not _may_follow(job, previous, output):
                segments.append(Segment(elf.PT_LOAD))
            segments[-1].sections.append(output)
            previous = output
    if segments and job.maps_headers:
        first = segments[0].sections[0]
        fits = first.address % job.page_size >= job.header_size
        segments[0].has_file_header = fits and first.stored_at == first.address
    return segments


def _may_follow(job: Job, previous: OutputSection, output: OutputSection) -> bool:
    if (
        output.has_bytes
        and output.stored_at - output.address != previous.stored_at - previous.address
    ):
        return False
    if (previous.end - 1) // job.page_size == output.address // job.page_size:
        return True  # A page has one set of permissions, so it gets what either needs.
    gap = output.address - previous.end
    is_near = gap <= max(job.page_size, SMALLEST_PAGE, output.alignment)
    is_alike = permissions(previous) == permissions(output) or job.options.writable_code
    return is_near and is_alike and (previous.has_bytes or not output.has_bytes)


def _relro(job: Job, loaded: list[OutputSection]) -> list[OutputSection]:
    """The first run of such sections, if it ends on a page that nothing writable shares."""
    in_memory = [output for output in loaded if output.takes_memory]
    run = next((list(run) for is_fixed, run in groupby(in_memory, is_relro) if is_fixed), [])
    if not run or job.page_size < SMALLEST_PAGE:
        return []
    start, end = (
        run[0].address // job.page_size * job.page_size,
        align_up(run[-1].end, job.page_size),
    )
    if end == job.relro_end:
        return run
    others = (out for out in in_memory if out not in run and any(permissions(out)))
    return [] if any(out.address < end and out.end > start for out in others) else run


def image_start(job: Job, segments: list[Segment]) -> int | None:
    """The address of the file header, if it is loaded."""
    for segment in segments:
        if segment.type == elf.PT_LOAD and (segment.has_file_header or segment.has_program_headers):
            return _start(job, segment)
    return None


def _start(job: Job, segment: Segment) -> int:
    if not segment.sections:
        return segment.load_address or 0
    address = segment.sections[0].address
    if segment.has_file_header or segment.has_program_headers:
        return (address - job.header_size) // job.page_size * job.page_size
    return address


def check_overlaps(job: Job) -> None:
    """Sections may share addresses, as overlays do, if they are stored apart."""
    loaded = [output for output in job.outputs if output.takes_memory and output.size]
    for output in loaded:
        if max(output.end, output.stored_at + output.size) > 1 << job.arch.bits:
            job.errors.append(
                f"section {output.name} ends beyond the {job.arch.bits}-bit addresses"
            )
    at_home = [(out.address, out) for out in loaded if out.stored_at == out.address]
    stored = [(out.stored_at, out) for out in loaded if out.has_bytes]
    for spans in (at_home, stored):
        for (start, first), (next_start, second) in pairwise(sorted(spans, key=lambda s: s[0])):
            if start + first.size > next_start:
                job.errors.append(
                    f"section {first.name} ({start:#x} to {start + first.size:#x}) overlaps"
                    f" {second.name} ({next_start:#x} to {next_start + second.size:#x})"
                )


def assign_offsets(job: Job, segments: list[Segment]) -> int:
    """Give every output section its `file_offset`, and return the end of the last."""
    end, placed = job.header_size, set()
    # A packed image can be mapped, and so run, if its permissions do not differ within a page.
    page_size = max(job.page_size, SMALLEST_PAGE * job.options.writable_code)
    for segment in segments:
        if segment.type != elf.PT_LOAD or not segment.sections:
            continue
        start = _start(job, segment)
        has_headers = segment.has_file_header or segment.has_program_headers
        offset = 0 if has_headers else end + (start - end) % page_size
        for output in segment.sections:
            if output.address < start or start < 0:
                job.errors.append(f"section {output.name} lies before the start of its segment")
                job.check()
            output.file_offset = offset + output.address - start
            end = max(end, output.file_offset + output.size if output.has_bytes else offset)
        placed.update(segment.sections)
    for previous, output in zip([None, *job.outputs], job.outputs, strict=False):
        if output in placed:
            continue
        if output.has_bytes and output.size:
            output.file_offset = align_up(end, min(output.alignment, SMALLEST_PAGE))
            end = output.file_offset + output.size
        elif previous and 0 <= output.address - previous.address <= end - previous.file_offset:
            output.file_offset = previous.file_offset + output.address - previous.address
        else:
            output.file_offset = end
    return end


def program_headers(job: Job, segments: list[Segment], table_offset: int) -> Iterator[Header]:
    for segment in segments:
        header = _extent(job, segment)
        if segment.type == elf.PT_LOAD:
            header["p_align"] = job.page_size
        elif segment.type == elf.PT_PHDR:
            address, size = (
                (image_start(job, segments) or 0) + table_offset,
                job.header_size - table_offset,
            )
            header = {"p_offset": table_offset, "p_vaddr": address, "p_paddr": address}
            header |= {"p_filesz": size, "p_memsz": size, "p_align": job.arch.bits // 8}
        elif segment.type == cpus.PT_GNU_RELRO and header:
            end = align_up(header["p_vaddr"] + header["p_memsz"], job.page_size)
            loads = (out.end for out in job.outputs if out.takes_memory)
            end = min(end, align_up(max(loads), SMALLEST_PAGE))
            header |= {"p_memsz": end - header["p_vaddr"], "p_align": 1}
        elif segment.type == elf.PT_GNU_STACK:
            header = {"p_memsz": job.options.stack_size, "p_align": _STACK_ALIGNMENT}
        flags = _flags(job, segment) if segment.flags is None else segment.flags
        yield header | {"p_type": segment.type, "p_flags": flags}


def _flags(job: Job, segment: Segment) -> int:
    is_writable, is_code = (any(permissions(out)[n] for out in segment.sections) for n in range(2))
    is_writable |= is_code and job.options.writable_code
    return elf.PF_R | elf.PF_W * is_writable | elf.PF_X * is_code


def _extent(job: Job, segment: Segment) -> Header:
    members = [out for out in segment.sections if out.takes_memory or segment.type == elf.PT_TLS]
    head = job.header_size * (segment.has_file_header or segment.has_program_headers)
    start = _start(job, segment)
    if not members:
        return {"p_vaddr": start, "p_paddr": start, "p_filesz": head, "p_memsz": head}
    first = members[0]
    lead = first.address - start
    stored_at = first.stored_at - lead if segment.load_address is None else segment.load_address
    return {
        "p_offset": first.file_offset - lead,
        "p_vaddr": start,
        "p_paddr": stored_at,
        "p_filesz": max([head, *(out.end - start for out in members if out.has_bytes)]),
        "p_memsz": max(out.end for out in members) - start,
        "p_align": max(out.alignment for out in members),
    }
