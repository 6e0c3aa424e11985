"""Builds and runs dynamic ELF programs. Clang chooses the linker's arguments."""

import shlex
from pathlib import Path

from bfdpy.cli import ld
from tests.link.programs import TRIPLES, compile_for
from tests.toolchain import need, run

ARCHES = ("x86_64", "aarch64")


class Workshop:
    def __init__(self, folder, arch="x86_64"):
        self.folder, self.arch = folder, arch
        self.target = f"--target={TRIPLES[arch]}"

    def compile(self, name, source, *flags):
        return compile_for(self.arch, source, self.folder / name, *flags)

    def arguments(self, output, *words):
        """What the compiler would give its linker."""
        paths = (f"-L{self.folder}", f"-Wl,-rpath,{self.folder}") * ("-static-pie" not in words)
        plan = run("clang", self.target, "-###", *paths, *words, "-o", self.folder / output)
        return shlex.split(plan.splitlines()[-1])[1:]

    def link(self, output, *words, linker="bfdpy", status=0):
        arguments = self.arguments(output, *words)
        if linker == "bfdpy":
            assert ld.run(arguments) == status
        else:
            run(f"{TRIPLES[self.arch]}-ld", *arguments, status=status)
        return self.folder / output

    def run(self, program, **options):
        if self.arch == "x86_64":
            return run(Path(program), cwd=self.folder, **options)
        root = need(f"/usr/{TRIPLES[self.arch]}")
        return run(f"qemu-{self.arch}", "-L", root, program, cwd=self.folder, **options)


def check_tables(path):
    """elfutils compares the hash tables, versions, relocations and headers with each other."""
    faults = run("eu-elflint", "--gnu-ld", "--quiet", path, status=None)
    # It also objects to a protected symbol that GNU ld exports.
    assert all("non-default visibility" in line for line in faults.splitlines()), faults
    assert "arning" not in run("readelf", "--all", "--wide", path)
