"""However a file is damaged, reading, editing and saving it raise only bfdpy's errors."""

import random
from contextlib import suppress

import pytest
from hypothesis import settings

import bfdpy
from benchmarks.oracles.elf_edits import EDITS
from tests.elf.inputs import LIBRARY_SOURCE, compiled, library, reopened, without_section_headers

INPUTS = {
    "library": lambda: library("--hash-style=both", "-rpath=/a"),
    "packed": lambda: library("--pack-dyn-relocs=android+relr", target="x86-linux-gnu"),
    "bare": lambda: without_section_headers(library()),
    "object": lambda: compiled(LIBRARY_SOURCE, "x86-linux-gnu", "-fPIC", "-g"),
}
COLLECTIONS = "sections segments symbols dynamic_symbols groups relocations fixups imports exports"


def reader(name):
    return lambda binary: dict(getattr(binary, name).columns())


ACTIONS = [
    *map(reader, COLLECTIONS.split()),
    *EDITS,
    lambda b: (b.build_id, b.entry, b.native.overlay, [s.data for s in b.sections]),
    lambda b: b.to_bytes(rebuild=True),
    lambda b: b.libraries.append("libm.so"),
    lambda b: b.symbols.add("new", binding="weak"),
    lambda b: b.sections.remove(".comment"),
    lambda b: b.sections.remove(".data"),
    lambda b: b.native.split_debug("debug"),
]


def mutated(data, chance):
    """Mostly in the headers and tables, with the values that arithmetic trips over."""
    binary, result = bfdpy.open_binary(data), bytearray(data)
    spans = [(s.file_offset, s.file_size) for s in binary.sections if s.kind == "metadata"]
    spans += [(0, 0x300), (0, len(data)), (binary.native.header.e_shoff, 0x600)] * 4
    for _ in range(chance.randint(1, 3)):
        start, size = chance.choice(spans)
        at = min(start + chance.randrange(size) & ~3, len(data) - 8)
        value = chance.choice([0, 1, 2, chance.randrange(40), chance.randrange(5000), 1 << 31, -1])
        width = chance.choice([1, 2, 4, 8])
        result[at : at + width] = (value % (1 << 8 * width)).to_bytes(width, "little")
    return bytes(result)


def exercise(data, chance):
    with suppress(bfdpy.Error):
        binary = bfdpy.open_binary(data)
        for action in chance.sample(ACTIONS, 6):
            with suppress(bfdpy.Error):
                action(binary)
        return reopened(binary)
    return None


@pytest.mark.parametrize("name", INPUTS)
def test_only_bfdpy_errors_escape(name):
    seeds = range(2 * settings().max_examples)
    results = [exercise(mutated(INPUTS[name](), chance := random.Random(s)), chance) for s in seeds]
    assert sum(result is not None for result in results) > len(results) // 2
