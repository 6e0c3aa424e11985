"""The conventions of Apple's tools."""

from bfdpy.arch import Arch
from bfdpy.backends.macho import constants as c
from bfdpy.backends.macho.eh_frame import relative_pointers
from bfdpy.backends.macho.section_kinds import EH_FRAME
from bfdpy.backends.macho.symbols import LABEL
from bfdpy.codec.source import Source
from bfdpy.model.kinds import SectionKind
from bfdpy.model.platform import CallList, Platform, Refusal

_ABIS = {"x86_64": "System V AMD64", "i386": "Apple i386", "aarch64": "Apple arm64"}
_LISTS = {
    SectionKind.INIT_ARRAY: CallList("__mod_init_func", SectionKind.INIT_ARRAY),
    SectionKind.FINI_ARRAY: CallList(
        "__mod_term_func", SectionKind.FINI_ARRAY, runs_backwards=True
    ),
}
_RUNTIME = "only Apple's Objective-C and Swift runtimes read this section", "write it in C"
_INDIRECT = "only Apple's linkers fill in these pointers and stubs", "compile for a 64-bit CPU"
_BOUNDS = "only Apple's linkers define this symbol", "define symbols of your own at those places"


def describe(arch: Arch) -> Platform:
    return Platform(
        abi=_ABIS.get(arch.name),
        section_names={
            SectionKind.CODE: "__text",
            SectionKind.DATA: "__data",
            SectionKind.RODATA: "__const",
            SectionKind.BSS: "__bss",
        },
        usual_sections=(
            r"__(?:text|text_cold|textcoal_nt|StaticInit|data|datacoal_nt|const|const_coal|bss"
            r"|common|cstring|ustring|literal[0-9]+)(?:_weak)?(?P<suffix>)"
        ),
        longest_name=c.NAME_SIZE,
        pointer_section=("__const", SectionKind.DATA),
        constant_sections="__const(_weak)?",
        reserved_sections=r"__(eh_frame|compact_unwind|unwind_info|thread_.*|got|stubs)|.*,.*",
        refused_sections=[
            Refusal(r"__(objc_|swift|cfstring).*", *_RUNTIME),
            Refusal(r"__((nl|la)_symbol_ptr|pointers|jump_table|\w*stub\w*)", *_INDIRECT),
        ],
        splits_sections=True,
        weak_suffix="_weak",
        list_named=lambda name, kind: _LISTS.get(kind),
        lists_for=lambda kind, priority: [_LISTS[kind]],
        label=LABEL,
        inline_symbols=r"_(_Z|\?|__\w+@).*",  # C++ names, and the constants of MSVC.
        refused_symbols=[Refusal(r"(section|segment)\$(start|end)\$.*|__mh_\w+_header", *_BOUNDS)],
        has_low_addresses=False,
        has_text_relocations=False,
        dwarf_sections="__debug_(.*)",
        dwarf_prefix="__debug_",
        dwarf_reference=None,
        skims_dwarf=True,
        eh_frame=EH_FRAME,
        compact_unwind="__compact_unwind",
        resolved_pointers=lambda data: relative_pointers(
            Source(data, EH_FRAME), arch.bits // 8, arch.byteorder, ()
        ),
    )
