"""`bfdpy fuzz`."""

import re
import sys
from pathlib import Path

import pytest

import bfdpy
from tests.toolchain import run, tool

ROOT = Path(__file__).parents[2]
TOY = ROOT / "examples" / "toy_parser.py"
PYTHON = Path(sys.executable)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fuzz(*arguments, status=1):
    options = ("--seed", "1", "--shrink-time", "1")
    return run(PYTHON, "-m", "bfdpy", "fuzz", *options, *arguments, status=status)


def shell(script):
    return "--", tool("sh"), "-c", script


def test_the_toy_parsers_fault_is_found_and_saved():
    bfdpy.new("elf", "x86_64").save("empty.o")
    output = fuzz("--input", "empty.o", "--", PYTHON, "-IS", TOY, "{}")
    assert re.search("changed e_sh(num|strndx) at", output)
    assert "IndexError" in run(PYTHON, "-S", TOY, "fuzz-1.bin", status=1)
    assert Path("fuzz-1.txt").read_text().startswith("seed 1\ncrash with 'Traceback")
    assert sorted(each.name for each in Path().iterdir()) == ["empty.o", "fuzz-1.bin", "fuzz-1.txt"]


def test_a_crash_shrinks_to_the_same_small_file_each_time():
    script = 'test "$(wc -c < {})" -lt 40 || kill -SEGV $$'
    for folder in ("one", "two"):
        arguments = ("--format", "coff", "--valid", "--shrink-time", "60", "-o", folder)
        assert "crash by SIGSEGV\nthe file is valid" in fuzz(*arguments, *shell(script))
    data = Path("one/fuzz-1.bin").read_bytes()
    assert 40 <= len(data) < 100
    assert data == Path("two/fuzz-1.bin").read_bytes()


def test_a_hang_is_ended():
    assert "hang of over 0.1 s" in fuzz("--timeout", "0.1", *shell("sleep 100"))


def test_a_refusal_is_a_failure_only_on_request():
    command = shell("grep -q ELF && exit 3")  # It reads standard input.
    assert "no failure in" in fuzz("--runs", "5", *command, status=0)
    assert not list(Path().iterdir())
    assert "exit status 3" in fuzz("--format", "elf", "--valid", "--fail-on-error", *command)


def test_a_missing_command_gets_one_line():
    assert fuzz("--", "./absent", "{}") == "seed 1\nbfdpy: ./absent: No such file or directory\n"
