"""Making import libraries, and pointing them at another DLL."""

import pytest

import bfdpy
from bfdpy.backends.pe.import_library import import_library, retarget_import_library
from tests.pe.inputs import (
    ANSWER,
    ARCHES,
    DEFINITIONS,
    PROGRAM,
    clang,
    dlltool,
    gnu_link,
    library,
    link,
    wine,
)
from tests.toolchain import run

DIALECTS = """
; A comment
LIBRARY "my lib" BASE=268435456
HEAPSIZE 4096,4096
EXPORTS plain
    @fast@4
    inner=_inner @ 4 ; another
    hidden PRIVATE
    number @5 NONAME
    value DATA
    std@8
    ?method@@YAXXZ
    alias == real
"""


def from_text(tmp_path, text, arch="x86_64", **options):
    (tmp_path / "a.def").write_bytes(text.encode() if isinstance(text, str) else text)
    return import_library(tmp_path / "a.def", arch, **options)


def summary(data):
    members = [binary for binary in bfdpy.open(data).binaries() if binary.kind == "import"]
    imports = [(each.symbols.names(), each.imports[0]) for each in members]
    return [(names, each.library, each.name, each.ordinal) for names, each in imports]


@pytest.mark.parametrize("arch", ARCHES)
def test_agrees_with_dlltool(tmp_path, arch):
    theirs = dlltool(DIALECTS, arch)
    for text in (DIALECTS, "\ufeff" + DIALECTS.replace("\n", "\r\n")):
        ours = from_text(tmp_path, text, arch)
        assert summary(ours.to_bytes()) == summary(theirs)
        assert ours.symbol_index().keys() == bfdpy.open(theirs).symbol_index().keys()


def test_kill_at_undecorates_i386_names(tmp_path):
    names = [
        row[2] for row in summary(from_text(tmp_path, DIALECTS, "i386", kill_at=True).to_bytes())
    ]
    assert {"std", "fast", "?method@@YAXXZ"} <= set(names)


def test_both_linkers_take_it_and_the_program_runs(tmp_path):
    made = from_text(tmp_path, DEFINITIONS).to_bytes()
    for exe in (link(clang(PROGRAM), made), gnu_link(tmp_path, clang(PROGRAM), made)):
        wine(tmp_path, {"a.exe": exe, "Parts.dll": library()}, ANSWER)


def test_from_a_dll(tmp_path):
    (tmp_path / "renamed.dll").write_bytes(library())
    rows = summary(import_library(tmp_path / "renamed.dll").to_bytes())
    assert (["__imp_counter"], "renamed.dll", "counter", None) in rows
    assert (["__imp_pid", "pid"], "renamed.dll", "pid", None) in rows
    assert summary(import_library(library(), name="renamed.dll").to_bytes()) == rows


@pytest.mark.parametrize("maker", ["llvm", "gnu"])
def test_retargeted_library_links_with_both_linkers(tmp_path, maker):
    data = dlltool(DEFINITIONS)
    if maker == "gnu":
        (tmp_path / "a.def").write_text(DEFINITIONS)
        run("x86_64-w64-mingw32-dlltool", "-d", "a.def", "-l", "a.a", cwd=tmp_path)
        data = (tmp_path / "a.a").read_bytes()
    archive, name = bfdpy.open(data), "Parts-0123456789abcdef.dll"
    with pytest.raises(bfdpy.NotFoundError):
        retarget_import_library(archive, "absent.dll", name)
    retarget_import_library(archive, "parts.DLL", name)
    inputs = clang(PROGRAM), archive.to_bytes()
    assert bfdpy.open_binary(link(*inputs)).libraries == [name]
    wine(tmp_path, {"a.exe": gnu_link(tmp_path, *inputs), name: library()}, ANSWER)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("LIBRARY a\nexports\nf", "a.def:2.*capitals"),
        ("LIBRARY a\nEXPORTS\nf @70000", "a.def:3.*ordinal"),
        ("LIBRARY a\nEXPORTS\nf NONAME", "needs an ordinal"),
        ("LIBRARY a\nEXPORTS\nf g", "one export"),
        ("EXPORTS\nf", "pass name="),
        ("LIBRARY a\nEXPORTS\nf".encode("utf-16"), "UTF-8"),
    ],
)
def test_bad_definitions_name_the_cause(tmp_path, text, complaint):
    with pytest.raises(bfdpy.Error, match=complaint):
        from_text(tmp_path, text)
