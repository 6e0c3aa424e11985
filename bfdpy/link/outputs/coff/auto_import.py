"""References that were compiled with the wrong idea of whether their target is in a DLL.

MinGW's runtime reads a table of "pseudo-relocations" at start-up. Each names a field that was
linked against an import's slot, and the runtime adds the distance from the slot to the variable.
"""

import numpy as np

from bfdpy.backends.pe import schemas
from bfdpy.codec.arrays import Array
from bfdpy.codec.schema import layout, pack, pack_rows
from bfdpy.link import aliases, diagnostics
from bfdpy.link.job import Job
from bfdpy.link.outputs.coff.imports import SLOT_PREFIX
from bfdpy.link.tables import IMPORTED
from bfdpy.model.kinds import USUAL_FLAGS, Binding, SectionKind

_START, _END = "__RUNTIME_PSEUDO_RELOC_LIST__", "__RUNTIME_PSEUDO_RELOC_LIST_END__"
_POINTER_PREFIX = ".refptr."
_WIDTHS = {"abs64": 64, "got_slot": 64, "pcrel32": 32, "call": 32}
_VERSION_2 = pack(schemas.PSEUDO_RELOCATION, flags=1)
_ENTRY = layout(schemas.PSEUDO_RELOCATION)
_WORD = 8


def add_local_slots(job: Job) -> None:
    """What was declared dllimport but is defined here gets a pointer of the same kind."""
    names = [
        name
        for name in job.undefined_names()
        if name.startswith(SLOT_PREFIX) and job.is_defined(name.removeprefix(SLOT_PREFIX))
    ]
    flags, count = USUAL_FLAGS[SectionKind.RODATA], len(names)
    pointers = job.sections.append(
        count, name=".rdata", kind=SectionKind.RODATA, flags=flags, size=_WORD, alignment=_WORD
    )
    job.symbols.section[[job.globals[name] for name in names]] = pointers
    targets = [job.globals[name.removeprefix(SLOT_PREFIX)] for name in names]
    job.relocations.append(
        count, section=pointers, symbol=targets, howto=job.arch.howto_index["abs64"]
    )


class AutoImports:
    def __init__(self, job: Job) -> None:
        self.job = job
        self._slots: dict[int, int] = {}
        """The slot's symbol for each variable's."""
        self._section = job.add_section(".rdata", SectionKind.RODATA, 0, alignment=4)
        self._rows: Array = np.zeros(0, np.int64)
        self._has_runtime = _START in job.globals and _END in job.globals
        if self._has_runtime:  # It has stand-ins for these, which give way.
            for name in (_START, _END):
                job.define(name)
                job.symbols.section[job.globals[name]] = self._section
        pointers = {}
        for name in job.undefined_names():
            if (slot := self._slot_of(name)) is not None:
                self._slots[job.globals[name]] = slot
                job.symbols.section[job.globals[name]] = IMPORTED
                if self._drop_pointer(_POINTER_PREFIX + name):
                    pointers[_POINTER_PREFIX + name] = slot
        aliases.redirect(job, pointers)

    def _slot_of(self, variable: str) -> int | None:
        job, name = self.job, SLOT_PREFIX + variable
        if name not in job.globals and name in job.imports:
            (id,) = job.symbols.append(name=name, section=IMPORTED, binding=Binding.GLOBAL)
            job.globals[name] = int(id)
        return job.globals[name] if job.is_defined(name) else None

    def _drop_pointer(self, name: str) -> bool:
        """Compilers reach a variable that may be in a DLL by a pointer. Its slot is as good."""
        job = self.job
        if name not in job.globals or (home := job.symbols.section[job.globals[name]]) < 0:
            return False
        if job.sections.name[home] != f".rdata${name}":
            return False
        job.sections.live[home] = False
        return True

    def synthesize(self) -> None:
        job, table = self.job, self.job.relocations
        self._rows = rows = np.isin(table.symbol, list(self._slots)).nonzero()[0]
        if not len(rows):
            return
        kinds = _WIDTHS if job.cpu.counts_from_field_end else ["abs64", "got_slot"]
        is_possible = job.is_kind(kinds)[rows] & (self._has_runtime and job.options.auto_import)
        problem = "{} is a variable in a DLL; declare it with __declspec(dllimport)"
        diagnostics.report_references(job, rows[~is_possible], problem)
        job.check()
        meanings = np.arange(job.symbols.count)
        meanings[list(self._slots)] = list(self._slots.values())
        table.symbol[rows] = meanings[table.symbol[rows]]
        size = job.sections.size[self._section] = len(_VERSION_2) + len(rows) * _ENTRY.size
        job.symbols.offset[job.globals[_END]] = size

    def fill(self, base: int) -> None:
        job, table, rows = self.job, self.job.relocations, self._rows
        if len(rows):
            widths = np.array([_WIDTHS.get(howto.kind, 0) for howto in job.arch.howtos])
            columns = {
                "sym": job.symbol_addresses()[table.symbol[rows]] - base,
                "target": job.sections.address[table.section[rows]] + table.offset[rows] - base,
                "flags": widths[table.howto[rows]],
            }
            entries = pack_rows(schemas.PSEUDO_RELOCATION, len(rows), columns)
            job.sections.set_contents(self._section, _VERSION_2 + entries)
