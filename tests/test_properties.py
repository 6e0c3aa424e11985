"""Generated objects come back as they were written, in bfdpy and in LIEF."""

import contextlib
import io
from random import Random

import lief
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bfdpy
from tests import generators
from tests.generators import SLOT, Plan, RelocationPlan, SectionPlan, SymbolPlan

lief.logging.disable()

each_format = pytest.mark.parametrize("format", generators.FORMATS)


def is_generated(name):
    return name.startswith("g")


def normal(plan):
    """Without what formats are free to change: order, and the bytes that hold addends.

    A reference to a place may also come back as one to its section, or to another name for it.
    """
    data = {section.name: bytearray(section.data) for section in plan.sections}
    symbols = {symbol.name: symbol for symbol in plan.symbols}
    relocations = []
    for each in plan.relocations:
        width = 8 if each.kind == "abs64" else 4
        data[each.section][each.offset : each.offset + width] = bytes(width)
        target = symbols.get(each.symbol)
        if target and target.section and target.binding != "weak":
            each = each._replace(symbol=f"[{target.section}]", addend=each.addend + target.offset)
        if each.kind == "call" and plan.arch != "aarch64":  # Most formats have one type for both.
            each = each._replace(kind="pcrel32")
        relocations.append(each)
    sections = [section._replace(data=bytes(data[section.name])) for section in plan.sections]
    return Plan(
        plan.format, plan.arch, sorted(sections), sorted(symbols.values()), sorted(relocations)
    )


def plan_of(binary):
    def relocation(each):
        symbol, addend = each.symbol, each.addend
        name = symbol.name
        if symbol.kind == "section" or not is_generated(name):
            name, addend = f"[{symbol.section.name}]", addend + symbol.offset
        return RelocationPlan(each.section.name, each.offset, name, each.kind, addend)

    sections = [
        SectionPlan(each.name, each.kind, each.alignment, each.size, each.data)
        for each in generated(binary.sections)
    ]
    symbols = [
        SymbolPlan(each.name, each.section and each.section.name, each.offset, each.binding)
        for each in generated(binary.symbols)
    ]
    relocations = list(map(relocation, binary.relocations))
    return normal(Plan(binary.format, binary.arch.name, sections, symbols, relocations))


def generated(items):
    return [item for item in items if is_generated(item.name) and item.kind != "section"]


def text(name):
    return name if isinstance(name, str) else name.decode("utf-8", "surrogateescape")


def check_with_lief(data, plan):
    module = {"elf": lief.ELF, "coff": lief.COFF, "macho": lief.MachO}[plan.format]
    parsed = module.parse(io.BytesIO(data))
    theirs = parsed.at(0) if plan.format == "macho" else parsed
    sections = {
        section.coff_string.string
        if getattr(section, "coff_string", None)
        else section.name: section
        for section in theirs.sections
    }
    assert sorted(filter(is_generated, sections)) == [section.name for section in plan.sections]
    seen = [
        section._replace(size=sections[section.name].size)
        if section.kind == "bss"
        else section._replace(data=bytes(sections[section.name].content))
        for section in plan.sections
    ]
    assert normal(plan._replace(sections=seen)) == plan
    values = {(text(symbol.name), symbol.value) for symbol in theirs.symbols}
    for name, home, offset, binding in plan.symbols:
        base = sections[home].virtual_address if home else 0
        is_weak_external = plan.format == "coff" and binding == "weak"
        assert (name, base + offset) in values or (is_weak_external and (name, 0) in values)
    if plan.format == "elf":
        places = {(each.section.name, each.address) for each in theirs.relocations}
    else:
        places = {
            (name, each.address - section.offset * (plan.format == "macho"))
            for name, section in sections.items()
            for each in section.relocations
        }
    assert places == {each[:2] for each in plan.relocations}


def check_written(binary, plan):
    data = binary.to_bytes()
    assert plan_of(binary) == plan
    assert plan_of(bfdpy.open(data)) == plan
    assert bfdpy.open(data).to_bytes(rebuild=True) == data == binary.to_bytes()
    check_with_lief(data, plan)


