"""The flags of Apple's ld64. They take one dash, and some take several values."""

import os
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from bfdpy.backends.macho.versions import PLATFORMS
from bfdpy.cli.ld import gnu
from bfdpy.cli.ld.flags import (
    Action,
    Flag,
    appends,
    chooses,
    hexadecimal,
    no_effect,
    refuses,
    sets,
    stores,
    warns,
)
from bfdpy.cli.ld.parsing import by_name, described, unknown
from bfdpy.cli.ld.request import Request
from bfdpy.errors import Error, InvalidValueError, LinkError, UnsupportedError
from bfdpy.link.options import Input
from bfdpy.link.script.text import read_text

_BETWEEN = "\0"
"""Separates a flag's values, since no argument can hold it."""
_JOINED = ("weak-l", "reexport-l", "upward-l", "needed-l", "l", "L", "F", "O")
"""These may have their value in the same word."""
_PLATFORMS = {str(number): name for number, name in PLATFORMS.items()}
_PLATFORMS |= {"macosx": "macos", "xros": "visionos", "xrossimulator": "visionossimulator"}
_PATH_ROOM = 1024  # MAXPATHLEN
_GNU = by_name(gnu.FLAGS)


def _lines(path: str) -> list[str]:
    if "\0" in (text := read_text(path)):
        raise InvalidValueError("a list must be UTF-8 text")
    return [line for line in map(str.strip, text.splitlines()) if line]


def _words(path: str) -> Iterator[list[str]]:
    return filter(None, (line.partition("#")[0].split() for line in _lines(path)))


def _extends(option: str) -> Action:
    def extend(request: Request, path: str) -> None:
        request.options.setdefault(option, []).extend(map(" ".join, _words(path)))

    return extend


def _arch(request: Request, name: str) -> None:
    if name not in ("x86_64", "arm64"):
        raise UnsupportedError("the CPUs are x86_64 and arm64")
    if request.options.setdefault("arch", name) != name:
        raise UnsupportedError("link each CPU by itself, and join the results")


def _platform(request: Request, values: str) -> None:
    name, minimum, sdk = values.split(_BETWEEN)
    name = name.lower().replace("-", "")
    request.options.update(platform=_PLATFORMS.get(name, name), minimum_os=minimum, sdk_version=sdk)


def _minimum(platform: str) -> Action:
    return lambda request, version: request.options.update(platform=platform, minimum_os=version)


def _alias(request: Request, values: str) -> None:
    name, _, alias = values.partition(_BETWEEN)
    if not name or not alias or _BETWEEN in alias:
        raise InvalidValueError("each alias is a symbol and then its other name")
    request.options.setdefault("aliases", {})[alias] = name


def _alias_list(request: Request, path: str) -> None:
    for words in _words(path):
        _alias(request, _BETWEEN.join(words))


def _file_list(request: Request, value: str) -> None:
    path, _, folder = (value, "", "") if os.path.exists(value) else value.partition(",")
    for name in _lines(path):
        request.add_file(os.path.join(folder, name))


def _adds(how: str, linkage: str = "load", *, is_needed: bool = False) -> Action:
    """`how` is "file", "library" or "framework"."""

    def add(request: Request, name: str) -> None:
        if how == "framework":
            request.notes.setdefault("frameworks", []).append(len(request.inputs))
        if is_needed:
            request.notes.setdefault("needed", []).append(len(request.inputs))
        request.inputs.append(Input(name, search=how == "library", linkage=linkage))

    return add


def _force_load(request: Request, path: str) -> None:
    request.inputs.append(Input(path, whole_archive=True))


def _notes(key: str) -> Action:
    return lambda request, value: request.notes.setdefault(key, []).append(value)


def _library_flags(prefix: str, linkage: str, effect: str) -> list[Flag]:
    ways = {"-l": "library", "_library": "file", "_framework": "framework"}
    return [
        Flag(prefix + suffix, "NAME", _adds(how, linkage, is_needed=prefix == "needed"), effect)
        for suffix, how in ways.items()
    ]


_UNDEFINED = chooses(
    {"error": sets(allow_undefined=False), "dynamic_lookup": sets(allow_undefined=True)}
)

