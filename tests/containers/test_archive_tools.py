"""Archives against the archivers and linkers of each platform."""

import re

import pytest

import bfdpy
from tests.containers.inputs import FIRST, LONG_NAME, MAIN, SECOND, compiled, index_of, write
from tests.toolchain import APPLE, run

VARIED = """
int common; __attribute__((weak)) int weak(void) { return 1; } extern int elsewhere;
__attribute__((visibility("hidden"))) int hidden(void) { return elsewhere; }
"""


def armap(path, heading="Archive map"):
    listing = (
        run("llvm-nm", "--print-armap", path).partition(heading + "\n")[2].partition("\n\n")[0]
    )
    return dict(re.findall(r"(.*?) in (.*)", listing))


def edited_library(folder, format, flavor=None, arch="x86_64"):
    """Its `second` gives 42 only if the replaced member is found through the new index."""
    archive = bfdpy.Archive.new(flavor)
    archive.add("first.o", compiled("int stale;", format, arch))
    # ld64 takes nothing but objects.
    archive.add("odd", compiled("int odd;", format, arch) + b"\0" if format == "macho" else b"odd")
    archive.add(LONG_NAME, compiled(SECOND, format, arch) + b"\0")
    archive = bfdpy.open(archive.to_bytes())
    archive.members["first.o"].data = compiled(FIRST, format, arch)
    for binary in archive.binaries():
        for symbol in binary.symbols.all("_first" if format == "macho" else "first"):
            symbol.name = "moved"
    archive.save(folder / "lib.a")
    write(folder, main_o=compiled(MAIN, format, arch))


@pytest.mark.parametrize(
    ("format", "command", "flavor"),
    [
        ("elf", ["ar", "rcs", "lib.a"], "gnu"),
        ("elf", ["llvm-ar", "rcs", "--format=gnu", "lib.a"], "gnu64"),
        ("elf", ["llvm-ar", "rcsT", "lib.a"], "thin"),
        ("macho", ["llvm-ar", "rcs", "--format=bsd", "lib.a"], "darwin"),
        ("macho", ["llvm-ar", "rcs", "--format=darwin", "lib.a"], "darwin64"),
        ("macho", [APPLE + "libtool", "-static", "-o", "lib.a"], "darwin"),
        ("coff", ["llvm-lib", "/out:lib.a"], "windows"),
    ],
)
def test_reading_what_archivers_write(format, command, flavor, tmp_path):
    objects = {"first.o": compiled(FIRST, format), LONG_NAME: compiled(VARIED, format)}
    for name, data in objects.items():
        (tmp_path / name).write_bytes(data)
    run(*command, *objects, cwd=tmp_path, env={"SYM64_THRESHOLD": "1"} if "64" in flavor else {})
    archive = bfdpy.open(path := tmp_path / "lib.a")
    assert (archive.flavor, sorted(archive.members.names())) == (flavor, sorted(objects))
    assert all(member.data.startswith(objects[member.name]) for member in archive.members)
    assert archive.to_bytes(rebuild=True) == path.read_bytes()
    assert index_of(archive) == armap(path) != {}
    archive.remove(archive.add("passing", b""))
    archive.save(tmp_path / "fresh.a")
    assert armap(tmp_path / "fresh.a") == armap(path)


@pytest.mark.parametrize("flavor", ["gnu", "gnu64"])
@pytest.mark.parametrize("linker", ["bfd", "lld", "mold"])
def test_linking_on_linux(flavor, linker, tmp_path):
    edited_library(tmp_path, "elf", flavor)
    run("clang", f"-fuse-ld={linker}", "main.o", "lib.a", "-o", "program", cwd=tmp_path)
    run(tmp_path / "program", status=42)
    assert run("ar", "t", "lib.a", cwd=tmp_path).splitlines() == ["first.o", "odd", LONG_NAME]
    assert run("ar", "p", "lib.a", "odd", cwd=tmp_path) == "odd"
    assert "moved in first.o" in run("nm", "-s", "lib.a", cwd=tmp_path, status=None)


