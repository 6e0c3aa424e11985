"""Edits to load commands: libraries, rpaths, names, the entry point, versions and signing."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from bfdpy.backends.macho import constants as c
from bfdpy.backends.macho import linkedit, threads, versions
from bfdpy.backends.macho.commands import LoadCommand, first, new_command, substituted
from bfdpy.backends.macho.header_room import fitted
from bfdpy.errors import FormatError, InvalidValueError, NotFoundError, UnsupportedError
from bfdpy.model import checks

if TYPE_CHECKING:
    from bfdpy.backends.macho.file import MachOFile

LIBRARY_KINDS = dict(
    zip(("load", "weak", "reexport", "upward", "lazy"), c.LIBRARY_COMMANDS, strict=True)
)
_USE_FLAGS = {
    "weak": c.DYLIB_USE_WEAK_LINK,
    "reexport": c.DYLIB_USE_REEXPORT,
    "upward": c.DYLIB_USE_UPWARD,
}
USUAL_TIMESTAMP = 2
_MAC_ONLY_CPUS = ("i386", "x86_64", "ppc", "ppc64")  # Where no platform is named.
_STRUCTURAL = {*c.SEGMENT_COMMAND.values(), *c.LIBRARY_COMMANDS, *linkedit.TABLE_COMMANDS}
_DISPENSABLE_TABLES = (
    *(c.LC_CODE_SIGNATURE, c.LC_FUNCTION_STARTS, c.LC_DATA_IN_CODE, c.LC_SEGMENT_SPLIT_INFO),
    *(c.LC_DYLIB_CODE_SIGN_DRS, c.LC_LINKER_OPTIMIZATION_HINT, c.LC_ATOM_INFO),
)
_ONE_ONLY = (
    c.LC_UUID,
    c.LC_MAIN,
    c.LC_UNIXTHREAD,
    c.LC_ID_DYLIB,
    c.LC_LOAD_DYLINKER,
    c.LC_SOURCE_VERSION,
)


def check_commands(file: "MachOFile", commands: Sequence[LoadCommand]) -> None:
    if file.is_object:
        file.symbol_table.check_editable()
    else:
        fitted(file, commands)


def commit(file: "MachOFile", commands: Sequence[LoadCommand]) -> None:
    check_commands(file, commands)
    file.touch()
    file.commands = tuple(commands)


def _swapped(file: "MachOFile", old: LoadCommand, new: LoadCommand | None) -> list[LoadCommand]:
    commands = (new if command is old else command for command in file.commands)
    return [command for command in commands if command is not None]


def _check_dynamic(file: "MachOFile", action: str) -> None:
    is_dynamic = file.header.filetype in (c.MH_DYLIB, c.MH_BUNDLE, c.MH_DYLIB_STUB)
    if not is_dynamic and not first(file.commands, c.LC_LOAD_DYLINKER):
        raise file.refusal(action)


def _nonempty(name: str, what: str) -> str:
    if not checks.name(name):
        raise InvalidValueError(f"{what} cannot be empty")
    return name


def set_string(file: "MachOFile", cmd: int, text: str | None, what: str) -> None:
    command = first(file.commands, cmd)
    if command is None or text is None:
        raise file.refusal(f"{'remove the' if command else 'add an'} {what}")
    commit(file, _swapped(file, command, command.with_string(_nonempty(text, f"the {what}"))))


def set_rpaths(file: "MachOFile", paths: list[str]) -> None:
    _check_dynamic(file, "set rpaths")
    present = {command.string: command for command in file.commands if command.cmd == c.LC_RPATH}
    commands = [
        present.get(path) or new_command(file.schemas, c.LC_RPATH, _nonempty(path, "an rpath"))
        for path in dict.fromkeys(paths)  # dyld refuses a file that has one twice.
    ]
    commit(file, substituted(file.commands, [c.LC_RPATH], commands))


def set_entry(file: "MachOFile", address: int | None) -> None:
    command = first(file.commands, c.LC_MAIN) or first(file.commands, c.LC_UNIXTHREAD)
    if command is None or address is None or file.is_object:
        raise file.refusal("add or remove an entry point")
    segments = file.segment_table
    id = segments.holding(address)
    if id is None or "x" not in segments.permissions[id] or address < file.base_address:
        raise InvalidValueError(f"no executable segment holds the entry point {address:#x}")
    if command.cmd == c.LC_MAIN:
        changed: LoadCommand | None = command.replace(entryoff=address - file.base_address)
    elif file.interpreter and segments.name[id] != "__TEXT":
        raise file.refusal("have dyld start LC_UNIXTHREAD outside __TEXT")
    else:
        changed = threads.with_program_counter(command, file.header.cputype, address)
    if changed is None:
        raise file.refusal("find the program counter")
    commit(file, _swapped(file, command, changed))


def set_minimum_os(file: "MachOFile", version: str) -> None:
    command, number = versions.version_command(file.commands), versions.version_number(version)
    if command is not None:
        changed = command.replace(**{versions.minimum_field(command): number})
        commit(file, _swapped(file, command, changed))
    elif file.arch.name in _MAC_ONLY_CPUS:
        add_command(file, c.LC_VERSION_MIN_MACOSX, None, b"", {"version": number})
    else:
        raise file.refusal("set the minimum OS without a platform; add LC_BUILD_VERSION")


# Any command


def add_command(
    file: "MachOFile", cmd: int, string: str | None, tail: bytes, fields: dict[str, Any]
) -> LoadCommand:
    command = new_command(
        file.schemas,
        checks.unsigned(cmd),
        string and checks.name(string),
        checks.data(tail),
        **fields,
    )
    if cmd in _STRUCTURAL:
        raise UnsupportedError(
            f"{command.type} comes from adding a section, segment or library, or signing"
        )
    commands = substituted(file.commands, [], [command])
    _check_repeats(command, commands)
    commit(file, commands)
    return command


def replace_command(file: "MachOFile", old: LoadCommand, new: LoadCommand | None) -> None:
    if old not in file.commands:
        raise NotFoundError(f"{old!r} is not among the load commands")
    commands = _swapped(file, old, new)
    if old.cmd in c.LIBRARY_COMMANDS and (new is None or new.cmd == old.cmd):
        _substitute_library(file, [old], new)
        return
    if new is None and old.cmd in _DISPENSABLE_TABLES:
        if not file.is_object:
            from bfdpy.backends.macho.write_image import check_repacking

            check_repacking(file)
    elif (
        old.cmd in _STRUCTURAL
        or (new and new.cmd in _STRUCTURAL)
        or (not new and old.cmd == c.LC_ID_DYLIB)
    ):
        raise UnsupportedError(f"{old.type} follows from the model; edit what it describes")
    if new:
        _check_repeats(new, commands)
    commit(file, commands)


def _check_repeats(new: LoadCommand, commands: Sequence[LoadCommand]) -> None:
    string = new.string
    same = [one for one in commands if one.cmd == new.cmd]
    if new.cmd == c.LC_RPATH:
        same = [one for one in same if one.string == string]
    if len(same) > 1 and new.cmd in (*_ONE_ONLY, c.LC_RPATH):
        raise InvalidValueError(f"the file has such an {new.type} already, and dyld refuses two")


def sign(file: "MachOFile", identifier: str | None) -> None:
    from bfdpy.backends.macho.signature import adhoc_signature
    from bfdpy.backends.macho.write_image import check_repacking

    check_repacking(file)
    try:
        old = file.signature
    except FormatError:  # Signing afresh is how a damaged signature is mended.
        old = None
    if identifier is None:
        identifier = old.identifier if old else file.usual_identifier
    signature = adhoc_signature(_nonempty(identifier, "the identifier"), old and old.blobs)
    command = first(file.commands, c.LC_CODE_SIGNATURE)
    added = [] if command else [new_command(file.schemas, c.LC_CODE_SIGNATURE)]
    commit(file, [*file.commands, *added])
    file.new_signature = signature


# Libraries


def _libraries(file: "MachOFile") -> list[LoadCommand]:
    return [command for command in file.commands if command.cmd in c.LIBRARY_COMMANDS]


def _kind(command: LoadCommand) -> str:
    if command.timestamp == c.DYLIB_USE_MARKER:  # The newer dylib_use_command has flags instead.
        flags = command.source.record(command.schemas.dylib_use, command.position, "flags").flags
        return next((kind for kind, bit in _USE_FLAGS.items() if flags & bit), "load")
    return next(kind for kind, cmd in LIBRARY_KINDS.items() if cmd == command.cmd)


def library_kinds(file: "MachOFile") -> dict[str, str]:
    return {command.string or "": _kind(command) for command in _libraries(file)}


def _new_library(
    file: "MachOFile", name: str, cmd: int, old: LoadCommand | None = None
) -> LoadCommand:
    """A new one asks for version 0, which any version of the library satisfies."""
    return new_command(
        file.schemas,
        cmd,
        _nonempty(name, "a library's name"),
        timestamp=USUAL_TIMESTAMP,
        current_version=old.current_version if old else 0,
        compatibility_version=old.compatibility_version if old else 0,
    )


def set_libraries(file: "MachOFile", names: list[str]) -> None:
    _check_dynamic(file, "change the needed libraries")
    origins = {}
    for name in dict.fromkeys(names):  # dyld refuses a file that links one twice.
        same = [command for command in _libraries(file) if command.string == name]
        origins[same[0] if same else _new_library(file, name, c.LC_LOAD_DYLIB)] = same
    _set_libraries(file, origins)


def replace_library(file: "MachOFile", old: str, new: str) -> None:
    if old not in file.libraries:
        raise file.missing_library(old)
    libraries = _libraries(file)
    merged = [command for command in libraries if command.string in (old, new)]
    kept = max(merged, key=lambda one: (_kind(one) == "reexport", _kind(one) != "weak"))
    _substitute_library(file, merged, kept.with_string(_nonempty(new, "a library's name")))


def link_library(file: "MachOFile", name: str, kind: str) -> None:
    from bfdpy.backends.macho.edit_linkage import check_binds, weaken_imports

    _check_dynamic(file, "change the needed libraries")
    if kind not in LIBRARY_KINDS or kind == "lazy":
        raise InvalidValueError(
            f'a library is linked as "load", "weak", "reexport" or "upward", not {kind!r}'
        )
    if kind in ("reexport", "upward") and file.header.filetype != c.MH_DYLIB:
        raise file.refusal(f"link a library as {kind}")
    same = [command for command in _libraries(file) if command.string == name]
    imports = file.import_table
    names = [imports.name[id] for id in imports.where("library", name)] if kind == "weak" else []
    if names:
        check_binds(file)
    new = _new_library(file, name, LIBRARY_KINDS[kind], same[0] if same else None)
    _substitute_library(file, same, new)
    weaken_imports(file, names, name, True)
    if kind == "reexport":
        file.header.flags &= ~c.MH_NO_REEXPORTED_DYLIBS


def _substitute_library(file: "MachOFile", old: list[LoadCommand], new: LoadCommand | None) -> None:
    """`new` takes the place of the first `old` one, and serves the users of them all."""
    libraries = _libraries(file)
    added = {new: old} if new else {}
    at = libraries.index(old[0]) if old else len(libraries)
    others = {command: [command] for command in libraries[at:] if command not in old}
    _set_libraries(file, {command: [command] for command in libraries[:at]} | added | others)


def _set_libraries(file: "MachOFile", origins: dict[LoadCommand, list[LoadCommand]]) -> None:
    """`origins` has the new commands in order, each with the present ones that it stands for."""
    present, libraries = _libraries(file), list(origins)
    ordinals = dict.fromkeys(range(1, len(present) + 1), 0)
    for ordinal, command in enumerate(libraries, 1):
        ordinals |= {present.index(old) + 1: ordinal for old in origins[command]}
    commands = substituted(file.commands, c.LIBRARY_COMMANDS, libraries)
    check_commands(file, commands)
    if len(libraries) > max(len(present), c.MAX_LIBRARY_ORDINAL):
        raise UnsupportedError(f"Mach-O links at most {c.MAX_LIBRARY_ORDINAL} libraries")
    if changed := {old: new for old, new in ordinals.items() if old != new}:
        from bfdpy.backends.macho.edit_linkage import renumber_libraries

        renumber_libraries(file, changed)
    commit(file, commands)
    vars(file).pop("libraries_by_ordinal", None)
    for name in ("symbol_table", "dynamic_symbol_table", "import_table", "export_table"):
        if (table := file.loaded(name)) is not None:
            table.forget("forward" if name == "export_table" else "library")
