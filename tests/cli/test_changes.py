"""The commands that write files."""

import os
from pathlib import Path

import pytest

import bfdpy
from benchmarks.oracles.commands import output_of
from tests.cli.inputs import IMAGES, archive_of, as_json, fail, saved, succeed, universal
from tests.containers.inputs import FIRST, MAIN, SECOND, compiled, crafted, entry, write
from tests.macho import images
from tests.pe import inputs as pe
from tests.toolchain import APPLE, compile_object, run, zig


@pytest.fixture
def program(tmp_path):
    """It returns 42, with the help of libfirst.so."""
    write(tmp_path, first_c=FIRST.encode(), second_c=SECOND.encode(), main_c=MAIN.encode())
    run("gcc", "-shared", "-fPIC", "first.c", "-o", "libfirst.so")
    run("gcc", "-g", "main.c", "second.c", "-L.", "-lfirst", "-o", "program")
    return tmp_path / "program"


def test_edits_combine_and_the_program_runs(program):
    os.rename("libfirst.so", "libmoved.so")
    status, output, errors = output_of("deps", program)
    assert errors == f"bfdpy: {program}: not found: libfirst.so\n"
    assert (status, output.splitlines()[0]) == (1, "libfirst.so => not found")
    succeed("edit", "libmoved.so", "--set-soname", "libmoved.so", "--rename-export", "first", "one")
    edits = """--add-rpath /old --clear-rpaths --add-rpath $ORIGIN --rename-import first one
        --replace-library libfirst.so libmoved.so --add-section .note1 other main.c
        --executable-stack no --strip-debug"""
    succeed("edit", program, *edits.split())
    run(program, status=42)
    assert "runpath: [$ORIGIN]" in run("readelf", "-d", program)
    found = as_json("deps", program)[0]["libraries"][0]
    assert (found["name"], found["needed_by"]) == ("libmoved.so", ["program"])
    assert os.path.samefile(found["path"], "libmoved.so")
    assert "\n    libc.so.6" not in succeed("deps", "--tree", program).partition("libmoved")[0]
    succeed("edit", program, "--write", "second", "b807000000c3", "-o", "patched")
    run(program.with_name("patched"), status=7)
    run(program, status=42)


def test_strip_can_keep_the_debug_data_apart(program):
    assert "a file of its own" in fail("strip", program, "--split-debug", program)
    succeed("strip", program, "--split-debug", "program.debug")
    run(program, status=42, env={"LD_LIBRARY_PATH": "."})
    assert not bfdpy.open(program).symbols
    assert "second.c" in run("gdb", "-batch", "-ex", "info line second", program)


def test_a_refused_edit_writes_nothing():
    before = saved("a.so", IMAGES["elf"]()).read_bytes()
    line = fail("edit", "a.so", "--set-soname", "b.so", "--remove-section", ".absent")
    assert line == "bfdpy: a.so has no section named '.absent'"
    assert "does not apply" in fail("edit", "a.so", "--set-minimum-os", "11.0")
    assert "does not apply" in fail("sign", "a.so")
    assert "one file" in fail("strip", "a.so", "a.so", "-o", "b.so")
    assert "no edit" in fail("edit", "a.so")
    assert (os.listdir(), Path("a.so").read_bytes()) == (["a.so"], before)


def test_symbol_edits_reach_every_member_of_an_archive():
    edits = "--rename-symbol first one --localize-symbol table --weaken-symbol second"
    edits += " --hide-symbol one --add-symbol start .text 0 --remove-symbol use"
    succeed("edit", saved("a.a", archive_of()), *edits.split())
    classes = [line[17:] for line in run("llvm-nm", "a.a").splitlines()]
    assert {"T one", "U one", "d table", "W second", "T start"} <= set(classes)
    assert "D use" not in classes
    assert "absent" in fail("edit", "a.a", "--localize-symbol", "absent")


def test_edits_that_only_pe_has():
    edits = """--set-subsystem windows_gui --set-dll-flag nx_compat no --rebase 0x20000000
        --set-manifest manifest --add-import Beep kernel32.dll"""
    saved("manifest", b"<assembly/>")
    succeed("edit", saved("a.dll", IMAGES["pe"]()), *edits.split())
    seen = run("llvm-readobj", "--file-headers", "--coff-imports", "--coff-resources", "a.dll")
    assert all(x in seen for x in ("WINDOWS_GUI", "ImageBase: 0x20000000", "Beep", "MANIFEST"))
    assert "NX_COMPAT" not in seen
    assert "windows_cui" in fail("edit", "a.dll", "--set-subsystem", "typo")


def test_sign_and_edit_the_slices_of_a_universal_file():
    saved("fat", bfdpy.Universal.new([images.user("x86_64-opcodes"), images.user(images.SIGNED)]))
    succeed("sign", "fat", "--identifier", "org.example")
    succeed("edit", "fat", "--arch", "arm64", "--set-minimum-os", "12.3", "--add-rpath", "/a")
    intel, arm = bfdpy.open("fat").binaries()
    assert intel.native.signature.identifier == arm.native.signature.identifier == "org.example"
    assert (intel.rpaths, arm.rpaths, arm.native.minimum_os) == ([], ["/a"], "12.3")
    assert bfdpy.check("fat") == []
    output = output_of("deps", "fat")[1]
    assert "fat(x86_64):" in output
    assert "fat(arm64):" in output


