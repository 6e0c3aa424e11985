"""Links portable plans into images."""

from typing import Any, NamedTuple

from bfdpy.link import link
from bfdpy.model.binary import Binary
from bfdpy.strategies.plan import Plan, SectionPlan, SymbolPlan

ENTRY = "start"
KINDS = ("executable", "library")
_FUNCTION_SIZE = 8


class ImageFormat(NamedTuple):
    objects: str
    """The format of its inputs."""
    code_section: str
    library: str
    """The name of the library that imports come from."""
    library_options: dict[str, Any]


IMAGE_FORMATS = {
    # The code counts from its own address to its variables, so no other image may replace them.
    "elf": ImageFormat("elf", ".text", "libother.so", {"symbolic": "all"}),
    "pe": ImageFormat("coff", ".text", "other.dll", {}),
    "macho": ImageFormat("macho", "__text", "/usr/lib/libother.dylib", {}),
}


def _functions(format: str, plan: Plan, names: list[str]) -> Binary:
    section, size = IMAGE_FORMATS[format].code_section, _FUNCTION_SIZE * len(names)
    code = SectionPlan(section, "code", _FUNCTION_SIZE, size, bytes(size))
    symbols = [
        SymbolPlan(name, section, _FUNCTION_SIZE * number, kind="function")
        for number, name in enumerate(names)
    ]
    return Plan(plan.format, plan.arch, [code], symbols, [], []).open()


def link_plan(format: str, plan: Plan, kind: str, has_imports: bool) -> Binary:
    """What the plan leaves undefined comes from a library, or else from another object."""
    undefined = [each.name for each in plan.symbols if each.section is None]
    imported = undefined if has_imports else []
    own = [ENTRY, *(name for name in undefined if name not in imported)]
    inputs, details = [plan.open(), _functions(format, plan, own)], IMAGE_FORMATS[format]
    if imported:
        library = _functions(format, plan, imported)
        inputs.append(link([library], "library", soname=details.library))
    if kind == "library":
        return link(inputs, kind, soname="odd", **details.library_options)
    return link(inputs, kind, entry=ENTRY)
