"""The flags of GNU ld that do not depend on the output's format."""

import os

from bfdpy.api import open_binary
from bfdpy.cli.ld.flags import (
    Action,
    Flag,
    appends,
    calls,
    chooses,
    hexadecimal,
    no_effect,
    number,
    refuses,
    sets,
    sets_mode,
    stores,
    warns,
)
from bfdpy.cli.ld.request import Request
from bfdpy.errors import InvalidValueError


def _output(request: Request, path: str) -> None:
    request.output = path


def _entry(text: str) -> str | int:
    return number(text) if text[:1].isdigit() else text


def as_path(name: str) -> os.PathLike[str]:
    """A string could be taken for a script's text."""
    from pathlib import Path

    return Path(name)


def _starts(section: str) -> Action:
    return lambda request, address: _section_start(request, f"{section}={address}")


def _section_start(request: Request, value: str) -> None:
    section, _, address = value.rpartition("=")
    if not section:
        raise InvalidValueError("write it as SECTION=ADDRESS")
    request.options.setdefault("section_starts", {})[section] = hexadecimal(address)


def _just_symbols(request: Request, path: str) -> None:
    if os.path.isdir(path):  # As in GNU ld, -R with a folder means -rpath.
        request.options.setdefault("rpaths", []).append(path)
        return
    if "symbols" in request.options:
        raise InvalidValueError("only one image can supply symbols")
    request.options["symbols"] = open_binary(path)


def _strip_debug(request: Request) -> None:
    request.options.setdefault("strip", "debug")


def _prints(report: str) -> Action:
    return lambda request, _: request.printed.append(report)


def _fatal_warnings(are_fatal: bool) -> Action:
    return lambda request, _: setattr(request, "warnings_are_errors", are_fatal)


def _version(request: Request) -> None:
    from importlib.metadata import version

    # Build systems look for these last words.
    request.announcements.append(f"ld.bfdpy {version('bfdpy')} (compatible with GNU linkers)")


def _only_version(request: Request) -> None:
    _version(request)
    request.only_announce = True


def _gcc_folder(request: Request) -> None:
    request.announcements.append(os.path.join(os.path.dirname(__file__), "gcc", ""))
    request.only_announce = True


_UNRESOLVED = chooses(
    {
        "ignore-all": sets(allow_undefined=True, check_libraries=None),
        "report-all": sets(allow_undefined=False, check_libraries=None),
        "ignore-in-object-files": sets(allow_undefined=True, check_libraries=True),
        "ignore-in-shared-libs": sets(allow_undefined=False, check_libraries=False),
    }
)

_SORTING = chooses(
    {
        "alignment": warns("sections are not sorted by alignment"),
        "name": refuses("sections are sorted by name only where a script says so"),
    }
)

