"""The flags of GNU ld for ELF."""

from bfdpy.backends.elf.constants import LOADER_FLAGS
from bfdpy.cli.ld import gnu
from bfdpy.cli.ld.flags import (
    Action,
    Flag,
    appends,
    chooses,
    no_effect,
    number,
    refuses,
    sets,
    stores,
    warns,
)
from bfdpy.cli.ld.parsing import apply, by_name, described, parse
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


def read(words: list[str]) -> Request:
    return parse(words, FLAGS)


def help() -> list[str]:
    others = "For the flags of MinGW, add -m i386pep."
    return [*described(FLAGS), "", *described(KEYWORDS, "-z "), "", others]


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


def _loader_flag(name: str) -> Action:
    return appends("loader_flags", lambda _: name)


def _pie(request: Request, _: str) -> None:
    """Of -shared and -pie, the last one counts."""
    request.options["pie"] = True
    if request.options.get("kind") == "library":
        del request.options["kind"]


def _exclude_libraries(request: Request, names: str) -> None:
    request.options.setdefault("unexported_archives", []).extend(names.replace(":", ",").split(","))


_EMULATION = chooses({name: sets(arch=arch) for name, arch in EMULATIONS.items()})
_METHODS = {"none": None, "zlib": "zlib", "zlib-gabi": "zlib", "zstd": "zstd"}
_COMPRESSION = chooses({name: sets(compress_debug=method) for name, method in _METHODS.items()})
_FOLDING = chooses({"none": no_effect} | dict.fromkeys(("safe", "all"), warns("no code is folded")))
_UNPACKED = warns("relative relocations are not packed")
_PACKING = chooses({"none": no_effect, "relr": _UNPACKED})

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
    Flag("now", "", sets(bind_now=True), "bind every function at the start"),
    Flag("lazy", "", sets(bind_now=False), "bind each at its first call"),
    Flag("text", "", sets(text_relocations=False), "the loader may not patch read-only sections"),
    Flag("notext textoff", "", sets(text_relocations=True), "it may"),
    *(Flag(name, "", _loader_flag(name), "set that bit of DT_FLAGS_1") for name in LOADER_FLAGS),
    Flag("combreloc nopack-relative-relocs", "", no_effect, "accepted"),
    Flag("pack-relative-relocs", "", _UNPACKED, "warns"),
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
    Flag("N omagic", "", sets(page_size=1, writable_code=True), "as -n, with writable code"),
    Flag("no-warn-rwx-segments no-warn-execstack", "", no_effect, "accepted"),
    Flag("compress-debug-sections", "METHOD", _COMPRESSION, "zlib, zstd or none"),
    Flag("icf", "MODE", _FOLDING, "warns, unless none"),
    Flag("fix-cortex-a53-843419", "", sets(fix_cortex_a53_843419=True), "avoid that erratum"),
    Flag("no-fix-cortex-a53-843419", "", sets(fix_cortex_a53_843419=False), "do not"),
    Flag("fix-cortex-a53-835769", "", refuses("this erratum is not worked round"), "refused"),

    Flag("shared Bshareable", "", sets(kind="library"), "write a shared library"),
    Flag("pie pic-executable", "", _pie, "write a program that may be loaded anywhere"),
    Flag("no-pie", "", sets(pie=False), "give it a fixed address"),
    Flag("I dynamic-linker", "FILE", stores("interpreter"), "the program's loader"),
    Flag("no-dynamic-linker", "", sets(interpreter=""), "the program relocates itself"),
    Flag("h soname", "NAME", stores("soname"), "what programs are to call the library"),
    Flag("rpath", "FOLDER", appends("rpaths"), "have the loader search FOLDER"),
    Flag("rpath-link", "FOLDER", no_effect, "the libraries of libraries are not read"),
    Flag("enable-new-dtags", "", sets(rpaths_inherited=False), "store -rpath as DT_RUNPATH"),
    Flag("disable-new-dtags", "", sets(rpaths_inherited=True), "store it as DT_RPATH"),
    Flag("hash-style", "STYLE", stores("hash_style"), "gnu, sysv or both"),
    Flag("init", "SYMBOL", stores("init"), "have the loader call it, not _init"),
    Flag("fini", "SYMBOL", stores("fini"), "have the loader call it, not _fini"),
    Flag("pack-dyn-relocs", "FORMAT", _PACKING, "warns, unless none"),

    Flag("E export-dynamic", "", sets(export_all=True), "a program exports every visible symbol"),
    Flag("no-export-dynamic", "", sets(export_all=False), "only those that its libraries use"),
    Flag("export-dynamic-symbol", "GLOB", appends("dynamic_symbols"), "and these"),
    Flag("dynamic-list", "FILE", appends("dynamic_lists", gnu.as_path), "and those in FILE"),
    Flag("version-script", "FILE", appends("version_scripts", gnu.as_path), "choose exports"),
    Flag("exclude-libs", "NAMES", _exclude_libraries, "export nothing of these archives, or ALL"),
    Flag("Bsymbolic", "", sets(symbolic="all"), "a library uses its own symbols"),
    Flag("Bsymbolic-functions", "", sets(symbolic="functions"), "it uses its own functions"),
    Flag("Bno-symbolic", "", sets(symbolic=None), "other images may replace them"),
    Flag("allow-shlib-undefined", "", sets(check_libraries=False), "libraries may lack symbols"),
    Flag("no-allow-shlib-undefined", "", sets(check_libraries=True), "they may not"),
    Flag("undefined-version", "", no_effect, "a version script may name absent symbols anyway"),
    Flag("no-undefined-version", "", warns("version scripts may name absent symbols"), "warns"),
    Flag("no-copy-dt-needed-entries no-add-needed", "", no_effect, "accepted"),
]
# fmt: on
