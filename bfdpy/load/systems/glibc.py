"""glibc: ld.so(8), and elf/dl-load.c, dl-lookup.c and dl-sort-maps.c as of 2.36."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence

from bfdpy.codec.lazy import lazy
from bfdpy.load.graph import Dependency, breadth_first, needs_first
from bfdpy.load.systems import glibc_layout
from bfdpy.load.systems.base import OUTSIDE, Found, Place, Use
from bfdpy.load.systems.elf import ElfSystem
from bfdpy.model.loading import Offer, Reference

_TOKEN = re.compile(r"\$(?:(ORIGIN|LIB|PLATFORM)(?!\w)|\{(ORIGIN|LIB|PLATFORM)\})", re.ASCII)
_PLATFORMS = {"i386": "i686", "arm": "v7l"}


class Glibc(ElfSystem):
    name = "glibc"
    fills_tls_gaps = True

    def names_of(self, library: Dependency) -> Iterable[str | None]:
        return library.image.soname, *(() if library is self.main else self.aliases(library.name))

    def aliases(self, name: str) -> tuple[str, ...]:
        return () if _TOKEN.search(name) else (name,)

    def preloads(self) -> list[str]:
        listed = re.sub("#.*", "", self.root.text("/etc/ld.so.preload") or "")
        return super().preloads() + listed.replace(":", " ").replace("\0", " ").split()

    def load_order(self) -> list[Dependency]:
        return list(dict.fromkeys([*breadth_first(self.main), *self.order]))

    def initialization_order(self, start: Dependency) -> list[Dependency]:
        order = needs_first(reversed(breadth_first(start)), (), without=start)
        order.sort(key=lambda each: not (each.binary and each.loading.initializes_first))
        return [*order, start]

    def places(self, name: str, user: Dependency) -> Iterator[Place]:
        if "/" in name:
            yield self._expanded(name, user, "path")
            return
        if user.passes_rpaths_on or not user.rpaths:
            for image in user.chain:
                if image.passes_rpaths_on:
                    yield from self._in_folders(name, image.rpaths, image, "rpath")
        yield from self._in_folders(name, self.library_paths, self.main, "library path")
        if not user.passes_rpaths_on:
            yield from self._in_folders(name, user.rpaths, user, "runpath")
        for place in self._configured(name):
            if user.loading.searches_default_paths or not place.path.startswith(self._prefixes):
                yield place
        if user.loading.searches_default_paths:
            yield from self._in_folders(name, self._default_folders, user, "default path")

    def _configured(self, name: str) -> Iterator[Place]:
        """The loader reads only the cache, but ldconfig has seldom been run in a sysroot."""
        if self._cache is None:
            return self._in_folders(name, self._listed_folders, self.main, "ld.so.conf")
        return (Place(path, "cache") for path in self._cache.get(name, ()))

    def _in_folders(
        self, name: str, folders: Iterable[str], owner: Dependency, rule: str
    ) -> Iterator[Place]:
        variants = [f"glibc-hwcaps/{level}/{name}" for level in self.options.hwcaps]
        for folder in folders:
            place = self._expanded(folder, owner, rule)
            for variant in (*variants, name):
                yield place._replace(path=posixpath.join(place.path or ".", variant))

    def _expanded(self, path: str, owner: Dependency, rule: str) -> Place:
        if "$" not in path:
            return Place(path, rule)
        arch = self.main.image.arch.name
        values = {
            "ORIGIN": self.origin(owner),
            "LIB": self._default_folders[0].removeprefix("/usr").strip("/"),
            "PLATFORM": _PLATFORMS.get(arch, arch),
        }
        if any(values[bare or braced] is None for bare, braced in _TOKEN.findall(path)):
            return Place(path, rule, OUTSIDE)
        return Place(_TOKEN.sub(lambda match: str(values[match[1] or match[2]]), path), rule)

    @lazy
    def _cache(self) -> dict[str, list[str]] | None:
        return glibc_layout.read_cache(self.root, self.main.image.arch, self.options.hwcaps)

    @lazy
    def _listed_folders(self) -> list[str]:
        return glibc_layout.configured_folders(self.root)

    @lazy
    def _default_folders(self) -> list[str]:
        loader = self.interpreter.binary if self.interpreter else None
        return glibc_layout.default_folders(self.root, self.main.image.arch, loader)

    @lazy
    def _prefixes(self) -> tuple[str, ...]:
        return tuple(folder + "/" for folder in self._default_folders)

    # Binding

    @lazy
    def _unique(self) -> dict[str | int, Found]:
        return {}

    def lookup(
        self, reference: Reference, use: Use, user: Dependency, scope: Sequence[Dependency]
    ) -> Found | None:
        if user.loading.searches_itself_first and use is not Use.BY_NAME:
            scope = [user, *scope]
        found = super().lookup(reference, use, user, scope)
        if found and found.offer.is_unique and use is not Use.COPY:
            return self._unique.setdefault(reference.key, found)
        return found

    def choose(self, offers: list[Offer], reference: Reference, use: Use) -> Offer | None:
        for offer in offers:
            if reference.version is not None:
                is_plain = offer.version is None and offer.is_default_version
                matches = offer.version == reference.version or is_plain
            else:  # A program from before versions gets the oldest, and dlsym the default.
                matches = offer.version is None or (
                    offer.is_oldest_version and use is not Use.BY_NAME
                )
            if matches:
                return offer
        defaults = [offer for offer in offers if offer.is_default_version]
        return defaults[0] if len(defaults) == 1 and reference.version is None else None