def test_convert_embed_ar_and_link_make_a_program(tmp_path):
    start = """int second(void); extern const char blob_start[];
        void _start(void) { __asm__("syscall" :: "a"(60), "D"(second() + *blob_start)); }"""
    write(tmp_path, start_o=compiled(start), first_o=compiled(FIRST), data_bin=b"\1")
    refusal = fail("convert", "first.o", "--to", "coff", "-o", "b.o")
    assert refusal.startswith("bfdpy: first.o: cannot go to coff: ")
    assert refusal.endswith("--allow-foreign-abi")
    saved("mac.o", compiled(SECOND, "macho"))
    assert output_of("convert", "mac.o", "--to", "elf", "-o", "b.o")[0] == 0
    succeed("embed", "data.bin", "--to", "elf", "--arch", "x86_64", "--name", "blob", "-o", "c.o")
    succeed("ar", "rcs", "libparts.a", "first.o", "b.o", "c.o")
    status, _, errors = output_of("link", "start.o", "-o", "program")
    assert (status, "second" in errors, "\\n" in errors) == (1, True, False)
    succeed("link", "start.o", "-L.", "-lparts", "--gc", "-o", "program")
    run(tmp_path / "program", status=43)
    result = output_of("convert", "program", "--to", "ihex", "-o", "program.hex")
    assert result == (0, "", "bfdpy: program: left out .comment\n")
    assert as_json("info", "program.hex")[0]["entry"] == bfdpy.open("program").entry
    assert succeed("check", "program.hex") == "program.hex: ok\n"


def test_implib_serves_a_linker():
    succeed("implib", saved("Parts.dll", IMAGES["pe"]()), "-o", "parts.lib")
    name = next(each.name for each in bfdpy.open("Parts.dll").exports if each.name)
    source = f"extern char __imp_{name}; int start(void) {{ return __imp_{name}; }}"
    linked = bfdpy.open(pe.link(pe.clang(source), Path("parts.lib").read_bytes()))
    assert [(each.library, each.name) for each in linked.imports] == [("Parts.dll", name)]


def test_ar_replaces_removes_and_lists(tmp_path):
    write(tmp_path, a_o=compiled(FIRST), b_o=compiled(MAIN), c_txt=b"text")
    succeed("ar", "add", "a.a", "a.o", "b.o", "c.txt")
    succeed("ar", "add", "a.a", saved("b.o", compiled(SECOND)))
    succeed("ar", "remove", "a.a", "a.o")
    assert run("llvm-ar", "t", "a.a") == "b.o\nc.txt\n"
    assert "second in b.o" in run("llvm-nm", "--print-armap", "a.a")
    assert as_json("ar", "list", "a.a")[0]["members"][1] == {"size": 4, "name": "c.txt"}
    assert "no member named" in fail("ar", "remove", "a.a", "absent")
    assert "not an archive" in fail("ar", "add", "a.o", "b.o")


def test_extraction_stays_in_its_folder_and_loses_no_member(tmp_path):
    names = ["../up", str(tmp_path / "top"), "..\\back", "C:drive", "same", "x/same", "..", "link"]
    saved("a.a", crafted(*(entry(f"#1/{len(x)}", x.encode() * 2) for x in names)))
    os.makedirs("in/side")
    os.symlink(tmp_path / "target", "in/side/link")
    status, _, errors = output_of("ar", "extract", "a.a", "-C", "in/side")
    assert (status, len(errors.splitlines())) == (1, 2)
    assert (sorted(os.listdir()), os.listdir("in")) == (["a.a", "in"], ["side"])
    found = {x.name: x.read_text() for x in Path("in/side").iterdir() if x.name != "link"}
    assert found == dict(zip(["up", "top", "back", "drive", "same", "same.2"], names, strict=False))


def test_lipo(tmp_path):
    intel, arm = (part.data for part in universal().slices)
    write(
        tmp_path, intel_o=intel, arm_o=arm, new_o=compiled(SECOND, "macho"), elf_o=compiled(FIRST)
    )
    succeed("lipo", "create", "intel.o", "arm.o", "-o", "fat")
    assert run(APPLE + "lipo", "-archs", "fat").split() == ["x86_64", "arm64"]
    succeed("lipo", "replace", "fat", "new.o")
    succeed("lipo", "remove", "fat", "arm64")
    assert [each["name"] for each in as_json("lipo", "list", "fat")[0]["slices"]] == ["x86_64"]
    succeed("lipo", "extract", "fat", "x86_64", "-o", "out.o")
    assert Path("out.o").read_bytes() == Path("new.o").read_bytes()
    assert "no slice" in fail("lipo", "remove", "fat", "x86_64")
    assert fail("lipo", "create", "fat", "elf.o", "-o", "bad").startswith("bfdpy: elf.o: ")


def test_a_change_for_one_cpu_leaves_a_file_for_another_alone():
    data = compiled(FIRST, "macho", "x86_64")
    change = ("edit", saved("a.o", data), "--rename-symbol", "_first", "_other", "--arch")
    assert fail(*change, "arm64") == "bfdpy: a.o: it is not for arm64"
    assert Path("a.o").read_bytes() == data
    succeed(*change, "x86_64")


@pytest.mark.parametrize("stripping", [(), ("-s",)])
def test_a_write_goes_to_where_the_symbol_starts(stripping):
    source = "__thread int own = 1; int f(int x) { return x + 7; }"
    saved("a.o", compile_object(source, "thumb-linux-musleabi", "-fPIC"))
    zig("ld.lld", "-shared", *stripping, "a.o", "-o", "a.so")
    succeed("edit", "a.so", "--write", "f", "00bf7047")
    edited = bfdpy.open("a.so")
    assert edited.read(edited.exports["f"].address - 1, 4).hex() == "00bf7047"
    assert "thread-local" in fail("edit", "a.so", "--write", "own", "02")


@pytest.mark.parametrize("command", ["map", "implib", "link"])
def test_an_output_of_another_kind_never_replaces_the_input(command):
    data = IMAGES["pe"]()
    assert "a file of its own" in fail(command, saved("a.dll", data), "-o", "./a.dll")
    assert Path("a.dll").read_bytes() == data
