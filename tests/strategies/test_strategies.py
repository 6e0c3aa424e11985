"""The strategies themselves: variety, narrowing, shrinking and damage."""

import sys
from collections import Counter
from pathlib import Path
from random import Random

import pytest
from hypothesis import Phase, find, given, settings
from hypothesis import strategies as st

import bfdpy
from bfdpy import strategies
from bfdpy.backends.elf.schemas import rela
from bfdpy.backends.pe.schemas import SECTION_HEADER
from bfdpy.strategies.dialects import DIALECTS
from bfdpy.strategies.oddities import made_odd
from bfdpy.strategies.plan import RelocationPlan, SectionPlan, SymbolPlan
from tests.strategies import planted
from tests.strategies.oracles import readobj
from tests.toolchain import run

few = settings(max_examples=10)
shrinking = settings(max_examples=2000, phases=[Phase.generate, Phase.shrink])


def examples(strategy, count):
    found = []
    settings(max_examples=count, derandomize=True)(given(strategy)(lambda x: found.append(x)))()
    return found


def sample(format):
    """An object with a record of each usual kind."""
    sections = [SectionPlan("data", "data", 8, 8, bytes(8))]
    symbols = [SymbolPlan("here", "data"), SymbolPlan("there", None)]
    relocations = [RelocationPlan("data", 0, "there", "abs64", 0)]
    return strategies.Plan(
        format, bfdpy.new(format, "x86_64").arch, sections, symbols, relocations, []
    )


def test_hypothesis_is_imported_only_on_demand():
    code = "import sys, bfdpy; assert 'hypothesis' not in sys.modules; bfdpy.strategies.objects()"
    run(Path(sys.executable), "-c", code)


def test_a_missing_extra_is_named():
    code = "import sys, bfdpy; sys.modules['hypothesis'] = None; bfdpy.strategies"
    assert "pip install 'bfdpy[hypothesis]'" in run(Path(sys.executable), "-c", code, status=1)


def test_plans_vary():
    plans = examples(strategies.plans(), 300)
    symbols = [each for plan in plans for each in plan.symbols]
    assert {plan.format for plan in plans} == set(DIALECTS)
    assert len({plan.arch for plan in plans}) > 10
    kinds = {each.kind for plan in plans for each in plan.sections}
    assert kinds == set(bfdpy.SectionKind) - {"metadata"}
    assert {each.binding for each in symbols} == set(bfdpy.Binding)
    assert {each.section for each in symbols} > {None, "*common*", "*absolute*"}
    assert len({each.kind for plan in plans for each in plan.relocations}) > 8
    assert any(plan.groups for plan in plans)


@few
@given(st.data())
def test_arguments_narrow(data):
    one = data.draw(strategies.objects("coff", "arm64", max_sections=0))
    assert (one.format, one.kind, one.arch.name) == ("coff", "object", "aarch64")
    assert all(each.kind == "metadata" for each in one.sections)
    assert data.draw(strategies.objects(arch="s390x")).format == "elf"
    image = data.draw(strategies.images("pe", "x86_64", kind="library"))
    assert (image.format, image.kind, image.arch.name) == ("pe", "library", "x86_64")
    assert {each.format for each in data.draw(strategies.archives("macho")).binaries()} <= {"macho"}


@pytest.mark.parametrize(
    "make",
    [
        lambda: strategies.objects("pe"),
        lambda: strategies.objects("macho", "riscv64"),
        lambda: strategies.objects(arch="vax"),
        lambda: strategies.objects(oddities=["shiny"]),
        lambda: strategies.images(kind="core"),
        lambda: strategies.archives(flavor="zip"),
        lambda: strategies.edits("archive"),
        lambda: strategies.records(SECTION_HEADER, Colour=st.just(1)),
        lambda: strategies.damaged(b"not a binary"),
    ],
)
def test_wrong_arguments_are_refused_at_once(make):
    with pytest.raises(bfdpy.Error):
        make()