@each_format
@pytest.mark.parametrize("arch", generators.ARCHES)
@given(st.data())
def test_what_is_written_is_read_back(format, arch, data):
    plan = data.draw(generators.plans(format, arch))
    check_written(plan.build(), normal(plan))


def one_of(draw, items):
    if not items:
        raise bfdpy.NotFoundError("nothing to edit")
    return items[draw(st.integers(0, len(items) - 1))]


def unused(draw, names, taken):
    return draw(names.filter(lambda name: name not in taken))


def rename_symbol(draw, binary):
    symbol = one_of(draw, generated(binary.symbols))
    symbol.name = unused(draw, generators.symbol_names(), binary.symbols)


def rebind_symbol(draw, binary):
    symbol = one_of(draw, generated(binary.symbols))
    symbol.binding = draw(st.sampled_from(["local", "global", "weak"]))


def remove_symbol(draw, binary):
    binary.symbols.remove(one_of(draw, generated(binary.symbols)))


def add_section(draw, binary):
    name = unused(draw, generators.section_names(), binary.sections)
    generators.add_section(binary, draw(generators.sections())._replace(name=name))


def rename_section(draw, binary):
    section = one_of(draw, generated(binary.sections))
    section.name = unused(draw, generators.section_names(), binary.sections)


def resize_section(draw, binary):
    one_of(draw, generated(binary.sections)).size = draw(st.integers(0, 10 * SLOT))


def remove_section(draw, binary):
    binary.sections.remove(one_of(draw, generated(binary.sections)))


def reorder(draw, binary):
    items = draw(st.sampled_from([binary.sections, binary.symbols]))
    items.reorder(draw(st.permutations(list(items))))


def remove_relocation(draw, binary):
    binary.relocations.remove(one_of(draw, binary.relocations))


def retarget_relocation(draw, binary):
    one_of(draw, binary.relocations).symbol = one_of(draw, generated(binary.symbols))


def strip(draw, binary):
    binary.strip()


EDITS = [
    *(rename_symbol, rebind_symbol, remove_symbol, add_section, rename_section, resize_section),
    *(remove_section, reorder, remove_relocation, retarget_relocation, strip),
]


@each_format
@given(st.data())
def test_edits_are_saved_or_refused_whole(format, data):
    binary = data.draw(generators.objects(format))
    if data.draw(st.booleans()):
        binary = bfdpy.open(binary.to_bytes())
    for edit in data.draw(st.lists(st.sampled_from(EDITS), min_size=1, max_size=6)):
        before = binary.to_bytes()
        try:
            edit(data.draw, binary)
        except bfdpy.Error:
            assert binary.to_bytes() == before
    check_written(binary, plan_of(binary))


def use_everything(data):
    """Each step by itself, since damage to one table leaves the others readable."""
    binary = bfdpy.open(data)
    tables = "sections segments groups symbols dynamic_symbols relocations fixups imports exports"
    steps = [
        *(lambda name=name: list(map(repr, getattr(binary, name))) for name in tables.split()),
        *(lambda name=name: dict(getattr(binary, name).columns()) for name in tables.split()),
        lambda: [section.data for section in binary.sections],
        lambda: (binary.entry, binary.build_id, binary.soname, list(binary.libraries)),
        lambda: binary.to_bytes(rebuild=True),
        lambda: binary.symbols.add("added"),
        binary.strip,
        binary.to_bytes,
    ]
    assert binary.to_bytes() == data
    for step in steps:
        with contextlib.suppress(bfdpy.Error):
            step()


@each_format
@settings(max_examples=settings.default.max_examples // 2)
@given(st.data(), st.integers(0, 2**32))
def test_damaged_objects_raise_only_our_errors(format, data, seed):
    random = Random(seed)
    whole = data.draw(generators.objects(format)).to_bytes()
    for _ in range(12):
        damaged = bytearray(whole[: random.randrange(1, 10 * len(whole))])
        for _ in range(random.randint(1, 4)):
            at, width = random.randrange(len(damaged)), random.choice([1, 1, 4])
            value = random.choice([0, 1, 0x7F, 0x80, 0xFF, random.randrange(256)])
            damaged[at : at + width] = bytes([value]) * width
        with contextlib.suppress(bfdpy.Error):
            use_everything(bytes(damaged))
