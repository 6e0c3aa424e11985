"""The two layouts that a script can give: its own, or the linker's with more symbols."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from bfdpy.codec import strings
from bfdpy.codec.arrays import Array
from bfdpy.link.job import Job
from bfdpy.link.layout import Layout, OutputSection
from bfdpy.link.script.blocks import Block, Item, Step, new_block
from bfdpy.link.script.data_segment import DataSegment
from bfdpy.link.script.evaluator import Evaluator
from bfdpy.link.script.headers import listed_segments
from bfdpy.link.script.matching import Matcher
from bfdpy.link.script.orphans import orphan_name, with_orphans
from bfdpy.link.script.sweep import Sweep
from bfdpy.link.script.symbols import expressions, terms
from bfdpy.link.script.syntax import DISCARD, Call, Description, Script, Selection
from bfdpy.link.script.text import Place
from bfdpy.model.kinds import SectionFlag

_MOST_SWEEPS = 32
_UNSETTLED = "the addresses never settle, as one depends on itself"
_NO_SECTIONS = np.empty(0, np.int64)
_ORPHANS = Place("<orphan sections>", 0)


def _places(outputs: Sequence[OutputSection]) -> list[object]:
    return [(each.address, each.load_address, each.size) for each in outputs]


def _settle(state: Evaluator, items: Sequence[Item]) -> None:
    """Sweep until every forward reference has had its final value."""
    outputs = [item.output for item in items if isinstance(item, Block)]
    before: object = None
    for _ in range(_MOST_SWEEPS):
        Sweep(state).run(items)
        regions = [(area.origin, area.length) for area in state.memory.areas]
        after = (
            _places(outputs),
            regions,
            dict(state.values),
            state.job.sections.address.tobytes(),
        )
        if after == before:
            return
        before = after
    state.errors = [f"{state.place.file}: {_UNSETTLED}"]


class SymbolsOnly:
    """For scripts without SECTIONS, and for --defsym."""

    def __init__(self, script: Script, default: Layout) -> None:
        self._script = script
        self._default = default
        self._items: list[Item] = [c for c in script.commands if not isinstance(c, Description)]

    def define(self, job: Job) -> None:
        self._state = Evaluator(self._script, job)
        self._default.define(job)

    def assign(self, job: Job, ids: Array) -> None:
        self._default.assign(job, ids)

    def place(self, job: Job) -> None:
        self._default.place(job)
        self._evaluate(job)

    def check(self, job: Job) -> None:
        self._default.check(job)
        self._evaluate(job)  # The linker's own symbols have their values only now.
        job.errors += self._state.errors

    def _evaluate(self, job: Job) -> None:
        self._state.use_outputs(job.outputs)
        _settle(self._state, self._items)
        self._state.publish()


class Scripted:
    def __init__(self, script: Script) -> None:
        self._script = script
        self._matcher = Matcher([c for c in script.commands if isinstance(c, Description)])
        self._orphan_slots: dict[str, int] = {}

    def define(self, job: Job) -> None:
        self._state = Evaluator(self._script, job)
        job.errors += self._matcher.absent_files(job)

    def assign(self, job: Job, ids: Array) -> None:
        orphans, slots = self._matcher.assign(job, ids), self._orphan_slots
        job.sections.slot[orphans] = [
            slots.setdefault(orphan_name(name), len(self._matcher.slots) + len(slots))
            for name in job.sections.name[orphans].tolist()
        ]

    def place(self, job: Job) -> None:
        state = self._state
        self._items = self._plan(job)
        self._blocks = [item for item in self._items if isinstance(item, Block)]
        outputs = [block.output for block in self._blocks]
        _align_thread_locals(self._blocks)
        state.use_outputs(outputs)
        state.data_segment = DataSegment()
        _settle(state, self._items)
        if state.data_segment.improve(outputs):
            _settle(state, self._items)
        job.outputs = [output for output in outputs if output.size]
        job.relro_end = state.data_segment.relro_end or None
        job.maps_headers = self._maps_headers()
        state.errors = self._segment_errors = list[str]()
        if self._script.headers:
            job.segments = listed_segments(state, self._blocks)
        state.publish()

    def check(self, job: Job) -> None:
        state, before = self._state, _places(job.outputs)
        job.errors += self._segment_errors
        _settle(state, self._items)  # The linker's own symbols have their values only now.
        state.publish()
        if _places(job.outputs) != before:
            state.errors = [f"{state.place.file}: {_UNSETTLED}"]
        job.errors += [*state.errors, *state.memory.overflows(), *self._oversized(job)]
        if job.options.memory_report is not None:
            Path(job.options.memory_report).write_bytes(strings.encode(state.memory.usage()))

    def _plan(self, job: Job) -> list[Item]:
        """The script's commands with their input sections, and the orphans among them."""
        members = _members_by_slot(job)
        orphans = {name: members[n] for name, n in self._orphan_slots.items() if n in members}
        items: list[Item] = []
        for command in self._script.commands:
            if not isinstance(command, Description):
                items.append(command)
            elif command.name != DISCARD and self._matcher.in_force[command]:
                steps = [
                    *self._steps(job, command, members),
                    orphans.pop(command.name, _NO_SECTIONS),
                ]
                items.append(new_block(job.sections, command, steps))
        blocks = (
            new_block(job.sections, Description(_ORPHANS, name, []), [ids])
            for name, ids in orphans.items()
        )
        return with_orphans(items, blocks)

    def _steps(self, job: Job, of: Description, members: dict[int, Array]) -> Iterator[Step]:
        for content in of.contents:
            if isinstance(content, Selection):
                numbers = (n for n in self._matcher.numbers[id(content)] if n in members)
                yield from (self._matcher.ordered(job, n, members[n]) for n in numbers)
            else:
                yield content

    def _maps_headers(self) -> bool:
        """Firmware has no use for them, and what lies before it in memory is not its own."""
        every = (term for each in expressions(self._script) for term in terms(each))
        return not self._script.regions or Call("SIZEOF_HEADERS", ()) in every

    def _oversized(self, job: Job) -> Iterator[str]:
        most = job.allowed_bytes()
        for block in self._blocks:
            output, where = block.output, f"{block.description.place}: section {block.output.name}"
            if max(output.address, output.stored_at) + output.size > 1 << job.arch.bits:
                yield f"{where} ends beyond the address space"
            elif output.has_bytes and output.size > most:
                yield f"{where} is larger than bfdpy.limits.expanded_bytes allows"


def _members_by_slot(job: Job) -> dict[int, Array]:
    sections = job.sections
    ids = sections.in_order(sections.live.nonzero()[0])
    ids = ids[np.argsort(sections.slot[ids], kind="stable")]
    slots, starts = np.unique(sections.slot[ids], return_index=True)
    return dict(zip(slots.tolist(), np.split(ids, starts[1:]), strict=False))


def _align_thread_locals(blocks: list[Block]) -> None:
    """Each thread's copy is aligned as a whole, so the template must be too."""
    template = [b for b in blocks if SectionFlag.TLS in b.output.flags and not b.is_empty]
    if template:
        template[0].natural_alignment = max(block.natural_alignment for block in template)
