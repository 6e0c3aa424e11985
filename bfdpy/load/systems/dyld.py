"""Apple's dyld: dyld(1), and dyld/Loader.cpp."""

import posixpath
from collections.abc import Iterable, Iterator, Sequence

from bfdpy.codec.lazy import lazy
from bfdpy.load.graph import Attempt, Dependency
from bfdpy.load.systems.base import OUTSIDE, Found, Place, System, Use, in_folders
from bfdpy.model.kinds import FileKind, Format
from bfdpy.model.loading import Key, Lookup, NeedKind, Reference

_SHARED_CACHE = ("/usr/lib/", "/System/")
_SWIFT_RUNTIME = "/usr/lib/swift/libswift"
_FALLBACK_FOLDERS = ("/usr/local/lib", "/usr/lib")
_RPATH = "@rpath/"


class Dyld(System):
    name = "dyld"
    format = Format.MACHO
    is_depth_first = True
    passes_over_damaged = True

    def names_of(self, library: Dependency) -> Iterable[str | None]:
        return (*self.aliases(library.name), *self.aliases(library.image.soname or ""))

    def aliases(self, name: str) -> Iterable[str]:
        return (name,) if name.startswith((_RPATH, "/")) else ()

    def is_system(self, name: str, tried: Sequence[Attempt]) -> bool:
        is_swift = any(attempt.path.startswith(_SWIFT_RUNTIME) for attempt in tried)
        return name.startswith(_SHARED_CACHE) or is_swift

    def visit(self, image: Dependency) -> Iterator[Dependency]:
        """All of an image's own libraries come before any of theirs."""
        for library in list(super().visit(image)):
            if library.binary and not self.is_visited(library):
                library.loader = image  # Its rpaths are those of the chain that descends into it.
            yield library

    def places(self, name: str, user: Dependency) -> Iterator[Place]:
        leaf = posixpath.basename(name)
        yield from in_folders(leaf, self.library_paths, "library path")
        is_opened_by_name = name == leaf and user is self.main and name not in self._linked
        if name.startswith(_RPATH) or is_opened_by_name:
            for image in user.chain:
                for rpath in image.rpaths:
                    yield self._expanded(
                        f"{rpath.rstrip('/')}/{name.removeprefix(_RPATH)}", image, "rpath"
                    )
        if not name.startswith(_RPATH):
            yield self._expanded(name, user, "path")
        if user.loading.searches_default_paths and ".framework/" not in name:
            yield from in_folders(leaf, _FALLBACK_FOLDERS, "default path")

    @lazy
    def _linked(self) -> set[str]:
        return set(self.main.image.libraries)

    def _expanded(self, path: str, owner: Dependency, rule: str) -> Place:
        anchor, _, rest = path.partition("/")
        if anchor not in ("@loader_path", "@executable_path"):
            return Place(path, rule)
        if anchor == "@executable_path":
            owner = self.main
            if owner.image.kind != FileKind.EXECUTABLE:
                return Place(path, rule, "only a program decides @executable_path")
        folder = self.folder_of(owner, follows_links=True)
        return Place(f"{folder}/{rest}", rule) if folder else Place(path, rule, OUTSIDE)

    def lookup(
        self, reference: Reference, use: Use, user: Dependency, scope: Sequence[Dependency]
    ) -> Found | None:
        key = reference.key
        match reference.lookup:
            case Lookup.LIBRARY:
                edge = user.edges.get(reference.library or "")
                return edge and _exported(edge.library, key)
            case Lookup.OWN:
                return _exported(user, key)
            case Lookup.PROGRAM:
                return _exported(self.main, key) if self.main.image.kind == "executable" else None
            case Lookup.COALESCED:
                weak = (each for each in scope if each.loading.has_weak_definitions)
                found = list(_definitions(weak, key)) or _definitions(scope, key)
                return min(found, key=lambda each: each.offer.weak, default=None)
        return next(_definitions(scope, key), None)


def _definitions(scope: Iterable[Dependency], key: Key) -> Iterator[Found]:
    return filter(None, (_exported(each, key) for each in scope if key in each.loading.offered))


def _exported(start: Dependency, wanted: Key) -> Found | None:
    """In the library itself, or else in those that it re-exports."""
    pending, seen = [(start, wanted)], set()
    while pending:
        library, key = step = pending.pop()
        if step in seen or library.binary is None:
            continue
        seen.add(step)
        offer = next(iter(library.loading.offers(key)), None)
        if offer is None:
            edges = reversed(library.edges.values())
            pending += [(edge.library, key) for edge in edges if edge.kind == NeedKind.REEXPORT]
        elif offer.forward is None:
            return Found(library, offer)
        elif edge := library.edges.get(offer.forward[0]):
            pending.append((edge.library, offer.forward[1]))
    return None
