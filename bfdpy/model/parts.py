"""What the members of an archive and the slices of a universal file have in common."""

import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar, Generic, TypeVar, overload

from bfdpy.codec.arrays import Buffer
from bfdpy.codec.lazy import lazy
from bfdpy.codec.patchwork import Patchwork
from bfdpy.codec.source import Source
from bfdpy.errors import AmbiguousNameError, NotFoundError
from bfdpy.model import checks, display, registry
from bfdpy.model.binary import Binary
from bfdpy.model.document import Document

Contents = Buffer | Document


class Part:
    """A file inside a container."""

    _name: str
    _replaced = False
    _owner: "weakref.ref[Parts[Any]] | None" = None

    @lazy
    def source(self) -> Source:
        """The bytes that it was opened with, or last given."""
        raise NotImplementedError

    @lazy
    def document(self) -> Document | None:
        """The binary or container that it holds, or None. Edits to it are saved with the part."""
        backend = registry.backend_for(self.source)
        return backend.open(self.source) if backend else None

    @property
    def binary(self) -> Binary | None:
        """Like `document`, but None for a container too."""
        return self.document if isinstance(self.document, Binary) else None

    @property
    def size(self) -> int:
        """That of `data`."""
        return self.layout(discard_certificate=True).size

    @property
    def edited(self) -> bool:
        """Whether its contents have changed."""
        document = vars(self).get("document")
        return self._replaced or (document is not None and document.edited)

    def layout(self, *, rebuild: bool = False, discard_certificate: bool = False) -> Patchwork:
        if (rebuild or self.edited) and self.document is not None:
            return self.document.layout(rebuild=rebuild, discard_certificate=discard_certificate)
        return Patchwork(self.source)

    def _bytes(self) -> bytes:
        content = self.layout()
        return content.read(0, content.size)

    def _take_contents(self, other: "Part") -> None:
        self.source, self.document, self._replaced = other.source, other.document, True

    def _listing(self) -> "Parts[Any] | None":
        return self._owner() if self._owner else None

    def _rename(self, name: str) -> None:
        if name != self._name:
            if (listing := self._listing()) is not None:
                listing._move(self, name)
            self._name = name


def snapshot(contents: Contents, name: str) -> Source:
    """A copy, so that later edits to a binary that was passed in do not reach the container."""
    data = contents.to_bytes() if isinstance(contents, Document) else checks.data(contents)
    source = Source(data, name)
    source.depth = 1
    return source


PartType = TypeVar("PartType", bound=Part)


class Parts(Sequence[PartType], Generic[PartType]):
    """A sequence in file order that also looks up by name."""

    noun: ClassVar[str]

    def __init__(self, container: str, parts: Iterable[PartType]) -> None:
        self._container = container
        self._changed = False
        self._ranks: dict[PartType, int] = {}
        self._next_rank = 0
        self._by_name: dict[str, dict[PartType, None]] = {}
        self._list: list[PartType] | None = None
        for part in parts:
            self._enter(part)

    @property
    def edited(self) -> bool:
        return self._changed or any(part.edited for part in self._ranks)

    def names(self) -> list[str]:
        return [part._name for part in self._ranks]

    def all(self, name: str) -> list[PartType]:
        """Every one of that name."""
        return sorted(self._by_name.get(name, ()), key=self._ranks.__getitem__)

    def get(self, name: str, default: PartType | None = None) -> PartType | None:
        found = self.all(name)
        if len(found) > 1:
            raise AmbiguousNameError(
                f"{len(found)} {self.noun}s are named {name!r}; .all({name!r}) gives each"
            )
        return found[0] if found else default

    def remove(self, *parts: PartType | str) -> None:
        for part in {self._find(part) for part in parts}:
            del self._ranks[part], self._by_name[part._name][part]
            part._owner, self._list, self._changed = None, None, True

    def _find(self, part: PartType | str) -> PartType:
        if isinstance(part, str):
            return self[part]
        if part not in self:
            raise NotFoundError(f"{part!r} is not among the {self.noun}s of {self._container}")
        return part

    def _append(self, part: PartType) -> PartType:
        self._enter(part)
        self._changed = True
        return part

    def _enter(self, part: PartType) -> None:
        part._owner = weakref.ref(self)  # Weak, so that dropping a container frees it at once.
        self._ranks[part] = self._next_rank
        self._next_rank += 1
        self._by_name.setdefault(part._name, {})[part] = None
        if self._list is not None:
            self._list.append(part)

    def _move(self, part: PartType, name: str) -> None:
        del self._by_name[part._name][part]
        self._by_name.setdefault(name, {})[part] = None
        self._changed = True

    def __len__(self) -> int:
        return len(self._ranks)

    def __iter__(self) -> Iterator[PartType]:
        return iter(list(self._ranks))  # A snapshot, so that a loop may add and remove.

    def __contains__(self, part: object) -> bool:
        if isinstance(part, str):
            return bool(self.all(part))
        return isinstance(part, Part) and part in self._ranks

    @overload
    def __getitem__(self, key: int | str) -> PartType: ...
    @overload
    def __getitem__(self, key: slice) -> list[PartType]: ...
    def __getitem__(self, key: int | str | slice) -> PartType | list[PartType]:
        if not isinstance(key, str):
            if self._list is None:
                self._list = list(self._ranks)
            return self._list[key]
        part = self.get(key)
        if part is None:
            raise NotFoundError(f"{self._container} has no {self.noun} named {key!r}")
        return part

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Parts | list | tuple) and list(self) == list(other)

    def __repr__(self) -> str:
        shown = [*map(repr, self[:5]), *["..."] * (len(self) > 5)]
        return f"<{len(self)} {self.noun}s: [{', '.join(shown)}]>"

    def _repr_html_(self) -> str:
        return display.items_table(self, ("name", "size", "document"), self.noun)
