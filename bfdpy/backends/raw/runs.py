"""The stretches of bytes that an image puts in ROM."""

from collections.abc import Iterator
from typing import NamedTuple

from bfdpy.errors import ConversionError
from bfdpy.model.binary import Binary
from bfdpy.model.kinds import FileKind, SectionFlag
from bfdpy.model.sections import Section, Segment


class Run(NamedTuple):
    address: int
    data: bytes

    @property
    def end(self) -> int:
        return self.address + len(self.data)


def loaded_runs(image: Binary) -> list[Run]:
    """By load address. Headers are left out, unless the file has no sections to tell them by."""
    if image.kind == FileKind.OBJECT:
        patched = image.relocations.columns()["section"].tolist()
        if any(SectionFlag.ALLOC in image.sections[index].flags for index in set(patched)):
            raise ConversionError(f"{image.name} has relocations to apply: link it first")
    runs = sorted(run for run in _contents(image) if run.data)
    if not runs:
        raise ConversionError(f"{image.name} has nothing to load")
    return list(_joined(runs, image.name))


def _contents(image: Binary) -> Iterator[Run]:
    image.native.segment_table.check_totals()
    segments = [segment for segment in image.segments if segment.file_size]
    # Linkers that know nothing of ROMs leave every load address 0.
    is_unset = len(segments) > 1 and not any(segment.load_address for segment in segments)
    sections = [section for section in image.sections if SectionFlag.ALLOC in section.flags]
    for section in sections:
        yield Run(section.address if is_unset else _load_address(section, segments), section.data)
    for segment in () if sections else segments:
        data = image.read(segment.address, min(segment.file_size, segment.size))
        yield Run(segment.address if is_unset else segment.load_address, data)


def _load_address(section: Section, segments: list[Segment]) -> int:
    homes = [each for each in segments if 0 <= section.address - each.address < each.size]
    # Overlays share their addresses, but not their bytes in the file.
    homes.sort(key=lambda home: not 0 <= section.file_offset - home.file_offset < home.file_size)
    return section.address + (homes[0].load_address - homes[0].address if homes else 0)


def _joined(runs: list[Run], name: str) -> Iterator[Run]:
    start = end = runs[0].address
    parts: list[bytes] = []
    for run in runs:
        if run.address < end:
            raise ConversionError(f"two parts of {name} are both loaded at {run.address:#x}")
        if run.address > end:
            yield Run(start, b"".join(parts))
            start, parts = run.address, []
        parts.append(run.data)
        end = run.end
    yield Run(start, b"".join(parts))
