"""No name ends the process, and a file of costly ones is refused."""

import multiprocessing
import sys
from concurrent.futures import ThreadPoolExecutor

import pycxxfilt
import pytest

import bfdpy
from bfdpy.model import demangler
from tests.core.test_files import posix
from tests.hardening import names

INTRICATE = [names.substitutions(10) + "i" * count for count in range(40)]


@pytest.fixture(autouse=True)
def _no_earlier_names(monkeypatch):
    monkeypatch.setattr(demangler, "_excess", 0)


@pytest.mark.parametrize("make", names.HOSTILE)
def test_a_hostile_name_stays_mangled_and_the_next_is_served(make):
    assert bfdpy.demangle(make(32)) == make(32)
    assert bfdpy.demangle(INTRICATE[0]).count("A<int, int>") == 2**11 - 1


@pytest.mark.parametrize("make", names.GROWING)
def test_growth_is_foreseen_and_short_texts_are_given(make):
    sizes = []
    for name in map(make, range(1, 8)):
        assert bfdpy.demangle(name) == pycxxfilt.demangle(name)
        sizes.append(len(pycxxfilt.demangle(name)))
        assert sizes[-1] <= demangler._most_bytes(name)
    assert sizes[-1] > 1.9 * sizes[-2]


@pytest.mark.parametrize("name", [names.substitutions(32), names.substitutions(13)])
def test_a_file_of_costly_names_is_refused(name):
    binary = bfdpy.open(names.object_with(*(f"{name}3a{n:02x}" for n in range(256))))
    with pytest.raises(bfdpy.LimitError, match=r"limits\.name_bytes"):
        [symbol.demangled for symbol in binary.symbols]
    assert bfdpy.demangle("_Z1fv") == "f()"


def test_threads_get_their_own_answers():
    with ThreadPoolExecutor(4) as pool:
        assert [*pool.map(bfdpy.demangle, INTRICATE)] == [*map(pycxxfilt.demangle, INTRICATE)]


@posix
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_processes_get_their_own_answers():
    first = bfdpy.demangle(INTRICATE[0])
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map(bfdpy.demangle, INTRICATE, 1) == [*map(pycxxfilt.demangle, INTRICATE)]
    assert bfdpy.demangle(INTRICATE[0]) == first


def test_without_an_interpreter_only_intricate_names_are_refused(monkeypatch, tmp_path):
    demangler._child.stop()
    monkeypatch.setattr(sys, "executable", str(tmp_path / "missing"))
    assert bfdpy.demangle("_Z1fv") == "f()"
    with pytest.raises(bfdpy.UnsupportedError, match="cannot start"):
        bfdpy.demangle(INTRICATE[0])
