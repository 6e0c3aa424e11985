"""What an object means, as a plan in a normal form."""

from bfdpy.model.kinds import USUAL_FLAGS
from bfdpy.strategies.plan import (
    ABSOLUTE,
    COMMON,
    GroupPlan,
    Plan,
    RelocationPlan,
    SectionPlan,
    SymbolPlan,
    is_bookkeeping,
)


def normal(plan):
    """Without what formats are free to change."""
    data = {section.name: bytearray(section.data) for section in plan.sections}
    for each in plan.relocations:  # Some formats keep the addend there.
        size = plan.arch.howto(each.kind).field.size
        data[each.section][each.offset : each.offset + size] = bytes(size)
    sections = [
        each._replace(data=bytes(data[each.name]), flags=tuple(sorted(each.flags)))
        for each in plan.sections
    ]
    # Mach-O and COFF have no mark for data, nor a kind for what is not in a section.
    symbols = {
        each.name: each if plan.format == "elf" else each._replace(kind=each.kind == "function")
        for each in plan.symbols
    }
    relocations = [_by_place(plan, symbols, each) for each in plan.relocations]
    tables = sections, symbols.values(), relocations, plan.groups
    return Plan(plan.format, plan.arch, *(sorted(table, key=repr) for table in tables))


def _by_place(plan, symbols, relocation):
    """A reference to a place may come back as one to its section, or to another name for it."""
    for role, sign in (("symbol", 1), ("subtrahend", -1)):
        target = symbols.get(getattr(relocation, role))
        is_by_address = plan.format == "macho" and plan.arch.name not in ("x86_64", "aarch64")
        if is_by_address and target and target.section not in (None, ABSOLUTE, COMMON):
            addend = relocation.addend + sign * target.offset
            relocation = relocation._replace(**{role: f"[{target.section}]"}, addend=addend)
    return relocation


def _section(section):
    flags = tuple(map(str, section.flags - USUAL_FLAGS[section.kind]))
    entry_size = section.entry_size if "merge" in flags else 0  # Others follow from the kind.
    return SectionPlan(
        *(section.name, str(section.kind), section.alignment, section.size, section.data),
        *(flags, entry_size),
    )


def _symbol(symbol):
    home = symbol.section and symbol.section.name
    home = ABSOLUTE if symbol.is_absolute else COMMON if symbol.is_common else home
    details = map(str, (symbol.binding, symbol.kind, symbol.visibility))
    return SymbolPlan(symbol.name, home, symbol.offset, symbol.size, *details)


def _relocation(relocation):
    names, addend = [], relocation.addend
    for symbol, sign in ((relocation.symbol, 1), (relocation.subtrahend, -1)):
        if symbol and is_bookkeeping(symbol):
            names.append(f"[{symbol.section.name}]")
            addend += sign * symbol.offset
        else:
            names.append(symbol and symbol.name)
    place = relocation.section.name, relocation.offset
    return RelocationPlan(*place, names[0], relocation.kind, addend, names[1])


def meaning(binary):
    sections = [
        _section(each)
        for each in binary.sections
        if each.kind != "metadata" and each.name != ".note.GNU-stack"
    ]
    symbols = [_symbol(each) for each in binary.symbols if not is_bookkeeping(each)]
    groups = [
        GroupPlan(
            each.name,
            tuple(one.name for one in each.sections if one.kind != "metadata"),
            str(each.selection),
        )
        for each in binary.groups
    ]
    relocations = list(map(_relocation, binary.relocations))
    return normal(Plan(binary.format, binary.arch, sections, symbols, relocations, groups))
