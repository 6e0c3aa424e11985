"""The steps that work on whole columns, beside the obvious loops."""

import os
from bisect import bisect_right

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bfdpy
from bfdpy.link import duplicates, passes
from bfdpy.link.layout import pack
from bfdpy.link.options import Input, Options
from bfdpy.link.pieces import _last_not_above
from bfdpy.link.tables import Sections
from tests.link.objects import archive, assembled, defining, value_of

runs = st.lists(st.sampled_from([b"\0", b"\x80", b"abcdefgh", bytes(40)]), min_size=1, max_size=4)
tables = st.lists(runs.map(b"".join), min_size=1)


def first_equals(table):
    sizes = np.array(list(map(len, table)))
    return duplicates.first_equals(b"".join(table), sizes.cumsum() - sizes, sizes).tolist()


@given(tables)
def test_equal_runs_are_found(table):
    assert first_equals(table) == list(map(table.index, table))


@given(tables)
def test_runs_whose_hashes_clash_stay_apart(table):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(duplicates, "_first_of_each", lambda hashes: np.zeros(len(hashes), int))
        assert [table[first] for first in first_equals(table)] == table


@given(st.sets(st.integers(1, 99)), st.lists(st.integers(0, 100)))
def test_the_piece_at_each_place(starts, places):
    starts = [0, *sorted(starts)]
    found = _last_not_above(np.array(starts), np.array(places, np.int64))
    assert found.tolist() == [bisect_right(starts, place) - 1 for place in places]


@given(st.lists(st.tuples(st.integers(0, 12), st.integers(0, 1 << 48))), st.integers(0, 2**64))
def test_packing(shapes, address):
    alignments, sizes = [1 << bits for bits, _ in shapes], [size for _, size in shapes]
    sections = Sections(len(shapes), alignment=alignments, size=sizes)
    end = pack(sections, np.arange(len(shapes)), address)
    for given_address, alignment, size in zip(sections.address, alignments, sizes, strict=True):
        address += -address % alignment
        assert int(given_address) % 2**64 == address % 2**64
        address += size
    assert end == address


def test_wide_and_aligned_strings_are_merged():
    source = """
        .section .rodata.str4.16,"aMS",@progbits,4
        .balign 16
        .Lown: .long {1}, 0
        .balign 16
        .Lshared: .long 0x100, 7, 0
        .data
        {0}: .quad .Lown, .Lshared
    """
    image = bfdpy.link([assembled(source.format(*each)) for each in ("a1", "b2")], entry=0)
    places = [value_of(image, name, 8, at) for name in "ab" for at in (0, 8)]
    assert places[1] == places[3]
    assert [place % 16 for place in places] == [0] * 4
    assert [image.read(place, 8).hex() for place in places[:3]] == [
        "0100000000000000",
        "0001000007000000",
        "0200000000000000",
    ]


def test_a_large_member_is_read_from_its_place_unless_the_file_changes(tmp_path):
    path, data = tmp_path / "lib.a", bytes(range(251)) * 5000
    archive(small=defining(other=0), large=defining(data, table=0)).save(path)
    image = bfdpy.link([path], entry=0, undefined=["table"])
    assert image.read(image.symbols["table"].address, len(data)) == data
    finish = passes.read([Input(path)], Options(entry=0, undefined=["table"]))
    os.truncate(path, 1000)
    with pytest.raises(bfdpy.SourceChangedError):
        finish()


@pytest.mark.parametrize(
    ("section", "at", "field"), [(".rela.data", 12, "r_sym"), (None, 0, "sh_name")]
)
def test_damage_is_blamed_on_its_own_file(section, at, field, tmp_path):
    data = bytearray(defining(b=0, uses=["a"]).to_bytes())
    binary = bfdpy.open_binary(data)
    start = binary.sections[section].file_offset if section else binary.native.header.e_shoff
    data[start + at] = 200
    (tmp_path / "bad.o").write_bytes(data)
    many = defining(a=0, **{f"symbol{index}": 0 for index in range(300)})
    with pytest.raises(bfdpy.FormatError, match=f"bad.o.*{field}"):
        bfdpy.link([many, tmp_path / "bad.o", defining(c=0)], entry=0)
