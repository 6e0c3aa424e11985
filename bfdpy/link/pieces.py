"""Cutting sections into pieces, and moving whatever refers to those."""

import numpy as np

from bfdpy.codec.arrays import Array
from bfdpy.link.job import Job
from bfdpy.link.tables import Relocations
from bfdpy.model.kinds import SymbolKind


class Moves:
    """Where each piece of some sections goes.

    Pieces are given by rising section and offset, and each section's first is at offset 0.
    """

    def __init__(
        self, job: Job, sections: Array, offsets: Array, new_sections: Array, new_offsets: Array
    ) -> None:
        self.new_sections, self.shifts = new_sections, new_offsets - offsets
        self.is_moved = job.sections.mask(sections)
        self.sizes = job.sections.size * self.is_moved
        self.bases = (self.sizes + 1).cumsum() - self.sizes - 1
        self.keys = self.bases[sections] + offsets

    def locate(self, sections: Array, offsets: Array) -> tuple[Array, Array]:
        """The new section and offset of each place."""
        keys = self.bases[sections] + offsets.clip(0, self.sizes[sections])
        pieces = _last_not_above(self.keys, keys)
        return self.new_sections[pieces], offsets + self.shifts[pieces]

    def move_relocations(self, job: Job) -> None:
        """Those that patch the pieces."""
        table = job.relocations
        rows = self.is_moved[table.section].nonzero()[0]
        table.section[rows], table.offset[rows] = self.locate(
            table.section[rows], table.offset[rows]
        )

    def move_symbols(self, job: Job) -> None:
        """Against a section's own symbol, it is the addend that says which piece is meant."""
        symbols = job.symbols
        ids = job.by_symbol(self.is_moved, False).nonzero()[0]
        is_section = symbols.kind[ids] == SymbolKind.SECTION
        homes = np.bincount(self.new_sections).nonzero()[0]
        anchors = np.zeros(job.sections.count, np.int64)
        anchors[homes] = job.anchors(homes)
        is_anchor = symbols.mask(ids[is_section])
        sections, offsets = symbols.section.copy(), symbols.offset.copy()

        def retarget(table: Relocations) -> None:
            rows = is_anchor[table.symbol].nonzero()[0]
            old = table.symbol[rows]
            places = offsets[old] + table.addend[rows]
            homes, table.addend[rows] = self.locate(sections[old], places)
            table.symbol[rows] = anchors[homes]

        job.change_relocations(retarget)
        symbols.section[ids], symbols.offset[ids] = self.locate(sections[ids], offsets[ids])


def _last_not_above(rising: Array, keys: Array) -> Array:
    """A binary search for all the keys in step. numpy's takes twice as long on shuffled ones."""
    if not len(keys):
        return keys
    first, last = rising.searchsorted([keys.min(), keys.max()], "right") - 1
    found, width = np.full(len(keys), first), int(last - first) + 1
    while half := width // 2:
        found += (rising[half:].take(found) <= keys) * half
        width -= half
    return found


def split(job: Job, parents: Array, offsets: Array) -> Moves:
    """Make each piece a section, which ranks after what is left of its parent: an empty one.

    The relocations that patch the pieces move. The caller may move the symbols too.
    """
    sections = job.sections
    is_last = np.diff(parents, append=-1) != 0
    cells = sections.cells(parents)
    cells["size"] = np.where(is_last, cells["size"], np.roll(offsets, -1)) - offsets
    cells["start"] += offsets
    cells["alignment"] = np.gcd(cells["alignment"], offsets)
    pieces = sections.append(len(parents), **cells)
    moves = Moves(job, parents, offsets, pieces, np.zeros_like(offsets))
    moves.move_relocations(job)
    sections.size[parents] = 0
    return moves
