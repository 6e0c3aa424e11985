"""One pass of the location counter over a script, which gives every section an address."""

from collections.abc import Sequence

import numpy as np

from bfdpy.codec.arrays import Array
from bfdpy.link import eh_frame, layout
from bfdpy.link.layout import OutputSection, pack
from bfdpy.link.script.blocks import UNALLOCATED_TYPES, Block, Item
from bfdpy.link.script.evaluator import Evaluator
from bfdpy.link.script.memory import Area, Cursor
from bfdpy.link.script.syntax import Assignment, Data, Description, Expression, Fill, Number
from bfdpy.link.script.values import ABSOLUTE, MODULUS, align
from bfdpy.model.kinds import SectionKind

_FILL_BYTES = 4


class Sweep:
    def __init__(self, evaluator: Evaluator) -> None:
        self._state = evaluator
        self._job = evaluator.job
        self._memory = evaluator.memory
        self._previous_regions: tuple[Area | None, Area | None] = (None, None)
        self._overlay_end = 0
        self._tls_end = 0
        self._fill = b""

    def run(self, items: Sequence[Item]) -> None:
        state = self._state
        state.start_sweep()
        self._memory.anywhere.current = state.dot
        for item in items:
            if isinstance(item, Block):
                self._place(item)
            else:
                state.run(item)
                self._memory.anywhere.current = state.dot

    def _place(self, block: Block) -> None:
        state, description, output = self._state, block.description, block.output
        state.place, dot = description.place, state.dot
        wanted = self._alignment(description.alignment)
        output.alignment = max(block.natural_alignment, wanted)
        address = self._given_address(description)
        area, load_area = self._regions(description, address is not None)
        if not output.is_loaded and description.type not in UNALLOCATED_TYPES:
            self._fill_in(block, 0)
            state.dot = dot
            return

        if address is None:
            area = area or self._area_by_attributes(block)
        cursor = area or self._memory.anywhere
        start = cursor.current if address is None else address
        if output.kind == SectionKind.TLS_BSS and address is None:
            start = max(start, self._tls_end)  # These overlap what follows, but not each other.
        alignment = output.alignment if address is None else wanted
        self._fill_in(block, align(start, alignment) % MODULUS)

        state.place = description.place
        if description.load_address is not None:
            stored_at = state.address(description.load_address)
        elif load_area and description.align_with_input:
            stored_at = load_area.current + output.address - start
        elif load_area:
            stored_at = align(load_area.current, alignment if load_area is area else wanted)
        else:
            stored_at = _kept_distance(cursor, output, alignment)
        output.load_address = None if stored_at == output.address else stored_at % MODULUS
        if not load_area and output.takes_memory and _sets_distance(cursor, output):
            cursor.last = output

        if block.is_empty and not self._defines_symbols(block):
            state.dot = dot
        else:
            self._advance(block, cursor, load_area)

    def _given_address(self, description: Description) -> int | None:
        if description.name in self._job.options.section_starts:
            return self._job.options.section_starts[description.name]
        return None if description.address is None else self._state.address(description.address)

    def _alignment(self, expression: Expression | None) -> int:
        alignment = 1 if expression is None else self._state.address(expression)
        return 1 << max(alignment - 1, 0).bit_length()

    def _defines_symbols(self, block: Block) -> bool:
        assignments = (step for step in block.steps if isinstance(step, Assignment))
        return any(map(self._state.takes_effect, assignments))

    # Regions

    def _regions(self, of: Description, has_address: bool) -> tuple[Area | None, Area | None]:
        """A section that follows another in a region is also stored where that one is."""
        area, load_area = self._area(of.region), self._area(of.load_region)
        if not has_address:
            area = area or load_area
            if not load_area and of.load_address is None and area is self._previous_regions[0]:
                load_area = self._previous_regions[1]
        self._previous_regions = area, load_area
        return area, load_area

    def _area(self, name: str | None) -> Area | None:
        area = self._memory.find(name) if name else None
        if name and not area:
            self._state.fault(f"there is no memory region {name}")
        return area

    def _area_by_attributes(self, block: Block) -> Area | None:
        output = block.output
        area = self._memory.suiting(output) if output.is_loaded else None
        needs_one = output.takes_memory and not block.is_empty and len(output.members)
        if not area and self._memory.areas and needs_one:
            self._state.fault(f"no memory region is named for section {output.name}, or suits it")
        return area

    def _advance(self, block: Block, cursor: Cursor, load_area: Area | None) -> None:
        state, description, output = self._state, block.description, block.output
        size = output.size if output.takes_memory or not output.is_loaded else 0
        state.dot = output.address + size
        self._tls_end = output.end if output.kind == SectionKind.TLS_BSS else 0
        if description.overlay:
            is_first = description.name == description.overlay[0]
            state.dot = self._overlay_end = max(state.dot, 0 if is_first else self._overlay_end)
        if not output.is_loaded or not (output.size or len(output.members)):
            return
        cursor.current = state.dot
        if isinstance(cursor, Area):
            if output.address < cursor.origin:
                region = cursor.region.name
                state.fault(
                    f"section {output.name} at {output.address:#x} is below region {region}"
                )
            cursor.record(output.name, state.dot)
        is_stored = output.has_bytes or description.align_with_input
        if load_area and load_area is not cursor and is_stored:
            load_area.current = output.stored_at + size
            load_area.record(output.name, load_area.current)

    # Contents

    def _fill_in(self, block: Block, address: int) -> None:
        state, description, output = self._state, block.description, block.output
        output.address, output.fills = address, []
        self._fill = b"" if description.fill is None else self._pattern(description.fill)
        forced = description.input_alignment and self._alignment(description.input_alignment)
        state.section, state.dot = output, address
        for step in block.steps:
            before = state.dot
            if isinstance(step, np.ndarray):
                self._pack(output, step, forced or None)
            elif isinstance(step, Data):
                self._store(output, step)
            elif isinstance(step, Fill):
                state.place = step.place
                self._fill = self._pattern(step.value)
            else:
                state.run(step)
                self._pad(output, before, state.dot)
        output.size = state.dot - address
        state.section = ABSOLUTE

    def _pack(self, output: OutputSection, ids: Array, forced_alignment: int | None) -> None:
        state, sections = self._state, self._job.sections
        natural, end = sections.alignment[ids], state.dot
        if forced_alignment:
            is_record = sections.name[ids] == eh_frame.NAME  # A gap would end that table.
            sections.alignment[ids[~is_record]] = min(forced_alignment, MODULUS >> 2)
        state.dot = pack(sections, ids, end)
        sections.alignment[ids] = natural
        for id in ids.tolist() if self._fill else ():
            start = int(sections.address[id]) % MODULUS
            self._pad(output, end, start)
            end = start + int(sections.size[id])

    def _store(self, output: OutputSection, data: Data) -> None:
        state = self._state
        state.place = data.place
        value = state.address(data.value) % (1 << 8 * data.size)
        stored = value.to_bytes(data.size, self._job.arch.byteorder)
        output.fills.append(layout.Fill(state.dot - output.address, data.size, stored))
        state.dot += data.size

    def _pad(self, output: OutputSection, start: int, end: int) -> None:
        if self._fill and end > start:
            output.fills.append(layout.Fill(start - output.address, end - start, self._fill))

    def _pattern(self, expression: Expression) -> bytes:
        """A plain hexadecimal number is as long as it is written; anything else is four bytes."""
        if isinstance(expression, Number) and expression.hex_digits:
            return expression.value.to_bytes((expression.hex_digits + 1) // 2)
        return (self._state.address(expression) % (1 << 8 * _FILL_BYTES)).to_bytes(_FILL_BYTES)


def _kept_distance(cursor: Cursor, output: OutputSection, alignment: int) -> int:
    """Where a section is stored if the script does not say."""
    last = cursor.last
    if not last or not output.is_loaded or (output.size and output.end <= last.address):
        return output.address
    return align(output.address + last.stored_at - last.address, alignment)


def _sets_distance(cursor: Cursor, output: OutputSection) -> bool:
    if output.size:
        return True
    return output.address >= cursor.last.address if cursor.last else output.load_address is not None
