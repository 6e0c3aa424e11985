"""__unwind_info, with regular pages: <mach-o/compact_unwind_encoding.h>."""

import numpy as np
from construct import Int16ul, Int32ul, Struct

from bfdpy.codec.arrays import Array, ascending
from bfdpy.codec.schema import layout, pack, pack_rows
from bfdpy.link import slots
from bfdpy.link.job import Job
from bfdpy.link.outputs.macho.cpus import Cpu
from bfdpy.link.outputs.macho.frames import MODE_MASK, Entries
from bfdpy.link.tables import NO_SYMBOL
from bfdpy.model.kinds import NO_ID, SectionKind

_NAME = "__TEXT,__unwind_info"
_HEADER = Struct(
    version=Int32ul,
    encodings_offset=Int32ul,
    encodings_count=Int32ul,
    personalities_offset=Int32ul,
    personalities_count=Int32ul,
    index_offset=Int32ul,
    index_count=Int32ul,
)
_PERSONALITY = Struct(slot=Int32ul)
_INDEX = Struct(function=Int32ul, page_offset=Int32ul, lsdas_offset=Int32ul)
_LSDA = Struct(function=Int32ul, lsda=Int32ul)
_PAGE = Struct(kind=Int32ul, entries_offset=Int16ul, entries_count=Int16ul)
_ENTRY = Struct(function=Int32ul, encoding=Int32ul)
_REGULAR, _PAGE_ENTRIES = 2, 511
_HAS_LSDA, _PERSONALITY_SHIFT, _MOST_PERSONALITIES = 0x40000000, 28, 3
_FDE_OFFSET = 0xFFFFFF


class UnwindInfo:
    def __init__(self, job: Job, cpu: Cpu, entries: Entries) -> None:
        """Asks for a GOT slot for each personality routine, so it comes before those are made."""
        self.job, self.cpu, self.entries = job, cpu, entries
        least = layout(_HEADER).size  # An empty section would be missing from the first layout.
        self.section = job.add_section(_NAME, SectionKind.UNWIND, least, alignment=4)
        routines, self.numbers = slots.distinct(job, np.append(entries.personality, NO_SYMBOL))
        self.personalities = routines[1:]
        if len(self.personalities) > _MOST_PERSONALITIES:
            names = ", ".join(map(job.symbol_name, self.personalities))
            job.errors.append(f"compact unwind has room for 3 personality routines, not {names}")
            job.check()

    def fill(self, base: int, functions: Array, personality_slots: Array) -> bool:
        """`functions` has the address of each. Tells whether the section's size has changed."""
        job, entries, addresses = self.job, self.entries, self.job.symbol_addresses() - base
        encodings = entries.encoding & ~(_HAS_LSDA | _MOST_PERSONALITIES << _PERSONALITY_SHIFT)
        encodings |= self.numbers[:-1] << _PERSONALITY_SHIFT | self._fde_offsets()
        encodings |= (entries.lsda != NO_SYMBOL) * _HAS_LSDA
        order = np.lexsort((-entries.length, addresses[entries.function]))
        starts = addresses[entries.function[order]]
        is_first = np.diff(starts, prepend=-1) != 0
        order, starts = order[is_first], starts[is_first]
        lsdas, ends = entries.lsda[order], starts + entries.length[order]
        # A function that no entry covers must not be taken for a part of the one before it.
        others = ascending(functions - base)
        before = starts.searchsorted(others, "right") - 1
        bare = others[(others > starts[before]) & (others >= ends[before])]
        places = starts.searchsorted(bare)
        rows = self._folded(np.insert(starts, places, bare), np.insert(encodings[order], places, 0))
        has_lsda = lsdas != NO_SYMBOL
        lsda_rows = {"function": starts[has_lsda], "lsda": addresses[lsdas[has_lsda]]}
        end = max(int(ends.max()), int(rows[0][-1]) + 1)
        data = _encode(*rows, end, lsda_rows, addresses[personality_slots])
        has_changed = len(data) > job.sections.size[self.section]
        job.sections.set_contents(self.section, data.ljust(job.sections.size[self.section], b"\0"))
        return bool(has_changed)

    def _fde_offsets(self) -> Array:
        """With 0 for one that is too far in, the unwinder searches the section."""
        job, fdes = self.job, self.entries.fde
        if not (has_fde := fdes != NO_ID).any():
            return np.zeros(len(fdes), np.int64)
        start = job.outputs[job.sections.output[fdes[has_fde][0]]].address
        offsets = job.sections.address[fdes] - start
        return np.where(has_fde & (offsets <= _FDE_OFFSET), offsets, 0)

    def _folded(self, starts: Array, encodings: Array) -> tuple[Array, Array]:
        """Neighbours that unwind alike share an entry."""
        modes = encodings & MODE_MASK
        is_kept = (np.diff(encodings, prepend=-1) != 0) | (encodings & _HAS_LSDA != 0)
        is_kept |= (modes == self.cpu.dwarf_mode) | (modes == self.cpu.start_relative_mode)
        return starts[is_kept], encodings[is_kept]


def _encode(
    starts: Array, encodings: Array, end: int, lsdas: dict[str, Array], personalities: Array
) -> bytes:
    firsts = np.arange(0, len(starts), _PAGE_ENTRIES)
    pages = [
        _page(starts[at : at + _PAGE_ENTRIES], encodings[at : at + _PAGE_ENTRIES]) for at in firsts
    ]
    routines = pack_rows(_PERSONALITY, len(personalities), {"slot": personalities})
    lsda_table = pack_rows(_LSDA, len(lsdas["lsda"]), lsdas)
    size, count = layout(_HEADER).size, len(pages) + 1
    lsdas_at = size + len(routines) + count * layout(_INDEX).size
    page_offsets = np.cumsum([lsdas_at + len(lsda_table), *map(len, pages[:-1])])
    bounds = np.append(starts[firsts], end)
    index = {
        "function": bounds,
        "page_offset": np.append(page_offsets, 0),
        "lsdas_offset": lsdas_at + lsdas["function"].searchsorted(bounds) * layout(_LSDA).size,
    }
    header = pack(
        _HEADER,
        version=1,
        encodings_offset=size,
        personalities_offset=size,
        personalities_count=len(personalities),
        index_offset=size + len(routines),
        index_count=count,
    )
    return b"".join([header, routines, pack_rows(_INDEX, count, index), lsda_table, *pages])


def _page(starts: Array, encodings: Array) -> bytes:
    head = pack(_PAGE, kind=_REGULAR, entries_offset=layout(_PAGE).size, entries_count=len(starts))
    return head + pack_rows(_ENTRY, len(starts), {"function": starts, "encoding": encodings})
