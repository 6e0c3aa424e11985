"""An ar archive: its members, the index that it came with, and the one that edits call for."""

from functools import cache, partial
from itertools import takewhile

from bfdpy.backends.archive import ARMAG, THINMAG, entries, index, symbols, thin
from bfdpy.backends.archive.entries import Entry, EntryReader
from bfdpy.backends.archive.index import Index, Listing
from bfdpy.backends.archive.writer import Item, Symbols, write_archive
from bfdpy.codec.lazy import lazy
from bfdpy.codec.patchwork import Patchwork
from bfdpy.codec.source import Source
from bfdpy.errors import FormatError, UnsupportedError
from bfdpy.model.binary import Binary
from bfdpy.model.kinds import Format
from bfdpy.model.members import Catalogue, Flavor, Member, Members, NativeArchive

_USUAL_FLAVORS: dict[str, Flavor] = {Format.MACHO: Flavor.DARWIN, Format.COFF: Flavor.WINDOWS}

Definitions = list[tuple[str, Member]]


class ArchiveFile(NativeArchive):
    def __init__(self, source: Source) -> None:
        self.source = source
        is_thin = source.size and source.read(0, len(THINMAG), "magic") == THINMAG
        self._thin = thin.ThinFiles(source) if is_thin else None
        self._chosen_flavor: Flavor | None = None

    # As opened

    @lazy
    def entries(self) -> list[Entry]:
        """Every header in the file, with those of the archive's own tables."""
        return list(EntryReader(self.source, self._thin is not None))

    @lazy
    def _own_entries(self) -> list[Entry]:
        return [entry for entry in self.entries if not entry.is_member]

    @lazy
    def _listing(self) -> tuple[Members, dict[Member, Entry]]:
        """Made together, so that racing threads cannot pair one's list with another's members."""
        origins = {self._member(entry): entry for entry in self.entries if entry.is_member}
        return Members(self.source.name, origins, symbols.defined_symbols), origins

    def _member(self, entry: Entry) -> Member:
        load = self._thin.open if self._thin else partial(_contents, self.source)
        return Member(entry.name, partial(load, entry))

    @lazy
    def members(self) -> Members:
        return self._listing[0]

    @property
    def _origins(self) -> dict[Member, Entry]:
        return self._listing[1]

    @lazy
    def _shapes(self) -> dict[int, index.Shape]:
        return index.index_shapes(self.source, self._own_entries)

    @lazy
    def _indexes(self) -> list[tuple[Entry, Index]]:
        return index.read_indexes(self.source, self._own_entries)

    def _stored_definitions(self, ec: bool) -> Definitions:
        names, offsets = index.read_symbols(self.source, self._indexes, ec)
        by_offset = {entry.offset: member for member, entry in self._origins.items()}
        if stray := set(offsets) - by_offset.keys():
            raise self._no_member(min(stray))
        return list(zip(names, map(by_offset.__getitem__, offsets), strict=True))

    def _no_member(self, offset: int) -> FormatError:
        return self.source.error("no member is there", offset, "symbol index offset", offset)

    def catalogue(self) -> Catalogue:
        """Like other linkers, it reads only the first tables and the headers that it needs."""
        reader = EntryReader(self.source, self._thin is not None)
        own = list(takewhile(lambda entry: not entry.is_member, reader))
        if self.edited or not (indexes := index.read_indexes(self.source, own)):
            return super().catalogue()

        @cache
        def member_at(offset: int) -> Member:
            if not (entry := reader.read(offset)).is_member:
                raise self._no_member(offset)
            return self._member(entry)

        return Catalogue(*index.read_symbols(self.source, indexes, ec=False), member_at)

    @lazy
    def _stored_flavor(self) -> Flavor | None:
        if self._thin:
            return Flavor.THIN
        if not self.entries:
            return None
        first = self.entries[0]
        if index.WINDOWS in self._shapes.values():
            return Flavor.WINDOWS
        if not first.is_member and first.name == entries.INDEX_64:
            return Flavor.GNU64
        if not first.is_member and first.name.startswith(entries.SYMDEF_64):
            return Flavor.DARWIN64
        if first.has_inline_name:
            return Flavor.DARWIN
        return Flavor.GNU if b"/" in first.header.ar_name else Flavor.BSD

    # As edited

    @property
    def flavor(self) -> Flavor:
        if known := self._chosen_flavor or self._stored_flavor:
            return known
        first = self._first_binary()
        return _USUAL_FLAVORS.get(first.format, Flavor.GNU) if first else Flavor.GNU

    @flavor.setter
    def flavor(self, flavor: Flavor) -> None:
        if flavor == Flavor.THIN and not self._thin:
            raise UnsupportedError("an archive that holds its members cannot be made thin")
        self._chosen_flavor = None if flavor == self._stored_flavor else flavor

    def _first_binary(self) -> Binary | None:
        return next(filter(None, map(symbols.readable_binary, self.members)), None)

    @property
    def edited(self) -> bool:
        if not self.source.size or self._chosen_flavor:
            return True
        return "_listing" in vars(self) and self.members.edited

    def symbol_index(self, ec: bool) -> dict[str, Member]:
        if self._shapes and not self.edited:
            definitions = self._stored_definitions(ec)
        else:
            definitions = self._definitions(self._symbols_by_member())[ec]
        first: dict[str, Member] = {}
        for name, member in definitions:
            first.setdefault(name, member)
        return first

    @lazy
    def _stored_symbols(self) -> dict[Member, dict[str, None]]:
        by_member: dict[Member, dict[str, None]] = {}
        for name, member in self._stored_definitions(False) + self._stored_definitions(True):
            by_member.setdefault(member, {})[name] = None
        return by_member

    def _symbols_by_member(self) -> dict[Member, list[str]]:
        """For each object. One that cannot be read keeps the entries that it had."""
        found = {}
        for member in self.members:
            try:
                names = symbols.defined_symbols(member)
            except (FormatError, UnsupportedError):
                if not (self._shapes and self._is_untouched(member)):
                    raise
                names = list(self._stored_symbols.get(member, ()))
            if names is None and self._is_untouched(member) and self._shapes:
                names = list(self._stored_symbols.get(member, ())) or None
            if names is not None:
                found[member] = names
        return found

    def _is_untouched(self, member: Member) -> bool:
        return member in self._origins and not member.edited

    def _definitions(self, by_member: dict[Member, list[str]]) -> tuple[Definitions, Definitions]:
        """The entries of the plain index and of the ARM64EC one."""
        ec_members: set[Member] = set()
        if self.flavor == Flavor.WINDOWS:
            ec_members = symbols.ec_members(list(by_member), index.EC in self._shapes.values())
        every = [(name, member) for member, names in by_member.items() for name in names]
        if not ec_members:
            return every, []
        return (
            [pair for pair in every if pair[1] not in ec_members],
            [
                pair
                for pair in every
                if pair[1] in ec_members or symbols.serves_both_indexes(pair[0])
            ],
        )

    # Writing

    def check_destination(self, path: str) -> None:
        if self._thin and self.flavor == Flavor.THIN:
            self._thin.check_destination(path, self.members.names())

    def write(self, *, rebuild: bool, discard_certificate: bool) -> Patchwork:
        if not self.edited:
            return self._rebuild()
        for entry in self._own_entries:
            if entry.offset not in self._shapes and entry.name != entries.LONG_NAMES:
                raise UnsupportedError(
                    f"{self.source.name}: an edit would invalidate the unknown table {entry.name!r}"
                )
        flavor, by_member, items = self.flavor, self._symbols_by_member(), []
        for member in self.members:
            content = member.layout(rebuild=rebuild, discard_certificate=discard_certificate)
            item, old = Item(member.name, content, member in by_member), self._origins.get(member)
            if flavor == Flavor.THIN:
                self._check_still_on_disk(member)
                item = item._replace(origin=self._origins[member].origin)
            items.append(item._replace(header=old.header) if old else item)
        # Readers know a Windows archive, and so how its long names end, by its second index.
        is_indexed = by_member or self._shapes or (items and flavor == Flavor.WINDOWS)
        return write_archive(flavor, items, self._listings(by_member) if is_indexed else None)

    def _check_still_on_disk(self, member: Member) -> None:
        if not self._is_untouched(member) or member.name != self._origins[member].name:
            raise UnsupportedError(
                f"{self.source.name} is a thin archive, which cannot hold the new or changed"
                f" member {member.name!r}: {thin.ADVICE}"
            )

    def _listings(self, by_member: dict[Member, list[str]]) -> Symbols:
        positions = {member: position for position, member in enumerate(self.members)}
        native, ec = (
            Listing([(name, positions[member]) for name, member in definitions])
            for definitions in self._definitions(by_member)
        )
        first = self._first_binary()
        return Symbols(native, ec, ">" if first and first.arch.byteorder == "big" else "<")

    def _rebuild(self) -> Patchwork:
        """Encode each header, index and member into its place. Names and padding are copied."""
        bodies: dict[int, bytes | Patchwork] = {
            entry.offset: each.encode() for entry, each in self._indexes
        }
        if not self._thin:
            for member, entry in self._origins.items():
                bodies[entry.offset] = member.layout(rebuild=True)
        out = Patchwork()
        out.append(THINMAG if self._thin else ARMAG)

        def copy_to(end: int) -> None:
            out.append(self.source.window(out.size, end - out.size, "ar_size"))

        for entry in self.entries:
            copy_to(entry.offset)
            out.append(bytes(entry.header))
            copy_to(entry.start)
            out.append(bodies.get(entry.offset, b""))
        copy_to(self.source.size)
        return out


def _contents(archive: Source, entry: Entry) -> Source:
    return archive.window(entry.start, entry.size, "ar_size", f"{archive.name}({entry.name})")
