import numpy as np
import pytest
from construct import Int16ul, Struct
from hypothesis import given
from hypothesis import strategies as st

import bfdpy
from bfdpy.codec.arrays import groups
from bfdpy.codec.leb128 import Cursor, sleb, uleb
from bfdpy.codec.patchwork import Patchwork
from bfdpy.codec.source import Source
from bfdpy.codec.strings import StringTable, StringTableBuilder, decode

SMALL = st.integers(0, 40)
STEPS = st.tuples(
    st.sampled_from(["write", "append", "resize", "move"]), SMALL, SMALL, st.binary(max_size=9)
)


def cursor(data):
    return Cursor(Source(data), 0, len(data), "stream")


def string_table(data):
    return StringTable(Source(data), 0, len(data), "table")


@given(st.binary(max_size=30), st.lists(STEPS, max_size=12))
def test_patchwork_acts_like_a_bytearray(start, steps):
    source = Source(start)
    patchwork, model = Patchwork(source), bytearray(start)
    for step, offset, size, data in steps:
        if step == "resize":
            patchwork.resize(size)
            model = model[:size].ljust(size, b"\0")
            continue
        if step == "append":
            offset = -(-len(model) // 4) * 4
            assert patchwork.append(data, 4) == offset
        elif step == "move":
            data = bytes(model[size:])
            patchwork.write(offset, patchwork.slice(min(size, len(model)), len(data)))
        else:
            patchwork.write(offset, data)
        if data or step == "append":
            model = model.ljust(offset, b"\0")
            model[offset : offset + len(data)] = data
    assert b"".join(patchwork.chunks()) == model
    for offset in range(patchwork.size + 1):
        assert patchwork.read(offset, min(3, len(model) - offset)) == model[offset : offset + 3]
    changed = {
        at for offset, size in patchwork.changes(source) for at in range(offset, offset + size)
    }
    assert all(model[at] == start[at] for at in range(len(model)) if at not in changed)


def test_leb128_matches_the_examples_of_dwarf():
    assert [uleb(value).hex() for value in (2, 127, 128, 12857)] == ["02", "7f", "8001", "b964"]
    assert [sleb(value).hex() for value in (-2, 127, -128, -129)] == ["7e", "ff00", "807f", "ff7e"]


@given(st.integers(0, 2**64 - 1), st.integers(-(2**63), 2**63 - 1))
def test_leb128_comes_back(unsigned, signed):
    stream = cursor(uleb(unsigned) + sleb(signed) + b"name\0")
    assert (stream.uleb(), stream.sleb(), stream.string()) == (unsigned, signed, "name")
    assert not stream


@pytest.mark.parametrize("data", [b"", b"\x80", b"\xff" * 100])
@pytest.mark.parametrize("read", [Cursor.uleb, Cursor.sleb, Cursor.string])
def test_a_bad_stream_is_refused(data, read):
    with pytest.raises(bfdpy.FormatError, match="stream"):
        read(cursor(data))


@given(st.lists(st.binary(max_size=6).map(lambda name: decode(name.replace(b"\0", b"")))))
def test_string_tables_keep_any_bytes(names):
    builder = StringTableBuilder()
    offsets = builder.add_all(names)
    table = string_table(bytes(builder.data))
    assert table.many(offsets, "name") == [table.at(at, "name") for at in offsets.tolist()] == names
    assert len(set(offsets.tolist())) == len(set(names))


@given(
    st.lists(st.sampled_from([b"\0", b"a", b"\xc3", b"\xa9"]), min_size=1, max_size=30),
    st.lists(st.integers(0, 29)),
)
def test_long_tables_of_names_read_as_short_ones(characters, places):
    table, offsets = string_table(b"".join(characters)), np.array(places, int) % len(characters)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bfdpy.limits, "name_bytes", 0)  # Every table then counts as long.
        patch.setattr(bfdpy.limits, "bytes_per_byte", 1000)
        names = table.many(offsets, "name")
    assert names == [table.at(at, "name") for at in offsets.tolist()]


@given(
    st.lists(st.sampled_from([b"\0", b"a", b"b", b"\xc3", b"\xa9"])).map(b"".join),
    st.text(st.sampled_from("ab\0\xe9\udcc3\udca9\ud800"), max_size=2),
)
def test_searching_a_string_table_finds_what_decoding_it_does(data, name):
    table, offsets = string_table(data), np.arange(len(data))[::-1]
    names = table.many(offsets, "name")
    for wanted in (name, *names):
        rows = [row for row, each in enumerate(names) if each == wanted]
        assert table.search(wanted, offsets, "name") == rows


def test_shared_tails_a_missing_terminator_and_bad_offsets():
    table = string_table(b"\0domain\0end")
    assert table.many(np.array([1, 3, 8]), "name") == ["domain", "main", "end"]
    for offset in (11, -1):
        with pytest.raises(bfdpy.FormatError, match="st_name"):
            table.many(np.array([offset]), "st_name")
        with pytest.raises(bfdpy.FormatError, match="st_name"):
            table.at(offset, "st_name")


def test_names_that_share_bytes_are_limited():
    with pytest.raises(bfdpy.LimitError, match="name_bytes"):
        string_table(b"a" * (1 << 20)).many(np.zeros(1000, int), "name")


@pytest.mark.parametrize(("offset", "size"), [(-1, 1), (0, -1), (2, 3), (5, 0), (0, 1 << 64)])
def test_a_window_cannot_see_outside_itself(offset, size):
    window = Source(b"0123456789", "file").window(3, 4, "size")
    assert window.read(1, 3, "field") == b"456"
    with pytest.raises(bfdpy.FormatError) as caught:
        window.read(offset, size, "field")
    assert (caught.value.file, caught.value.offset, caught.value.field) == ("file", offset, "field")


def test_a_source_cannot_be_written_to_through_its_rows():
    rows = Source(bytearray(4)).rows(Struct("value" / Int16ul), 0, 2, "offset")
    with pytest.raises(ValueError, match="read-only"):
        rows["value"] = 1


@given(st.lists(st.sampled_from([-5, 0, 1, 7, 1 << 40])))
def test_groups_gather_positions_in_order(keys):
    expected = [
        (key, [at for at, each in enumerate(keys) if each == key]) for key in sorted(set(keys))
    ]
    assert [(key, rows.tolist()) for key, rows in groups(np.array(keys, np.int64))] == expected


@given(st.lists(st.tuples(st.sampled_from([0, 2, 3, 4]), st.integers(0, 2)), max_size=5))
def test_joined_rows_are_the_tables_end_to_end(tables):
    data = bytes(range(8))
    rows = Source(data).joined_rows(Struct("value" / Int16ul), tables, "offset")
    assert rows.tobytes() == b"".join(data[at : at + 2 * count] for at, count in tables)
