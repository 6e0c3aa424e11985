"""The flags of GNU ld for MinGW."""

import os
import re

from bfdpy.backends.pe import constants as c
from bfdpy.backends.pe.constants import DllFlag
from bfdpy.cli.ld import gnu
from bfdpy.cli.ld.flags import (
    Action,
    Flag,
    chooses,
    no_effect,
    number,
    refuses,
    sets,
    stores,
    warns,
)
from bfdpy.cli.ld.parsing import described, parse
from bfdpy.cli.ld.request import Request
from bfdpy.errors import InvalidValueError
from bfdpy.link.outputs.coff.settings import USUAL_FIELDS

EMULATIONS = {"i386pep": "x86_64", "arm64pe": "aarch64", "i386pe": "i386", "thumb2pe": "arm"}
_DLL_FLAGS = {
    "dynamicbase": DllFlag.DYNAMIC_BASE,
    "high-entropy-va": DllFlag.HIGH_ENTROPY_VA,
    "nxcompat": DllFlag.NX_COMPAT,
    "forceinteg": DllFlag.FORCE_INTEGRITY,
    "no-isolation": DllFlag.NO_ISOLATION,
    "no-seh": DllFlag.NO_SEH,
    "no-bind": DllFlag.NO_BIND,
    "wdmdriver": DllFlag.WDM_DRIVER,
    "tsaware": DllFlag.TERMINAL_SERVER_AWARE,
}
_VERSIONS = {"os": "OperatingSystem", "image": "Image", "subsystem": "Subsystem"}


def read(words: list[str]) -> Request:
    """The output's name is also the one that its export directory and import library give."""
    request = parse(words, FLAGS)
    request.output = request.output or "a.exe"
    request.options |= {"format": "pe", "soname": os.path.basename(request.output)}
    return request


def help() -> list[str]:
    return list(described(FLAGS))


def _fields(request: Request) -> dict[str, int]:
    fields: dict[str, int] = request.options.setdefault("header_fields", {})
    return fields


def _numbers(*names: str, separator: str = ",") -> Action:
    def store(request: Request, text: str) -> None:
        values = map(number, text.split(separator, len(names) - 1))
        _fields(request).update(zip(names, values, strict=False))

    return store


def _bits(field: str, on: int = 0, off: int = 0) -> Action:
    def change(request: Request, _: str) -> None:
        fields = _fields(request)
        fields[field] = fields.get(field, USUAL_FIELDS[field]) & ~int(off) | on

    return change


def _dll_flags(name: str, bit: DllFlag) -> list[Flag]:
    """High entropy builds on a dynamic base."""
    on = bit | DllFlag.DYNAMIC_BASE if bit == DllFlag.HIGH_ENTROPY_VA else bit
    off = bit | DllFlag.HIGH_ENTROPY_VA if bit == DllFlag.DYNAMIC_BASE else bit
    return [
        Flag(name, "", _bits("DllCharacteristics", on=on), f"set {bit.name}"),
        Flag(f"disable-{name}", "", _bits("DllCharacteristics", off=off), "clear it"),
    ]


def _subsystem(request: Request, text: str) -> None:
    name, _, version = text.partition(":")
    request.options["subsystem"] = number(name) if name[:1].isdigit() else name
    if version:
        _numbers("MajorSubsystemVersion", "MinorSubsystemVersion", separator=".")(request, version)


def _extends(option: str) -> Action:
    return lambda request, text: request.options.setdefault(option, []).extend(
        re.split("[,:]", text)
    )


def _timestamp(request: Request, _: str) -> None:
    if not (epoch := os.environ.get("SOURCE_DATE_EPOCH")):
        raise InvalidValueError("the output is deterministic: set SOURCE_DATE_EPOCH to the time")
    _fields(request)["TimeDateStamp"] = number(epoch)


def _only(value: int) -> Action:
    def check(request: Request, text: str) -> None:
        if number(text) != value:
            raise InvalidValueError(f"only {value:#x} is supported")

    return check


_EMULATION = chooses({name: sets(arch=arch) for name, arch in EMULATIONS.items()})
_LARGE = c.FILE_LARGE_ADDRESS_AWARE
_STACK = _numbers("SizeOfStackReserve", "SizeOfStackCommit")
_HEAP = _numbers("SizeOfHeapReserve", "SizeOfHeapCommit")
_NO_AUTO_IMPORT = sets(auto_import=False)

# fmt: off
FLAGS = [
    *gnu.FLAGS,
    Flag("m", "EMULATION", _EMULATION, "i386pep or arm64pe"),
    Flag("shared dll Bshareable", "", sets(kind="library"), "write a DLL"),
    Flag("subsystem", "NAME[:VERSION]", _subsystem, "console, windows, native or a number"),
    Flag("stack", "RESERVE[,COMMIT]", _STACK, "the size of the stack"),
    Flag("heap", "RESERVE[,COMMIT]", _HEAP, "the size of the heap"),
    *(
        Flag(f"{half}-{part}-version", "NUMBER", _numbers(f"{half.title()}{field}Version"), "")
        for part, field in _VERSIONS.items() for half in ("major", "minor")
    ),

    Flag("out-implib", "FILE", stores("import_library"), "write an import library too"),
    Flag("export-all-symbols", "", sets(export_all=True), "export more than is named"),
    Flag("exclude-all-symbols", "", sets(auto_export=False), "export only what is named"),
    Flag("exclude-symbols", "NAMES", _extends("unexported"), "do not export these"),
    Flag("exclude-libs", "NAMES", _extends("unexported_archives"), "nor what these archives have"),
    Flag("enable-auto-import", "", sets(auto_import=True), "variables need no dllimport"),
    Flag("disable-auto-import disable-runtime-pseudo-reloc", "", _NO_AUTO_IMPORT, "they do"),
    Flag("enable-runtime-pseudo-reloc enable-runtime-pseudo-reloc-v2", "", no_effect, "accepted"),

    Flag("enable-reloc-section pie pic-executable", "", sets(pie=True), "let the image move"),
    Flag("disable-reloc-section", "", sets(pie=False), "leave out the base relocations"),
    Flag("enable-auto-image-base disable-auto-image-base", "", no_effect, "the loader moves DLLs"),
    *(flag for name, bit in _DLL_FLAGS.items() for flag in _dll_flags(name, bit)),
    Flag("large-address-aware", "", _bits("Characteristics", on=_LARGE), "the default"),
    Flag("disable-large-address-aware", "", _bits("Characteristics", off=_LARGE), "stay low"),
    Flag("insert-timestamp", "", _timestamp, "stamp the image with SOURCE_DATE_EPOCH"),
    Flag("no-insert-timestamp", "", no_effect, "the time stamp is 0 anyway"),
    Flag("file-alignment", "SIZE", _only(0x200), "only 0x200"),
    Flag("section-alignment", "SIZE", _only(c.PAGE), "only 0x1000"),

    Flag("k kill-at enable-stdcall-fixup disable-stdcall-fixup", "", no_effect, "only for i386"),
    Flag("add-stdcall-alias", "", no_effect, "likewise"),
    Flag("Bsymbolic Bsymbolic-functions", "", no_effect, "a DLL uses its own symbols anyway"),
    Flag("E export-dynamic", "", warns("PE takes --export-all-symbols, not -E"), "warns"),
    Flag("build-id", "[=STYLE]", warns("a PE image gets no build id"), "warns"),
    Flag("output-def", "FILE", refuses("no .def file is written; use --out-implib"), "refused"),
    Flag("pdb delayload", "FILE", refuses("PDBs and delayed imports are not made"), "refused"),
]
# fmt: on