# fmt: off
FLAGS = [
    Flag("o output", "FILE", _output, "write FILE, not a.out"),
    Flag("r i relocatable", "", sets(kind="object"), "write an object"),
    Flag("e entry", "SYMBOL", stores("entry", _entry), "start at that symbol or address"),
    Flag("l library", "NAME", Request.add_library, "link libNAME, or the file after a colon"),
    Flag("L library-path", "FOLDER", appends("library_paths"), "search FOLDER too"),
    Flag("sysroot", "FOLDER", stores("sysroot"), "what a leading = in a path stands for"),
    Flag("nostdlib", "", no_effect, "no folder is searched unless named, anyway"),

    Flag("Bstatic static dn non_shared", "", sets_mode(static=True), "-l finds only archives"),
    Flag("Bdynamic dy call_shared", "", sets_mode(static=False), "-l prefers shared libraries"),
    Flag("whole-archive", "", sets_mode(whole_archive=True), "link every member"),
    Flag("no-whole-archive", "", sets_mode(whole_archive=False), "link the members needed"),
    Flag("as-needed", "", sets_mode(as_needed=True), "depend only on libraries that are used"),
    Flag("no-as-needed", "", sets_mode(as_needed=False), "depend on every library"),
    Flag("push-state", "", calls(Request.push_mode), "save the three settings above"),
    Flag("pop-state", "", calls(Request.pop_mode), "restore them"),
    Flag("( start-group", "", calls(Request.start_group), "archives are searched again anyway"),
    Flag(") end-group", "", calls(Request.end_group), "end a group"),

    Flag("u undefined", "SYMBOL", appends("undefined"), "take SYMBOL from an archive and keep it"),
    Flag("require-defined", "SYMBOL", appends("required"), "the same, and fail without it"),
    Flag("defsym", "SYMBOL=EXPRESSION", appends("definitions"), "define a symbol"),
    Flag("wrap", "SYMBOL", appends("wrap"), "send references to __wrap_SYMBOL"),
    Flag("R just-symbols", "FILE", _just_symbols, "use the addresses of an image's symbols"),
    Flag("allow-multiple-definition", "", sets(allow_duplicates=True), "the first one wins"),
    Flag("unresolved-symbols", "METHOD", _UNRESOLVED, "ignore-all or report-all"),
    Flag("no-undefined", "", sets(allow_undefined=False), "report undefined symbols"),
    Flag("gc-sections", "", sets(gc=True), "leave out what nothing reaches"),
    Flag("no-gc-sections", "", sets(gc=False), "keep every section"),

    Flag("T script", "FILE", appends("scripts", as_path), "read a linker script"),
    Flag("Ttext-segment image-base", "ADDRESS", stores("address", hexadecimal), "start there"),
    Flag("section-start", "SECTION=ADDRESS", _section_start, "put an output section there"),
    Flag("Ttext", "ADDRESS", _starts(".text"), "put .text there"),
    Flag("Tdata", "ADDRESS", _starts(".data"), "put .data there"),
    Flag("Tbss", "ADDRESS", _starts(".bss"), "put .bss there"),
    Flag("n nmagic", "", sets(page_size=1), "do not align segments to pages"),

    Flag("s strip-all", "", sets(strip="all"), "leave out symbols and debug data"),
    Flag("S strip-debug", "", calls(_strip_debug), "leave out debug data"),
    Flag("x discard-all", "", sets(discard_locals=True), "leave out local symbols"),
    Flag("X discard-locals", "", no_effect, "assemblers' labels are left out anyway"),
    Flag("Map", "FILE", stores("map_file"), "describe the layout in FILE"),
    Flag("M print-map", "", _prints("map_file"), "print that description"),
    Flag("print-memory-usage", "", _prints("memory_report"), "print how full each region is"),

    Flag("fatal-warnings", "", _fatal_warnings(True), "fail on a warning"),
    Flag("no-fatal-warnings", "", _fatal_warnings(False), "go on after a warning"),
    Flag("v V", "", calls(_version), "print the version, then link"),
    Flag("version", "", calls(_only_version), "print the version"),
    Flag("print-gcc-folder", "", calls(_gcc_folder), "print the folder to give to gcc -B"),

    Flag("plugin", "FILE", no_effect, "no plugin is loaded, and LTO inputs are refused"),
    Flag("plugin-opt", "OPTION", no_effect, "likewise"),
    Flag("flto fno-lto", "[=JOBS]", no_effect, "likewise"),
    Flag("O", "LEVEL", no_effect, "there is one level"),
    Flag("g EL relax no-relax", "", no_effect, "accepted"),
    Flag("demangle", "[=STYLE]", no_effect, "messages are demangled anyway"),
    Flag("check-sections no-keep-memory warn-once no-warn-mismatch", "", no_effect, "accepted"),
    Flag("sort-common", "[=ORDER]", warns("common symbols are not sorted"), "warns"),
    Flag("sort-section", "KEY", _SORTING, "warns for alignment, and is refused for name"),
    Flag("cref", "", warns("no cross reference table is written"), "warns"),
    Flag("print-gc-sections", "", warns("removed sections are not listed"), "warns"),
    Flag("warn-common", "", warns("common symbols are not reported"), "warns"),
    Flag("EB", "", refuses("big-endian output is not supported"), "refused"),
    Flag("q emit-relocs", "", refuses("an image cannot keep its relocations"), "refused"),
    Flag("b format", "FORMAT", refuses("inputs must be objects, archives or scripts"), "refused"),
]
# fmt: on
