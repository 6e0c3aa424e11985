"""Static programs against the real glibc, musl and libstdc++."""

import pytest

import bfdpy
from tests.link import programs
from tests.link.programs import TRIPLES, compile_for, execute, toolchain_file, with_glibc
from tests.toolchain import need, run

each_cpu = pytest.mark.parametrize("arch", TRIPLES)


def c_objects(arch, folder, *flags):
    sources = {"main.c": programs.MAIN, "hello.c": programs.HELLO}
    return [compile_for(arch, text, folder / name, *flags) for name, text in sources.items()]


def cpp_objects(arch, folder, *flags):
    sources = {"catcher.cpp": programs.CATCHER, "thrower.cpp": programs.THROWER}
    return [compile_for(arch, text, folder / name, "-O0", *flags) for name, text in sources.items()]


@each_cpu
@pytest.mark.parametrize(("gc", "code"), [(False, "-fno-pic"), (True, "-fPIC")])
def test_threads_constructors_and_source_lines(arch, gc, code, tmp_path):
    program = bfdpy.link(with_glibc(arch, *c_objects(arch, tmp_path, code)), gc=gc)
    assert execute(program, tmp_path) == programs.MAIN_OUTPUT
    assert ("never_called" in program.symbols) != gc
    address = hex(program.symbols["hello"].address)
    assert "hello.c:2" in run("llvm-symbolizer", "-e", tmp_path / "program", address)
    assert "arning" not in run("readelf", "-aW", tmp_path / "program")
    assert not any({"w", "x"} <= set(segment.permissions) for segment in program.segments)
    assert program.native.executable_stack is False


@each_cpu
@pytest.mark.parametrize("gc", [False, True])
def test_exceptions(arch, gc, tmp_path):
    inputs = with_glibc(arch, *cpp_objects(arch, tmp_path), libraries=["libstdc++.a"])
    assert execute(bfdpy.link(inputs, gc=gc), tmp_path) == programs.CATCHER_OUTPUT


@pytest.mark.parametrize(
    ("arch", "flag"),
    [
        ("x86_64", "-mtls-dialect=gnu2"),
        ("x86_64", "-fno-plt"),
        ("x86_64", "-gz"),
        ("i386", "-fno-plt"),
        ("arm", "-mthumb"),
    ],
)
def test_other_code_sequences(arch, flag, tmp_path):
    program = bfdpy.link(with_glibc(arch, *c_objects(arch, tmp_path, "-fPIC", flag)))
    assert execute(program, tmp_path) == programs.MAIN_OUTPUT


@pytest.mark.parametrize("gc", [False, True])
def test_musl(gc, tmp_path):
    musl = need("/usr/lib/x86_64-linux-musl")
    headers = ("-nostdlibinc", "-isystem", need("/usr/include/x86_64-linux-musl"))
    objects = c_objects("x86_64", tmp_path, "-fPIC", *headers)
    libraries = [musl / "libc.a", toolchain_file("x86_64", "libgcc.a")]
    inputs = [musl / "crt1.o", musl / "crti.o", *objects, *libraries, musl / "crtn.o"]
    assert execute(bfdpy.link(inputs, gc=gc), tmp_path) == programs.MAIN_OUTPUT


@each_cpu
def test_lld_links_a_relocatable_output(arch, tmp_path):
    combined = bfdpy.link(cpp_objects(arch, tmp_path), kind="object")
    combined.save(tmp_path / "all.o")
    inputs = with_glibc(arch, tmp_path / "all.o", libraries=["libstdc++.a"])
    run("ld.lld", "--eh-frame-hdr", "--gc-sections", *inputs, "-o", tmp_path / "linked")
    program = bfdpy.open_binary(tmp_path / "linked")
    assert execute(program, tmp_path) == programs.CATCHER_OUTPUT
    address = hex(program.symbols["_Z4failv"].address)
    assert "thrower.cpp:6" in run("llvm-symbolizer", "-e", tmp_path / "linked", address)
