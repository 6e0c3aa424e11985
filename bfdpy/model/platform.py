"""What a format's compilers and linkers agree on, as far as `bfdpy.convert` must know it.

The defaults describe a format with no conventions. Patterns are regular expressions that have to
match a whole name.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from bfdpy.model.kinds import SectionKind

NOTHING = "(?!)"
DEFAULT_PRIORITY = 65535
"""That of a constructor or destructor which asks for none."""


class Refusal(NamedTuple):
    """A name that has a meaning to this format's tools alone."""

    pattern: str
    problem: str
    remedy: str


class CallList(NamedTuple):
    """A section of pointers to constructors or to destructors."""

    name: str
    kind: SectionKind
    priority: int = DEFAULT_PRIORITY
    """Constructors run from the lowest to the highest, and destructors the other way."""
    runs_backwards: bool = False


def gnu_list_named(name: str) -> CallList | None:
    """GCC's older lists, whose names count priorities down."""
    found = re.fullmatch(r"\.([cd])tors(?:\.([0-9]{1,5}))?(?:\$.*)?", name)
    if not found:
        return None
    kind = SectionKind.INIT_ARRAY if found[1] == "c" else SectionKind.FINI_ARRAY
    priority = max(DEFAULT_PRIORITY - int(found[2] or 0), 0)
    return CallList(name, kind, priority, runs_backwards=kind == SectionKind.INIT_ARRAY)


class Platform(NamedTuple):
    abi: str | None = None
    """Code converts freely only between platforms that name the same one."""

    # Sections
    section_names: Mapping[SectionKind, str] = {
        SectionKind.CODE: ".text",
        SectionKind.DATA: ".data",
        SectionKind.RODATA: ".rodata",
        SectionKind.BSS: ".bss",
    }
    usual_sections: str = r"\.(?:text|data|rodata|bss)(?:\.(?P<suffix>.*))?"
    """Names that only say what kind a section is. Any other is the programmer's, and is kept."""
    separator: str | None = None
    """Goes between a usual name and a suffix. With none, sections of one name are joined."""
    longest_name: int | None = None
    pointer_section: tuple[str, SectionKind] = (".data", SectionKind.DATA)
    """For constants that hold addresses, and so are written to by a loader."""
    constant_sections: str = NOTHING
    """Writable for the loader's sake alone."""
    unused_sections: str = NOTHING
    """Loaded or not, these mean nothing elsewhere, and nothing is lost without them."""
    reserved_sections: str = NOTHING
    """Further names that tools give a meaning, and that a foreign section therefore loses."""
    refused_sections: Sequence[Refusal] = ()
    has_groups: bool = False
    has_weak_groups: bool = False
    """Whether the symbols that a group defines are weak."""
    splits_sections: bool = False
    """Whether linkers cut sections at symbols. Relocations then need symbols for their targets."""
    weak_suffix: str = ""
    """Ends the name of a section for weak variables, where linkers cut those out."""

    # Constructors and destructors
    list_named: Callable[[str, SectionKind], CallList | None] = lambda name, kind: None
    lists_for: Callable[[SectionKind, int], Sequence[CallList]] = lambda kind, priority: ()
    """Where the pointers of one kind and priority go: in each of these."""

    # Symbols. What C puts before a name is the symbol table's `name_prefix`.
    label: str = ".Ltmp"
    """Before a number, it names a local place."""
    private_symbols: str = NOTHING
    """Made by the toolchain. They become local, and are left out if nothing refers to them."""
    decorated_symbols: str = NOTHING
    """Names that carry a calling convention, with the C name as the pattern's first group."""
    respelling: Mapping[str, str] = {}
    """For each character that linkers would misread in a name, the one to put in its place."""
    inline_symbols: str = NOTHING
    """In a format without groups, the weak symbols that many objects define alike."""
    refused_symbols: Sequence[Refusal] = ()
    import_prefix: str | None = None
    """Before a name, it asks the linker for a pointer to that symbol."""
    image_base: str | None = None
    """The symbol that "image_relative32" counts from."""
    got_symbol: str | None = None
    has_thread_guard: bool = False
    """Whether the stack protector reads its guard from the thread's control block."""

    # Relocations
    has_low_addresses: bool = True
    """Whether a 64-bit program can be linked where addresses fit 32 bits."""
    has_text_relocations: bool = True
    preferred_kinds: Mapping[str, str] = {}

    # Debugging and unwinding
    dwarf_sections: str = r"\.debug_(.*)"
    """Its first group is the rest of the standard name, as "info"."""
    dwarf_prefix: str | None = None
    """With none, the format takes no DWARF."""
    dwarf_reference: str | None = "abs32"
    """The relocation for an offset into a DWARF section. With none, it is a plain number."""
    skims_dwarf: bool = False
    """Whether linkers look for a unit's name themselves, knowing only part of DWARF 5."""
    eh_frame: str | None = None
    """The section for DWARF unwind tables, if they are what the platform unwinds by."""
    compact_unwind: str | None = None
    resolved_pointers: Callable[[bytes], Sequence[tuple[int, int, int]]] = lambda eh_frame: ()
    """The offset, size and value of each PC-relative pointer that may lack a relocation."""
