"""The conventions of Microsoft's and MinGW's tools. What is written suits both."""

import re

from bfdpy.arch import Arch
from bfdpy.model.kinds import SectionKind
from bfdpy.model.platform import DEFAULT_PRIORITY, CallList, Platform, Refusal, gnu_list_named

_ABIS = {"x86_64": "Microsoft x64", "i386": "Microsoft x86", "aarch64": "Windows ARM64"}
_FIRST, _COMPILER, _LIBRARY = 0, 200, 400
"""The priorities that Clang gives the runtime's own groups of constructors."""
_TWIN = "_dtors"
"""MinGW's runtime runs only .dtors, and Microsoft's only .CRT$XT. So destructors go in both, and
this ending marks the copy."""


def _list_named(name: str, kind: SectionKind) -> CallList | None:
    found = re.fullmatch(r"\.CRT\$X([CIPT])([A-Z]?)([0-9]{5})?.*", name)
    if not found:
        return gnu_list_named(name)
    table, letter, digits = found.groups()
    if table in "PT":
        return CallList(name, SectionKind.FINI_ARRAY)
    by_letter = _COMPILER if letter <= "C" else _LIBRARY if letter < "U" else DEFAULT_PRIORITY
    return CallList(
        name, SectionKind.INIT_ARRAY, _FIRST if table == "I" else int(digits or by_letter)
    )


def _lists_for(kind: SectionKind, priority: int) -> list[CallList]:
    is_default = priority == DEFAULT_PRIORITY
    if kind == SectionKind.INIT_ARRAY:
        letter = "A" if priority < _COMPILER else "C" if priority < _LIBRARY else "T"
        return [
            CallList(".CRT$XCU" if is_default else f".CRT$XC{letter}{priority:05}", kind, priority)
        ]
    rank = f"{DEFAULT_PRIORITY - priority:05}"
    names = (".dtors" if is_default else f".dtors.{rank}", f".CRT$XTX{rank}{_TWIN}")
    return [CallList(name, kind, priority) for name in names]


_LOADER = "only Windows linkers and loaders act on this section", "leave the object out"
_ORDERED = (
    'only COFF linkers sort sections by what follows "$"',
    "put the entries in one section",
)
_THREADS = (
    "each platform has its own model of thread-local storage (TLS)",
    "pass the state as an argument, or use pthread_getspecific or TlsGetValue",
)
_BASE = "only COFF linkers define this symbol", "compile with Clang or GCC, which do not need it"
_HANDLERS = (
    "exception handlers need the system's own chain of frames",
    "compile with no /EH, and do not use __try",
)
_DECORATED = r"[_@]([^@]+)@[0-9]{1,5}"
"""The number counts bytes of arguments. A longer one is a constant's value, as in __real@."""
_USUAL = r"\.(?:text|data|rdata|bss)(?:[$.](?P<suffix>.*))?"


def describe(arch: Arch) -> Platform:
    underscore = "_" if arch.name == "i386" else ""
    return Platform(
        abi=_ABIS.get(arch.name),
        section_names={**Platform().section_names, SectionKind.RODATA: ".rdata"},
        usual_sections=_USUAL,
        separator="$",
        pointer_section=(".rdata", SectionKind.RODATA),
        unused_sections=(
            rf"\.CRT\$XT.*{_TWIN}|\.drectve|\.(gfids|giats|gljmp|gehcont|rtc|chks64)(\$.*)?|\.sxdata"
        ),
        reserved_sections=r"\.(z?debug|stab|tls|[px]data|eh_fram|reloc|symtab|llvm_addrsig).*",
        refused_sections=[
            Refusal(r"\.(idata|didat|edata|rsrc|cormeta|CRT\$X[DL]).*", *_LOADER),
            Refusal(
                r"(?!\.(text|r?data|bss|CRT|tls|[pxi]data|eh_frame|debug|[cd]tors|rsrc|rtc|g\w+)\b)"
                r".*\$.*",
                *_ORDERED,
            ),
        ],
        has_groups=True,
        list_named=_list_named,
        lists_for=_lists_for,
        private_symbols=r"\.(weak|refptr)\..*|@(feat\.00|comp\.id|vol\.md)|_?_fltused",
        decorated_symbols=_DECORATED if underscore else Platform().decorated_symbols,
        refused_symbols=[
            Refusal("_?_tls_index", *_THREADS),
            Refusal("_?__ImageBase", *_BASE),
            Refusal("___CxxFrameHandler[0-9]?|__except_handler[0-9]", *_HANDLERS),
        ],
        import_prefix="__imp_",
        image_base=f"{underscore}__ImageBase",
        has_low_addresses=False,
        dwarf_prefix=".debug_",
        dwarf_reference="section_relative32",
    )