# fmt: off
FLAGS = [
    _GNU["o"]._replace(names="o"),
    Flag("execute", "", sets(kind="executable"), "write a program"),
    Flag("dylib", "", sets(kind="library"), "write a dylib"),
    Flag("bundle", "", sets(kind="library", bundle=True), "write a bundle"),
    Flag("r", "", sets(kind="object"), "write an object"),
    Flag("arch", "CPU", _arch, "x86_64 or arm64"),
    Flag("platform_version", "PLATFORM MINIMUM SDK", _platform, "what the output is for"),
    Flag("macos_version_min macosx_version_min", "VERSION", _minimum("macos"), "the same"),
    Flag("ios_version_min iphoneos_version_min", "VERSION", _minimum("ios"), "the same"),
    Flag("sdk_version", "VERSION", stores("sdk_version"), "the SDK that it is built with"),

    Flag("l", "NAME", _adds("library"), "link libNAME.tbd, .dylib or .a"),
    Flag("framework", "NAME", _adds("framework"), "link NAME.framework"),
    *_library_flags("weak", "weak", "link it, and let it be missing"),
    *_library_flags("reexport", "reexport", "link it, and offer its symbols too"),
    *_library_flags("upward", "upward", "link it, although it depends on the output"),
    *_library_flags("needed", "load", "link it, even with -dead_strip_dylibs"),
    Flag("bundle_loader", "PROGRAM", _adds("file"), "take symbols from the bundle's host"),
    Flag("filelist", "FILE[,FOLDER]", _file_list, "link the files listed"),
    Flag("force_load", "ARCHIVE", _force_load, "link every member"),
    Flag("all_load", "", _notes("all_load"), "link every member of every archive"),
    Flag("L", "FOLDER", appends("library_paths"), "search FOLDER for libraries"),
    Flag("F", "FOLDER", _notes("framework_paths"), "search FOLDER for frameworks"),
    Flag("syslibroot", "FOLDER", stores("sysroot"), "the SDK, whose usual folders are searched"),
    Flag("Z", "", _notes("no_usual_paths"), "do not search those"),

    Flag("e", "SYMBOL", stores("entry"), "start there, not at _main"),
    Flag("u", "SYMBOL", appends("required"), "SYMBOL has to exist, and is kept"),
    Flag("U", "SYMBOL", appends("dynamic_lookups"), "leave it to dyld if it is undefined"),
    Flag("undefined", "TREATMENT", _UNDEFINED, "error or dynamic_lookup"),
    Flag("alias", "SYMBOL ALIAS", _alias, "give SYMBOL another name"),
    Flag("alias_list", "FILE", _alias_list, "the same, a pair on each line"),
    Flag("exported_symbol", "PATTERN", appends("exports"), "export only such symbols"),
    Flag("exported_symbols_list", "FILE", _extends("exports"), "the same, one on each line"),
    Flag("no_exported_symbols", "", sets(exports=()), "export nothing"),
    Flag("unexported_symbol", "PATTERN", appends("unexported"), "do not export such symbols"),
    Flag("unexported_symbols_list", "FILE", _extends("unexported"), "the same, one on each line"),
    Flag("reexported_symbols_list", "FILE", _extends("reexported_symbols"), "offer these imports"),
    Flag("export_dynamic", "", sets(export_all=True), "-dead_strip keeps a program's exports"),
    Flag("dead_strip", "", sets(gc=True), "leave out the atoms that nothing reaches"),
    Flag("dead_strip_dylibs", "", _notes("as_needed"), "depend only on libraries that are used"),

    Flag("install_name dylib_install_name", "NAME", stores("soname"), "by default the output's"),
    Flag("final_output", "NAME", _notes("final_output"), "what stands for the output's name"),
    Flag("current_version dylib_current_version", "VERSION", stores("current_version"), "X.Y.Z"),
    Flag("compatibility_version dylib_compatibility_version", "VERSION",
         stores("compatibility_version"), "X.Y.Z"),
    Flag("rpath", "FOLDER", appends("rpaths"), "what @rpath stands for"),
    Flag("image_base seg1addr pagezero_size", "ADDRESS", stores("address", hexadecimal), "start"),
    Flag("stack_size", "SIZE", stores("stack_size", hexadecimal), "the main thread's stack"),
    Flag("headerpad", "SIZE", stores("header_padding", hexadecimal), "room for more commands"),
    Flag("headerpad_max_install_names", "", sets(header_padding=16 * _PATH_ROOM), "plenty of it"),
    Flag("bind_at_load", "", sets(bind_now=True), "bind no function lazily"),
    Flag("data_const", "", sets(relro=True), "have dyld protect constant data"),
    Flag("no_data_const", "", sets(relro=False), "leave it in __DATA"),
    Flag("adhoc_codesign", "", sets(sign=True), "sign the output"),
    Flag("no_adhoc_codesign", "", sets(sign=False), "do not"),
    Flag("x", "", sets(discard_locals=True), "leave out local symbols"),
    Flag("s", "", sets(strip="all"), "the same"),
    Flag("map", "FILE", stores("map_file"), "describe the layout in FILE"),
    _GNU["fatal-warnings"]._replace(names="fatal_warnings"),
    _GNU["v"]._replace(names="v"),

    Flag("dynamic pie twolevel_namespace search_paths_first demangle S w", "", no_effect,
         "accepted"),
    Flag("no_deduplicate no_fixup_chains no_warn_duplicate_libraries reproducible", "", no_effect,
         "accepted"),
    Flag("single_module no_warn_inits ignore_optimization_hints", "", no_effect, "accepted"),
    Flag("arch_multiple arch_errors_fatal function_starts data_in_code_info", "", no_effect,
         "accepted"),
    Flag("lto_library object_path_lto cache_path_lto mllvm O", "VALUE", no_effect,
         "LTO inputs are refused"),
    Flag("order_file", "FILE", warns("functions are not reordered"), "warns"),
    Flag("fixup_chains", "", warns("fixups are written as opcodes, not as chains"), "warns"),
    Flag("static no_pie preload kext", "", refuses("the output is for dyld to move"), "refused"),
    Flag("flat_namespace force_flat_namespace", "", refuses("imports name libraries"), "refused"),
    Flag("ObjC", "", refuses("use -force_load for such archives"), "refused"),
]
# fmt: on


