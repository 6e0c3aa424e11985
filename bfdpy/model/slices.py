"""The slices of a universal file, and what a backend implements for one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import NamedTuple

from bfdpy.arch import Arch
from bfdpy.codec.patchwork import Patchwork
from bfdpy.codec.source import Source
from bfdpy.errors import InvalidValueError
from bfdpy.model.parts import Contents, Part, Parts, snapshot


class Cpu(NamedTuple):
    name: str
    """As lipo spells it, which tells variants apart: "arm64", "arm64e", "x86_64h"."""
    arch: Arch


class Slice(Part):
    """One CPU's part of a universal file."""

    def __init__(self, cpu: Cpu, source: Source) -> None:
        self._name, self._arch = cpu
        self.source = source

    @property
    def name(self) -> str:
        """The CPU as lipo spells it."""
        return self._name

    @property
    def arch(self) -> Arch:
        return self._arch

    @property
    def data(self) -> bytes:
        """The contents, with any edits. Takes bytes, a binary or an archive for the same CPU."""
        return self._bytes()

    @data.setter
    def data(self, contents: Contents) -> None:
        listing = self._listing()
        if not isinstance(listing, Slices):
            raise InvalidValueError(f"{self!r} is no longer in a universal file")
        new = listing._new(contents)
        if new.name != self.name:
            raise InvalidValueError(f"the {self.name} slice cannot hold code for {new.name}")
        if self.edited or new.data != self.data:
            self._take_contents(new)

    def __repr__(self) -> str:
        return f"<Slice {self._name}>"


class Slices(Parts[Slice]):
    """Found by lipo's name for the CPU ("arm64e") or, failing that, by `arch.name` ("aarch64")."""

    noun = "slice"

    def __init__(
        self, container: str, slices: Iterable[Slice], identify: Callable[[Source], Cpu]
    ) -> None:
        super().__init__(container, slices)
        self._identify = identify

    def all(self, name: str) -> list[Slice]:
        return super().all(name) or [part for part in self if part.arch.name == name]

    def add(self, data: Contents) -> Slice:
        """Add a copy of a Mach-O file, or of an archive of them, for a CPU that has no slice."""
        new = self._new(data)
        if new.name in self.names():
            raise InvalidValueError(f"{self._container} has a slice for {new.name} already")
        return self._append(new)

    def replace(self, data: Contents) -> Slice:
        """Put a copy of `data` in the slice for its CPU."""
        new = self._new(data)
        old = self[new.name]
        old.data = new.data
        return old

    def _new(self, contents: Contents) -> Slice:
        source = snapshot(contents, f"{self._container}(new slice)")
        cpu = self._identify(source)
        source.name = f"{self._container}({cpu.name})"
        return Slice(cpu, source)


class NativeUniversal(ABC):
    source: Source
    slices: Slices
    is_wide: bool
    """Whether it has 64-bit offsets even where 32 bits would do."""

    @abstractmethod
    def write(self, *, rebuild: bool, discard_certificate: bool) -> Patchwork: ...

    @property
    @abstractmethod
    def edited(self) -> bool: ...
