"""The ld.bfdpy program, by itself and under compilers."""

import os
import sys
import sysconfig
from pathlib import Path

import pytest

import bfdpy
from bfdpy.cli import ld
from bfdpy.cli.ld import elf
from bfdpy.cli.ld.parsing import expanded, parse
from bfdpy.link.options import Input
from tests.link.objects import defining
from tests.toolchain import compile_object, need, run

LINKER = Path(sysconfig.get_path("scripts"), "ld.bfdpy")
PROGRAM = """
#include <math.h>
#include <stdio.h>
static __thread const char *state = "early";
__attribute__((constructor)) static void prepare(void) { state = "ready"; }
int main(int count, char **words) { printf("%.3f %s\\n", sqrt(count + 1), state); }
"""


def link_with_gcc(folder, *flags):
    (folder / "main.c").write_text(PROGRAM)
    prefix = run(LINKER, "--print-gcc-folder").strip()
    path = {"PATH": f"{LINKER.parent}{os.pathsep}{os.environ['PATH']}"}
    command = ("-B", prefix, "-Wl,-v", *flags, "main.c", "-lm", "-o", "main")
    assert "ld.bfdpy" in run("gcc", *command, cwd=folder, env=path)
    return folder / "main"


def test_gcc_links_through_the_folder(tmp_path):
    (tmp_path / "flags").write_text("-Wl,--gc-sections")  # Then gcc uses a response file too.
    assert run(link_with_gcc(tmp_path, "-static", "@flags")) == "1.414 ready\n"


@pytest.mark.parametrize(
    ("target", "emulator"),
    [
        ("x86_64-linux-gnu", "qemu-x86_64"),
        ("aarch64-linux-gnu", "qemu-aarch64"),
        ("i686-linux-gnu", "qemu-i386"),
        ("riscv64-linux-gnu", "qemu-riscv64"),
        ("arm-linux-gnueabihf", "qemu-arm"),
    ],
)
def test_clang_links_for_every_cpu(tmp_path, target, emulator):
    need(f"/usr/lib/{target}/libc.a" if "x86_64" in target else f"/usr/{target}/lib/libc.a")
    (tmp_path / "main.c").write_text(PROGRAM)
    flags = (f"--target={target}", f"--ld-path={LINKER}", "-static")
    assert run("clang", *flags, "main.c", "-lm", "-o", "main", cwd=tmp_path) == ""
    assert run(emulator, tmp_path / "main") == "1.414 ready\n"


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_lto_inputs_are_refused(folder, capsys, compiler):
    Path("lto.c").write_text("int f(void) { return 1; }")
    run(compiler, "-flto", "-c", "lto.c")
    assert ld.run(["-plugin", "lto.so", "-plugin-opt=-fresolution=x", "a.o", "lto.o"]) == 1
    assert "-flto" in capsys.readouterr().err


def parsed(line):
    return parse(line.split(), elf.FLAGS)


def test_modes_apply_to_the_files_after_them():
    line = "a.o -Bstatic -lb --push-state --whole-archive --as-needed c.a --pop-state"
    assert parsed(line + " -( -l d -) -Bdynamic --library=:e").inputs == [
        Input("a.o"),
        Input("b", search=True, static=True),
        Input("c.a", whole_archive=True, static=True, as_needed=True),
        Input("d", search=True, static=True),
        Input(":e", search=True),
    ]


@pytest.mark.parametrize(
    ("spellings", "option", "value"),
    [
        ("-e go|-ego|--entry=go|-entry go", "entry", "go"),
        ("-e 0x10|-e 16|-e 020", "entry", 16),
        ("-L=/lib|-L =/lib|--library-path==/lib", "library_paths", ["=/lib"]),
        ("-Ttext 100|-Ttext=0x100|--section-start .text=100", "section_starts", {".text": 256}),
        ("-Ttext.ld|-T text.ld|--script=text.ld", "scripts", [Path("text.ld")]),
        ("-zmax-page-size=16|-z max-page-size=0x10", "page_size", 16),
        ("-melf_i386|-m elf_i386", "arch", "i386"),
        ("--build-id a.o|--build-id=none --build-id", "build_id", True),
        ("--build-id=0x01-ff", "build_id", b"\x01\xff"),
        ("-s|-s -S|-S -s", "strip", "all"),
    ],
)
def test_spellings_mean_the_same(spellings, option, value):
    for line in spellings.split("|"):
        assert parsed(line).options[option] == value, line


def test_no_flag_is_listed_twice():
    names = [name for flag in elf.FLAGS for name in flag.names.split()]
    assert len(names) == len(set(names))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sources = {"a.o": ".globl _start; _start: call f", "f.o": ".globl f; f: ret"}
    for name, source in sources.items():
        Path(name).write_bytes(compile_object(source, "x86_64-linux", suffix=".s"))
    return tmp_path


