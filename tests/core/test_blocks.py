import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from bfdpy.codec.arrays import ascending, few_groups, groups
from bfdpy.codec.blocks import blocks, zeros
from bfdpy.codec.patchwork import Patchwork


@given(st.lists(st.integers(0, 300)))
def test_few_groups_and_ascending_agree_with_sorting(values):
    keys = np.array(values, np.int64)
    found, expected = (
        {key: rows.tolist() for key, rows in each(keys)} for each in (few_groups, groups)
    )
    assert found == expected
    assert ascending(keys).tolist() == list(expected)


@given(st.integers(0, 200_000))
def test_blocks_cover_each_row_once(count):
    rows = np.arange(count)
    assert np.array_equal(np.concatenate([rows[:0], *(rows[each] for each in blocks(count))]), rows)


def test_a_patchwork_copies_a_buffer_that_can_still_change():
    data, out = zeros(2), Patchwork()
    out.append(data)
    data[0] = 1
    out.append(data.toreadonly())
    assert out.read(0, 4) == b"\0\0\1\0"
