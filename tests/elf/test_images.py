"""Edited programs and libraries must run, also after `strip` and `llvm-strip`."""

import os

import pytest

import bfdpy
from benchmarks.oracles.elf import differences
from benchmarks.oracles.elf_edits import complaints, long_name
from tests.elf.inputs import without_section_headers
from tests.elf.programs import Build
from tests.toolchain import run

LINKERS = ("bfd", "gold", "lld", "mold")
CROSS = ("aarch64", "arm", "i386", "riscv64")
DYNAMIC = [
    *(Build(linker, mode) for linker in LINKERS for mode in ("pie", "fixed")),
    *(
        Build(linker, mode, "musl")
        for linker, mode in zip(LINKERS, ("pie", "fixed") * 2, strict=True)
    ),
    *(Build("lld", mode, cpu=cpu) for cpu, mode in zip(CROSS, ("pie", "fixed") * 2, strict=True)),
    Build(options=("-Wl,-z,noseparate-code,--hash-style=both,-z,pack-relative-relocs",)),
    Build(cpu="aarch64"),
    Build("lld", options=("-Wl,--hash-style=sysv,-z,norelro",)),
]
STATIC = [
    *(Build(linker, "static", libc) for linker in LINKERS for libc in ("glibc", "musl")),
    *(Build(linker, "static-pie") for linker in ("bfd", "lld", "mold")),
    *(Build("lld", "static", cpu=cpu) for cpu in CROSS),
    Build("lld", "static", "musl", options=("-Wl,--build-id=none",)),
]


def add_sections(binary):
    for kind in ("code", "rodata", "data", "other"):
        binary.sections.add(long_name(f".{kind}"), kind.encode() * 500, kind, 16)
    binary.sections.add(".zeros", kind="bss", size=5000)
    binary.native.notes.add("bfdpy", 1, b"note")


def edit_both(program, also=add_sections):
    """Rename whatever ties the program to its library. Gives the library's new path."""
    library = program.with_name(long_name("lib"))
    with bfdpy.open_binary(program.with_name("libsample.so")) as binary:
        binary.soname = library.name
        binary.rpaths.append(long_name("/"))
        binary.exports["compute"].name = long_name("compute")
        binary.exports.add("alias", binary.exports["spare"].address)
        binary.exports.remove("helper", "spare")
        also(binary)
        binary.save(library)
    os.remove(program.with_name("libsample.so"))
    with bfdpy.open_binary(program) as binary:
        binary.libraries.replace("libsample.so", library.name)
        binary.rpaths = [long_name("/"), "$ORIGIN"]
        binary.imports["compute"].name = long_name("compute")
        binary.imports.add("alias")
        binary.native.dynamic["DT_FLAGS"] = binary.native.dynamic.get("DT_FLAGS", 0) | 1
        binary.interpreter = "/" * 200 + binary.interpreter
        also(binary)
        binary.save(program)
    return library


@pytest.mark.parametrize("build", DYNAMIC, ids=str)
def test_dynamic_programs(build, tmp_path):
    program = build.into(tmp_path)
    before = complaints(program) | complaints(tmp_path / "libsample.so")
    library = edit_both(program)
    build.check(program, library)
    assert complaints(program) | complaints(library) <= before


@pytest.mark.parametrize("build", STATIC, ids=str)
def test_static_programs(build, tmp_path):
    program = build.into(tmp_path)
    before, binary = complaints(program), bfdpy.open_binary(program)
    add_sections(binary)
    binary.write(binary.symbols["greeting"].address, b"J")
    binary.save(program)
    strippers = {"strip", "llvm-strip"}
    if build == Build("bfd", "static"):
        strippers.remove("llvm-strip")  # It refuses the linker's own output.
    build.check(program, expected="Jello 32 3 1\n", strippers=strippers)
    assert complaints(program) <= before


