"""What LIEF and llvm-readobj make of a file, beside what the model holds."""

import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import cache
from importlib import import_module

import pytest

import bfdpy
from benchmarks.oracles.common import as_text, llvm_readobj
from tests.toolchain import tool

_ORACLES = {"elf": "elf", "coff": "pe", "pe": "pe", "macho": "macho"}
_TOLERATED = re.compile(
    # A remark on a histogram, not on the file: every linker writes the table, exports or none.
    r".*GNU hash table histogram: the dynamic symbol table is empty\n"
)


@cache
def _child():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def _lief_differences(data):
    """Those modules give the reason beside each difference that they tolerate."""
    binary = bfdpy.open(data)
    found = import_module(f"benchmarks.oracles.{_ORACLES[binary.format]}").differences(binary, data)
    if binary.format == "macho" and binary.arch.byteorder == "big":
        # LIEF finds no symbol for such a relocation. llvm-readobj does, and is compared below.
        return [line for line in found if not line.startswith("relocations")]
    return found


def check_with_lief(data):
    try:
        assert _child().submit(_lief_differences, data).result(timeout=120) == []
    except BrokenProcessPool:
        _child.cache_clear()
        pytest.fail("LIEF aborted")


def readobj(data, *options):
    tool("llvm-readobj")
    result = llvm_readobj(data, *options)
    assert (result.returncode, _TOLERATED.sub("", as_text(result.stderr))) == (0, "")
    return as_text(result.stdout)


def _without_number(name):
    """Except for COFF's symbols, a name is followed by its index or bytes in brackets."""
    return re.sub(r" \([0-9A-F ]+\)$", "", name)


def _names(report, record):
    pattern = rf"^  {record} {{\n(?:    (?:Index|Number): \d+\n)?    Name: (.*)"
    return list(filter(None, map(_without_number, re.findall(pattern, report, re.M))))


def _shown_name(symbol):
    """llvm-readobj gives a section's nameless symbol the name of the section."""
    return symbol.name or symbol.section.name


def check_with_readobj(data):
    binary, report = bfdpy.open(data), readobj(data, "--all", "--expand-relocs")
    assert _names(report, "Section") == binary.sections.names()
    if binary.kind != "object":
        return
    assert _names(report, "Symbol") == list(map(_shown_name, binary.symbols))
    # The model has a pair of records as one relocation, so places are compared as sets.
    places = re.findall(r"Relocation {\n +Offset: (\w+)\n(?:.*\n){0,2}? +Type: (?!\w+PAIR)", report)
    assert {int(each, 16) for each in places} == {each.offset for each in binary.relocations}
    targets = {
        (each.offset, _shown_name(symbol))
        for each in binary.relocations
        for symbol in filter(None, (each.symbol, each.subtrahend))
    }
    for offset, name in re.findall(r"Offset: (\w+)\n(?: {6}.*\n)+? {6}Symbol: (.*)", report):
        assert (int(offset, 16), _without_number(name)) in targets
