"""Which objects take part: those that are named, and the archive members that they need.

Each archive is searched where it stands, as GNU ld does. What is still missing at the end is
then looked for in all of them, so their order never makes a link fail.
"""

from collections.abc import Iterable
from dataclasses import replace
from itertools import compress, filterfalse, repeat
from typing import NamedTuple

from bfdpy.link.files import LTO_PROBLEM, Opened, open_found, reopened
from bfdpy.link.job import ArchiveIndex, Job, Library, Object
from bfdpy.link.options import Input
from bfdpy.link.outputs import Output
from bfdpy.model.binary import Binary
from bfdpy.model.containers import Archive, Universal
from bfdpy.model.kinds import FileKind
from bfdpy.model.members import Member

_SLIM_LTO = "__gnu_lto_slim"


class Chosen(NamedTuple):
    position: int
    """Among the inputs. A member goes where its archive is named."""
    object: Object
    global_ids: list[int]
    names: list[str]
    """Those of the global symbols, as the output spells them."""


class _Shelf(NamedTuple):
    position: int
    archive: Archive
    input: Input
    members: ArchiveIndex


def select(
    job: Job, output: Output, opened: list[Opened], wanted: Iterable[str], supplied: Iterable[str]
) -> list[Chosen]:
    selection = _Selection(job, output, wanted, supplied)
    for position, (document, input) in enumerate(opened):
        selection.visit(position, document, input)
    while (
        any([selection.search(shelf) for shelf in selection.shelves])  # noqa: C419
        or selection.visit_asked_for(len(opened))
        or selection.want_stand_ins()
    ):
        pass
    job.archive_indexes = list(selection.indexes.values())
    return sorted(selection.chosen, key=lambda chosen: chosen.position)


def _index_of(archive: Archive, output: Output) -> ArchiveIndex:
    names, keys, member_at = archive.native.catalogue()
    if names and (sample := member_at(keys[0]).binary):
        names = output.spell(sample, names)
    return ArchiveIndex(dict(zip(reversed(names), reversed(keys), strict=True)), member_at)


class _Selection:
    def __init__(
        self, job: Job, output: Output, wanted: Iterable[str], supplied: Iterable[str]
    ) -> None:
        self.job, self.output = job, output
        self.chosen: list[Chosen] = []
        self.defined = set(supplied)
        self.wanted = list(wanted)
        self.taken: set[Member] = set()
        self.shelves: list[_Shelf] = []
        self.indexes: dict[object, ArchiveIndex] = {}
        self.asked_for: set[Input] = set()
        self.stand_ins: set[str] = set()
        self.renames = {name: f"__wrap_{name}" for name in job.options.wrap}
        self.renames |= {f"__real_{name}": name for name in job.options.wrap}

    def visit(self, position: int, document: Binary | Archive, input: Input) -> None:
        if isinstance(document, Binary):
            self.add(position, document, input)
        elif input.whole_archive:
            for member in document.members:
                self.add(position, member, input, document.name)
        else:
            key = document if document.edited else document.source.path or document
            if key not in self.indexes:
                self.indexes[key] = _index_of(document, self.output)
            self.shelves.append(_Shelf(position, document, input, self.indexes[key]))
            self.search(self.shelves[-1])

    def visit_asked_for(self, position: int) -> bool:
        if self.defined.issuperset(self.wanted):
            return False
        inputs = dict.fromkeys(self.output.libraries_asked_for())
        fresh = [input for input in inputs if input not in self.asked_for]
        self.asked_for.update(fresh)
        options = replace(self.job.options, format=self.output.format, arch=self.job.arch.name)
        for document, input in open_found(fresh, options):
            self.visit(position, document, input)
        return bool(fresh)

    def search(self, shelf: _Shelf) -> bool:
        """Take members until the archive has nothing more that is wanted."""
        before = len(self.taken)
        self.wanted = [name for name in dict.fromkeys(self.wanted) if name not in self.defined]
        for name in self.wanted:  # Each member that is taken makes the list longer.
            member = None if name in self.defined else shelf.members.get(name)
            if member is not None and member not in self.taken:
                self.taken.add(member)
                self.add(shelf.position, member, shelf.input, shelf.archive.name)
        return len(self.taken) > before

    def want_stand_ins(self) -> bool:
        missing = [n for n in self.wanted if n not in self.defined and n not in self.stand_ins]
        names = [other for name in missing for other in self.output.stand_ins(name)]
        fresh = [name for name in names if name not in self.stand_ins]
        self.stand_ins.update(fresh)
        self.wanted += fresh
        return bool(fresh)

    def add(
        self, position: int, part: Binary | Member, input: Input, archive: str | None = None
    ) -> None:
        job = self.job
        binary = part if isinstance(part, Binary) else reopened(part)
        if binary.kind == FileKind.OBJECT and isinstance(input.source, Binary | Universal):
            binary = reopened(binary)
        if binary.arch != job.arch:
            job.errors.append(f"{binary.name} is for {_cpu(binary)}, not {_cpu(job)}")
        elif binary.kind == FileKind.OBJECT:
            self.add_object(position, Object(binary, part.name, archive))
        else:
            library = Library(binary, input)
            names = list(filterfalse(job.imports.__contains__, self.output.exports_of(library)))
            job.imports.update(zip(names, repeat(library)))
            self.defined.update(names)
            self.wanted += self.output.imports_of(library)
            job.libraries.append(library)

    def add_object(self, position: int, object: Object) -> None:
        binary = object.binary
        ids, names, is_defined, is_strong = binary.native.symbol_table.globals()
        names = self.output.spell(binary, names)
        self.defined.update(compress(names, is_defined))
        if self.renames:
            pairs = zip(names, is_defined, strict=True)
            names = [name if is_own else self.renames.get(name, name) for name, is_own in pairs]
        self.wanted += filterfalse(self.defined.__contains__, compress(names, is_strong))
        self.wanted += self.output.needs_of(binary)
        if _SLIM_LTO in names:
            self.job.errors.append(f"{object.binary.name} {LTO_PROBLEM}")
        self.chosen.append(Chosen(position, object, ids, names))


def _cpu(owner: Binary | Job) -> str:
    return f"{owner.arch} ({owner.arch.bits}-bit, {owner.arch.byteorder}-endian)"