def test_linking_for_windows(tmp_path):
    edited_library(tmp_path, "coff")
    write(tmp_path, start_o=compiled("void __main(void) {}", "coff"))
    inputs = ["main.o", "start.o", "lib.a"]
    run("lld-link", "/entry:main", "/subsystem:console", "/out:a.exe", *inputs, cwd=tmp_path)
    run("x86_64-w64-mingw32-ld", "-e", "main", "-o", "b.exe", *inputs, cwd=tmp_path)
    run("wine", "a.exe", status=42, cwd=tmp_path)


@pytest.mark.parametrize("flavor", ["darwin", "darwin64"])
@pytest.mark.parametrize(("arch", "cpu"), [("x86_64", "x86_64"), ("aarch64", "arm64")])
def test_linking_for_macos(flavor, arch, cpu, tmp_path):
    edited_library(tmp_path, "macho", flavor, arch)
    for linker in (APPLE + "ld", "ld64.lld"):
        run(
            linker,
            "-arch",
            cpu,
            "-platform_version",
            "macos",
            "15.0",
            "15.0",
            "-static",
            "-e",
            "_main",
            "main.o",
            "lib.a",
            "-o",
            "program",
            cwd=tmp_path,
        )
        assert " T moved" in run("llvm-nm", "program", cwd=tmp_path)
    listed = run(APPLE + "ar", "t", "lib.a", cwd=tmp_path).splitlines()
    assert listed[1:] == ["first.o", "odd", LONG_NAME]
    run(APPLE + "libtool", "-static", "-o", "again.a", "lib.a", cwd=tmp_path)
    assert armap(tmp_path / "again.a") == armap(tmp_path / "lib.a")


@pytest.mark.parametrize("machine", ["i386:x86-64", "i386", "arm64ec"])
def test_import_libraries_get_the_same_index_afresh(machine, tmp_path):
    write(tmp_path, x_def=b"LIBRARY x.dll\nEXPORTS\nfunction\nvariable DATA\nnumbered @7 NONAME\n")
    run("llvm-dlltool", "-m", machine, "-d", "x.def", "-l", "x.lib", cwd=tmp_path)
    archive = bfdpy.open(path := tmp_path / "x.lib")
    assert archive.to_bytes(rebuild=True) == path.read_bytes()
    assert index_of(archive) == armap(path)
    assert index_of(archive, ec=True) == armap(path, "Archive EC map")
    assert bool(index_of(archive, ec=True)) == (machine == "arm64ec")
    archive.remove(archive.add("passing", b""))
    archive.save(tmp_path / "fresh.lib")
    for heading in ("Archive map", "Archive EC map"):
        assert armap(tmp_path / "fresh.lib", heading) == armap(path, heading)


def test_a_big_endian_index(tmp_path):
    write(tmp_path, a_c=SECOND.encode())
    run("clang", "--target=powerpc64-linux-gnu", "-c", "a.c", cwd=tmp_path)
    archive = bfdpy.Archive.new("bsd")
    archive.add("a.o", (tmp_path / "a.o").read_bytes())
    assert b"`\n\0\0\0\x08" in archive.to_bytes()
    assert index_of(bfdpy.open(archive.to_bytes())) == {"second": "a.o"}


@pytest.mark.parametrize(("compiler", "archiver"), [("clang", "llvm-ar"), ("gcc", "gcc-ar")])
def test_link_time_optimised_members_keep_their_entries(compiler, archiver, tmp_path):
    write(tmp_path, first_c=FIRST.encode())
    run(compiler, "-flto", "-c", "first.c", cwd=tmp_path)
    run(archiver, "rcs", "lib.a", "first.o", cwd=tmp_path)
    archive = bfdpy.open(tmp_path / "lib.a")
    with pytest.raises(bfdpy.UnsupportedError, match="symbols="):
        archive.add("again.o", archive.members[0].data)
    archive.add("second.o", compiled(SECOND))
    archive.save(tmp_path / "lib.a")
    assert armap(tmp_path / "lib.a").keys() == {"first", "table", "use", "second"}


def test_a_windows_archive_without_objects_keeps_its_long_names(tmp_path):
    archive = bfdpy.Archive.new("windows")
    archive.add("a name that needs the table.txt", b"text")
    archive.save(tmp_path / "text.lib")
    assert run("llvm-ar", "t", tmp_path / "text.lib") == "a name that needs the table.txt\n"
