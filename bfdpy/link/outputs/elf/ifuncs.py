"""Indirect functions in a static program, whose start-up code calls their resolvers."""

import numpy as np

from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf import schemas
from bfdpy.backends.elf.machines import IN_PLACE_ADDENDS
from bfdpy.backends.elf.new import shape_of
from bfdpy.backends.elf.relocation_types import types_for
from bfdpy.codec.arrays import Array
from bfdpy.codec.schema import layout, pack_rows
from bfdpy.link.job import Job
from bfdpy.link.slots import add_slots, add_stubs, distinct
from bfdpy.model.kinds import USUAL_FLAGS, SectionKind, SymbolKind


class Ifuncs:
    """Each gets a slot for its resolver's answer, and a stub that serves as its address."""

    def __init__(self, job: Job) -> None:
        self.job, word = job, job.arch.bits // 8
        self.is_explicit = job.arch.name not in IN_PLACE_ADDENDS
        self.schema = (schemas.rela if self.is_explicit else schemas.rel)(*shape_of(job.arch))
        entry_size = layout(self.schema).size
        sh_type = elf.SHT_RELA if self.is_explicit else elf.SHT_REL
        self.header = {"sh_type": sh_type, "sh_entsize": entry_size}

        rows = is_ifunc(job)[job.relocations.symbol].nonzero()[0]
        self.resolvers, which = distinct(job, job.relocations.symbol[rows])
        got = job.add_section(".got.plt", SectionKind.DATA, 0, alignment=word)
        self.slots = add_slots(job, got, self.resolvers, ("got_slot",))
        names = [f"{name}@plt" for name in job.symbols.name[self.resolvers]]
        plt = job.add_section(".iplt", SectionKind.CODE, 0)
        stubs = add_stubs(job, plt, job.cpu.jump_through_slot, self.slots, names)
        job.relocations.symbol[rows] = stubs[which]
        self.table = job.add_section(
            ".rela.iplt" if self.is_explicit else ".rel.iplt",
            SectionKind.METADATA,
            len(stubs) * entry_size,
            flags=USUAL_FLAGS[SectionKind.RODATA],
            alignment=word,
        )

    def fill(self) -> None:
        job, addresses = self.job, self.job.symbol_addresses().view(np.uint64)
        number = next(n for n, type in types_for(job.arch).items() if type.kind == "ifunc")
        columns = {"r_offset": addresses[self.slots], "r_info": np.full(len(self.slots), number)}
        if self.is_explicit:
            columns["r_addend"] = addresses[self.resolvers].view(np.int64)
        job.sections.set_contents(self.table, pack_rows(self.schema, len(self.slots), columns))


def is_ifunc(job: Job) -> Array:
    return (job.symbols.kind == SymbolKind.IFUNC) & (job.symbols.section >= 0)  # type: ignore[no-any-return]
