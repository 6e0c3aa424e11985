"""What a link needs to know of a library, be it an image or a text stub."""

import re
from collections.abc import Iterator, Mapping, Set
from typing import NamedTuple

from bfdpy.arch import named_arch
from bfdpy.backends.macho import constants as c
from bfdpy.backends.macho.commands import encode_commands
from bfdpy.backends.macho.file import MachOFile
from bfdpy.backends.macho.new import new_object
from bfdpy.backends.macho.versions import version_number
from bfdpy.codec.schema import new_record
from bfdpy.codec.source import Source
from bfdpy.errors import LinkError
from bfdpy.link.options import Options
from bfdpy.model.binary import Binary

WEAK, THREAD_LOCAL = c.EXPORT_SYMBOL_FLAGS_WEAK_DEFINITION, c.EXPORT_SYMBOL_FLAGS_KIND_THREAD_LOCAL

_AT_RELEASE = re.compile(r"\$ld\$(hide|install_name)\$os([0-9.]+)\$(.*)")
_IN_RANGE = re.compile(r"\$ld\$previous\$[^$]*\$[^$]*\$([0-9]{1,9})\$([0-9.]+)\$([0-9.]+)\$(.*)\$")


class Dylib(NamedTuple):
    name: str | None
    """Its install name. None for the program that is to load a bundle."""
    current_version: int
    compatibility_version: int
    symbols: dict[str, int]
    """With their EXPORT_SYMBOL_FLAGS."""
    reexports: list[str]
    """Install names."""


class Target(NamedTuple):
    arch: str
    platform: str


class StubFile(MachOFile):
    """A bare header that carries a text stub through the passes."""

    def __init__(self, name: str, target: Target, main: Dylib, inlined: Mapping[str, Dylib]):
        empty = new_object(named_arch(target.arch), target.platform, None)
        fields = vars(empty.header) | {"filetype": c.MH_DYLIB_STUB}
        header = new_record(empty.schemas.header, None, **fields)
        super().__init__(Source(encode_commands(header, empty.commands[1:2]), name))
        self.main, self.inlined = main, inlined


def read_dylib(binary: Binary) -> tuple[Dylib, Mapping[str, Dylib]]:
    """The library, and the others that its file describes, by install name."""
    file = binary.native
    if isinstance(file, StubFile):
        return file.main, file.inlined
    if not isinstance(file, MachOFile):
        raise LinkError(f"{binary.name} is a {binary.format} {binary.kind}, which dyld cannot load")
    identity = file.opened_command(c.LC_ID_DYLIB)
    if not identity and file.header.filetype != c.MH_EXECUTE:
        raise LinkError(f"{binary.name} has no install name: only dylibs can be linked against")
    table = file.export_table
    flags = table.values("export_flags")
    symbols = {table.name[id]: flags[id] for id in table.ids}
    if not identity:
        return Dylib(None, 0, 0, symbols, []), {}
    reexports = [name for name, kind in file.library_kinds.items() if kind == "reexport"]
    versions = identity.current_version, identity.compatibility_version
    return Dylib(_name_of(binary), *versions, symbols, reexports), {}


def _name_of(binary: Binary) -> str | None:
    """One that was linked without a name goes by its path, as it would had ld64 saved it there."""
    if binary.soname != Options.output_name:
        return binary.soname
    if binary.source.path is None:
        raise LinkError(f"{binary.name} has no name to be loaded by: link it with soname=")
    return binary.name


def moved_symbols(dylib: Dylib, used: Set[str], release: tuple[int, ...]) -> Iterator[str]:
    """Errors for the $ld$ symbols which say that, on this release, the library was another."""
    platform, minimum, _ = release
    for name in (name for name in dylib.symbols if name.startswith("$ld$")):
        if match := _AT_RELEASE.fullmatch(name):
            applies = version_number(match[2]) == minimum & ~0xFF
            subject = match[3] if match[1] == "hide" else ""
        elif match := _IN_RANGE.fullmatch(name):
            is_within = version_number(match[2]) <= minimum < version_number(match[3])
            applies, subject = is_within and int(match[1]) == platform, match[4]
        else:
            continue
        if applies and (subject in used if subject else not used.isdisjoint(dylib.symbols)):
            yield f"{dylib.name} differs on so early a release ({name}); raise the minimum version"
