"""The conventions of GCC, Clang and their linkers on ELF systems."""

import re

from bfdpy.arch import Arch
from bfdpy.model.kinds import SectionKind
from bfdpy.model.platform import DEFAULT_PRIORITY, CallList, Platform, Refusal, gnu_list_named

_ABIS = {"x86_64": "System V AMD64", "i386": "System V i386", "aarch64": "AAPCS64"}
_GOT = "_GLOBAL_OFFSET_TABLE_"
_ARRAYS = {SectionKind.INIT_ARRAY: ".init_array", SectionKind.FINI_ARRAY: ".fini_array"}


def _list_named(name: str, kind: SectionKind) -> CallList | None:
    found = re.fullmatch(r"\.(init|fini)_array(?:\.([0-9]{1,5}))?", name)
    if not found:
        return gnu_list_named(name)
    kind = SectionKind(f"{found[1]}_array")
    return CallList(name, kind, int(found[2] or DEFAULT_PRIORITY), kind == SectionKind.FINI_ARRAY)


def _lists_for(kind: SectionKind, priority: int) -> list[CallList]:
    suffix = "" if priority == DEFAULT_PRIORITY else f".{priority:05}"
    return [CallList(_ARRAYS[kind] + suffix, kind, priority, kind == SectionKind.FINI_ARRAY)]


_AT_START = "only ELF systems run this at start or exit", "use __attribute__((constructor))"
_BOUNDS = "only ELF linkers define this symbol", "define symbols of your own at those places"
_VERSIONS = "only ELF has symbol versions", "remove the .symver directives"


def describe(arch: Arch) -> Platform:
    return Platform(
        abi=_ABIS.get(arch.name),
        usual_sections=(
            r"\.(?:text|data\.rel\.ro(?:\.local)?|data(?:\.rel(?:\.local)?)?|rodata|bss)"
            r"(?:\.(?P<suffix>.*))?"
        ),
        separator=".",
        pointer_section=(".data.rel.ro", SectionKind.DATA),
        constant_sections=r"\.data\.rel\.ro(\..*)?",
        unused_sections=r"\.debug_gdb_scripts|__patchable_function_entries",
        reserved_sections=r"\.(eh_frame|note|debug|tdata|tbss|got|plt|interp|dynamic|comment).*",
        refused_sections=[Refusal(r"\.(init|fini|preinit_array)", *_AT_START)],
        has_groups=True,
        has_weak_groups=True,
        list_named=_list_named,
        lists_for=_lists_for,
        private_symbols=_GOT,
        got_symbol=_GOT,
        respelling={"@": "."},  # It would start a version.
        refused_symbols=[
            Refusal("__(start|stop)_.+|__ehdr_start", *_BOUNDS),
            Refusal("[^@]++@.+", *_VERSIONS),
        ],
        has_thread_guard=arch.name in ("x86_64", "i386"),
        # A call through i386's PLT needs the GOT's address in EBX.
        preferred_kinds={"call": "pcrel32"} if arch.name == "i386" else {},
        dwarf_sections=r"\.z?debug_(.*)",
        dwarf_prefix=".debug_",
        eh_frame=".eh_frame",
    )
