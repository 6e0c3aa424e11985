"""Finding a file's link-time relocations, which may be in sections of three forms."""

from collections.abc import Iterable, Set
from itertools import groupby

import numpy as np

from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf import relocation_records as formats
from bfdpy.backends.elf.headers import Headers
from bfdpy.backends.elf.relocation_records import Records
from bfdpy.codec.arrays import Array, joined
from bfdpy.codec.schema import layout


def find_targets(opened: Headers, is_object: bool) -> dict[int, int]:
    """By relocation section, the section that it patches."""
    rows = opened.sections
    infos = rows["sh_info"].tolist()
    targets = {
        id: infos[id]
        for id, sh_type in enumerate(opened.section_types)
        if sh_type in elf.RELOCATION_SECTIONS and infos[id]
    }
    if not is_object:  # The loaded ones are an image's fixups.
        targets = {id: targets[id] for id in targets if not rows["sh_flags"][id] & elf.SHF_ALLOC}
    if max(targets.values(), default=-1) >= len(rows):
        opened.check_indices(np.array(list(targets.values())), len(rows), "sh_info")
    opened.check_total_size(list(targets))
    return targets


class RelocationSections:
    def __init__(self, opened: Headers, targets: dict[int, int], wanted: Set[int] | None) -> None:
        self.ids = [id for id in targets if wanted is None or targets[id] in wanted]
        self.targets = [targets[id] for id in self.ids]
        self.counts: list[int] = []
        self.explicit: dict[int, bool] = {}
        """Whether each one holds the addends."""
        self.parts: list[Array | Records] = []
        """Neighbours of one form make one part: most have only a few rows."""
        for sh_type, run in groupby(self.ids, opened.section_types.__getitem__):
            self._read(opened, sh_type, run)

    def _read(self, opened: Headers, sh_type: int, ids: Iterable[int]) -> None:
        offsets, sizes = opened.section_offsets, opened.section_sizes
        if sh_type == elf.SHT_CREL:
            for id in ids:
                self.parts.append(part := formats.decode_crel(opened, offsets[id], sizes[id]))
                self.counts.append(len(part.offset))
                self.explicit[id] = part.is_explicit
            return
        is_explicit, tables = sh_type == elf.SHT_RELA, []
        schema = formats.schema_of(opened, is_explicit)
        step = layout(schema).size
        for id in ids:
            self.counts.append(sizes[id] // step)
            tables.append((offsets[id], self.counts[-1]))
            self.explicit[id] = is_explicit
        self.parts.append(opened.source.joined_rows(schema, tables, "sh_offset"))


def decode(opened: Headers, parts: list[Array | Records]) -> Records:
    """The parts may come from several files of one CPU."""
    decoded: list[Records] = []
    for dtype, run in groupby(parts, lambda part: getattr(part, "dtype", None)):
        alike: list = list(run)  # type: ignore[type-arg]
        if dtype is None:
            decoded += alike
        else:
            rows = joined(alike)
            decoded.append(formats.from_rows(opened, rows))
    return formats.concatenate(decoded)
