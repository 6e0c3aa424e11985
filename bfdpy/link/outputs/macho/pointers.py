"""Stubs and slots, and the pointers that dyld has to rebase or bind."""

import numpy as np

from bfdpy.backends.macho import constants as c
from bfdpy.codec.arrays import Array
from bfdpy.link import diagnostics, slots
from bfdpy.link.job import Job
from bfdpy.link.outputs.macho.cpus import Cpu
from bfdpy.link.tables import IMPORTED, NO_SYMBOL, Relocations
from bfdpy.model.kinds import ABSOLUTE, NO_ID, SectionFlag, SectionKind

BINDER = "dyld_stub_binder"
WORD = 8
_GOT, _THREAD_POINTERS = "__DATA,__got", "__DATA,__thread_ptrs"
_STUBS, _HELPERS, _LAZY = "__TEXT,__stubs", "__TEXT,__stub_helper", "__DATA,__la_symbol_ptr"
_CODE = c.S_ATTR_PURE_INSTRUCTIONS | c.S_ATTR_SOME_INSTRUCTIONS
SECTION_FLAGS = {
    _GOT: c.S_NON_LAZY_SYMBOL_POINTERS,
    _THREAD_POINTERS: c.S_THREAD_LOCAL_VARIABLE_POINTERS,
    _LAZY: c.S_LAZY_SYMBOL_POINTERS,
    _STUBS: c.S_SYMBOL_STUBS | _CODE,
}
_POINTER_KINDS = ("abs64", "got_slot", "got_abs64")
_ADVICE = "; compile it with -fPIC"


class Pointers:
    def __init__(self, job: Job, cpu: Cpu, is_coalesced: Array, personalities: Array) -> None:
        self.job, self.cpu = job, cpu
        self.indirect: dict[int, Array] = {}
        """For each section of stubs or slots, the symbol of each entry."""
        self.helpers = NO_ID
        places, table = job.symbols.section, job.relocations
        is_outside = is_coalesced | (places == IMPORTED) | (places == ABSOLUTE)
        calls = (job.is_kind(["call", "jump"]) & is_outside[table.symbol]).nonzero()[0]
        called, which = slots.distinct(job, table.symbol[calls])
        can_wait = BINDER in job.imports and not job.options.bind_now
        is_lazy = (places[called] == IMPORTED) & ~is_coalesced[called] & can_wait
        self.lazy_symbols = called[is_lazy]
        self.binder = [self._binder()] if can_wait else []  # ld64 imports it even without stubs.
        binder = self.binder if len(called) else []
        extra = self._add_table(_GOT, "G", np.append(personalities, np.array(binder, np.int64)))
        self.personality_slots = extra[: len(personalities)]
        self._add_table(_THREAD_POINTERS, "G_TLV", called[:0])
        targets = called.copy()
        if is_lazy.any():
            targets[is_lazy] = self._add_helpers(extra[-1])
        pointers, stubs = self._add_stubs(called, targets)
        self.lazy_slots = pointers[is_lazy]
        job.relocations.symbol[calls] = stubs[which]
        self.fixups = self._take_fixups()

    def _binder(self) -> int:
        job = self.job
        if BINDER not in job.globals:
            job.globals[BINDER] = int(job.symbols.append(name=BINDER, section=IMPORTED)[0])
        return job.globals[BINDER]

    def _add_table(self, name: str, term: str, extra: Array) -> Array:
        """Slots for the relocations that use `term`, and for `extra`, whose slots it gives."""
        job, table = self.job, self.job.relocations
        rows = job.is_kind(job.kinds_using(term)).nonzero()[0]
        targets, which = slots.distinct(job, np.append(table.symbol[rows], extra))
        section = job.add_section(name, SectionKind.DATA, 0, alignment=WORD)
        self.indirect[section] = targets
        made: Array = slots.add_slots(job, section, targets, ("got_slot",))[which]
        table.symbol[rows] = made[: len(rows)]
        return made[len(rows) :]

    def _add_helpers(self, binder_slot: int) -> Array:
        job, cpu, count = self.job, self.cpu, len(self.lazy_symbols)
        private = job.add_section("__DATA,__data", SectionKind.DATA, WORD, alignment=WORD)
        word = job.symbols.append(name="__dyld_private", section=private)
        head = job.add_section(_HELPERS, SectionKind.CODE, 0)
        start = slots.add_stubs(job, head, cpu.to_binder, word, [""])
        for offset, kind, addend in cpu.binder_fields:
            cells = {"offset": offset, "howto": job.arch.howto_index[kind], "addend": addend}
            job.relocations.append(section=head, symbol=binder_slot, **cells)
        self.helpers = job.add_section(_HELPERS, SectionKind.CODE, 0)
        return slots.add_stubs(job, self.helpers, cpu.helper, start.repeat(count), [""] * count)

    def _add_stubs(self, called: Array, targets: Array) -> tuple[Array, Array]:
        job = self.job
        code = job.add_section(_STUBS, SectionKind.CODE, 0)
        data = job.add_section(_LAZY, SectionKind.DATA, 0, alignment=WORD)
        self.indirect |= {code: called, data: called}
        pointers = slots.add_slots(job, data, targets, ("got_slot",))
        return pointers, slots.add_stubs(job, code, self.cpu.stub, pointers, [""] * len(called))

    def _take_fixups(self) -> Relocations:
        """The pointers that depend on where images are loaded. Those to imports are left as 0."""
        job, table = self.job, self.job.relocations
        places = job.symbols.section[table.symbol]
        is_absolute = places == ABSOLUTE
        is_pointer, is_imported = job.is_kind(_POINTER_KINDS), places == IMPORTED
        is_relative = job.is_kind(job.kinds_using("P"))
        is_narrow = job.is_kind(row.kind for row in job.arch.howtos if _is_narrow(row.kind))
        is_fixup = is_pointer & ~is_absolute
        is_writable = job.sections.having(SectionFlag.WRITE)[table.section]
        is_used = ~job.is_kind(["none"])
        for is_wrong, problem in (
            (is_fixup & ~is_writable, "a read-only section cannot hold the address of {}"),
            (is_imported & is_used & ~is_pointer, "{} is in a library, out of direct reach"),
            (is_narrow & ~is_absolute & ~is_imported, "the address of {} needs 64 bits"),
            (is_relative & is_absolute, "{} is absolute, so the distance to it is not fixed"),
        ):
            diagnostics.report_references(job, is_wrong.nonzero()[0], problem + _ADVICE)
        for row in (job.symbols.section[table.subtrahend] == IMPORTED).nonzero()[0][:1]:
            job.errors.append(
                f"cannot subtract the import {job.symbol_name(table.subtrahend[row])}"
            )
        job.check()
        fixups = table.take(is_fixup.nonzero()[0])
        table.symbol[is_imported], table.addend[is_imported] = NO_SYMBOL, 0
        return fixups

    def targets(self) -> Array:
        return np.concatenate([self.fixups.symbol, self.lazy_symbols, np.array(self.binder, int)])

    def number_helpers(self, positions: list[int]) -> None:
        """Tell each helper where its lazy bind is."""
        if positions:
            code = np.frombuffer(self.job.sections.joined(np.array([self.helpers])), np.uint8)
            at, numbers = self.cpu.helper_number, np.array(positions, "<u4").view(np.uint8)
            code.reshape(len(positions), -1)[:, at : at + 4] = numbers.reshape(-1, 4)


def _is_narrow(kind: str) -> bool:
    return kind.startswith(("abs", "movw")) and kind != "abs64"
