"""Copying an image's segments to the saved file.

The linker's keep their offsets. Those that edits added, here or with another tool, close up behind
them, so that nothing removed leaves a hole.
"""

from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf import placement, segments
from bfdpy.backends.elf.image_plan import ImagePlan, is_edited
from bfdpy.codec.patchwork import Patchwork
from bfdpy.codec.schema import Record


class SegmentCopy:
    def __init__(self, plan: ImagePlan) -> None:
        self._plan, self._file = plan, plan.file
        floating = self._floating_loads()
        self.fixed = self._fixed_size(floating)
        """This much of the file stays where it is."""
        self._file.source.check(0, self.fixed, "p_filesz")
        content = self._wiped_content()
        self.out = content.slice(0, self.fixed)
        self._shifts: dict[Record, int] = {}
        for load in floating:
            offset = placement.congruent(self.out.size, load.p_vaddr, load.p_align)
            if load.p_filesz:
                if load.p_offset + load.p_filesz > content.size:
                    self._file.source.check(load.p_offset, load.p_filesz, "p_offset")
                self.out.write(offset, content.slice(load.p_offset, load.p_filesz))
            self._shifts[load] = offset - load.p_offset

    def shift_at(self, address: int) -> int:
        """How far the bytes for that address have moved in the file."""
        for load, shift in reversed(self._shifts.items()):
            if 0 <= address - load.p_vaddr <= load.p_memsz:
                return shift
        return 0

    def _is_debug_file(self) -> bool:
        """Its program headers may describe bytes that only the stripped file has."""
        rows = self._file.opened.sections
        is_code = rows["sh_flags"] & (elf.SHF_EXECINSTR | elf.SHF_WRITE) == elf.SHF_EXECINSTR
        return set(rows["sh_type"][is_code].tolist()) == {elf.SHT_NOBITS}

    def _floating_loads(self) -> list[Record]:
        plan, file, loads = self._plan, self._file, self._plan.loads
        if not len(file.section_table) or file.kind == "core" or self._is_debug_file():
            return []
        if plan.inserted:
            return loads[2:]
        sections, all_loads = file.section_table, file.program_headers.loads
        unloaded = [
            offset
            for id, offset in enumerate(file.opened.sections["sh_offset"].tolist())
            if offset and not sections.is_loaded(id)
            if not any(segments.stores(load, offset) for load in all_loads)
        ]
        added = [load.p_offset for load in placement.added_loads(file)]
        start = min([file.source.size, *unloaded, *added])
        if not plan.moves_headers:
            start = max(start, plan.phoff + 1)
        return [load for load in loads if load.p_offset >= start]

    def _fixed_size(self, floating: list[Record]) -> int:
        plan, file = self._plan, self._file
        ends = [len(bytes(file.header))]
        if not plan.moves_headers:
            ends.append(
                plan.phoff + min(len(plan.headers), len(file.opened.segments)) * plan.header_size
            )
        for bundle in plan.staying:
            if not any(bundle[0].was_within(load) for load in floating):
                ends += [table.old.offset + table.old.size for table in bundle if table.old]
        if not self._is_debug_file():
            headers = plan.loads if len(file.opened.sections) else plan.headers
            stored = (h for h in headers if h.p_filesz and h not in floating)
            followers = (elf.PT_PHDR, *(header.p_type for header in plan.followed))
            ends += [h.p_offset + h.p_filesz for h in stored if h.p_type not in followers]
        return max(ends)

    def _wiped_content(self) -> Patchwork:
        """Without what is written anew, so that no old name stays behind."""
        plan, opened = self._plan, self._file.opened
        stale = [(opened.header.e_shoff, opened.sections.nbytes)]
        if not plan.lowering:
            stale.append((opened.header.e_phoff, opened.segments.nbytes))
        for bundle in plan.bundles:
            if bundle in plan.moving or is_edited(bundle):
                stale += [table.old[1:] for table in bundle if table.old]
        content = self._file.content.copy()
        for offset, size in stale:
            content.write(offset, bytes(size))
        return content
