"""Small libraries and programs in every format, with no C library."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import bfdpy
from tests.macho.tools import CPUS, LIBSYSTEM
from tests.toolchain import compile_object, run, zig, zig_target

_PRELUDE = """
#ifdef _WIN32
#define IMPORT __declspec(dllimport)
#define EXPORT __declspec(dllexport)
#else
#define IMPORT extern
#define EXPORT
#endif
"""
_SUFFIXES = {"elf": ".so", "pe": ".dll", "macho": ".dylib", "chained": ".dylib"}


def compiled(source, format, cpu="x86_64", *flags):
    target = zig_target({"pe": "coff", "chained": "macho"}.get(format, format), cpu)
    return compile_object(_PRELUDE + source, target, "-fPIC", "-O1", "-fno-builtin", *flags)


def library(folder, format, stem, source, *needs, cpu="x86_64", options=(), flags=()):
    """`format` is "elf", "pe", "macho" or "chained". `needs` are paths that this returned."""
    path = folder / (stem + _SUFFIXES[format])
    path.with_suffix(".o").write_bytes(compiled(source, format, cpu, *flags))
    inputs = [path.with_suffix(".o"), *needs, *options]
    if format == "elf":
        zig("ld.lld", "-shared", "-soname", path.name, "-rpath", "$ORIGIN", *inputs, "-o", path)
    elif format == "pe":
        inputs = [each.with_suffix(".lib") if each in needs else each for each in inputs]
        zig("lld-link", "-dll", "-noentry", "-nodefaultlib", *inputs, f"-out:{path}")
    else:
        (folder / "libSystem.tbd").write_text(LIBSYSTEM)
        chains = "-fixup_chains" if format == "chained" else "-no_fixup_chains"
        names = ("-install_name", f"@rpath/{path.name}", "-rpath", "@loader_path")
        system = () if stem == "blank" else ("-L.", "-lSystem")
        target = ("-arch", CPUS[cpu], "-platform_version", "macos", "13", "13")
        run("ld64.lld", "-dylib", *target, chains, *names, *inputs, *system, "-o", path, cwd=folder)
    return path


@cache
def _blank(format, cpu):
    options = {"elf": (), "pe": (), "macho": ("-headerpad", "0x400")}[format]
    with TemporaryDirectory() as folder:
        source = "EXPORT int blank(void) { return 0; }"
        return library(Path(folder), format, "blank", source, cpu=cpu, options=options).read_bytes()


def stub(path, format, needs=(), rpaths=(), *, cpu="x86_64", soname=None, inherited=False):
    """Save a library that only needs others."""
    binary = bfdpy.open_binary(_blank(format, cpu))
    binary.soname = soname or (f"@rpath/{path.name}" if format == "macho" else path.name)
    binary.libraries = needs
    binary.rpaths = rpaths
    if inherited:
        binary.rpaths.inherited = True
    path.parent.mkdir(parents=True, exist_ok=True)
    binary.save(path)
    return path


def found(dependencies, top):
    """Each library's path under `top`, or None."""
    return {
        each.name: each.path and Path(each.path).resolve().relative_to(top.resolve()).as_posix()
        for each in dependencies
    }


def word(space, address):
    return int.from_bytes(space.read(address, space.arch.bits // 8), space.arch.byteorder)
