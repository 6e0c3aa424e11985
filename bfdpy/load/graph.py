"""The libraries that an image needs, and how each was found."""

from collections.abc import Container, Iterable, Iterator, Sequence
from typing import NamedTuple, overload

from bfdpy.codec.lazy import lazy
from bfdpy.errors import NotFoundError
from bfdpy.model.binary import Binary
from bfdpy.model.display import escaped
from bfdpy.model.loading import Loading, NeedKind


class Attempt(NamedTuple):
    path: str
    """As the target spells it."""
    rule: str
    problem: str


class Edge(NamedTuple):
    name: str
    kind: NeedKind
    library: "Dependency"


class Dependency:
    """One library, however many images need it and by whatever names."""

    def __init__(self, name: str, loader: "Dependency | None") -> None:
        self.name = name
        """As it was first asked for."""
        self.path: str | None = None
        """The file on this machine. None if it is missing, or only the target system has it."""
        self.target_path: str | None = None
        """The same file as the target spells it. None for an image from outside the root."""
        self.binary: Binary | None = None
        self.rule: str | None = None
        """What found it, as "runpath" or "cache"."""
        self.tried: list[Attempt] = []
        """The places that were passed over, in order."""
        self.is_system = False
        """Whether it is part of the target system, and has no file here."""
        self.is_delayed = False
        """Whether nothing needs it before the program starts."""
        self.loader = loader
        """The image whose search found it."""
        self.needed_by: list[Dependency] = []
        self.kinds: set[NeedKind] = set()
        """The ways in which those need it."""
        self.edges: dict[str, Edge] = {}
        """What it needs, by name, in the file's order."""

    @property
    def needs(self) -> list["Dependency"]:
        return list(dict.fromkeys(edge.library for edge in self.edges.values()))

    @property
    def is_missing(self) -> bool:
        return self.binary is None and not self.is_system

    @property
    def is_weak(self) -> bool:
        """Whether all that need it can do without it."""
        return self.kinds == {NeedKind.WEAK}

    @property
    def image(self) -> Binary:
        if self.binary is None:
            raise NotFoundError(self.explanation)
        return self.binary

    @lazy
    def loading(self) -> Loading:
        return self.image.native.loading

    @lazy
    def rpaths(self) -> list[str]:
        return list(self.image.rpaths)

    @lazy
    def passes_rpaths_on(self) -> bool:
        return self.image.rpaths.inherited

    @property
    def chain(self) -> Iterator["Dependency"]:
        """Itself, the image that loaded it, and so on up to the first."""
        link: Dependency | None = self
        while link is not None:
            yield link
            link = link.loader

    @property
    def explanation(self) -> str:
        """Where it is, who needs it, and every place that was tried."""
        users = ", ".join(user.name for user in self.needed_by)
        lines = [str(self), *[f"  needed by {users}"] * bool(users)]
        lines += (f"  tried {path} ({rule}): {problem}" for path, rule, problem in self.tried)
        return "\n".join(map(escaped, lines))

    def __str__(self) -> str:
        notes = [self.rule, self.is_weak and "weak", self.is_delayed and "delayed"]
        shown = ", ".join(note for note in notes if isinstance(note, str))
        place = self.path or ("part of the system" if self.is_system else "not found")
        place = self.binary.name if self.binary else place
        return escaped(f"{self.name} => {place}" + f" ({shown})" * bool(shown))

    def __repr__(self) -> str:
        return f"<Dependency {self}>"


class Dependencies(Sequence[Dependency]):
    """In load order. Also looks up by any name that a library was asked for by."""

    def __init__(
        self, main: Dependency, libraries: Iterable[Dependency], interpreter: Dependency | None
    ) -> None:
        self.main = main
        """The image itself, and the top of the tree."""
        self.interpreter = interpreter
        """An ELF program's loader. It is among the items only if something needs it by name."""
        self._libraries = list(libraries)

    @property
    def missing(self) -> list[Dependency]:
        return [library for library in self if library.is_missing]

    def names(self) -> list[str]:
        return [library.name for library in self]

    def get(self, name: str) -> Dependency | None:
        named = (library for library in self if library.name == name)
        asked = (user.edges[name].library for user in (self.main, *self) if name in user.edges)
        return next(named, None) or next(asked, None)

    def tree(self) -> str:
        """Each library under all that need it. Only the one that loaded it lists its needs."""
        lines, shown = [escaped(self.main.name)], {self.main}
        pending = [(1, self.main, library) for library in reversed(self.main.needs)]
        while pending:
            depth, user, library = pending.pop()
            lines.append("  " * depth + str(library))
            if library.loader is user and library not in shown:
                shown.add(library)
                pending += [(depth + 1, library, each) for each in reversed(library.needs)]
        return "\n".join(lines)

    def __len__(self) -> int:
        return len(self._libraries)

    def __contains__(self, item: object) -> bool:
        return self.get(item) is not None if isinstance(item, str) else item in self._libraries

    @overload
    def __getitem__(self, key: int | str) -> Dependency: ...
    @overload
    def __getitem__(self, key: slice) -> list[Dependency]: ...
    def __getitem__(self, key: int | str | slice) -> Dependency | list[Dependency]:
        if not isinstance(key, str):
            return self._libraries[key]
        if (found := self.get(key)) is None:
            raise NotFoundError(f"{self.main.name} needs no library named {key!r}")
        return found

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Dependencies | list | tuple) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(self._libraries)


def breadth_first(start: Dependency, skipped: Container[NeedKind] = ()) -> list[Dependency]:
    """All that it needs at any depth, starting with itself. A filter's libraries precede it."""
    queue, seen, order = [start], {start}, []
    for image in queue:
        for _, kind, library in image.edges.values():
            if library not in seen and kind not in skipped:
                seen.add(library)
                queue.append(library)
                order += [library] * (kind == NeedKind.FILTER)
        order.append(image)
    return list(dict.fromkeys(order))


def needs_first(
    starts: Iterable[Dependency], skipped: Container[NeedKind], without: Dependency | None = None
) -> list[Dependency]:
    """Depth first: each comes after all that it needs, except where that closes a cycle."""
    order: list[Dependency] = []
    seen = {without}
    stack: list[tuple[Dependency | None, Iterator[Dependency]]] = [(None, iter(starts))]
    while stack:
        image, rest = stack[-1]
        if library := next((each for each in rest if each not in seen), None):
            seen.add(library)
            needs = [edge.library for edge in library.edges.values() if edge.kind not in skipped]
            stack.append((library, iter(needs)))
        else:
            stack.pop()
            order += [image] if image else []
    return order
