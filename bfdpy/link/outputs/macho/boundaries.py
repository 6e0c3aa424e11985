"""The symbols that ld64 defines: the header's, and those of sections' and segments' ends."""

import re

from bfdpy.backends.macho import constants as c
from bfdpy.link.job import Job
from bfdpy.link.outputs.macho.layout import TEXT, Region
from bfdpy.link.outputs.macho.symtab import EXECUTE_HEADER
from bfdpy.model.kinds import NO_ID, SectionKind, SymbolKind

_DSO_HANDLE = "___dso_handle"
_HEADERS = {
    c.MH_EXECUTE: EXECUTE_HEADER,
    c.MH_DYLIB: "__mh_dylib_header",
    c.MH_BUNDLE: "__mh_bundle_header",
}
_SECTION = re.compile(r"section\$(start|end)\$([^$]+)\$(.+)")
_SEGMENT = re.compile(r"segment\$(start|end)\$(.+)")


class Boundaries:
    def __init__(self, job: Job, filetype: int) -> None:
        self.job = job
        self.places: dict[int, tuple[str, str]] = {}
        """By symbol, which end of which segment it is."""
        for name in (_HEADERS[filetype], _DSO_HANDLE):
            is_exported = name == EXECUTE_HEADER
            self._define(name, "start", TEXT, provide=not is_exported, hidden=not is_exported)
        for name in job.undefined_names():
            if match := _SECTION.fullmatch(name):
                self._mark_section(name, *match.groups())
            elif match := _SEGMENT.fullmatch(name):
                self._define(name, *match.groups(), provide=True, hidden=True)

    def _define(self, name: str, end: str, segment: str, *, provide: bool, hidden: bool) -> None:
        if (id := self.job.define(name, provide=provide, hidden=hidden)) is not None:
            self.places[id], self.job.symbols.file[id] = (end, segment), NO_ID

    def _mark_section(self, name: str, end: str, segment: str, section: str) -> None:
        """The symbol goes in an empty section that ranks before or after all the others."""
        job, symbols, long_name = self.job, self.job.symbols, f"{segment},{section}"
        usual = SectionKind.RODATA if segment == TEXT else SectionKind.DATA
        kind = next(iter(job.sections.kind[job.sections.name == long_name]), usual)
        rank = float("-inf" if end == "start" else "inf")
        id = job.define(name, hidden=True)
        symbols.section[id] = job.add_section(long_name, kind, 0, rank=rank)
        symbols.file[id], symbols.kind[id] = NO_ID, SymbolKind.NONE

    def place(self, regions: list[Region]) -> None:
        job, by_name = self.job, {region.name: region for region in regions}
        for id, (end, segment) in self.places.items():
            if region := by_name.get(segment):
                job.set_address(id, region.address + region.size * (end == "end"), 0)
            else:
                job.errors.append(f"there is no segment for {job.symbols.name[id]}")
