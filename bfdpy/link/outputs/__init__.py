"""What an output format adds to the passes, which call these methods in the order given here."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, MutableMapping, Sequence
from importlib import import_module

from bfdpy import api
from bfdpy.codec.arrays import Array
from bfdpy.codec.lazy import lazy
from bfdpy.errors import InvalidValueError, LinkError, UnsupportedError
from bfdpy.link.job import Job, Library
from bfdpy.link.layout import Layout
from bfdpy.link.options import Input, refuse_options
from bfdpy.model.binary import Binary
from bfdpy.model.table import Table

_MODULES = {name: f"bfdpy.link.outputs.{name}" for name in ("elf", "coff", "macho")}
"""By object format. Each has `new_output(job) -> Output`."""
_OBJECT_FORMATS = {"pe": "coff"}
RAW_FORMATS = ("raw", "ihex", "srec")
_KINDS = ("executable", "library", "object", "flat")

Wanted = dict[int, set[int]]
"""By index into `Job.objects`, the sections whose relocations are to be read."""


class Output:
    """Enough for a relocatable object."""

    def __init__(self, job: Job, format: str) -> None:
        self.job, self.format = job, format
        self.alternates: MutableMapping[str, str] = {}
        """What a name means if nothing defines it."""

    @lazy
    def name_prefix(self) -> str:
        return api.new(self.format, self.job.arch).native.symbol_table.name_prefix

    def wanted(self) -> list[str]:
        """Symbols to take from archives and to keep, such as the entry point."""
        return []

    def spell(self, binary: Binary, names: list[str]) -> list[str]:
        """An input's global names, as this format has them."""
        theirs, ours = binary.native.symbol_table.name_prefix, self.name_prefix
        if theirs == ours:
            return names
        return [ours + name[len(theirs) :] if name.startswith(theirs) else name for name in names]

    def exports_of(self, library: Library) -> Iterable[str]:
        """The names that an input which is not an object offers. Their symbols become IMPORTED."""
        binary = library.binary
        raise LinkError(
            f"{binary.name} is not an object ({binary.format} {binary.kind}), and this link is"
            " static; to use its addresses as they are, pass it as `symbols`"
        )

    def imports_of(self, library: Library) -> Iterable[str]:
        """The names that archives are to be searched for on its behalf."""
        return ()

    def needs_of(self, binary: Binary) -> Iterable[str]:
        """The same for an object, beside its undefined symbols."""
        for pair in binary.native.symbol_table.fallbacks().items():
            self.alternates.setdefault(*self.spell(binary, list(pair)))
        return ()

    def libraries_asked_for(self) -> Iterable[Input]:
        """By the objects so far. Those that can be found are searched after all the inputs."""
        return ()

    def stand_ins(self, name: str) -> Iterable[str]:
        """What archives are to be searched for if none of them defines `name`."""
        return ()

    def refuse_mixture(self) -> None:
        if self.job.options.kind != "flat":
            raise LinkError("the inputs are in several formats; choose the output's with format=")

    def input_tables(self) -> tuple[Sequence[Table], Sequence[Table]]:
        """The objects' sections and their symbols, in order, in any number of tables."""
        files = [each.binary.native for each in self.job.objects]
        return [file.section_table for file in files], [file.symbol_table for file in files]

    def input_relocations(self, wanted: Wanted) -> tuple[Sequence[Table], dict[int, int]]:
        """The same for relocations, and a count of rows by object.

        In that many rows, in turn, ids count from that object's first section and first symbol.
        """
        objects = self.job.objects
        tables = {at: objects[at].binary.native.relocations_of(ids) for at, ids in wanted.items()}
        return list(tables.values()), {at: table.count for at, table in tables.items()}

    def admit(self) -> None:
        """Act on what only this format's inputs say, and adopt the sections of other formats."""

    def new_object(self) -> Binary:
        """What a relocatable output starts as."""
        return api.new(self.format, self.job.arch)

    def annotate(self, binary: Binary, homes: Array) -> None:
        """Add native details to a relocatable output. `homes` has each section's id in it."""

    def annotate_symbols(self, binary: Binary, new_ids: Array) -> None:
        """The same for its symbols."""


class ImageOutput(Output, ABC):
    @abstractmethod
    def default_layout(self) -> Layout: ...

    def define(self) -> None:
        """Provide the symbols that the format's programs expect of a linker."""

    def split(self) -> None:
        """Cut sections into the pieces that may be left out: see `bfdpy.link.pieces`."""

    def roots(self) -> Iterable[int]:
        """Symbols to keep beside the `wanted` ones, such as exports."""
        return ()

    def relax(self) -> None:
        """Rewrite code to suit symbols that are known to be in this image."""

    @abstractmethod
    def synthesize(self) -> None:
        """Add slots, stubs and tables. Take over the relocations that a loader must apply."""

    @abstractmethod
    def settle(self) -> bool:
        """Follow a placement. Tell whether that changed anything that the layout depends on."""

    @abstractmethod
    def write(self) -> Binary: ...


def output_for(job: Job, first: Binary) -> Output:
    kind, format = job.options.kind, job.options.format or first.format
    if kind not in _KINDS:
        raise InvalidValueError(f"kind is one of {', '.join(_KINDS)}, not {kind!r}")
    format = "elf" if kind == "flat" or format in RAW_FORMATS else format
    format = _OBJECT_FORMATS.get(format, format)
    if format not in _MODULES:
        raise UnsupportedError(f"cannot link to the format {format!r}")
    refuse_options(job.options, format)
    output: Output = import_module(_MODULES[format]).new_output(job)
    return output
