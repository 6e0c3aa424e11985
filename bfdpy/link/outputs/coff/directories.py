"""Where the loader's tables are, and what they need once they are relocated."""

import numpy as np

from bfdpy.backends.pe import constants as c
from bfdpy.backends.pe import schemas
from bfdpy.backends.pe.characteristics import with_alignment
from bfdpy.backends.pe.constants import Directory
from bfdpy.codec.schema import Schema, layout
from bfdpy.errors import LinkError
from bfdpy.link.job import Job
from bfdpy.link.outputs.coff import base_relocations, imports, resources
from bfdpy.link.outputs.coff.runtime import LOAD_CONFIG, TLS_DIRECTORY

FUNCTION_ENTRIES = {"x86_64": schemas.RUNTIME_FUNCTION, "aarch64": schemas.ARM_RUNTIME_FUNCTION}
_BY_SECTION = {
    Directory.EXPORT: ".edata",
    Directory.IMPORT: imports.DESCRIPTORS,
    Directory.RESOURCE: resources.NAME,
    Directory.EXCEPTION: ".pdata",
    Directory.BASE_RELOCATION: base_relocations.NAME,
    Directory.IAT: imports.SLOTS,
}


def finish_tables(job: Job, image: bytearray, base: int) -> dict[Directory, tuple[int, int]]:
    """Gives the RVA and size of each."""
    sections, found = job.sections, {}
    for directory, name in _BY_SECTION.items():
        if output := job.output_named(name.partition("$")[0]):
            ids = output.members
            if "$" in name:
                ids = ids[sections.name[ids] == name]
            if len(ids):
                start, end = (
                    sections.address[ids[0]],
                    sections.address[ids[-1]] + sections.size[ids[-1]],
                )
                found[directory] = (int(start) - base, int(end - start))
    _sort_functions(job, image)
    if job.is_defined(TLS_DIRECTORY):
        record = _record_at(job, image, TLS_DIRECTORY, schemas.tls_directory(job.arch.bits))
        if template := job.output_named(".tls"):
            record["Characteristics"] = with_alignment(0, min(template.alignment, c.PAGE))
        found[Directory.TLS] = (job.address_of(job.globals[TLS_DIRECTORY]) - base, record.itemsize)
    if job.is_defined(LOAD_CONFIG):
        (size,) = _record_at(job, image, LOAD_CONFIG, schemas.number(32)).item()
        found[Directory.LOAD_CONFIG] = (job.address_of(job.globals[LOAD_CONFIG]) - base, size)
    return found


def _sort_functions(job: Job, image: bytearray) -> None:
    """The unwinder searches the exception table by halves."""
    if (output := job.output_named(".pdata")) and output.has_bytes:
        entry = layout(FUNCTION_ENTRIES[job.arch.name])
        rows = np.frombuffer(image, entry.dtype, output.size // entry.size, output.file_offset)
        rows[:] = rows[np.argsort(rows["BeginAddress"], kind="stable")]


def _record_at(job: Job, image: bytearray, name: str, schema: Schema) -> np.ndarray:
    address, shape = job.address_of(job.globals[name]), layout(schema)
    for output in job.outputs:
        if output.has_bytes and output.address <= address <= output.end - shape.size:
            return np.frombuffer(
                image, shape.dtype, 1, output.file_offset + address - output.address
            )
    raise LinkError(f"{name} has to be a table of at least {shape.size} bytes in the image")
