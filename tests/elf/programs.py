"""Programs and libraries from each linker and C library, and the ways to run them."""

import shutil
import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tests.toolchain import need, run, tool

LIBRARY = """
int counter = 3;
__thread int local = 4;
int helper(int x) { return x + counter; }
int compute(int x) { return helper(x) * local; }
int spare(void) { return 1; }
"""
PROGRAM = r"""
#include <elf.h>
#include <link.h>
#include <stdio.h>
#include <sys/auxv.h>
extern int counter;
int compute(int);
static __thread volatile int five = 5;
static volatile char zeroed[300000];
const char greeting[] = "hello";
int main(void) {
    const ElfW(Phdr) *headers = (void *)getauxval(AT_PHDR);
    int tls = 0;
    for (unsigned i = 0; i < getauxval(AT_PHNUM); i++) tls += headers[i].p_type == PT_TLS;
    for (unsigned i = 0; i < sizeof zeroed; i += 64) tls += zeroed[i];
    printf("%s %d %d %d\n", (const char *volatile){greeting}, compute(five), counter, tls);
}
"""
OUTPUT = "hello 32 3 1\n"
_CROSS = {
    "aarch64": "aarch64-linux-gnu",
    "arm": "arm-linux-gnueabihf",
    "i386": "i686-linux-gnu",
    "riscv64": "riscv64-linux-gnu",
}
_MODES = {
    "pie": ("-fPIE", "-pie"),
    "fixed": ("-fno-pie", "-no-pie"),
    "static": ("-fno-pie", "-no-pie", "-static"),
    "static-pie": ("-fPIE", "-static-pie"),
}


class Build(NamedTuple):
    linker: str = "bfd"
    mode: str = "pie"
    libc: str = "glibc"
    cpu: str = "x86_64"
    options: tuple = ()

    def __str__(self):
        return "-".join((*self[:4], *self.options))

    @property
    def is_static(self):
        return self.mode.startswith("static")

    @property
    def root(self):
        return need(f"/usr/{_CROSS[self.cpu]}") if self.cpu in _CROSS else Path("/")

    def into(self, folder):
        """Gives the path of "program". Unless that is static, it needs "libsample.so" beside it."""
        for name, data in _built(self).items():
            (folder / name).write_bytes(data)
            (folder / name).chmod(0o755)
        return folder / "program"

    def outputs(self, path):
        """Natively where that is possible, and under qemu, which loads as older kernels do."""
        found = {run(f"qemu-{self.cpu}", "-L", self.root, path)}
        return found if self.cpu in _CROSS else found | {run(path)}

    def check(self, program, *others, expected=OUTPUT, strippers=("strip", "llvm-strip")):
        """The program must work as it is, and after each `strip` of it and the other files."""
        assert self.outputs(program) == {expected}
        for stripper in strippers:
            folder = program.parent.with_name(f"{program.parent.name}-{stripper}")
            shutil.copytree(program.parent, folder, dirs_exist_ok=True)
            run(stripper, *(folder / path.name for path in (program, *others)))
            assert self.outputs(folder / program.name) == {expected}, stripper


def _compiler(build):
    if build.cpu in _CROSS:
        need(build.root)
        linker = tool("ld.lld" if build.linker == "lld" else f"{_CROSS[build.cpu]}-ld")
        return "clang", f"--target={_CROSS[build.cpu]}", f"--ld-path={linker}"
    linker = Path(tool(f"ld.{build.linker}"))
    name = "musl-gcc" if build.libc == "musl" else "gcc"
    return name, f"-fuse-ld={build.linker}", f"-B{linker.resolve().parent}"


@cache
def _built(build):
    compiler = (*_compiler(build), "-g", *build.options)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "library.c").write_text(LIBRARY)
        Path(folder, "program.c").write_text(PROGRAM)
        inputs = ["library.c"]
        if not build.is_static:
            shared = ("-shared", "-fPIC", "-Wl,-soname,libsample.so", "-o", "libsample.so")
            run(*compiler, *inputs, *shared, cwd=folder)
            inputs = ["libsample.so", "-Wl,-rpath,$ORIGIN"]
        elif build.libc == "musl" and build.linker in ("lld", "mold"):
            inputs.append("-Wl,--no-dynamic-linker")  # musl-gcc names one even then.
        run(*compiler, *_MODES[build.mode], "program.c", *inputs, "-o", "program", cwd=folder)
        return {p.name: p.read_bytes() for p in Path(folder).iterdir() if p.suffix != ".c"}
