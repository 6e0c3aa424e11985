import re
import sys
from pathlib import Path

import pytest

import bfdpy
from bfdpy.cli import main
from tests.containers.inputs import FIRST, compiled, write
from tests.toolchain import run


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("format", ["elf", "coff", "macho"])
def test_info_summarises_an_object(format, tmp_path, capsys):
    write(tmp_path, a_o=compiled(FIRST, format))
    assert main(["info", "a.o"]) == 0
    output = capsys.readouterr().out
    assert output.startswith(f"a.o: {format} object, x86_64, 64-bit, little-endian\n")
    assert re.search(r"sections .*text", output)


def test_info_looks_inside_containers(capsys):
    archive = bfdpy.Archive.new()
    archive.add("a.o", compiled(FIRST, "macho", "aarch64"))
    archive.add("notes", b"text")
    bfdpy.Universal.new([archive]).save("fat.a")
    assert main(["info", "fat.a"]) == 0
    assert [line for line in capsys.readouterr().out.splitlines() if line.startswith("fat.a")] == [
        "fat.a: universal file for arm64",
        "fat.a(arm64): darwin archive, 2 members",
        "fat.a(arm64)(a.o): macho object, aarch64, 64-bit, little-endian",
    ]


def test_names_cannot_drive_the_terminal(capsys):
    binary = bfdpy.new("elf", "x86_64")
    binary.sections.add("\x1b[2J\n\udcff\u202eé", b"1")
    archive = bfdpy.Archive.new()
    archive.add("\x1b]0;title\a", binary)
    archive.save("a.a")
    assert main(["info", "a.a", "missing\x1b"]) == 1
    output = "".join(capsys.readouterr())
    assert r"\x1b[2J\n\udcff\u202eé" in output
    assert output.replace("\n", "").isprintable()


def test_a_bad_file_gets_one_line_and_the_rest_are_shown(tmp_path, capsys):
    write(tmp_path, a_txt=b"plain text", cut_o=compiled(FIRST)[:20], good_o=compiled(FIRST))
    bad = ["missing", ".", "a.txt", "cut.o"]
    assert main(["info", *bad, "good.o"]) == 1
    output, errors = capsys.readouterr()
    assert [line.split(": ")[:2] for line in errors.splitlines()] == [
        ["bfdpy", name] for name in bad
    ]
    assert "good.o: elf object" in output


def test_it_runs_as_a_module_on_an_ascii_terminal(tmp_path):
    (tmp_path / "é.o").write_bytes(compiled(FIRST))
    command = (Path(sys.executable), "-m", "bfdpy")
    assert r"\xe9.o: elf" in run(*command, "info", "é.o", env={"PYTHONIOENCODING": "ascii"})
    assert "usage: bfdpy" in run(*command, status=2)
