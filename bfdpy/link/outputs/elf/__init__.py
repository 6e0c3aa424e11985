"""ELF outputs."""

from bfdpy.errors import UnsupportedError
from bfdpy.link.job import Job
from bfdpy.link.outputs import Output
from bfdpy.link.outputs.elf.inputs import ElfOutput
from bfdpy.link.outputs.elf.static import StaticImage


def new_output(job: Job) -> Output:
    if job.options.kind == "library":
        raise UnsupportedError("cannot link an ELF library")
    return ElfOutput(job) if job.options.kind == "object" else StaticImage(job)
