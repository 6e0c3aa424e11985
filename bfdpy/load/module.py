"""One image in memory."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bfdpy.codec.arrays import Array, align_up
from bfdpy.codec.lazy import lazy
from bfdpy.errors import UnsupportedError
from bfdpy.load.graph import Dependency
from bfdpy.load.tls import TlsBlock, TlsDescriptor
from bfdpy.model.display import escaped
from bfdpy.model.kinds import permissions
from bfdpy.model.loading import PAGE, Extent
from bfdpy.model.rebasing import Memory, Region

if TYPE_CHECKING:
    from bfdpy.load.resolution import Resolution

_READ, _WRITE, _EXECUTE = 1, 2, 4
_BITS = {"r": _READ, "w": _WRITE, "x": _EXECUTE, "-": 0}


class IfuncSlot(NamedTuple):
    """It is to hold what `resolver` returns, plus `addend`. Until then it points to `resolver`."""

    address: int
    resolver: int
    addend: int


class Initializer(NamedTuple):
    address: int
    module: "Module"
    kind: str
    """As "preinit_array", "init", "init_array", "tls_callback" or "entry"."""


class Module:
    def __init__(self, dependency: Dependency, base: int) -> None:
        self.dependency = dependency
        """How it was found, and what it needs."""
        self.binary = binary = dependency.image
        self.name, self.path = dependency.name, dependency.path
        self.base = base
        """Where the start of the file is."""
        self.slide = base - binary.base_address
        """What is added to an address of the file's own."""
        self.tls: TlsBlock | None = None
        self.bindings: list[Resolution] = []
        """One for each symbol that its fixups use, and for each way that they use it."""
        self.ifuncs: list[IfuncSlot] = []
        self.tls_descriptors: list[TlsDescriptor] = []

        dependency.loading.check()
        self._extents = dependency.loading.extents
        self.memory = Memory(binary, page_runs(dependency), self.slide)
        self.spans = [range(r.start + self.slide, r.stop + self.slide) for r in self.memory.runs]
        """The addresses that it occupies."""
        stored = sum(extent.file_size for extent in self._extents)
        binary.source.check_limit("expanded_bytes", stored // 2, 0, "size of the segments")
        for address, _, offset, size, _ in self._extents:
            if size:
                data = binary.source.view(offset, size, "segment contents")
                self.memory.view(address, size, "segment")[:] = data

    @property
    def entry(self) -> int | None:
        entry = self.binary.entry
        return None if entry is None else entry + self.slide

    @lazy
    def regions(self) -> list[Region]:
        return [region for run in self.memory.runs for region in self._regions_of(run)]

    def _regions_of(self, run: range) -> Iterator[Region]:
        access = self._access(run)
        changes = ((access[1:] != access[:-1]).nonzero()[0] + 1).tolist()
        for first, end in pairwise([0, *changes, len(access)]):
            address, bits = run.start + first * PAGE, int(access[first])
            data = bytes(self.memory.view(address, (end - first) * PAGE, "segment"))
            shown = permissions(bits & _READ, bits & _WRITE, bits & _EXECUTE)
            yield Region(address + self.slide, data, shown)

    def _access(self, run: range) -> Array:
        """By page. One that segments share allows what either does."""
        access = np.zeros((run.stop - run.start) // PAGE, np.uint8)

        def pages(start: int, stop: int) -> slice:
            return slice(*(max(at - run.start, 0) // PAGE for at in (start, stop)))

        for extent in self._extents:
            if run.start <= extent.address < run.stop:
                span = _pages(extent)
                access[pages(span.start, span.stop)] |= sum(
                    map(_BITS.__getitem__, extent.permissions)
                )
        for span in self.dependency.loading.protected:
            access[pages(span.start, span.stop)] &= _READ | _EXECUTE
        return access

    def view(self, address: int, size: int, field: str) -> memoryview:
        return self.memory.view(address - self.slide, size, field)

    def write(self, address: int, data: bytes, field: str) -> None:
        self.view(address, len(data), field)[:] = data
        self.changed()

    def changed(self) -> None:
        vars(self).pop("regions", None)

    def pointer_at(self, address: int, field: str) -> int:
        arch = self.binary.arch
        return int.from_bytes(self.view(address, arch.bits // 8, field), arch.byteorder)

    @property
    def initializers(self) -> list[Initializer]:
        found = []
        for kind, address, is_pointer in self.dependency.loading.initializers:
            address += self.slide
            found.append(
                Initializer(self.pointer_at(address, kind) if is_pointer else address, self, kind)
            )
        return found

    def __repr__(self) -> str:
        return f"<Module {escaped(self.name)} at {self.base:#x}>"


def _pages(extent: Extent) -> range:
    return range(extent.address // PAGE * PAGE, align_up(extent.address + extent.size, PAGE))


def page_runs(dependency: Dependency) -> Sequence[range]:
    """The unbroken runs of pages that the image takes, as it was linked."""
    runs: list[range] = []
    for span in sorted(map(_pages, dependency.loading.extents), key=lambda span: span.start):
        if runs and span.start <= runs[-1].stop:
            runs[-1] = range(runs[-1].start, max(runs[-1].stop, span.stop))
        else:
            runs.append(span)
    if not runs:
        raise UnsupportedError(f"{dependency.image.name} has nothing to map")
    return runs
