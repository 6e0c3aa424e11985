"""What binaries and containers have in common: they were opened, and can be saved."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

from bfdpy.codec.patchwork import Patchwork
from bfdpy.codec.source import Source
from bfdpy.model import registry

if TYPE_CHECKING:
    from bfdpy.model.binary import Binary


class Document(ABC):
    __slots__ = ("__weakref__",)

    @property
    @abstractmethod
    def source(self) -> Source: ...

    @property
    @abstractmethod
    def format(self) -> str: ...

    @property
    @abstractmethod
    def edited(self) -> bool:
        """Whether anything has been changed since it was opened."""

    @abstractmethod
    def binaries(self) -> Iterator["Binary"]:
        """Every binary inside, at any depth. Edits to them are saved with this file."""

    @abstractmethod
    def encode(self, *, rebuild: bool, discard_certificate: bool) -> Patchwork:
        """Write it from the model. `layout` calls this only if there is a reason to."""

    @property
    def name(self) -> str:
        """The path, or for a member "archive(member)"."""
        return self.source.name

    @property
    def usual_mode(self) -> int:
        """The permissions of a new file, before the umask."""
        return 0o666

    def layout(self, *, rebuild: bool = False, discard_certificate: bool = False) -> Patchwork:
        if not (rebuild or self.edited):
            return Patchwork(self.source)
        return self.encode(rebuild=rebuild, discard_certificate=discard_certificate)

    def to_bytes(self, *, rebuild: bool = False, discard_certificate: bool = False) -> bytes:
        """The file. Unedited, it is the input, byte for byte.

        `rebuild` gives the same bytes, with every fixed record encoded from the model.
        `discard_certificate` allows an edit that voids a certificate, which is then removed.
        """
        content = self.layout(rebuild=rebuild, discard_certificate=discard_certificate)
        return content.read(0, content.size)

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        rebuild: bool = False,
        discard_certificate: bool = False,
    ) -> None:
        """Write `to_bytes()` atomically. The path may be that of the open file."""
        from bfdpy.codec.save import save

        content = self.layout(rebuild=rebuild, discard_certificate=discard_certificate)
        mode = self.usual_mode if self.source.mode is None else self.source.mode
        save(os.fsdecode(path), content, mode, [self.source])

    def close(self) -> None:
        """Release the file now, rather than when the last reference is dropped."""
        if not self.source.depth:  # A member shares its container's file.
            self.source.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self.to_bytes(), self.name)


def _reopen(data: bytes, name: str) -> Document:
    return registry.open_source(Source(data, name))