def test_each_planted_fault_still_has_its_place():
    for fault in planted.FAULTS:
        text = (planted.ROOT / "bfdpy" / fault.file).read_text(encoding="utf-8")
        assert text.count(fault.right) == 1, fault.name


def test_examples_shrink():
    plan = find(
        strategies.plans("coff", max_sections=2), lambda each: each.relocations, settings=shrinking
    )
    assert len(plan.sections) == len(plan.symbols) == len(plan.relocations) == 1
    assert len(plan.open().to_bytes()) < 150


def test_sections_can_outnumber_16_bits():
    data = made_odd(sample("coff").open(), ["many_sections"]).to_bytes()
    assert "SectionCount: 65537" in readobj(data, "--file-headers")


@given(strategies.records(rela(32, ">"), r_offset=st.just(7)))
def test_records_encode_as_their_schema_does(record):
    assert record.r_offset == 7
    assert bytes(record) == rela(32, ">").build(vars(record))


FIELDS = {
    "elf": "e_shoff sh_link st_name r_info",
    "coff": "NumberOfSymbols PointerToRawData StorageClass SymbolTableIndex",
    "macho": "ncmds nsects reloff symoff n_strx r_word1",
}


def fields_in(file):
    schemas = {each.schema for each in strategies.regions(file)} - {None}
    return {each.name for schema in schemas for each in schema.subcons}


@pytest.mark.parametrize("format", FIELDS)
def test_every_table_of_an_object_is_found_even_in_an_archive(format):
    archive = bfdpy.Archive.new()
    archive.add("a.o", sample(format).open())
    assert fields_in(archive.to_bytes()) >= {"ar_size", *FIELDS[format].split()}


@pytest.mark.parametrize(
    ("format", "fields"),
    [
        ("elf", "p_offset d_tag nbuckets"),
        ("pe", "e_lfanew SizeOfImage FirstThunk AddressOfNames"),
        ("macho", "vmsize timestamp length"),
    ],
)
def test_the_tables_of_an_image_are_found(format, fields):
    plan = sample("coff" if format == "pe" else format)
    image = strategies.linked.link_plan(format, plan, "library", has_imports=True)
    assert fields_in(image.to_bytes()) >= set(fields.split())


@given(st.data())
def test_damage_changes_what_it_reports_and_nothing_else(data):
    whole = data.draw(strategies.objects() | strategies.archives()).to_bytes()
    damaged = data.draw(strategies.damaged(whole, max_changes=1))
    change, *cut = damaged.changes
    expected_length = cut[0].new if cut else len(whole)
    assert len(damaged.data) == expected_length
    differing = [at for at in range(expected_length) if whole[at] != damaged.data[at]]
    width = len(change.old) if isinstance(change.old, bytes) else 8
    assert change.old != change.new
    assert all(0 <= at - change.offset < width for at in differing)
    assert differing or cut


def test_damage_to_generated_files_spreads_over_their_fields():
    files = examples(strategies.damaged(strategies.objects("elf"), max_changes=1), 300)
    fields = Counter(each.changes[0].field for each in files)
    del fields["byte"]
    assert len(fields) > 20
    assert max(fields.values()) < len(files) / 4


@pytest.mark.parametrize("seed", range(4))
def test_damage_shrinks_to_the_one_change_that_matters(seed):
    def hits(each):
        return each.changes[-1].field.startswith("sh_")

    files = strategies.damaged(sample("elf").open(), max_changes=5)
    assert len(find(files, hits, settings=shrinking, random=Random(seed)).changes) == 1


def test_damage_names_the_field_as_another_reader_does():
    def hits(each):
        return each.changes[0].field == "e_flags" and len(each.changes) == 1

    damaged = find(strategies.damaged(sample("elf").open()), hits, settings=shrinking)
    assert f"Flags [ (0x{damaged.changes[0].new:X})" in readobj(damaged.data, "--file-headers")
