"""examples/vendor_libraries.py, on a program that needs one library that needs another."""

import shutil
import sys
from pathlib import Path

import numpy
import pytest

import bfdpy
from tests.toolchain import APPLE, need, run

EXAMPLE = Path(__file__).parents[1] / "examples" / "vendor_libraries.py"
SOURCES = {
    "inner": "int inner(void) { return 40; }",
    "outer": "int inner(void); int outer(void) { return inner() + 2; }",
    "program": "int outer(void); int main(void) { return outer(); }",
}


def vendor(*arguments):
    return [Path(line) for line in run(Path(sys.executable), EXAMPLE, *arguments).splitlines()]


def vendored(tmp_path, link, library_name, program_name):
    """Build with `link(source, output, needed library)`, vendor, and delete the originals."""
    originals, program = tmp_path / "originals", tmp_path / "app" / program_name
    originals.mkdir(), program.parent.mkdir()
    needed = []
    for name, source in SOURCES.items():
        (tmp_path / f"{name}.c").write_text(source)
        output = program if name == "program" else originals / library_name.format(name)
        link(tmp_path / f"{name}.c", output, needed)
        needed = [output]
    copies = vendor(program, "--from", originals)
    shutil.rmtree(originals)
    assert [path.parent for path in copies] == [program.parent] * 2
    return program, copies


def test_elf(tmp_path):
    def link(source, output, needed):
        shared = ("-shared", "-fPIC", f"-Wl,-soname,{output.name}") * bool(output.suffix)
        run("gcc", source, *needed, *shared, f"-Wl,-rpath-link,{tmp_path}/originals", "-o", output)

    program, _ = vendored(tmp_path, link, "lib{}.so.1", "program")
    run(program, status=42)


def test_pe(tmp_path):
    def link(source, output, needed):
        shared = ["-shared"] * (output.suffix == ".dll")
        run("x86_64-w64-mingw32-gcc", source, *needed, *shared, "-o", output)

    program, _ = vendored(tmp_path, link, "{}.dll", "program.exe")
    run("wine", program, status=42)


def test_macho(tmp_path):
    def link(source, output, needed):
        shared = ("-shared", f"-Wl,-install_name,{output}") * bool(output.suffix)
        target = ("--target=arm64-apple-macos13", "-fuse-ld=lld", "-nostdlib")
        run("clang", *target, "-Wl,-headerpad,0x400", source, *needed, *shared, "-o", output)

    program, (inner, outer) = vendored(tmp_path, link, "lib{}.dylib", "program")
    for user, used in ((program, outer), (outer, inner)):
        listed = run(APPLE + "otool", "-L", user)
        assert f"@loader_path/./{used.name} " in listed
        assert "originals" not in listed


def test_numpy_works_with_every_bundled_library_renamed(tmp_path):
    site = Path(numpy.__file__).parents[1]
    if sys.platform != "linux":
        pytest.skip("needs numpy's wheel for Linux")
    bundled = need(site / "numpy.libs")
    shutil.copytree(site / "numpy", tmp_path / "numpy", ignore=shutil.ignore_patterns("tests"))
    modules = (tmp_path / "numpy").rglob("*.so")
    copies = vendor(*modules, "--from", bundled, "--into", tmp_path / "renamed")
    assert len(copies) == len(list(bundled.iterdir()))
    assert all(bfdpy.open_binary(copy).soname == copy.name for copy in copies)
    product = "(numpy.ones((99, 99)) @ numpy.ones((99, 99))).sum()"
    script = f"import numpy; print({product}, open('/proc/self/maps').read())"
    output = run(Path(sys.executable), "-Sc", script, cwd=tmp_path)
    assert output.startswith(f"{99.0**3} ")
    assert all(str(copy) in output for copy in copies)
    assert "numpy.libs" not in output
