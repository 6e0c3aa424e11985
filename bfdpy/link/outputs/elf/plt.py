"""The procedure linkage table: the psABIs' chapters on "Dynamic Linking"."""

import numpy as np

from bfdpy.codec.arrays import Array
from bfdpy.link.job import Job
from bfdpy.link.slots import add_stubs
from bfdpy.link.tables import Relocations
from bfdpy.model.kinds import SectionKind, SymbolKind

WORD = 8
_RESERVED_SLOTS = 3
"""The address of the dynamic section, then two that the loader fills for the header's use."""
_FIELD_SIZE = 4


class Plt:
    """A stub and a slot for each preemptible function, then for each of the image's own IFUNCs."""

    def __init__(self, job: Job, functions: Array, ifuncs: Array) -> None:
        self.job, self.targets = job, np.concatenate([functions, ifuncs])
        count, lazy, index = len(self.targets), job.cpu.lazy_binding, job.arch.howto_index
        assert lazy
        name = ".got" if job.options.bind_now else ".got.plt"  # The former ends up read-only.
        size = (_RESERVED_SLOTS + count) * WORD
        self.slots = job.add_section(name, SectionKind.DATA, size, alignment=WORD)
        self._offsets = (_RESERVED_SLOTS + np.arange(count)) * WORD
        header, entries = (job.add_section(".plt", SectionKind.CODE, 0) for _ in range(2))
        (self._header,) = add_stubs(
            job, header, lazy.header, job.anchors(np.array([self.slots])), [""]
        )
        slots = job.symbols.append(count, section=self.slots, offset=self._offsets)
        names = list(map(job.symbol_name, self.targets.tolist()))
        self.stubs = add_stubs(job, entries, lazy.entry, slots, names)
        # That keeps them out of the symbol table. Tools name them from their relocations.
        job.symbols.kind[self.stubs] = SymbolKind.SECTION
        self._lead_to_loader(entries, lazy.first_call)
        kinds = np.repeat([index["jump_slot"], index["ifunc"]], [len(functions), len(ifuncs)])
        self.relocations = Relocations(
            count, section=self.slots, offset=self._offsets, symbol=self.targets, howto=kinds
        )
        """Those for the loader."""

    def _lead_to_loader(self, entries: int, first_call: tuple[int, int, int] | None) -> None:
        job, count = self.job, len(self.stubs)

        def add(section: int, offsets: Array, kind: str, **cells: Array | int) -> None:
            howto = job.arch.howto_index[kind]
            job.relocations.append(count, section=section, offset=offsets, howto=howto, **cells)

        if first_call is None:
            add(self.slots, self._offsets, "got_slot", symbol=int(self._header))
            return
        (code, number, jump), starts = first_call, job.symbols.offset[self.stubs]
        add(self.slots, self._offsets, "got_slot", symbol=self.stubs, addend=code)
        add(entries, starts + number, "abs32", addend=np.arange(count))
        add(entries, starts + jump, "pcrel32", symbol=int(self._header), addend=-_FIELD_SIZE)

    def stubs_for(self, ids: Array) -> Array:
        stub_of = np.zeros(self.job.symbols.count, np.int64)
        stub_of[self.targets] = self.stubs
        return stub_of[ids]
