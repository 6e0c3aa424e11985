"""LLVM's demanglers, kept within bounds.

Each back reference in a name can double its text, and the native code cannot be interrupted. So a
name is demangled in this process only if counting shows that to be safe, and otherwise in a child.
"""

import atexit
import marshal
import os
import re
import sys
import threading
from contextlib import suppress
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING

import pycxxfilt

from bfdpy.codec.limits import limits
from bfdpy.errors import LimitError, UnsupportedError
from bfdpy.model import demangle_child
from bfdpy.model.demangle_child import SECONDS, measured, text

if TYPE_CHECKING:
    from subprocess import Popen

_SAFE_LENGTH = 1 << 10
"""The demanglers may take a stack frame for each character, and a thread's stack can be small."""
_SAFE_BYTES = 128 << 20
_UNTIMED_BYTES = 1 << 20
"""Below this, reading the clock would take about as long as demangling."""
_BYTES_PER_SECOND = 32 << 20
"""Time counts as text too, since a name can take long and then yield nothing."""

# Each finds all that could be a reference, and some harmless parts of identifiers.
_ITANIUM_REFERENCES = re.compile(r"[ST][0-9A-RU-Z]*_").findall
_ITANIUM_EXPANSIONS = re.compile(r"Dp|s[pZ]|f[lrLR]").findall
_MSVC_REFERENCES = re.compile(r"[0-9]|\?B").findall  # A conversion's type is printed twice.
_RUST_REFERENCES = re.compile(r"B[0-9A-Za-z]*_").findall


def _most_bytes(name: str) -> float:
    """A bound on what the demangler writes for it, counting what it then takes back."""
    length = len(name)
    if length > _SAFE_LENGTH:
        return inf
    if name[0] == "?":
        # A template's text is kept once more for each template around it.
        references, per_character = _MSVC_REFERENCES(name), 16 * name.count("?")
    elif name[1] == "R":
        # A reference may loop some 250 times. A binder lists up to `length` lifetimes.
        references, per_character = _RUST_REFERENCES(name), 8 * 256
        if "FG" in name or "DG" in name:
            per_character *= length
    else:
        references, per_character = _ITANIUM_REFERENCES(name), 32
        if references and "cv" in name:  # A conversion's references can point forwards.
            return inf
        if "J" in name:  # Each expansion repeats its pattern for all of a pack.
            per_character *= length ** len(_ITANIUM_EXPANSIONS(name))
    return length * per_character << len(references)


class _Child:
    """Started on first need, and again after a name has ended it."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._lock = threading.Lock()
        self._process: Popen[bytes] | None = None

    def measured(self, name: str) -> tuple[str, float]:
        with self._lock:
            try:
                if self._process is None or self._process.poll() is not None:
                    self._start()
                return self._exchange(marshal.dumps(name))
            except BaseException as error:
                self.stop()  # Or an interrupted call's answer would go to the next.
                if not isinstance(error, EOFError | BrokenPipeError):
                    raise
                return "", SECONDS

    def _start(self) -> None:
        from subprocess import DEVNULL, PIPE, Popen

        self.stop()
        packages = Path(pycxxfilt.__file__).parents[1]
        try:
            if not sys.executable or getattr(sys, "frozen", False):
                raise OSError("there is no interpreter to run")
            self._process = Popen(
                [sys.executable, "-I", "-S", demangle_child.__file__, packages],
                stdin=PIPE,
                stdout=PIPE,
                stderr=DEVNULL,
                start_new_session=True,  # Out of the reach of Ctrl-C.
            )
            self._exchange(b"")
        except (OSError, EOFError, ValueError) as error:
            problem = f"cannot start {sys.executable!r} to demangle an intricate name"
            raise UnsupportedError(f"{problem}: {error}") from error

    def _exchange(self, request: bytes) -> tuple[str, float]:
        assert self._process and self._process.stdin and self._process.stdout
        self._process.stdin.write(request)
        self._process.stdin.flush()
        plain, seconds = marshal.load(self._process.stdout)
        return plain, seconds

    def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(OSError), process:
                process.kill()


_child = _Child()
atexit.register(_child.stop)
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_child.forget)

_excess = 0.0
"""What the latest names have cost beyond their due. Ordinary ones pay it off."""


def expand(name: str) -> str:
    """Its text, or nothing if it is invalid or too costly. A run of costly names is refused."""
    global _excess
    most = _most_bytes(name)
    if most <= _UNTIMED_BYTES:
        plain, seconds = text(pycxxfilt.demangle, name), 0.0
    elif most <= _SAFE_BYTES:
        plain, seconds = measured(pycxxfilt.demangle, name)
    else:
        plain, seconds = _child.measured(name)
    excess = _excess + len(plain) + seconds * _BYTES_PER_SECOND - limits.bytes_per_byte * len(name)
    _excess = excess if 0 < excess <= limits.name_bytes else 0
    if excess > limits.name_bytes:
        raise LimitError(
            f"demangling {name[:40]!r} and the names before it takes more than"
            " bfdpy.limits.name_bytes allows"
        )
    return plain
