"""The members of an archive, and what a backend implements for one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from enum import StrEnum, auto
from typing import NamedTuple

from bfdpy.codec.lazy import lazy
from bfdpy.codec.patchwork import Patchwork
from bfdpy.codec.source import Source
from bfdpy.errors import InvalidValueError
from bfdpy.model import checks
from bfdpy.model.parts import Contents, Part, Parts, snapshot


class Flavor(StrEnum):
    """How an archive stores its members' names and its symbol index."""

    GNU = auto()
    GNU64 = auto()
    BSD = auto()
    DARWIN = auto()
    DARWIN64 = auto()
    WINDOWS = auto()
    THIN = auto()
    """GNU's, with the members left in files of their own."""


class Member(Part):
    """A file in an archive."""

    given_symbols: list[str] | None = None
    """What `add` was told to put in the index. It holds until the contents change."""

    def __init__(self, name: str, load: Callable[[], Source]) -> None:
        self._name = name
        self._load = load

    @lazy
    def source(self) -> Source:
        return self._load()

    @property
    def name(self) -> str:
        """In a thin archive, a path from the archive's folder."""
        return self._name

    @name.setter
    def name(self, name: str) -> None:
        if name != self._name:
            self._rename(_checked_name(name))

    @property
    def data(self) -> bytes:
        """The contents, with any edits to `binary`. Takes bytes or a binary, which is copied."""
        return self._bytes()

    @data.setter
    def data(self, contents: Contents) -> None:
        listing = self._listing()
        new = _new_member(listing._container if listing else "", self._name, contents)
        if not self._holds(new.data):
            if isinstance(listing, Members):
                listing._check(new)
            self._take_contents(new)

    def _holds(self, data: bytes) -> bool:
        return not self.edited and self.source.size == len(data) and self.data == data

    def __repr__(self) -> str:
        return f"<Member {self._name!r}>"


def _checked_name(name: str) -> str:
    if not checks.name(name) or "\n" in name:
        raise InvalidValueError(f"a member's name is one line of text, not {name!r}")
    return name


def _new_member(container: str, name: str, contents: Contents) -> Member:
    source = snapshot(contents, f"{container}({name})")
    return Member(name, lambda: source)


class Members(Parts[Member]):
    noun = "member"

    def __init__(
        self, container: str, members: Iterable[Member], check: Callable[[Member], object]
    ) -> None:
        """`check` refuses a member whose symbols cannot be put in the index."""
        super().__init__(container, members)
        self._check = check

    def add(self, name: str, data: Contents, *, symbols: Iterable[str] | None = None) -> Member:
        """Add a copy of some bytes or a binary at the end, even if the name is taken.

        An object that bfdpy cannot read, such as LLVM bitcode, needs the `symbols` it defines.
        """
        member = _new_member(self._container, _checked_name(name), data)
        if isinstance(symbols, str):
            raise InvalidValueError("symbols takes a list of names, not one string")
        if symbols is None:
            self._check(member)
        else:
            member.given_symbols = list(map(checks.name, symbols))
        return self._append(member)


class Catalogue(NamedTuple):
    """The symbols that an archive offers a linker. The first of each name counts."""

    names: list[str]
    keys: list[int]
    """Of the member that defines each."""
    member_at: Callable[[int], Member]
    """Its members are for reading only."""


class NativeArchive(ABC):
    source: Source
    flavor: Flavor

    @lazy
    @abstractmethod
    def members(self) -> Members: ...

    @property
    @abstractmethod
    def edited(self) -> bool: ...

    @abstractmethod
    def symbol_index(self, ec: bool) -> dict[str, Member]: ...

    def catalogue(self) -> Catalogue:
        index = self.symbol_index(ec=False)
        return Catalogue(list(index), list(range(len(index))), list(index.values()).__getitem__)

    @abstractmethod
    def write(self, *, rebuild: bool, discard_certificate: bool) -> Patchwork: ...

    @abstractmethod
    def check_destination(self, path: str) -> None:
        """Refuse a place from which the archive would not find its members."""
