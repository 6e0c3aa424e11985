"""What a link is asked to do."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

from bfdpy.codec.arrays import Buffer
from bfdpy.errors import InvalidValueError
from bfdpy.model import checks
from bfdpy.model.binary import Binary
from bfdpy.model.document import Document
from bfdpy.model.members import Member

if TYPE_CHECKING:
    from bfdpy.link.script.versions import Version

Path = str | os.PathLike[str]
Linkable = Path | Buffer | Document | Member


@dataclass(frozen=True)
class Input:
    """A file, with the flags that were in force where it was named."""

    source: Linkable
    search: bool = False
    """`source` is what follows -l: "c" for libc.a, or ":crt0.o" for that very name."""
    whole_archive: bool = False
    static: bool = False
    """A search passes over shared libraries."""
    as_needed: bool = False
    linkage: str = "load"
    """How a Mach-O image depends on this library: "load", "weak", "reexport" or "upward"."""


@dataclass(eq=False, repr=False)  # Making those methods for so many fields would slow each start.
class Options:
    """Symbols are named as the output's format spells them."""

    kind: str = "executable"
    format: str | None = None
    """By default that of the inputs."""
    arch: str | None = None
    """The CPU that every input must be for. By default that of the first."""
    entry: str | int | None = None
    gc: bool = False
    """Leave out the sections that nothing reaches."""

    scripts: Sequence[Path] = ()
    """Each is a path, or the text itself."""
    definitions: Sequence[str] = ()
    """Assignments in the language of scripts, as "name=expression"."""
    library_paths: Sequence[Path] = ()
    sysroot: str = ""
    """Takes the place of a leading "=" in a library path."""

    symbols: Mapping[str, int] | Binary = field(default_factory=dict)
    """Serve references that no object defines, in preference to archive members."""
    undefined: Sequence[str] = ()
    """Taken from archives and kept, as if something referred to them."""
    required: Sequence[str] = ()
    """The same, and it is an error if one stays undefined."""
    wrap: Sequence[str] = ()
    """References to NAME go to __wrap_NAME, and those to __real_NAME go to NAME."""
    allow_undefined: bool | None = None
    """By default only in an ELF library, whose loader looks for them."""
    allow_duplicates: bool = False

    pie: bool | None = None
    """Whether a program may be loaded at any address. By default, as is usual for the format."""
    soname: str | None = None
    """What programs are to call a library: a soname, an install name or a DLL's name."""
    output_name: str = "a.out"
    """The name of the file to be, which an image without a `soname` may have to give itself."""
    rpaths: Sequence[str] = ()
    """Where the loader is to look for libraries."""
    interpreter: str | None = None
    """The loader of a dynamic program. By default the system's usual one; "" for none."""
    exports: Sequence[str] | None = None
    """Only these are exported. They may hold wildcards. By default, as the inputs say."""
    unexported: Sequence[str] = ()
    """These are not exported. They may hold wildcards."""
    export_all: bool = False
    """Export every visible symbol, even from a program."""
    bind_now: bool = False
    """Have the loader bind every function at the start, not at its first call."""

    # Only ELF has these.
    version_scripts: Sequence[Path] = ()
    """Each is a path, or the text itself."""
    versions: "Sequence[Version]" = ()
    """What the VERSION commands of `scripts` say."""
    dynamic_lists: Sequence[Path] = ()
    """Files of `dynamic_symbols`, which also have a library keep its other symbols to itself."""
    dynamic_symbols: Sequence[str] = ()
    """A program exports these, and a library lets others replace them whatever `symbolic` says."""
    unexported_archives: Sequence[str] = ()
    """File names of archives whose members export nothing, or "ALL"."""
    symbolic: str | None = None
    """A library uses its own "functions", or "all" its own symbols, even if others define them."""
    check_libraries: bool | None = None
    """Whether what the libraries refer to has to exist. By default, when linking a program."""
    text_relocations: bool = False
    """Let the loader patch read-only sections."""
    hash_style: str = "gnu"
    rpaths_inherited: bool = False
    """The `rpaths` serve the libraries' libraries too: DT_RPATH in place of DT_RUNPATH."""
    loader_flags: Sequence[str] = ()
    """Bits of DT_FLAGS_1 by GNU ld's names, such as "nodelete"."""
    init: str = "_init"
    fini: str = "_fini"
    """What the loader calls first and last, if they exist."""
    writable_code: bool = False
    """Code and data share writable segments."""
    compress_debug: str | None = None
    """Compress the debug sections, with "zlib" or "zstd"."""
    fix_cortex_a53_843419: bool = False
    """Break up the AArch64 sequences that this erratum affects."""

    # Only PE has these.
    def_files: Sequence[Path] = ()
    """Module-definition files. An input whose name ends in ".def" is one too."""
    auto_export: bool = True
    """A DLL for which nothing names an export exports all its symbols."""
    auto_import: bool = True
    """Let MinGW's runtime patch references to a DLL's variables that lack dllimport."""
    import_library: Path | None = None
    """Where to write the import library, once the link has succeeded."""
    subsystem: str | int = "console"
    header_fields: Mapping[str, int] = field(default_factory=dict)
    """Versions, stack and heap sizes, flags and the time stamp, by their names in winnt.h."""

    # Only Mach-O has these.
    bundle: bool = False
    """A library is a plug-in, which may take symbols from a program among the inputs."""
    platform: str | None = None
    minimum_os: str | None = None
    """These two are by default what the objects say."""
    sdk_version: str | None = None
    current_version: str = "0"
    compatibility_version: str = "0"
    dynamic_lookups: Sequence[str] = ()
    """If undefined, these are left for dyld to find in any image."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """By further name, the symbol that it stands for."""
    reexported_symbols: Sequence[str] = ()
    """Symbols of libraries that the image offers as its own."""
    header_padding: int = 1024
    """Room for later edits to the load commands."""
    sign: bool = True
    identifier: str | None = None
    """That of the ad-hoc signature. By default the install name's last part, or "a.out"."""

    address: int | None = None
    """Where the image starts."""
    section_starts: Mapping[str, int] = field(default_factory=dict)
    page_size: int | None = None
    """What segments are aligned to. 1 packs them."""
    relro: bool = True
    """Have what only start-up writes to made read-only afterwards."""
    executable_stack: bool | None = None
    """By default only if an input asks for it."""
    stack_size: int = 0
    target2: str = "got-rel"
    """How ARM's exception tables refer to types: "got-rel" on Linux, "rel" or "abs" elsewhere."""

    eh_frame_header: bool = True
    build_id: bool | str | bytes = False
    """True or "sha1", "md5" or "sha256" for a hash of the output; bytes for that very id."""
    strip: str | None = None
    """Leave out "debug" data, or "all" symbols as well."""
    discard_locals: bool = False
    """Leave out every local symbol. Assemblers' labels are always left out."""
    map_file: Path | None = None
    """Where to describe the layout, once the link has succeeded."""
    memory_report: Path | None = None
    """Where to tabulate how full each of a script's MEMORY regions is."""


