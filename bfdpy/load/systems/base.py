"""The search for libraries. A platform says where to look, in what order, and how names bind."""

import os
import posixpath
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Hashable, Iterable, Iterator, Sequence
from enum import Enum, auto
from itertools import islice
from typing import ClassVar, NamedTuple

from bfdpy import api
from bfdpy.errors import Error, NotFoundError
from bfdpy.load.graph import Attempt, Dependencies, Dependency, Edge, breadth_first, needs_first
from bfdpy.load.options import Options
from bfdpy.load.root import Root
from bfdpy.model.binary import Binary
from bfdpy.model.containers import Universal
from bfdpy.model.loading import Key, Need, NeedKind, Offer, Reference

_LONGEST_NAME = 255
"""NAME_MAX. A name that is longer counts as several."""
LATER = frozenset({NeedKind.DELAYED})


class Place(NamedTuple):
    path: str
    rule: str
    obstacle: str | None = None
    """Why the path cannot even be tried."""


class Found(NamedTuple):
    library: Dependency
    offer: Offer


class Use(Enum):
    ADDRESS = auto()
    CALL = auto()
    COPY = auto()
    BY_NAME = auto()
    """As dlsym and GetProcAddress ask."""


class _UnfitError(Exception):
    """The file cannot serve."""


class _ForeignError(_UnfitError):
    """It is sound, but for another CPU."""


