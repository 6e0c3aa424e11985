"""Objects with more rows and bytes than are handled at once."""

import numpy as np
import pytest

import bfdpy

COUNT = 200_000  # Their ELF records take more than 4 MiB.


def places(binary):
    columns = binary.relocations.columns()
    return [columns[name].tolist() for name in ("offset", "kind", "addend")]


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Pointers alternate with distances, each of which takes Mach-O two records."""
    binary, rows = bfdpy.new("elf", "x86_64"), np.arange(COUNT)
    section = binary.sections.add(".data", np.arange(COUNT).tobytes(), kind="data")
    binary.symbols.add("table", section=section)
    section.relocations.add(0, binary.symbols.add("other"), "abs64")
    table, index = binary.native.relocation_table, binary.arch.howto_index
    table.add(
        section=np.full(COUNT - 1, table.section[0]),
        offset=8 * rows[1:],
        symbol=np.full(COUNT - 1, table.symbol[0]),
        howto=np.where(rows[1:] % 3, index["abs64"], index["pcrel32"]),
        addend=rows[1:] * 7,
        subtrahend=np.full(COUNT - 1, -1),
    )
    binary.save(path := tmp_path_factory.mktemp("large") / "large.o")
    return path


@pytest.mark.parametrize("format", ["coff", "macho"])
def test_every_relocation_survives_there_and_back(large, format):
    there = bfdpy.open_binary(bfdpy.convert(large, format).to_bytes())
    assert there.to_bytes(rebuild=True) == there.to_bytes()
    back = bfdpy.open_binary(bfdpy.convert(there, "elf").to_bytes())
    assert places(back) == places(bfdpy.open_binary(large))
    assert len(back.relocations) == COUNT


def test_converting_leaves_the_source_as_it_was(large):
    source = bfdpy.open_binary(large)
    before, relocation = places(source), source.relocations[1]
    bfdpy.convert(source, "macho")
    assert places(source) == before
    relocation.addend = 5
    assert bfdpy.convert(source, "coff").relocations[1].addend == 5
