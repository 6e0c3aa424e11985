"""A flat image in the model: a section and a segment for each run of bytes."""

from itertools import accumulate
from typing import Any, Self

from bfdpy.arch import Arch, get_arch
from bfdpy.backends.raw import ihex, srec
from bfdpy.backends.raw.runs import Run
from bfdpy.codec.lazy import lazy
from bfdpy.codec.limits import limits
from bfdpy.codec.patchwork import Patchwork
from bfdpy.codec.source import Source
from bfdpy.errors import LimitError
from bfdpy.model.kinds import USUAL_FLAGS, FileKind, SectionKind
from bfdpy.model.native import NativeFile
from bfdpy.model.tables import SectionTable, SegmentTable

_UNKNOWN_CPU = get_arch("unknown", 32, "little")


class FlatSections(SectionTable):
    def set_data(self, id: int, data: bytes) -> None:
        if len(data) != self.size[id]:
            raise self.refusal("resize")
        self.file.patch(self.file_offset[id], data)


class FlatFile(NativeFile):
    """File offsets count the bytes of the runs, end to end, which `content` holds."""

    arch = _UNKNOWN_CPU
    spans: list[tuple[int, int]]
    """The address and size of each run."""
    _entry: int | None = None

    @property
    def kind(self) -> FileKind:
        return FileKind.EXECUTABLE

    @property
    def base_address(self) -> int:
        return self.spans[0][0] if self.spans else 0

    @property
    def is_movable(self) -> bool:
        return False

    @property
    def entry(self) -> int | None:
        return self._entry

    @entry.setter
    def entry(self, address: int | None) -> None:
        self.touch()
        self._entry = address

    def _columns(self) -> dict[str, Any]:
        sizes = [size for _, size in self.spans]
        return {
            "name": [f".sec{number}" for number in range(1, len(sizes) + 1)],
            "address": [address for address, _ in self.spans],
            "size": sizes,
            "file_size": sizes,
            "file_offset": [0, *accumulate(sizes)][:-1],
        }

    @lazy
    def section_table(self) -> FlatSections:
        count, kind = len(self.spans), SectionKind.DATA
        meaning: dict[str, Any] = {"kind": [kind] * count, "flags": [USUAL_FLAGS[kind]] * count}
        return FlatSections(self, count, **meaning, **self._columns())

    @lazy
    def segment_table(self) -> SegmentTable:
        count = len(self.spans)
        return SegmentTable(self, count, permissions=["rwx"] * count, **self._columns())

    def read_span(self, offset: int, size: int, field: str) -> bytes:
        return self.content.read(offset, size)


class RawFile(FlatFile):
    format = "raw"

    def __init__(self, source: Source, address: int = 0) -> None:
        super().__init__(source)
        self.spans = [(address, source.size)] if source.size else []

    @classmethod
    def holding(cls, runs: list[Run], entry: int | None, arch: Arch, name: str) -> Self:
        start, end = runs[0].address, runs[-1].end
        gaps = end - start - sum(len(run.data) for run in runs)
        if gaps > limits.gap_bytes:
            raise LimitError(
                f"the load addresses reach from {start:#x} to {end:#x}, with {gaps} bytes of gaps,"
                f" more than bfdpy.limits.gap_bytes ({limits.gap_bytes}) allows; give the sections"
                ' in RAM a load address in ROM, or convert to "ihex" or "srec"',
                name,
            )
        content = Patchwork()
        for run in runs:
            content.write(run.address - start, run.data)
        file = cls(Source(content.read(0, content.size), name), start)
        file.arch, file._entry = arch, entry
        return file

    def write(self, *, rebuild: bool, discard_certificate: bool) -> Patchwork:
        return self.content.copy()


class HexFile(FlatFile):
    format = "ihex"
    decode, encode = staticmethod(ihex.decode), staticmethod(ihex.encode)

    def __init__(self, source: Source, decoded: tuple[list[Run], int | None] | None = None) -> None:
        super().__init__(source)
        runs, self._entry = decoded or self.decode(source)
        self.spans = [(run.address, len(run.data)) for run in runs]
        self.content = Patchwork(Source(b"".join([run.data for run in runs])))

    @classmethod
    def holding(cls, runs: list[Run], entry: int | None, arch: Arch, name: str) -> Self:
        file = cls(Source(cls.encode(runs, entry), name), (runs, entry))
        file.arch = arch
        return file

    def write(self, *, rebuild: bool, discard_certificate: bool) -> Patchwork:
        if not self.edited:  # The same image has many spellings, so it keeps its own until then.
            return Patchwork(self.source)
        table = self.section_table
        runs = [Run(table.address[id], table.data(id)) for id in table.ids]
        return Patchwork(Source(self.encode(runs, self.entry)))


class SrecFile(HexFile):
    format = "srec"
    decode, encode = staticmethod(srec.decode), staticmethod(srec.encode)


FILES: dict[str, type[RawFile | HexFile]] = {
    file.format: file for file in (RawFile, HexFile, SrecFile)
}