@pytest.mark.parametrize("cpu", ["arm", "riscv64"])
def test_a_static_program_at_the_lowest_address(cpu, tmp_path):
    """It has no room below it. Each round takes another way to make room for a header."""
    build = Build("lld", "static", cpu=cpu)
    program = build.into(tmp_path)
    for kind in ("rodata", "data", "code"):
        binary = bfdpy.open_binary(program)
        binary.sections.add(f".added.{kind}", b"added", kind)
        binary.save(program)
        build.check(program)


def remove_section_headers(*paths):
    for path in paths:
        path.write_bytes(without_section_headers(path.read_bytes()))


@pytest.mark.parametrize(
    "build", [Build(), Build("lld", "fixed"), Build("gold"), Build("mold")], ids=str
)
def test_without_section_headers(build, tmp_path):
    program = build.into(tmp_path)
    remove_section_headers(program, tmp_path / "libsample.so")
    library = edit_both(program, also=lambda binary: binary.native.notes.add("bfdpy", 1, b"note"))
    assert not bfdpy.open_binary(library).sections
    build.check(program, library, strippers=["llvm-strip"])  # GNU's takes no such file.


@pytest.mark.parametrize(
    "build", [Build(), Build("lld", "fixed"), Build("gold"), Build("lld", cpu="i386")], ids=str
)
def test_adding_a_section_gives_a_file_section_headers(build, tmp_path):
    program = build.into(tmp_path)
    remove_section_headers(program, tmp_path / "libsample.so")
    library = edit_both(program)
    build.check(program, library)
    binary = bfdpy.open_binary(library)
    assert binary.sections[long_name(".data")].data == b"data" * 500
    assert binary.dynamic_symbols["counter"].section.kind == "data"
    assert binary.dynamic_symbols["local"].section.kind == "tls_data"
    assert differences(binary, library.read_bytes()) == []


@pytest.mark.parametrize("build", [Build(), Build(mode="fixed"), Build("lld")], ids=str)
def test_what_patchelf_edited_before(build, tmp_path):
    program, sample = build.into(tmp_path), tmp_path / "libsample.so"
    for path in (program, sample):
        run(
            "patchelf", "--add-rpath", long_name("/patchelf") * 9, "--add-needed", "libm.so.6", path
        )
    library = edit_both(program)
    build.check(program, library)
    run("patchelf", "--add-rpath", long_name("/again") * 9, program, library)
    build.check(program, strippers=())


def test_stripping_closes_the_hole_before_an_added_segment(tmp_path):
    build = Build()
    program, sample = build.into(tmp_path), tmp_path / "libsample.so"
    (tmp_path / "filler").write_bytes(b"x" * 100_000)
    run("objcopy", "--add-section", f".debug_filler={tmp_path / 'filler'}", sample)
    run("patchelf", "--add-rpath", long_name("/patchelf"), sample)
    binary = bfdpy.open_binary(sample)
    binary.strip()
    binary.save(sample)
    assert sample.stat().st_size < 30_000
    build.check(program, sample)


GO_SOURCE = 'package main\nfunc main() { println("hello 32 3 1") }\n'


@pytest.mark.parametrize("mode", ["exe", "pie"])
def test_go_programs(mode, tmp_path, tmp_path_factory):
    (tmp_path / "main.go").write_text(GO_SOURCE)
    cache = {"GOCACHE": str(tmp_path_factory.getbasetemp() / "go"), "CGO_ENABLED": "0"}
    run("go", "build", f"-buildmode={mode}", "-o", "program", "main.go", cwd=tmp_path, env=cache)
    binary = bfdpy.open_binary(program := tmp_path / "program")
    add_sections(binary)
    if mode == "pie":
        binary.libraries.append("libm.so.6")
        binary.rpaths.append(long_name("/"))
        binary.interpreter = "/" * 200 + binary.interpreter
    binary.save(program)
    Build().check(program)
    binary.strip()
    binary.save(program)
    assert ".symtab" not in bfdpy.open_binary(program).sections
    Build().check(program)
    assert "go1" in run("go", "version", program)