def help() -> Iterator[str]:
    return described(FLAGS, "-")


def read(arguments: list[str]) -> Request:
    """One error reports every bad flag, a line each."""
    request, table, errors = Request(), by_name(FLAGS), []
    request.options = {"format": "macho"}
    words = iter(arguments)
    for word in words:
        name, values = _split(word[1:], table)
        if not word.startswith("-"):
            request.add_file(word)
        elif (flag := table.get(name)) is None:
            errors.append(unknown(word, table, "-"))
        else:
            values += islice(words, len(flag.value.split()) - len(values))
            try:
                if len(values) < len(flag.value.split()):
                    raise InvalidValueError(f"it takes {flag.value}")
                flag.action(request, _BETWEEN.join(values))
                request.credit(word)
            except Error as error:
                errors.append(f"-{' '.join([name, *values])}: {error}")
    if errors:
        raise InvalidValueError("\n".join(errors))
    _name_output(request)
    _complete_inputs(request)
    return request


def _split(word: str, table: dict[str, Flag]) -> tuple[str, list[str]]:
    prefix = "" if word in table else next(filter(word.startswith, _JOINED), "")
    return (prefix, [word.removeprefix(prefix)]) if prefix else (word, [])


def _name_output(request: Request) -> None:
    options, name = request.options, request.notes.get("final_output", [request.output])[-1]
    if options.get("kind") == "object":
        return
    options["identifier"] = os.path.basename(name or "a.out")
    if options.get("kind") == "library" and not options.get("bundle"):
        options.setdefault("soname", name)


def _complete_inputs(request: Request) -> None:
    """These flags hold for every input, wherever they stand."""
    notes, options = request.notes, request.options
    paths = options.get("library_paths", [])
    options["library_paths"] = _searched(request, paths, "/usr/lib", "/usr/local/lib")
    paths = notes.get("framework_paths", [])
    folders = _searched(request, paths, "/Library/Frameworks", "/System/Library/Frameworks")
    for index, input in enumerate(request.inputs):
        is_framework = index in notes.get("frameworks", ())
        request.inputs[index] = replace(
            input,
            source=_framework(str(input.source), folders) if is_framework else input.source,
            whole_archive=input.whole_archive or "all_load" in notes,
            as_needed="as_needed" in notes and index not in notes.get("needed", ()),
        )


def _searched(request: Request, named: list[str], *usual: str) -> list[str]:
    """An absolute folder is first looked for in the SDK."""
    root = request.options.get("sysroot", "")
    moved = [root + p if os.path.isabs(p) and os.path.isdir(root + p) else p for p in named]
    return moved + [root + each for each in usual if root and "no_usual_paths" not in request.notes]


def _framework(name: str, folders: list[str]) -> str:
    stems = (os.path.join(folder, f"{name}.framework", name) for folder in folders)
    for path in filter(os.path.isfile, (stem + end for stem in stems for end in (".tbd", ""))):
        return path
    raise LinkError(f"cannot find the framework {name} in: {', '.join(folders) or 'no folders'}")
