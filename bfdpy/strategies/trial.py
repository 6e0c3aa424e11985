"""Runs a command on one file, and says whether that crashed or hung it."""

import contextlib
import os
import re
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import IO, NamedTuple

_PLACEHOLDER = "{}"
_KEPT_OUTPUT = 1 << 16
_SHELL_SIGNAL = 128  # A shell adds the number of the signal that ended its child.
_FAULTS = ("SIGSEGV", "SIGABRT", "SIGBUS", "SIGFPE", "SIGILL", "SIGTRAP")
_SIGNALS = {each.value: each.name for each in signal.Signals}
_WINDOWS_EXCEPTION = 0xC0000000  # An NTSTATUS with the severity "error".


class Failure(NamedTuple):
    kind: str
    output: str
    """The end of standard error."""


class Trial(NamedTuple):
    words: Sequence[str]
    scratch: Path
    timeout: float
    crash_text: re.Pattern[str]
    fails_on_error: bool

    def run(self, data: bytes) -> Failure | None:
        path = self.scratch / "input"
        path.unlink(missing_ok=True)  # The command may have replaced or protected the last one.
        path.write_bytes(data)
        with open(self.scratch / "errors", "w+b") as errors:
            status = self._status(path, errors)
            errors.seek(max(errors.seek(0, os.SEEK_END) - _KEPT_OUTPUT, 0))
            output = errors.read(_KEPT_OUTPUT).decode(errors="replace")
        kind = self._judge(status, output)
        return Failure(kind, output) if kind else None

    def _status(self, path: Path, errors: IO[bytes]) -> int | None:
        """None if the time ran out."""
        words = [word.replace(_PLACEHOLDER, str(path)) for word in self.words]
        with open(path if words == list(self.words) else os.devnull, "rb") as given:
            process = subprocess.Popen(
                words, stdin=given, stdout=subprocess.DEVNULL, stderr=errors, start_new_session=True
            )
        try:
            return process.wait(self.timeout)
        except subprocess.TimeoutExpired:
            return None
        finally:
            _end(process)

    def _judge(self, status: int | None, output: str) -> str | None:
        if status is None:
            return f"hang of over {self.timeout:g} s"
        if status < 0:
            return f"crash by {_SIGNALS.get(-status, f'signal {-status}')}"
        if (name := _SIGNALS.get(status - _SHELL_SIGNAL)) in _FAULTS:
            return f"crash by {name}"
        if status >= _WINDOWS_EXCEPTION:
            return f"crash by exception {status:#x}"
        if found := self.crash_text.search(output):
            return f"crash with {found[0]!r}"
        return f"exit status {status}" if status and self.fails_on_error else None


def _end(process: "subprocess.Popen[bytes]") -> None:
    """Its children go with it, or each hang would leave one spinning."""
    if sys.platform != "win32":
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.wait()
