"""Mach-O outputs."""

from collections.abc import Mapping

from bfdpy.errors import InvalidValueError, UnsupportedError
from bfdpy.link.job import Job
from bfdpy.link.options import refuse_options
from bfdpy.link.outputs import Output
from bfdpy.link.outputs.macho.inputs import MachOOutput
from bfdpy.model import checks

_NEVER = "scripts definitions section_starts page_size executable_stack target2 memory_report"
_NOT_FOR = {
    "executable": "soname bundle current_version compatibility_version",
    "dylib": "entry interpreter stack_size",
    "bundle": "entry interpreter stack_size soname current_version compatibility_version",
}
_LARGEST_PADDING = 1 << 24


def new_output(job: Job) -> Output:
    if job.options.kind == "object":
        return MachOOutput(job)
    from bfdpy.link.outputs.macho.image import MachOImage

    _check_options(job)
    return MachOImage(job)


def _check_options(job: Job) -> None:
    from bfdpy.link.outputs.macho.cpus import CPUS

    options = job.options
    if job.arch.name not in CPUS or job.arch.bits != 64:
        raise UnsupportedError(f"Mach-O images are linked for x86-64 and arm64, not {job.arch}")
    kind = options.kind if options.kind == "executable" else "bundle" if options.bundle else "dylib"
    refuse_options(options, "macho", f"{_NEVER} {_NOT_FOR[kind]}".split())
    if options.pie is False or options.interpreter == "":
        raise UnsupportedError("a Mach-O image is always position-independent, and loaded by dyld")
    if isinstance(options.entry, int) or not isinstance(options.build_id, bool):
        raise UnsupportedError("a Mach-O image's entry is a symbol, and its UUID is always a hash")
    page_size = CPUS[job.arch.name].page_size
    if (options.address or 0) % page_size or options.stack_size % page_size:
        raise InvalidValueError(f"address and stack_size have to be multiples of {page_size:#x}")
    if (options.address or 0) >> 62 or checks.unsigned(options.header_padding) > _LARGEST_PADDING:
        raise InvalidValueError("the address or the header's padding is out of range")
    if not isinstance(options.aliases, Mapping):
        raise InvalidValueError("aliases takes a mapping of new names to existing ones")
    paths = (
        *options.rpaths,
        options.soname or "",
        options.interpreter or "",
        options.identifier or "",
    )
    listed = (*(options.exports or ()), *options.unexported, *options.reexported_symbols)
    for text in (*paths, *listed, *options.aliases, *options.aliases.values()):
        if not isinstance(text, str) or "\0" in text:
            raise InvalidValueError(f"a name or path has to be text without NULs, not {text!r}")
