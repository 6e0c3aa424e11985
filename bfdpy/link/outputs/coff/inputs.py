"""What COFF inputs say beyond the neutral model."""

from bfdpy.backends.pe.sections import DIRECTIVES
from bfdpy.link import foreign
from bfdpy.link.job import Job
from bfdpy.link.outputs import Output
from bfdpy.model.kinds import Format, SectionKind

_NAME_OF_KIND = {
    SectionKind.CODE: ".text",
    SectionKind.DATA: ".data",
    SectionKind.RODATA: ".rdata",
    SectionKind.BSS: ".bss",
}
_TIED_TO_THEIR_FILE = (".debug$", ".llvm_addrsig", ".gfids$", ".giats$", ".gljmp$", ".gehcont$")
"""They hold indices into their own object's symbols or types."""


class CoffOutput(Output):
    def __init__(self, job: Job) -> None:
        super().__init__(job, Format.COFF)

    def admit(self) -> None:
        job, sections = self.job, self.job.sections
        foreign.adopt(job, self.format, _NAME_OF_KIND)
        sections.live[sections.named(*_TIED_TO_THEIR_FILE)] = False
        job.symbols.name[job.symbols.name == "@feat.00"] = ""
        if job.options.kind != "object":
            return
        for id in (sections.name == ".sxdata").nonzero()[0]:
            job.errors.append(f"{job.describe(id)}: cannot renumber safe exception handlers")
        for id in (sections.name == DIRECTIVES).nonzero()[0].tolist():
            table = job.objects[sections.file[id]].binary.native.section_table
            text = table.data(sections.native_id[id]).removeprefix(b"\xef\xbb\xbf")
            sections.set_contents(id, text.rstrip(b"\0") + b" ")
            sections.live[id], sections.alignment[id] = True, 1