def test_response_files_nest_and_quote(folder):
    Path("outer").write_bytes(b"\xef\xbb\xbf\"a b.o\"\r\n@inner 'c d.o'\r\n")
    Path("inner").write_text(r"e\ f.o #g.o")
    assert list(expanded(["@outer", "-s"])) == ["a b.o", "e f.o", "#g.o", "c d.o", "-s"]


@pytest.mark.parametrize(
    ("line", "errors"),
    [
        ("--gc-section -unknown-flag -sx", ["mean --gc-sections?", "flag -unknown-flag", "-sx"]),
        ("-z nonsense --gc-sections=1 -o", ["unknown keyword", "takes no value", "is missing"]),
        ("--pop-state -) -Ttext=x -m vax", ["pushed", "started", "number", "elf_x86_64"]),
        ("--emit-relocs", ["relocations"]),
        ("a.o -z max-page-size=3", ["3"]),
        ("a.o f.o --icf=all --fatal-warnings", ["folded"]),
        ("a.o f.o -m elf_i386", ["a.o", "f.o"]),
        ("a.o f.o -o nowhere/a", ["nowhere/a: No such file"]),
        ("a.o f.o --defsym a=", ["--defsym:1: syntax error"]),
        ("a.o -r --defsym f=1", ["relocatable"]),
        ("@loop", ["without end"]),
        ("@missing", ["missing: No such file"]),
        ("--\x1b[2J", [r"--\x1b[2J"]),
        ("", ["no input files"]),
    ],
)
def test_each_error_gets_a_line(folder, capsys, line, errors):
    Path("loop").write_text("@loop @loop")
    assert ld.run(line.split()) == 1
    lines = capsys.readouterr().err.splitlines()
    for printed, expected in zip(lines, errors, strict=True):
        assert printed.startswith("ld.bfdpy: error: ") and expected in printed
    assert not Path("a.out").exists()


def test_a_flag_that_is_not_honoured_warns(folder, capsys):
    assert ld.run(["a.o", "f.o", "--icf=all"]) == 0
    assert capsys.readouterr().err == "ld.bfdpy: warning: no code is folded\n"


def test_a_failed_link_leaves_no_output_but_spares_inputs(folder):
    Path("a.out").touch(0o600)
    assert ld.run(["a.o", "f.o"]) == 0
    assert os.access("a.out", os.X_OK)
    assert ld.run(["a.o"]) == ld.run(["a.o", "-o", "a.o"]) == 1
    assert sorted(os.listdir()) == ["a.o", "f.o"]


def test_a_script_names_inputs_and_the_output(folder):
    Path("a.ld").write_text("OUTPUT(named) INPUT(f.o) STARTUP(a.o)")
    assert ld.run(["-T", "a.ld", "--defsym", "g=f+1"]) == 0
    start, f, g = (
        bfdpy.open_binary("named").symbols[name].address for name in ("_start", "f", "g")
    )
    assert start < f == g - 1


@pytest.mark.parametrize(
    "stub", ["GROUP ( /lib/real.o )", 'INPUT("real.o")', "INPUT(=/lib/real.o)"]
)
def test_a_library_may_be_a_script_within_the_sysroot(folder, stub):
    Path("root/lib").mkdir(parents=True)
    Path("f.o").rename("root/lib/real.o")
    Path("root/lib/libf.a").write_text(stub)
    assert ld.run(["--sysroot=root", "-L=/lib", "a.o", "-lf"]) == 0
    assert bfdpy.open_binary("a.out").symbols["f"].is_defined


def test_the_map_can_be_printed(folder, capsys):
    assert ld.run(["a.o", "f.o", "-M"]) == 0
    assert "f.o:(.text)" in capsys.readouterr().out


def test_version_and_help(capsys):
    assert ld.run(["--version", "missing.o"]) == ld.run(["--help"]) == 0
    printed = capsys.readouterr().out
    assert "compatible with GNU linkers" in printed
    assert "--gc-sections" in printed and "-z max-page-size=SIZE" in printed


def test_the_program_links_with_little_address_space_to_spare(tmp_path):
    defining(_start=0).save(tmp_path / "a.o")
    script = """if True:
        import resource, _bfdpy_start, numpy
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (60 << 20), -1))
        _bfdpy_start.ld()
    """
    run(Path(sys.executable), "-c", script, "a.o", "-o", "out", cwd=tmp_path)
    assert bfdpy.open(tmp_path / "out").kind == "executable"
