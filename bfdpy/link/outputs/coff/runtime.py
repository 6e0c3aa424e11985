"""The symbols and tables that a C runtime expects of the linker."""

import numpy as np

from bfdpy.backends.pe import schemas
from bfdpy.codec.arrays import Buffer
from bfdpy.codec.schema import layout
from bfdpy.link.job import Job
from bfdpy.link.outputs.coff.layout import HEADERS
from bfdpy.model.kinds import ABSOLUTE, USUAL_FLAGS, SectionFlag, SectionKind

TLS_DIRECTORY, LOAD_CONFIG = "_tls_used", "_load_config_used"
_TLS_INDEX = "_tls_index"
_WORD = 8
_FIRST, _LAST = -1.0, float("inf")
_LISTS = {".ctors": "__CTOR_LIST__", ".dtors": "__DTOR_LIST__"}
_BOUNDS = {
    "__data_start__": (".data", _FIRST, SectionKind.DATA),
    "__data_end__": (".data$~", _LAST, SectionKind.DATA),
    "__bss_start__": (".bss", _FIRST, SectionKind.BSS),
    "__bss_end__": ("COMMON", _LAST, SectionKind.BSS),
    "etext": (".text.~", _LAST, SectionKind.CODE),
}
_ABSENT_TABLES = (
    *(
        f"__guard_{t}_{part}"
        for t in ("fids", "iat", "longjmp", "eh_cont")
        for part in ("table", "count")
    ),
    *("__guard_flags", "__enclave_config", "__volatile_metadata"),
)
"""A load configuration points at these. As 0 they turn Control Flow Guard off."""


def define_symbols(job: Job) -> None:
    headers = job.add_section(HEADERS, SectionKind.RODATA, 0)
    for name in ("__ImageBase", "__image_base__"):
        _put(job, job.define(name, provide=True), headers)
    for name in _ABSENT_TABLES:
        _put(job, job.define(name, provide=True), ABSOLUTE)
    for name, (section, rank, kind) in _BOUNDS.items():
        if (id := job.define(name, provide=True)) is not None:
            _put(job, id, job.add_section(section, kind, 0, rank=rank))
    for section, name in _LISTS.items():
        ids = job.sections.named(section)
        job.sections.flags[ids] = np.array(USUAL_FLAGS[SectionKind.RODATA], object)
        # The list starts with -1 and ends with 0. libgcc has a common symbol to stand in for it.
        if names := [each for each in (name, "_" + name) if each in job.globals]:
            start = _add_words(job, section, b"\xff" * _WORD, rank=_FIRST)
            _add_words(job, section + ".~", bytes(_WORD))
            for each in names:
                _put(job, job.define(each), start)


def _put(job: Job, symbol: int | None, section: int) -> None:
    if symbol is not None:
        job.symbols.section[symbol] = section


def _add_words(job: Job, name: str, data: Buffer, **cells: object) -> int:
    return job.add_section(name, SectionKind.RODATA, data, alignment=_WORD, **cells)


def provide_tls_directory(job: Job) -> None:
    """A program without a C runtime has nothing else to bring one."""
    if job.is_defined(TLS_DIRECTORY):
        return
    if not (job.sections.live & job.sections.having(SectionFlag.TLS)).any():
        return
    if not job.is_defined(_TLS_INDEX):
        _put(
            job, job.define(_TLS_INDEX), job.add_section(".data", SectionKind.DATA, 4, alignment=4)
        )
    shape = layout(schemas.tls_directory(job.arch.bits))
    directory = _add_words(job, ".rdata", bytes(shape.size))
    _put(job, job.define(TLS_DIRECTORY), directory)
    marks = [
        job.add_section(".tls$AAA", SectionKind.TLS_DATA, 0, rank=_FIRST),
        job.add_section(".tls$ZZZ", SectionKind.TLS_DATA, 0),
    ]
    fields = ("StartAddressOfRawData", "EndAddressOfRawData", "AddressOfIndex")
    job.relocations.append(
        len(fields),
        section=directory,
        offset=[shape.offset_of(field) for field in fields],
        symbol=[*job.anchors(np.array(marks)), job.globals[_TLS_INDEX]],
        howto=job.arch.howto_index["abs64"],
    )