class System(ABC):
    name: ClassVar[str]
    format: ClassVar[str]
    ignores_case: ClassVar[bool] = False
    is_depth_first: ClassVar[bool] = False
    binds_lazily: ClassVar[bool] = True
    fills_tls_gaps: ClassVar[bool] = False
    has_static_tls: ClassVar[bool] = False
    first_tls_id: ClassVar[int] = 1
    passes_over_foreign: ClassVar[bool] = True
    passes_over_damaged: ClassVar[bool] = False

    def __init__(self, main: Dependency, options: Options) -> None:
        self.main, self.options = main, options
        self.root = Root(options.root, self.ignores_case)
        self.library_paths = list(map(self.root.given, options.library_paths))
        self.interpreter: Dependency | None = None
        self.order: dict[Dependency, None] = {main: None}
        """Everything that has been asked for, found or not."""
        self._known: dict[Hashable, Dependency] = {}
        self._absent: dict[str, Dependency] = {}
        self._visited: set[Dependency] = set()
        self.remember(main)

    # What a platform decides

    @abstractmethod
    def places(self, name: str, user: Dependency) -> Iterable[Place]:
        """Where to look for a library, in order."""

    @abstractmethod
    def lookup(
        self, reference: Reference, use: Use, user: Dependency, scope: Sequence[Dependency]
    ) -> Found | None:
        """The definition that a reference binds to. `scope` has only libraries that were found."""

    def names_of(self, library: Dependency) -> Iterable[str | None]:
        """The names that mean this library from now on, with no search."""
        return (library.name,)

    def canonical(self, name: str, user: Dependency) -> str:
        """The name to search for."""
        return name

    def is_system(self, name: str, tried: Sequence[Attempt]) -> bool:
        """Whether the target has a library that is not in the root."""
        return False

    def preloads(self) -> list[str]:
        return [self.root.given(name) if "/" in name else name for name in self.options.preload]

    def visit(self, image: Dependency) -> Iterator[Dependency]:
        """Find the image's needs, and yield each when its own are to be found."""
        for need in self.needs_of(image):
            yield self.require(need, image)

    def reach(self, library: Dependency, key: Key) -> Iterator[Dependency]:
        """Find and yield the further libraries that using one of its exports brings in."""
        return iter(())

    def initialization_order(self, start: Dependency) -> list[Dependency]:
        skipped = (NeedKind.UPWARD, NeedKind.DELAYED)
        return needs_first([start, *breadth_first(start)], skipped)

    # The search

    def needs_of(self, image: Dependency) -> list[Need]:
        needs = image.loading.needs
        folders = 1 + len(self.library_paths) + sum(len(each.rpaths) for each in image.chain)
        names = sum(1 + len(need.name) // _LONGEST_NAME for need in needs)
        image.image.source.check_limit("searches", names * folders, 0, "libraries and rpaths")
        preloads = self.preloads() if image is self.main and needs else []
        needs = [need for need in needs if need.kind not in LATER]
        return [*(Need(name, NeedKind.PRELOAD) for name in preloads), *needs]

    def walk(self, start: Dependency) -> None:
        """Find all that it needs, and then what any of those would load later."""
        images = self._follow(start)
        for image in images:
            for need in image.loading.needs:
                if need.kind in LATER:
                    known = len(self.order)
                    images += self._follow(library := self.require(need, image))
                    for target in self.reached_by(image, need.name, library):
                        images += self._follow(target)
                    for new in islice(reversed(self.order), len(self.order) - known):
                        new.is_delayed = True

    def reached_by(self, user: Dependency, name: str, library: Dependency) -> Iterator[Dependency]:
        """`reach` for everything that `user` imports from the library."""
        return iter(())

    def _follow(self, start: Dependency) -> list[Dependency]:
        """Returns the images that it visited."""
        visited, pending = [], deque([iter([start])])
        while pending:
            image = next(pending[0], None)
            if image is None:
                pending.popleft()
            elif image.binary and image not in self._visited:
                self._visited.add(image)
                visited.append(image)
                (pending.appendleft if self.is_depth_first else pending.append)(self.visit(image))
        return visited

    def is_visited(self, image: Dependency) -> bool:
        return image in self._visited

    def require(self, need: Need, user: Dependency) -> Dependency:
        if need.name not in user.edges:
            library = self.find(need.name, user)
            user.edges[need.name] = Edge(need.name, need.kind, library)
            library.kinds.add(need.kind)
            if user not in library.needed_by:
                library.needed_by.append(user)
        return user.edges[need.name].library

    def open(self, name: str) -> Dependency:
        """Find one more library, and all that it needs, on the first image's behalf."""
        name = self.canonical(self.root.given(name) if "/" in name else name, self.main)
        library = self.known(name) or self.search(name, self.main, self.places(name, self.main))
        if library.binary is None:
            raise NotFoundError(library.explanation)
        self.order.setdefault(library)
        self.walk(library)
        return library

    def find(self, name: str, user: Dependency) -> Dependency:
        name = self.canonical(name, user)
        library = self.known(name) or self.search(name, user, self.places(name, user))
        if library.binary is None:
            first = self._absent.setdefault(self._key(name), library)
            first.tried = list(dict.fromkeys([*first.tried, *library.tried]))
            library = first
        if library not in self.order:
            library.name, library.loader = name, user
            self.order[library] = None
        return library

    def known(self, name: str) -> Dependency | None:
        return self._known.get(self._key(name))

    def search(self, name: str, user: Dependency, places: Iterable[Place]) -> Dependency:
        library = Dependency(name, user)
        absence = "no such file" if self.root.is_host else "no such file within the root"
        for place in places:
            path = None if place.obstacle else self.root.file(place.path)
            if path is None:
                library.tried.append(Attempt(*place[:2], place.obstacle or absence))
                continue
            if same := self._known.get(_identity(path)):
                self.remember(same, name)
                return same
            try:
                library.binary = self._open(path)
            except _UnfitError as error:
                library.tried.append(Attempt(*place[:2], str(error)))
                is_foreign = isinstance(error, _ForeignError)
                if self.passes_over_foreign if is_foreign else self.passes_over_damaged:
                    continue
                return library
            library.path, library.target_path, library.rule = path, place.path, place.rule
            self.remember(library)
            return library
        library.is_system = self.is_system(name, library.tried)
        return library

    def remember(self, library: Dependency, other_name: str | None = None) -> None:
        if library.path:
            self._known.setdefault(_identity(library.path), library)
        for name in self.names_of(library) if other_name is None else self.aliases(other_name):
            if name:
                self._known.setdefault(self._key(name), library)

    def aliases(self, name: str) -> Iterable[str]:
        """What to remember of a name that has led to a library that was loaded already."""
        return (name,)

    def _key(self, name: str) -> str:
        return name.lower() if self.ignores_case else name

    def _open(self, path: str) -> Binary:
        try:
            return self._fitting(api.open(path))
        except (Error, OSError) as error:
            raise _UnfitError(str(error)) from None

    def _fitting(self, opened: object) -> Binary:
        wanted = self.main.loading
        parts = opened.binaries() if isinstance(opened, Universal) else [opened]
        images = [each for each in parts if isinstance(each, Binary) and each.format == self.format]
        if not images:
            raise _UnfitError(f"not in the {self.format} format")
        fitting = [each for each in images if wanted.accepts(each.native.loading)]
        if not fitting:
            raise _ForeignError(
                f"for another CPU or ABI ({', '.join(str(i.arch) for i in images)})"
            )
        best = min(fitting, key=lambda each: each.native.loading.variant != wanted.variant)
        if not best.native.loading.is_shareable:
            raise _UnfitError(f"not a shared library ({best.kind})")
        best.native.loading.needs  # noqa: B018 - damage shows here, where it has a place to be told.
        return best

    def dependencies(self) -> Dependencies:
        libraries = (library for library in self.load_order() if library is not self.main)
        return Dependencies(self.main, libraries, self.interpreter)

    def load_order(self) -> list[Dependency]:
        return list(self.order)

    # For the platforms' use

    def folder_of(self, image: Dependency, follows_links: bool) -> str | None:
        """None for an image that has no place in the root."""
        path = image.target_path
        if path and follows_links:
            path = self.root.real(path)
        elif path and not path.startswith("/"):
            path = (self.root.is_host and self.root.inside(path)) or f"/{path}"
        return path and posixpath.dirname(path)


OUTSIDE = "the image has no folder within the root"


def in_folders(name: str, folders: Iterable[str], rule: str) -> Iterator[Place]:
    return (Place(posixpath.join(folder or ".", name), rule) for folder in folders)


def _identity(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:  # The first image may have been removed since it was opened.
        return None
    return status.st_dev, status.st_ino
