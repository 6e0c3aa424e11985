"""Files that hold other files."""

import os
from collections.abc import Iterable, Iterator
from typing import cast

from bfdpy.codec.patchwork import Patchwork
from bfdpy.codec.source import Source
from bfdpy.errors import InvalidValueError
from bfdpy.model import display, kinds, registry
from bfdpy.model.binary import Binary
from bfdpy.model.document import Document
from bfdpy.model.kinds import Format
from bfdpy.model.members import Flavor, Member, Members, NativeArchive
from bfdpy.model.parts import Contents, Part
from bfdpy.model.slices import NativeUniversal, Slice, Slices


class Archive(Document):
    """A static library or an import library."""

    __slots__ = ("native",)

    def __init__(self, native: NativeArchive) -> None:
        self.native = native

    @staticmethod
    def new(flavor: str | None = None) -> "Archive":
        """An empty archive. By default its flavor follows the format of its first object."""
        archive = cast(Archive, _empty(Format.ARCHIVE))
        if flavor is not None:
            archive.flavor = flavor
        return archive

    @property
    def source(self) -> Source:
        return self.native.source

    @property
    def format(self) -> str:
        return Format.ARCHIVE

    @property
    def flavor(self) -> Flavor:
        """Assign it to convert the archive, as from "thin" to "gnu"."""
        return self.native.flavor

    @flavor.setter
    def flavor(self, flavor: str) -> None:
        self.native.flavor = kinds.member(Flavor, flavor)

    @property
    def members(self) -> Members:
        """The files inside. The symbol index and the table of long names are not members."""
        return self.native.members

    def add(self, name: str, data: Contents, *, symbols: Iterable[str] | None = None) -> Member:
        """Short for `members.add`."""
        return self.members.add(name, data, symbols=symbols)

    def remove(self, *members: Member | str) -> None:
        """Short for `members.remove`."""
        self.members.remove(*members)

    def symbol_index(self, *, ec: bool = False) -> dict[str, Member]:
        """The member that a linker takes for each symbol; with `ec`, in an ARM64EC link.

        No member is opened, unless the archive was edited or has no index.
        """
        return self.native.symbol_index(ec)

    @property
    def edited(self) -> bool:
        return self.native.edited

    def binaries(self) -> Iterator[Binary]:
        return _binaries(self.members)

    def encode(self, *, rebuild: bool, discard_certificate: bool) -> Patchwork:
        return self.native.write(rebuild=rebuild, discard_certificate=discard_certificate)

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        rebuild: bool = False,
        discard_certificate: bool = False,
    ) -> None:
        self.native.check_destination(os.fsdecode(path))
        super().save(path, rebuild=rebuild, discard_certificate=discard_certificate)

    def __repr__(self) -> str:
        return f"<Archive {self.name!r}: {self.flavor}>"

    def _repr_html_(self) -> str:
        return display.facts_table(self, ()) + self.members._repr_html_()


class Universal(Document):
    """A Mach-O file with a slice for each CPU."""

    __slots__ = ("native",)

    def __init__(self, native: NativeUniversal) -> None:
        self.native = native

    @staticmethod
    def new(slices: Iterable[Contents] = (), *, wide: bool = False) -> "Universal":
        """Join copies of Mach-O files, or of archives of them. `wide` asks for 64-bit offsets."""
        if isinstance(slices, Contents):
            raise InvalidValueError("Universal.new takes a list of files, not one file")
        universal = cast(Universal, _empty(Format.UNIVERSAL))
        universal.native.is_wide = wide
        for contents in slices:
            universal.add(contents)
        return universal

    @property
    def source(self) -> Source:
        return self.native.source

    @property
    def format(self) -> str:
        return Format.UNIVERSAL

    @property
    def slices(self) -> Slices:
        return self.native.slices

    def add(self, data: Contents) -> Slice:
        """Short for `slices.add`."""
        return self.slices.add(data)

    def replace(self, data: Contents) -> Slice:
        """Short for `slices.replace`."""
        return self.slices.replace(data)

    def remove(self, *slices: Slice | str) -> None:
        """Short for `slices.remove`."""
        self.slices.remove(*slices)

    def extract(self, cpu: str) -> Binary | Archive:
        """A copy of one slice, as a file of its own."""
        part = self.slices[cpu]
        source = Source(part.data, part.source.name)
        source.mode = self.source.mode
        return cast(Binary | Archive, registry.open_source(source))

    @property
    def edited(self) -> bool:
        return self.native.edited

    @property
    def usual_mode(self) -> int:
        documents = (part.document for part in self.slices)
        return max((each.usual_mode for each in documents if each), default=super().usual_mode)

    def binaries(self) -> Iterator[Binary]:
        return _binaries(self.slices)

    def encode(self, *, rebuild: bool, discard_certificate: bool) -> Patchwork:
        return self.native.write(rebuild=rebuild, discard_certificate=discard_certificate)

    def __repr__(self) -> str:
        return f"<Universal {self.name!r}: {' '.join(self.slices.names())}>"

    def _repr_html_(self) -> str:
        return display.facts_table(self, ()) + self.slices._repr_html_()


def _empty(format: Format) -> Document:
    """A container's backend takes a source of no bytes as a request for a new one."""
    return registry.backend_named(format).open(Source(b"", f"<new {format}>"))


def _binaries(parts: Iterable[Part]) -> Iterator[Binary]:
    for part in parts:
        if part.document is not None:
            yield from part.document.binaries()
