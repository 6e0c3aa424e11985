"""The flags of GNU ld for ELF."""

from bfdpy.cli.ld import gnu
from bfdpy.cli.ld.flags import Flag, chooses, no_effect, number, refuses, sets, stores, warns
from bfdpy.cli.ld.parsing import apply, by_name
from bfdpy.cli.ld.request import Request
from bfdpy.errors import InvalidValueError
from bfdpy.link.script.files import format_named

EMULATIONS = {
    "elf_x86_64": "x86_64",
    "elf_i386": "i386",
    "aarch64linux": "aarch64",
    "aarch64elf": "aarch64",
    "armelf_linux_eabi": "arm",
    "armelf": "arm",
    "elf64lriscv": "riscv64",
}


def _keyword(request: Request, keyword: str) -> None:
    name, equals, value = keyword.partition("=")
    if not (flag := by_name(KEYWORDS).get(name)):
        raise InvalidValueError("unknown keyword")
    apply(flag, request, value if equals else None)


def _build_id(style: str) -> bool | str | bytes:
    if not style.startswith("0x"):
        return {"": True, "fast": True, "tree": True, "none": False}.get(style, style)
    try:
        return bytes.fromhex(style[2:].replace("-", "").replace(":", ""))
    except ValueError:
        raise InvalidValueError("an id is whole bytes in hexadecimal") from None


def _omagic(request: Request, _: str) -> None:
    request.options["page_size"] = 1
    request.warnings.append("-N packs the segments, but does not make code writable")


_EMULATION = chooses({name: sets(arch=arch) for name, arch in EMULATIONS.items()})
_UNCOMPRESSED = warns("debug sections are written uncompressed")
_COMPRESSION = chooses(
    {"none": no_effect} | dict.fromkeys(("zlib", "zlib-gnu", "zlib-gabi", "zstd"), _UNCOMPRESSED)
)
_FOLDING = chooses({"none": no_effect} | dict.fromkeys(("safe", "all"), warns("no code is folded")))
_ERRATA = warns("the Cortex-A53 errata are not worked around")
_ONLY_STATIC = refuses("only static programs can be linked: give the compiler -static")
_LOADER = "only a dynamic loader would use it"

# fmt: off
KEYWORDS = [
    Flag("relro", "", sets(relro=True), "protect what only start-up writes to"),
    Flag("norelro", "", sets(relro=False), "leave it writable"),
    Flag("execstack", "", sets(executable_stack=True), "let the stack hold code"),
    Flag("noexecstack", "", sets(executable_stack=False), "do not, whatever the inputs ask"),
    Flag("stack-size", "SIZE", stores("stack_size", number), "ask for that much stack"),
    Flag("max-page-size", "SIZE", stores("page_size", number), "align segments to SIZE"),
    Flag("muldefs", "", sets(allow_duplicates=True), "the first definition wins"),
    Flag("defs", "", sets(allow_undefined=False), "report undefined symbols"),
    Flag("undefs", "", sets(allow_undefined=True), "let them be 0"),
    Flag("separate-code", "", no_effect, "code has its own pages anyway"),
    Flag("noseparate-code", "", warns("code keeps its own pages"), "warns"),
    Flag("common-page-size", "SIZE", warns("the common page size stays 4096"), "warns"),
    Flag("now lazy text notext combreloc origin", "", no_effect, _LOADER),
]

FLAGS = [
    *gnu.FLAGS,
    Flag("m", "EMULATION", _EMULATION, "the CPU that the inputs must be for"),
    Flag("z", "KEYWORD", _keyword, "see below"),
    Flag("oformat", "FORMAT", stores("format", format_named), "binary, ihex or srec, if not ELF"),
    Flag("build-id", "[=STYLE]", stores("build_id", _build_id), "sha1, md5, sha256, none or 0xID"),
    Flag("eh-frame-hdr", "", sets(eh_frame_header=True), "index the unwind tables"),
    Flag("no-eh-frame-hdr", "", sets(eh_frame_header=False), "do not"),
    Flag("target2", "TYPE", stores("target2"), "what R_ARM_TARGET2 is: got-rel, rel or abs"),
    Flag("N omagic", "", _omagic, "as -n, with a warning"),
    Flag("no-warn-rwx-segments no-warn-execstack", "", no_effect, "accepted"),
    Flag("compress-debug-sections", "METHOD", _COMPRESSION, "warns, unless none"),
    Flag("icf", "MODE", _FOLDING, "warns, unless none"),
    Flag("fix-cortex-a53-843419 fix-cortex-a53-835769", "", _ERRATA, "warns"),

    Flag("shared Bshareable pie pic-executable", "", _ONLY_STATIC, "refused"),
    Flag("version-script dynamic-list", "FILE", _ONLY_STATIC, "refused"),
    Flag("no-pie no-dynamic-linker", "", no_effect, "programs are static anyway"),
    Flag("I dynamic-linker", "FILE", no_effect, _LOADER),
    Flag("hash-style", "STYLE", no_effect, _LOADER),
    Flag("rpath rpath-link", "FOLDER", no_effect, _LOADER),
    Flag("E export-dynamic no-export-dynamic", "", no_effect, _LOADER),
    Flag("enable-new-dtags disable-new-dtags", "", no_effect, _LOADER),
    Flag("Bsymbolic Bsymbolic-functions", "", no_effect, _LOADER),
]
# fmt: on
