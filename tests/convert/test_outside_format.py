"""A format that is registered from outside the package converts like any other."""

import runpy
from pathlib import Path

import pytest

import bfdpy
from bfdpy.model import registry
from tests.convert.programs import WEAK
from tests.convert.targets import compile_with, convert, link_and_run


@pytest.fixture(autouse=True)
def tiny_format(monkeypatch):
    monkeypatch.setattr(registry, "_backends", dict(registry._backends))
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "tiny_format.py"))


@pytest.mark.parametrize(("target", "linker"), [("elf", "ld"), ("macho", "ld64")])
def test_code_runs_after_passing_through_it(target, linker, tmp_path):
    data = compile_with("zig", "elf", "x86_64", WEAK, ["-O1", "-fPIC", "-gdwarf-4"], tmp_path)
    assert ".debug_info" in convert(data, "tiny").left_out
    assert link_and_run(linker, [convert(data, "tiny", target)], tmp_path) == [249]


def test_it_has_no_known_abi(tmp_path):
    with pytest.raises(bfdpy.ConversionError, match="tiny ABI"):
        bfdpy.convert(compile_with("zig", "elf", "x86_64", WEAK, ["-O1"], tmp_path), "tiny")
