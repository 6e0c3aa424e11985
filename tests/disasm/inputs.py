"""One small program, as an object and as an image, for each format and CPU."""

import tempfile
from functools import cache
from pathlib import Path

import bfdpy
from tests.toolchain import run

SOURCE = """
int puts(const char *);
volatile int counter;
__attribute__((noinline)) int helper(int x) {
    while (x > 3 && counter & 4) x = puts("again");
    return x * counter;
}
int greet(int x) { if (x) puts("hello world"); return helper(x) + 1; }
"""
ELF_TARGETS = {
    "x86_64": ["x86_64-linux-gnu"],
    "i386": ["i386-linux-gnu"],
    "aarch64": ["aarch64-linux-gnu"],
    "arm": ["armv7-linux-gnueabihf"],
    "thumb": ["armv7-linux-gnueabihf", "-mthumb"],
    "riscv64": ["riscv64-linux-gnu", "-mno-relax"],
    "riscv32": ["riscv32-linux-gnu"],
    "ppc": ["powerpc-linux-gnu"],
    "ppc64": ["powerpc64le-linux-gnu"],
    "mips": ["mips-linux-gnu"],
    "mips64": ["mips64el-linux-gnuabi64"],
    "s390x": ["s390x-linux-gnu"],
}
TARGETS = {f"elf-{name}": flags for name, flags in ELF_TARGETS.items()} | {
    "coff-x86_64": ["x86_64-windows-msvc"],
    "coff-i386": ["i386-windows-msvc"],
    "coff-aarch64": ["aarch64-windows-msvc"],
    "coff-thumb": ["thumbv7-windows-msvc"],
    "macho-x86_64": ["x86_64-apple-macos11"],
    "macho-aarch64": ["arm64-apple-macos11"],
}
_MACHINES = {"x86_64": "x64", "i386": "x86", "aarch64": "arm64", "thumb": "arm"}


@cache
def compiled(target, source=SOURCE, suffix=".c"):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "in" + suffix).write_text(source)
        flags = ["-O1", "-fno-builtin", *["-fPIC"] * target.startswith("elf")] * (suffix == ".c")
        run(
            "clang", "-target", *TARGETS[target], *flags, "-c", "in" + suffix, "-o", "o", cwd=folder
        )
        return Path(folder, "o").read_bytes()


@cache
def linked(target, source=SOURCE, suffix=".c"):
    """A library that exports `greet` and `helper`, and imports `puts`."""
    format, cpu = target.split("-")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "in.o").write_bytes(compiled(target, source, suffix))
        if format == "elf":
            command = ["ld.lld", "-shared", "-Bsymbolic", "--eh-frame-hdr", "-o", "out"]
        elif format == "macho":
            command = ["ld64.lld", "-dylib", "-arch", cpu.replace("aarch", "arm"), "-o", "out"]
            command += ["-platform_version", "macos", "11", "11", "-undefined", "dynamic_lookup"]
        else:
            Path(folder, "c.def").write_text("LIBRARY c.dll\nEXPORTS\nputs\n")
            run("lld-link", "/def:c.def", f"/machine:{_MACHINES[cpu]}", "/out:c.lib", cwd=folder)
            command = ["lld-link", "/dll", "/noentry", "/export:greet", "/export:helper"]
            command += ["c.lib", "/out:out"]
        run(*command, "in.o", cwd=folder)
        return Path(folder, "out").read_bytes()


def named(items, name):
    return items.get(name) or items["_" + name]


def code(arch, data):
    """A section of a new object."""
    return bfdpy.new("elf", arch).sections.add(".text", bytes.fromhex(data), kind="code")
