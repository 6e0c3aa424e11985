"""ELF outputs."""

from bfdpy.link.job import Job
from bfdpy.link.outputs import RAW_FORMATS, Output
from bfdpy.link.outputs.elf.inputs import ElfOutput
from bfdpy.link.outputs.elf.static import StaticImage


def new_output(job: Job) -> Output:
    options = job.options
    if options.kind == "object":
        return ElfOutput(job)
    is_flat = options.kind == "flat" or options.format in RAW_FORMATS
    if options.kind == "library" or options.pie or (job.names_images and not is_flat):
        from bfdpy.link.outputs.elf.dynamic import DynamicImage

        return DynamicImage(job)
    return StaticImage(job)
