"""What the oracles of all formats need."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator


def in_order(what: str, ours: Iterable, theirs: Iterable) -> Iterator[str]:
    ours, theirs = list(ours), list(theirs)
    if len(ours) != len(theirs):
        yield f"{what}: {len(ours)}, but the oracle has {len(theirs)}"
    for one, other in zip(ours, theirs, strict=False):
        if one != other:
            yield f"{what}: {one}, but the oracle has {other}"
            return


def as_text(name: str | bytes) -> str:
    return name if isinstance(name, str) else name.decode("utf-8", "surrogateescape")


def number(member) -> int:
    """LIEF gives a plain number, and a warning, for a value that its enumeration lacks."""
    return getattr(member, "value", member)


def llvm_readobj(data: bytes, *options: str) -> subprocess.CompletedProcess:
    program = shutil.which("llvm-readobj-19") or "llvm-readobj"
    with tempfile.TemporaryFile() as file:  # A pipe takes seconds for a large library.
        file.write(data)
        file.seek(0)
        command = [program, *options, "-"]
        return subprocess.run(command, stdin=file, capture_output=True, check=False)
