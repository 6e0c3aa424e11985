"""A Table does what a list of dictionaries would."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from bfdpy.codec.source import Source
from bfdpy.model.native import NativeFile
from bfdpy.model.table import Constant, Table, derived, ids_where, stored

NAMES, SIZES, PICKS = st.sampled_from("abc"), st.integers(0, 3), st.integers(0, 1000)


class Sample(Table):
    name = Constant("a")

    @stored
    def size(self):
        return np.arange(self.count) % 4

    @derived("size")
    def address(self, size):
        return 2 * size

    @derived("name", "address")
    def label(self, name, address):
        return f"{name}{address}"


class TableAgainstList(RuleBasedStateMachine):
    """Reads are rules, not invariants, so that edits also meet columns that are not decoded."""

    @initialize(count=st.sampled_from([0, 1, 5, 70]), skipped=st.integers(0, 1))
    def start(self, count, skipped):
        self.file = NativeFile(Source(b""))
        self.table = Sample(self.file, count, listed=range(min(skipped, count), count))
        self.rows = [{"name": "a", "size": id % 4} for id in range(count)]
        self.order = list(range(skipped, count))

    def cells(self, column):
        addresses = [2 * row["size"] for row in self.rows]
        if column == "label":
            return [f"{row['name']}{at}" for row, at in zip(self.rows, addresses, strict=True)]
        return addresses if column == "address" else [row[column] for row in self.rows]

    @rule(count=st.sampled_from([1, 2, 80]), size=SIZES, name=NAMES, listed=st.booleans())
    def extend(self, count, size, name, listed):
        ids = self.table.extend(count, listed, size=np.full(count, size), name=[name] * count)
        assert ids == range(len(self.rows), len(self.rows) + count)
        self.rows += [{"name": name, "size": size} for _ in ids]
        self.order += ids if listed else []

    @precondition(lambda self: self.rows)
    @rule(pick=PICKS, cells=st.fixed_dictionaries({}, optional={"name": NAMES, "size": SIZES}))
    def put(self, pick, cells):
        self.table.put(pick % len(self.rows), **cells)
        self.rows[pick % len(self.rows)] |= cells

    @rule(start=st.integers(0, 5), step=st.sampled_from([1, 3, 1000]))
    def drop(self, start, step):
        self.table.drop(range(start, len(self.rows), step))
        self.order = [id for id in self.order if id not in range(start, len(self.rows), step)]

    @rule()
    def reverse(self):
        self.order.reverse()
        self.table.arrange(self.order)

    @rule(column=st.sampled_from(["name", "size", "address", "label"]), as_array=st.booleans())
    def read(self, column, as_array):
        found = self.table.array(column).tolist() if as_array else self.table.values(column)
        assert found == self.cells(column)

    @rule(key=st.sampled_from([("name", "a"), ("size", 1), ("label", "b2")]))
    def look_up(self, key):
        cells = self.cells(key[0])
        assert sorted(self.table.where(*key)) == sorted(i for i in self.order if cells[i] == key[1])

    @rule()
    def list_items(self):
        assert len(self.table) == len(self.order)
        assert set(filter(self.table.is_listed, range(len(self.rows)))) == set(self.order)
        assert list(self.table.ids) == self.order
        assert self.table.positions()[self.order].tolist() == list(range(len(self.order)))


TestTable = TableAgainstList.TestCase


class Bytewise(Table):
    @stored
    def info(self):
        return (np.arange(self.count) * 7).astype(np.uint8)

    @derived("info")
    @staticmethod
    def shown(info):
        return hex(info)


@pytest.mark.parametrize("count", [3, 1000])
def test_a_column_derived_from_bytes_follows_edits(count):
    file = NativeFile(Source(b""))
    table, expected = Bytewise(file, count), [hex(id * 7 % 256) for id in range(count)]
    assert table.array("shown").tolist() == expected
    table.put(0, info=9)
    table.append(info=255)
    assert table.shown == table.array("shown").tolist() == ["0x9", *expected[1:], "0xff"]


@given(st.lists(st.booleans(), max_size=6))
def test_ids_where_gives_the_chosen_rows(marks):
    assert list(ids_where(np.array(marks, bool))) == [id for id, mark in enumerate(marks) if mark]
