"""musl: ldso/dynlink.c as of 1.2. Its loader is also its C library, and knows no versions."""

import posixpath
import re
from collections.abc import Iterable, Iterator

from bfdpy.codec.lazy import lazy
from bfdpy.load.graph import Dependency
from bfdpy.load.systems.base import OUTSIDE, Place, Use, in_folders
from bfdpy.load.systems.elf import ElfSystem
from bfdpy.model.loading import Need, NeedKind, Offer, Reference

_BUILT_IN = re.compile(r"lib(c|pthread|rt|m|dl|util|xnet)\.")
_ORIGIN = re.compile(r"\$ORIGIN|\$\{ORIGIN\}")
_DEFAULT_FOLDERS = ["/lib", "/usr/local/lib", "/usr/lib"]
_CPU_NAMES = {"arm": "armhf", "ppc": "powerpc", "ppc64": "powerpc64le"}


class Musl(ElfSystem):
    name = "musl"
    binds_lazily = False
    passes_over_foreign = False

    def usual_interpreter(self) -> str | None:
        arch = self.main.image.arch.name
        return (
            f"/lib/ld-musl-{_CPU_NAMES.get(arch, arch)}.so.1" if self.main.loading.needs else None
        )

    def names_of(self, library: Dependency) -> Iterable[str | None]:
        return () if library is self.main else (library.name,)

    def needs_of(self, image: Dependency) -> list[Need]:
        return [need for need in super().needs_of(image) if need.kind != NeedKind.FILTER]

    def places(self, name: str, user: Dependency) -> Iterator[Place]:
        if self.interpreter and _BUILT_IN.match(name):
            yield Place(self._loader_path, "interpreter")
        if "/" in name:
            yield Place(name, "path")
            return
        yield from in_folders(name, filter(None, self.library_paths), "library path")
        for image in user.chain:
            yield from self._rpath_places(name, image)
        yield from in_folders(name, self._default_folders, "default path")

    def _rpath_places(self, name: str, image: Dependency) -> Iterator[Place]:
        folders, origin = list(filter(None, image.rpaths)), self.origin(image)
        if any("$" in _ORIGIN.sub("", folder) for folder in folders):
            yield Place(":".join(folders), "rpath", "musl ignores an rpath with another variable")
            return
        for place in in_folders(name, folders, "rpath"):
            if origin is None and _ORIGIN.search(place.path):
                yield place._replace(obstacle=OUTSIDE)
            else:
                yield place._replace(path=_ORIGIN.sub(lambda _: str(origin), place.path))

    @property
    def _loader_path(self) -> str:
        return self.main.image.interpreter or self.usual_interpreter() or ""

    @lazy
    def _default_folders(self) -> list[str]:
        folder, name = posixpath.split(self._loader_path)
        prefix = posixpath.dirname(folder).rstrip("/")
        listed = self.root.text(f"{prefix}/etc/{name.removesuffix('.so.1')}.path")
        return _DEFAULT_FOLDERS if listed is None else re.findall("[^:\r\n\0]+", listed)

    def choose(self, offers: list[Offer], reference: Reference, use: Use) -> Offer | None:
        return next((offer for offer in offers if offer.is_default_version), None)
