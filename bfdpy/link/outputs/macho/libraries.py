"""The libraries of a link, with those that they re-export, and which one offers each name."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from bfdpy.backends.macho import constants as c
from bfdpy.backends.macho.file import MachOFile
from bfdpy.codec.strings import decode
from bfdpy.errors import InvalidValueError, LinkError
from bfdpy.link import files
from bfdpy.link.job import Job, Library
from bfdpy.link.options import Input
from bfdpy.link.outputs.macho.dylib import WEAK, Dylib, read_dylib
from bfdpy.model.binary import Binary

_PUBLIC = re.compile(r"/usr/lib/[^/]+|/System/Library/Frameworks/([^/]+)\.framework/(.*/)?\1")
"""A re-exported library in such a place is linked directly, as ld64 does it."""
_PLAIN_NAME = re.compile(r"[\w.+-]+")


@dataclass(eq=False)
class Dependency:
    dylib: Dylib
    linkage: str = "load"
    is_needed: bool = False
    """Whether it gets a load command even if nothing is taken from it."""

    @property
    def has_weak_definitions(self) -> bool:
        return any(flags & WEAK for flags in set(self.dylib.symbols.values()))


def asked_for_by(binary: Binary, sysroot: str) -> Iterator[Input]:
    """What an object's LC_LINKER_OPTION commands name. Frameworks are looked for in the SDK."""
    commands = binary.native.opened_commands if isinstance(binary.native, MachOFile) else []
    for command in (each for each in commands if each.cmd == c.LC_LINKER_OPTION):
        flag, _, name = decode(command.tail).rstrip("\0").partition("\0")
        if not _PLAIN_NAME.fullmatch(flag + name):
            continue
        if flag == "-framework" and sysroot:
            path = f"{sysroot}/System/Library/Frameworks/{name}.framework/{name}.tbd"
            yield Input(path, as_needed=True)
        elif flag.startswith("-l"):
            yield Input(flag.removeprefix("-l"), search=True, as_needed=True)


class Libraries:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.named: dict[str | None, Dependency] = {}
        self.implied: dict[str | None, Dependency] = {}
        self.offers: dict[str, tuple[Dependency, int]] = {}
        """By name: the first library that has it, and its export flags."""
        self.indirect_offers: dict[str, tuple[Dependency, int]] = {}
        """The same for public re-exported libraries, which yield to those that are named."""
        self.described: dict[str | None, Dylib] = {}

    def offer(self, name: str) -> tuple[Dependency, int] | None:
        return self.offers.get(name) or self.indirect_offers.get(name)

    def in_order(self) -> list[Dependency]:
        implied = (each for name, each in self.implied.items() if name not in self.named)
        return [*self.named.values(), *implied]

    def add(self, library: Library) -> list[str]:
        """Gives the names that it offers."""
        input, (dylib, inlined) = library.input, read_dylib(library.binary)
        if input.linkage not in ("load", "weak", "reexport", "upward"):
            raise InvalidValueError(f"a library's linkage cannot be {input.linkage!r}")
        own = self.implied.get(dylib.name) or Dependency(dylib)
        own = self.named.setdefault(dylib.name, own)
        own.linkage = own.linkage if input.linkage == "load" else input.linkage
        own.is_needed |= not input.as_needed or input.linkage == "reexport"
        self.described[dylib.name] = dylib
        names, seen = list[str](), {dylib.name}
        pending = [(dylib, inlined, library.binary, own)]
        for dylib, inlined, binary, owner in pending:
            names += dylib.symbols
            offers = self.offers if owner is own else self.indirect_offers
            for name, flags in dylib.symbols.items():
                offers.setdefault(name, (owner, flags))
            for name in dylib.reexports:
                if name not in seen:
                    seen.add(name)
                    found = self._reexported(name, inlined, binary)
                    pending.append((*found, self._owner(found[0], owner)))
        return names

    def _owner(self, dylib: Dylib, umbrella: Dependency) -> Dependency:
        if not _PUBLIC.fullmatch(dylib.name or ""):
            return umbrella
        new = Dependency(dylib, "weak" if umbrella.linkage == "weak" else "load")
        return self.named.get(dylib.name) or self.implied.setdefault(dylib.name, new)

    def _reexported(
        self, name: str, inlined: Mapping[str, Dylib], parent: Binary
    ) -> tuple[Dylib, Mapping[str, Dylib], Binary]:
        if known := inlined.get(name) or self.described.get(name):
            return known, inlined, parent
        options = replace(self.job.options, arch=self.job.arch.name, format="macho")
        options = replace(
            options, platform=options.platform or getattr(parent.native, "platform", None)
        )
        for path in filter(os.path.isfile, self._candidates(name, parent)):
            binary = files.open_inputs([Input(path)], options)[0][0]
            if isinstance(binary, Binary) and binary.arch == self.job.arch:
                return (*read_dylib(binary), binary)
        raise LinkError(
            f"cannot find {name}, which {parent.name} re-exports;"
            " name it first, or add its folder to the library paths"
        )

    def _candidates(self, name: str, parent: Binary) -> Iterator[str]:
        options, folder = self.job.options, os.path.dirname(parent.source.path or parent.name)
        places = [name]
        if name.startswith("@rpath/"):
            places = [name.replace("@rpath", path, 1) for path in parent.rpaths]
        places = [
            options.sysroot + place
            if place.startswith("/")
            else place.replace("@loader_path", folder or ".", 1)
            for place in places
        ]
        folders = [*map(os.fsdecode, options.library_paths), folder]
        for path in places + [os.path.join(each, os.path.basename(name)) for each in folders]:
            yield path.removesuffix(".dylib") + ".tbd"
            yield path