_CHOICES = {
    "strip": (None, "debug", "all"),
    "symbolic": (None, "functions", "all"),
    "compress_debug": (None, "zlib", "zstd"),
    "hash_style": ("gnu", "sysv", "both"),
    "target2": ("got-rel", "rel", "abs"),
    "build_id": (False, True, "sha1", "md5", "sha256"),
}
_LISTS = {each.name for each in fields(Options) if "Sequence" in str(each.type)}
_MAPPINGS = ("section_starts", "header_fields", "aliases")


_ONLY = {
    "elf": "version_scripts versions dynamic_lists dynamic_symbols symbolic check_libraries"
    " text_relocations hash_style rpaths_inherited loader_flags init fini writable_code"
    " compress_debug fix_cortex_a53_843419",
    "coff": "def_files auto_export auto_import import_library subsystem header_fields",
    "macho": "bundle platform minimum_os sdk_version current_version compatibility_version"
    " dynamic_lookups aliases reexported_symbols header_padding sign identifier",
}
"""The options that only one format has."""


def refuse_options(options: Options, format: str, names: Iterable[str] = ()) -> None:
    """Those of other formats, and these `names`, have to be left as they are."""
    others = (name for owner, own in _ONLY.items() if owner != format for name in own.split())
    usual = Options()
    for name in (*names, *others):
        value, default = getattr(options, name), getattr(usual, name)
        if value != default and (value or name not in _LISTS):
            raise InvalidValueError(
                f"the option {name} does not apply to this {format} {options.kind}"
            )


def checked_options(given: dict[str, Any]) -> Options:
    known = [each.name for each in fields(Options)]
    for name, value in given.items():
        if name not in known:
            raise InvalidValueError(f"link has no option {name!r}; there are {', '.join(known)}")
        if name in _LISTS and (name, value) != ("exports", None):
            given = given | {name: _checked_list(name, value)}
        elif name in _MAPPINGS and not isinstance(value, Mapping):
            raise InvalidValueError(f"{name} takes a mapping, not {value!r}")
        is_id = name == "build_id" and isinstance(value, bytes)
        if name in _CHOICES and value not in _CHOICES[name] and not is_id:
            named = ", ".join(each for each in _CHOICES[name] if isinstance(each, str))
            raise InvalidValueError(f"the option {name}: choose from {named}, not {value!r}")
    options = Options(**given)
    if not isinstance(options.symbols, Mapping | Binary):
        raise InvalidValueError("symbols takes a mapping of names to addresses, or a Binary")
    if isinstance(options.symbols, Binary) and options.symbols.kind == "object":
        raise InvalidValueError("an object's symbols have no addresses yet; name it as an input")
    entry = None if isinstance(options.entry, str) else options.entry
    for number in (entry, options.address, options.stack_size, *options.section_starts.values()):
        checks.unsigned(number or 0)
    if options.page_size is not None:
        checks.alignment(options.page_size)
    return options


def _checked_list(name: str, values: Any) -> list[Any]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise InvalidValueError(f"{name} takes a list, not {values!r}")
    listed = list(values)
    for each in listed:
        if not isinstance(each, str | os.PathLike):
            raise InvalidValueError(f"{name} takes strings or paths, not {each!r}")
    return listed


def checked_inputs(inputs: Iterable[Linkable | Input]) -> list[Input]:
    if isinstance(inputs, str | Buffer | Document) or not isinstance(inputs, Iterable):
        raise InvalidValueError("link takes a list of inputs, not one input")
    return [each if isinstance(each, Input) else Input(each) for each in inputs]
