"""An image has one resource tree, so those of all the objects are merged."""

import numpy as np

from bfdpy.backends.pe.resource_tree import Resource, ResourceTree, encode_resources
from bfdpy.codec.arrays import Array, groups, words
from bfdpy.codec.source import Source
from bfdpy.errors import LinkError
from bfdpy.link.job import Job
from bfdpy.model.kinds import NO_ID, SectionKind

NAME = ".rsrc"
_START = 8
"""Where a tree is taken to be while it is read. An RVA of 0 would mean that there is none."""
_WORD = 4


class Resources:
    def __init__(self, job: Job) -> None:
        self.job, sections = job, job.sections
        ids = sections.named(NAME)
        ids = ids[np.array([name.partition("$")[0] == NAME for name in sections.name[ids]], bool)]
        self._resources: list[Resource] = []
        owners: dict[object, int] = {}
        for file, rows in groups(sections.file[ids]):
            for resource in _read(job, file, ids[rows]):
                self._resources.append(resource)
                key = resource.type, resource.name, resource.language
                if (first := owners.setdefault(key, file)) != file:
                    job.errors.append(
                        "duplicate resource: type {!r}, name {!r}, language {}".format(*key)
                        + "".join(f"\n  defined in {job.file_name(each)}" for each in (first, file))
                    )
        sections.live[ids] = False
        self.section = NO_ID
        if self._resources:
            size = len(encode_resources(self._resources, 0))
            self.section = job.add_section(NAME, SectionKind.RODATA, size, alignment=_START)

    def fill(self, base: int) -> None:
        if self._resources:
            rva = int(self.job.sections.address[self.section]) - base
            self.job.sections.set_contents(self.section, encode_resources(self._resources, rva))


def _read(job: Job, file: int, ids: Array) -> list[Resource]:
    """Link one object's resource sections by themselves. Microsoft's tools make two."""
    sections, symbols, table = job.sections, job.symbols, job.relocations
    ids = ids[np.argsort(sections.name[ids], kind="stable")]
    data = bytearray(_START) + b"".join(sections.contents(ids))
    starts = np.zeros(sections.count, np.int64)
    starts[ids] = _START + sections.size[ids].cumsum() - sections.size[ids]
    rows = np.isin(table.section, ids).nonzero()[0]
    targets = table.symbol[rows]
    if not (np.isin(symbols.section[targets], ids) & job.is_kind(["image_relative32"])[rows]).all():
        raise LinkError(f"{job.describe(ids[0])}: a resource lies outside the resource sections")
    rvas = starts[symbols.section[targets]] + symbols.offset[targets] + table.addend[rows]
    words(data, _WORD, "little")[starts[table.section[rows]] + table.offset[rows]] = rvas
    source = Source(bytes(data), job.describe(ids[0]))
    return ResourceTree(source, _START, source).resources if len(data) > _START else []
