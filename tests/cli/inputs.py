"""Files of every format, and ways to run the command."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import bfdpy
from benchmarks.oracles.commands import output_of
from tests.containers.inputs import FIRST, SECOND, compiled
from tests.elf import inputs as elf
from tests.macho import images as macho
from tests.pe import inputs as pe

FORMATS = ("elf", "coff", "macho")
IMAGES = {"elf": elf.library, "pe": pe.library, "macho": lambda: macho.user(macho.SIGNED)}
HOSTILE = "\x1b]0;x\a</script><img src=x onerror=alert(1)>\t\n\udcff\u202e$digest"


def saved(name, contents):
    Path(name).write_bytes(contents if isinstance(contents, bytes) else contents.to_bytes())
    return Path(name)


def archive_of(format="elf", arch="x86_64"):
    archive = bfdpy.Archive.new()
    archive.add("first.o", compiled(FIRST, format, arch))
    archive.add("second.o", compiled(SECOND, format, arch))
    return archive


def universal(make=lambda arch: compiled(FIRST, "macho", arch)):
    return bfdpy.Universal.new([make("x86_64"), make("aarch64")])


def hostile():
    """An archive whose member, section and symbols have names that try to be more than text."""
    binary = bfdpy.new("elf", "x86_64")
    code = binary.sections.add(HOSTILE, bytes(64), "code")
    binary.symbols.add(HOSTILE, code, size=64, kind="function")
    code.relocations.add(0, binary.symbols.add(HOSTILE + "2"), "call")
    archive = bfdpy.Archive.new()
    archive.add(HOSTILE.replace("\n", "").replace("/", ""), binary)
    return archive


def succeed(*arguments):
    status, output, errors = output_of(*arguments)
    assert (status, errors) == (0, ""), errors
    return output


def fail(*arguments):
    """The one line of the error."""
    status, _, errors = output_of(*arguments)
    assert status == 1
    (line,) = errors.splitlines()
    return line


def as_json(command, *arguments):
    return json.loads(succeed(command, *arguments, "--json"))


def in_terminal(*arguments, script="", output=None, **environment):
    """What a terminal receives. With `output`, only standard error goes there."""
    termios = pytest.importorskip("termios")
    ours, theirs = os.openpty()
    code = f"import sys, bfdpy.cli.main\n{script}\nsys.exit(bfdpy.cli.main.main())"
    usual = {"TERM": "xterm", "NO_COLOR": "", "COLUMNS": "80", "PYTHONIOENCODING": "utf-8"}
    termios.tcsetwinsize(theirs, (24, 80))
    command, chunks = [sys.executable, "-c", code, *map(str, arguments)], []
    settings = {
        "stdout": output or theirs,
        "stderr": theirs,
        "env": os.environ | usual | environment,
    }
    with subprocess.Popen(command, **settings), open(ours, "rb", 0) as screen:
        os.close(theirs)
        with contextlib.suppress(OSError):  # That is how a terminal says that the program has gone.
            while chunk := screen.read(65536):
                chunks.append(chunk)
    return b"".join(chunks).decode().replace("\r\n", "\n")
