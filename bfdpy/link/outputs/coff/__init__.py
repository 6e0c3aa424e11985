"""COFF objects and PE images."""

from bfdpy.link.job import Job
from bfdpy.link.outputs import Output
from bfdpy.link.outputs.coff.inputs import CoffOutput


def new_output(job: Job) -> Output:
    if job.options.kind == "object":
        return CoffOutput(job)
    from bfdpy.link.outputs.coff.image import PeImage

    return PeImage(job)
