"""Compilers, linkers and emulators. A test that needs a missing one is skipped."""

import os
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import pytest

APPLE = "arm64-apple-darwin20.0.0-"
"""The prefix of Apple's ld, otool, nm, strip, lipo and so on, in conda-forge's build."""

_SYSTEMS = {"elf": "linux-gnu", "coff": "windows-gnu", "macho": "macos"}
_ENVIRONMENT = {"WINEDEBUG": "-all", "WINEDLLOVERRIDES": "mscoree,mshtml=", "LC_ALL": "C"}


@cache
def _find(name):
    return shutil.which(f"{name}-19") or shutil.which(name)


def tool(name):
    """The path of a system program. LLVM's are found with or without a version suffix."""
    return _find(name) or pytest.skip(f"{name} is not installed")


def need(path):
    """A file or folder that a system package provides."""
    return Path(path) if os.path.exists(path) else pytest.skip(f"{path} is not installed")


def run(program, *arguments, status=0, env=None, **options):
    """Run a `Path`, or a system program by name, and return its output and errors as text."""
    command = [program if isinstance(program, Path) else tool(program), *arguments]
    result = subprocess.run(
        list(map(str, command)),
        capture_output=True,
        env=os.environ | _ENVIRONMENT | (env or {}),
        errors="surrogateescape",
        timeout=300,
        check=False,
        **options,
    )
    assert status in (None, result.returncode), f"{command}: {result.returncode}\n{result.stderr}"
    # Wine reports on setting itself up to whichever test happens to start it first.
    return result.stdout + ("" if program == "wine" else result.stderr)


def zig(*arguments, **options):
    """Zig comes from pip, so it is always there."""
    return run(Path(sys.executable), "-m", "ziglang", *arguments, **options)


def zig_target(format, arch):
    return f"{'x86' if arch == 'i386' else arch}-{_SYSTEMS[format]}"


@cache
def compile_object(source, target, *flags, suffix=".c"):
    """The bytes of an object, for a Zig target such as `zig_target("macho", "aarch64")`."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "input" + suffix).write_text(source, encoding="utf-8")
        debug = () if "-g" in flags else ("-g0",)  # Zig lets no later "-g" undo it.
        plain = (*debug, "-fno-sanitize=all", "-fno-stack-protector") * (suffix != ".s")
        command = ("cc", "-target", target, *plain, *flags, "-c", "input" + suffix, "-o", "out.o")
        zig(*command, cwd=folder)
        return Path(folder, "out.o").read_bytes()
