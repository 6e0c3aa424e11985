import os

import pytest

import bfdpy
from tests.containers.inputs import FIRST, SECOND, compiled, crafted, entry, index_of, write
from tests.toolchain import run


def thin(*paths):
    table = "".join(f"{path}/\n" for path in paths)
    members = [entry(f"/{table.index(f'{path}/')}", size=100) for path in paths]
    return crafted(entry("//", table.encode()), *members, magic=b"!<thin>\n")


@pytest.fixture
def path(tmp_path):
    write(tmp_path, first_o=compiled(FIRST), second_o=compiled(SECOND))
    (tmp_path / "lib").mkdir()
    write(tmp_path / "lib", thin_a=thin("../first.o", tmp_path / "second.o"))
    return tmp_path / "lib" / "thin.a"


def test_members_are_found_from_the_archives_folder(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    archive = bfdpy.open(path.name)
    monkeypatch.chdir(path.anchor)
    assert archive.flavor == "thin"
    assert [member.data for member in archive.members] == [compiled(FIRST), compiled(SECOND)]
    assert archive.to_bytes(rebuild=True) == path.read_bytes()


def test_from_bytes_only_the_names_are_known(path):
    archive = bfdpy.open(path.read_bytes())
    assert archive.members[0].name == "../first.o"
    with pytest.raises(bfdpy.UnsupportedError, match="by its path"):
        list(archive.binaries())


def test_removing_a_member_keeps_it_thin(path):
    archive = bfdpy.open(path)
    archive.remove(archive.members[1])
    archive.save(path)
    assert bfdpy.open(path).flavor == "thin"
    assert "first in ../first.o" in run("llvm-nm", "--print-armap", path.name, cwd=path.parent)


def test_saving_where_the_members_would_be_lost_is_refused(path, tmp_path):
    archive = bfdpy.open(path)
    (tmp_path / "beside").mkdir()
    archive.save(tmp_path / "beside" / "copy.a")
    with pytest.raises(bfdpy.UnsupportedError, match="would not find"):
        archive.save(tmp_path / "copy.a")
    assert not (tmp_path / "copy.a").exists()


def test_an_edited_member_needs_a_full_archive(path, tmp_path):
    archive = bfdpy.open(path)
    archive.members[0].binary.symbols["first"].name = "renamed"
    with pytest.raises(bfdpy.UnsupportedError, match="flavor"):
        archive.save(path)
    archive.flavor = "gnu"
    archive.save(tmp_path / "full.a")
    assert index_of(bfdpy.open(tmp_path / "full.a"))["renamed"] == "../first.o"
    assert (tmp_path / "first.o").read_bytes() == compiled(FIRST)


@pytest.mark.parametrize("member", ["self.a", "missing.o", ".", "pipe"])
def test_cycles_and_things_that_are_not_files_are_refused(member, tmp_path):
    write(tmp_path, self_a=thin(member))
    if hasattr(os, "mkfifo"):
        os.mkfifo(tmp_path / "pipe")
    with pytest.raises(bfdpy.FormatError, match="thin archive"):
        list(bfdpy.open(tmp_path / "self.a").binaries())


def test_members_inside_another_archive(tmp_path):
    write(tmp_path, first_o=compiled(FIRST), second_o=compiled(SECOND))
    run("ar", "rcs", "full.a", "first.o", "second.o", cwd=tmp_path)
    run("ar", "rcsT", "thin.a", "full.a", cwd=tmp_path)
    archive = bfdpy.open(tmp_path / "thin.a")
    assert archive.symbol_index()["second"].data == compiled(SECOND)
    archive.remove(archive.members[0])
    archive.save(tmp_path / "thin.a")
    assert run("ar", "t", "thin.a", cwd=tmp_path) == "second.o\n"
