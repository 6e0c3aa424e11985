"""A text that says where every section and symbol has gone."""

from collections.abc import Iterator

import numpy as np

from bfdpy.codec import strings
from bfdpy.codec.patchwork import Patchwork
from bfdpy.codec.save import save
from bfdpy.codec.source import Source
from bfdpy.link.job import Job
from bfdpy.link.layout import OutputSection
from bfdpy.link.tables import PLACED
from bfdpy.model.kinds import SymbolKind

_INDENT = " " * 8
_MODE = 0o666


def write_map(job: Job, path: str) -> None:
    text = "".join(line + "\n" for line in _Map(job).lines())
    save(path, Patchwork(Source(strings.encode(text))), _MODE)


class _Map:
    def __init__(self, job: Job) -> None:
        self.job, self.width = job, job.arch.bits // 4
        symbols = job.symbols
        self.addresses = job.symbol_addresses().view(np.uint64).tolist()
        is_shown = (symbols.kind == SymbolKind.FUNCTION) | (symbols.kind == SymbolKind.DATA)
        is_shown[job.global_ids()] = True
        self.by_section: dict[int, list[int]] = {}
        for id in sorted(is_shown.nonzero()[0].tolist(), key=self.addresses.__getitem__):
            self.by_section.setdefault(int(symbols.section[id]), []).append(id)

    def lines(self) -> Iterator[str]:
        heads = f"{'VMA':>{self.width}} {'LMA':>{self.width}} {'Size':>8} Align"
        yield f"{heads} Out     In      Symbol"
        for output in self.job.outputs:
            yield self.line(output.address, output, output.size, output.alignment, 0, output.name)
            yield from self.members(output)
        for id in self.by_section.get(PLACED, ()):
            yield self.line(self.addresses[id], None, 0, 1, 2, self.job.symbols.name[id])

    def members(self, output: OutputSection) -> Iterator[str]:
        job, sections, symbols = self.job, self.job.sections, self.job.symbols
        starts = sections.address[output.members].view(np.uint64).tolist()
        for id, start in zip(output.members.tolist(), starts, strict=True):
            if (size := sections.size[id]) or id in self.by_section:
                yield self.line(start, output, size, sections.alignment[id], 1, job.describe(id))
            for symbol in self.by_section.get(id, ()):
                name = symbols.name[symbol]
                yield self.line(self.addresses[symbol], output, symbols.size[symbol], 1, 2, name)

    def line(
        self, at: int, home: OutputSection | None, size: int, alignment: int, depth: int, name: str
    ) -> str:
        stored_at = at + (home.stored_at - home.address if home else 0)
        numbers = f"{at:{self.width}x} {stored_at:{self.width}x} {size:8x} {alignment:5}"
        return f"{numbers} {_INDENT * depth}{name if name.isprintable() else repr(name)}"
