"""Whether a linked image holds what a plan asked for, by arithmetic of its own."""

import tempfile
from pathlib import Path

import bfdpy
from bfdpy.strategies.plan import SectionPlan, SymbolPlan
from tests.toolchain import run

ENTRY = "start"
_APPLE_NAMES = {"x86_64": "x86_64", "aarch64": "arm64"}


def whole_program(plan):
    """With everything defined, an entry point, and a symbol that says where each section went.

    Weak symbols and COMDATs may be reached through stubs, so there are none.
    """
    code = SectionPlan("__textz" if plan.format == "macho" else ".textz", "code", 8, 8, bytes(8))
    sections = [*plan.sections, code]
    symbols = [
        each._replace(
            section=each.section or code.name, binding=each.binding.replace("weak", "global")
        )
        for each in [*plan.symbols, SymbolPlan(ENTRY, None)]
    ]
    marks = [SymbolPlan(f"mark{number}", each.name) for number, each in enumerate(sections)]
    return plan._replace(sections=sections, symbols=symbols + marks, groups=[])


def _entry(binary):
    return next(name for name in binary.symbols.names() if name.lstrip("_") == ENTRY)


def link_with_bfdpy(binary):
    return bfdpy.link([binary], entry=_entry(binary))


def link_with_lld(binary):
    entry = _entry(binary)
    commands = {
        "elf": ("ld.lld", "-e", entry, "-o", "out"),
        "coff": ("lld-link", f"/entry:{entry}", "/subsystem:console", "/debug:symtab", "/out:out"),
        "macho": (
            *("ld64.lld", "-arch", _APPLE_NAMES[binary.arch.name], "-e", entry, "-o", "out"),
            *("-platform_version", "macos", "12.0", "12.0"),
        ),
    }
    with tempfile.TemporaryDirectory() as folder:
        binary.save(Path(folder, "in.o"))
        run(*commands[binary.format], "in.o", cwd=folder)
        return bfdpy.open(Path(folder, "out").read_bytes())


def _relocated(arch, kind, word, target, place):
    """The formulas of the x86-64 psABI and of AAELF64."""
    if kind == "abs64":
        return target
    if arch == "x86_64" or kind == "pcrel32":
        return target - place & 0xFFFFFFFF
    if kind == "call":
        return word | target - place >> 2 & 0x3FFFFFF
    if kind == "lo12":
        return word | (target & 0xFFF) << 10
    pages = (target >> 12) - (place >> 12)
    return word | (pages & 3) << 29 | (pages >> 2 & 0x7FFFF) << 5


def check_image(plan, image):
    memory = image.rebased(image.base_address)
    addresses = {each.name.lstrip("_"): each.address for each in image.symbols}
    starts = {each.name: addresses[f"mark{number}"] for number, each in enumerate(plan.sections)}
    addresses |= {f"[{name}]": start for name, start in starts.items()}
    for each in plan.symbols:
        if each.section in starts:
            addresses[each.name] = starts[each.section] + each.offset
    contents = {each.name: bytearray(each.data.ljust(each.size, b"\0")) for each in plan.sections}
    for section, offset, symbol, kind, addend, _ in plan.relocations:
        field = slice(offset, offset + (8 if kind == "abs64" else 4))
        word = int.from_bytes(contents[section][field], "little")
        place = starts[section] + offset
        value = _relocated(plan.arch.name, kind, word, addresses[symbol] + addend, place)
        contents[section][field] = value.to_bytes(field.stop - offset, "little")
    assert image.entry == addresses[ENTRY]
    for each in plan.sections:
        start = starts[each.name]
        assert start % each.alignment == 0
        assert memory.read(start, each.size) == contents[each.name]
        segment = next(one for one in image.segments if 0 <= start - one.address < one.size)
        needed = {"code": "x", "rodata": "r"}.get(each.kind, "w")
        assert needed in segment.permissions
