"""Mach-O outputs."""

from bfdpy.errors import UnsupportedError
from bfdpy.link.job import Job
from bfdpy.link.outputs import Output
from bfdpy.link.outputs.macho.inputs import MachOOutput


def new_output(job: Job) -> Output:
    if job.options.kind != "object":
        raise UnsupportedError(f'cannot link a Mach-O {job.options.kind}; format="elf" takes these')
    return MachOOutput(job)
