"""The kinds of damage that the fuzzers have found, each put to every use that it once broke."""

import tracemalloc
from random import Random

import pytest

import bfdpy
from bfdpy.codec.schema import layout
from bfdpy.codec.source import Source
from bfdpy.strategies import regions
from fuzz import uses
from tests.hardening import bombs

NAMES = {
    "elf": (".data", ".bss", ".debug_x"),
    "coff": (".data", ".bss", ".debug_x"),
    "macho": ("__data", "__bss", "__debug_x"),
}


def sample(format):
    binary = bfdpy.new(format, "x86_64")
    data, bss, debug = NAMES[format]
    binary.sections.add(debug, b"debug", kind="debug")
    home = binary.sections.add(data, bytes(16), kind="data", alignment=8)
    binary.sections.add(bss, kind="bss", size=8)
    binary.symbols.add("a_long_local_name", section=home, binding="local")
    leader = binary.symbols.add("a_long_global_name", section=home, size=8)
    home.relocations.add(0, leader, "abs64")
    if format == "coff":
        binary.groups.add(leader, [home, binary.sections[debug]])
    return binary.to_bytes()


def library():
    return bfdpy.link([sample("elf")], "library", soname="a.so").to_bytes()


def with_field(data, field, value):
    """One file for each record that has the field."""
    for region in regions(data):
        if region.schema and field in (shape := layout(region.schema)).names:
            for at in range(region.offset, region.offset + region.size, shape.size):
                record = Source(data).record(region.schema, at, field)
                yield data[:at] + record.encode(**{field: value}) + data[at + shape.size :]


@pytest.mark.parametrize(
    ("format", "field"),
    [
        ("elf", "st_name"),
        ("library", "d_val"),
        ("coff", "NumberOfLinenumbers"),
        ("coff", "VirtualAddress"),
        ("coff", "SymbolTableIndex"),
        ("coff", "SectionNumber"),  # An auxiliary record has its COMDAT parent there.
        ("macho", "n_strx"),
        ("macho", "stroff"),
    ],
)
def test_an_edit_that_meets_damage_leaves_no_mark(format, field):
    refusals = 0
    for data in with_field(library() if format == "library" else sample(format), field, 0xFFF0):
        for seed, change in enumerate(uses.EDITS * 5):
            binary = bfdpy.open(data)
            try:
                change(binary, Random(seed))
            except bfdpy.Error as error:
                refusals += isinstance(error, bfdpy.FormatError)
                assert not binary.edited, error
    assert refusals


def test_a_section_too_large_for_signed_numbers_is_not_converted():
    for data in with_field(sample("elf"), "sh_size", 1 << 63):
        with pytest.raises(bfdpy.Error):
            bfdpy.convert(data, "macho")


def test_a_weak_variable_of_any_size_is_converted():
    binary = bfdpy.open(sample("elf"))
    bss = binary.sections[".bss"]
    binary.symbols.add("first", section=bss)
    binary.symbols.add("weak", section=bss, offset=4, size=1 << 63, binding="weak")
    assert bfdpy.convert(binary, "macho").symbols["_weak"].section.size == 4


def test_a_symbol_too_large_for_signed_numbers_is_linked():
    *_, data = with_field(sample("elf"), "st_size", 1 << 63)
    assert bfdpy.link([data], "object").symbols["a_long_global_name"].size == 1 << 63
    user = bfdpy.new("elf", "x86_64")
    pointer = user.sections.add(".data", bytes(8), kind="data", alignment=8)
    pointer.relocations.add(0, user.symbols.add("a_long_global_name"), "abs64")
    for data in with_field(library(), "st_size", 1 << 63):
        assert bfdpy.link([user, data], "library").imports.names() == ["a_long_global_name"]


def test_rebasing_copies_zeros_only_into_its_result():
    size = 8 << 20
    load = {"p_type": bombs.elf.PT_LOAD, "p_flags": 6, "p_filesz": 8, "p_memsz": size}
    binary = bfdpy.open(bombs.elf_file(b"", segments=[load]))
    tracemalloc.start()
    binary.rebased(0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2.5 * size


def test_a_gap_is_held_once():
    gap = 8 << 20
    spans = [
        {"p_type": bombs.elf.PT_LOAD, "p_filesz": 8, "p_memsz": 8, "p_paddr": at} for at in (0, gap)
    ]
    binary = bfdpy.open(bombs.elf_file(b"", segments=spans))
    bfdpy.convert(binary, "raw")
    tracemalloc.start()
    assert bfdpy.convert(binary, "raw").source.size > gap
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * gap


def test_an_absurd_file_alignment_is_refused_before_it_is_padded_to():
    image = bfdpy.link([sample("coff")], "library", soname="a.dll").to_bytes() + b"overlay"
    (data,) = with_field(image, "FileAlignment", 1 << 28)
    binary = bfdpy.open(data)
    binary.symbols["a_long_global_name"].name = "a_longer_global_name"
    tracemalloc.start()
    with pytest.raises(bfdpy.FormatError, match="FileAlignment"):
        binary.to_bytes()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 24


def test_a_number_of_thousands_of_digits_in_a_name_is_no_number():
    digits = "1" * 5000
    obj = bfdpy.new("elf", "x86_64")
    obj.sections.add(f".init_array.{digits}", bytes(8), kind="init_array", alignment=8)
    assert bfdpy.link([obj], entry=0).sections[".init_array"].size == 8
    stub = f"""--- !tapi-tbd
        tbd-version: 4
        targets: [ x86_64-macos ]
        install-name: /a.dylib
        exports: [{{targets: [x86_64-macos], symbols: ['$ld$previous$/b$${digits}$1.0$99.0$$']}}]
    """
    assert bfdpy.link([sample("macho"), stub.encode()], "library").libraries == ["/a.dylib"]


def test_an_export_is_not_added_far_below_the_other_ordinals():
    image = bfdpy.link([sample("coff")], "library", soname="a.dll").to_bytes()
    (data,) = with_field(image, "Base", 1 << 30)
    binary = bfdpy.open(data)
    with pytest.raises(bfdpy.InvalidValueError, match="cannot have ordinals 1 and"):
        binary.exports.add("added", binary.exports[0].address)
    assert not binary.edited


def test_a_coff_variable_may_be_named_as_its_section():
    binary = bfdpy.new("coff", "x86_64")
    binary.symbols.add("x", section=binary.sections.add("x", b"a", kind="data"), binding="local")
    assert "data" in [each.kind for each in bfdpy.open(binary.to_bytes()).symbols]
