"""The program of the child process that demangles. It imports nothing of bfdpy's, to start fast."""

import faulthandler
import marshal
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress

SECONDS = 0.1
"""For one name. Real ones take less than a hundredth of it."""
_MEMORY_BYTES = 256 << 20
_LONGEST = 1 << 20


def text(expand: Callable[[str], str | None], name: str) -> str:
    """Empty if the name is invalid, or its text too long."""
    try:
        plain = expand(name) or ""
    except (ValueError, MemoryError):
        return ""
    return plain if len(plain) <= _LONGEST else ""


def measured(expand: Callable[[str], str | None], name: str) -> tuple[str, float]:
    started = time.thread_time()
    return text(expand, name), time.thread_time() - started


if sys.platform == "win32":

    def _confine() -> None:
        """Memory cannot be capped, so time has to bound it."""

    def _end_in(seconds: float) -> None:
        if seconds:
            faulthandler.dump_traceback_later(seconds, exit=True)
        else:
            faulthandler.cancel_dump_traceback_later()

else:

    def _confine() -> None:
        import resource

        for kind, most in ((resource.RLIMIT_CORE, 0), (resource.RLIMIT_AS, _MEMORY_BYTES)):
            with suppress(ValueError, OSError):  # macOS refuses the second.
                resource.setrlimit(kind, (most, most))
        # Whether a signal is ignored or blocked is inherited.
        signal.signal(signal.SIGPROF, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGPROF])

    def _end_in(seconds: float) -> None:
        signal.setitimer(signal.ITIMER_PROF, seconds)


def _serve() -> None:
    """Say that it is ready, then answer each name until the parent goes."""
    sys.path += sys.argv[1:]
    import pycxxfilt

    _confine()
    answer = ("", 0.0)
    while True:
        marshal.dump(answer, sys.stdout.buffer)
        sys.stdout.buffer.flush()
        name = marshal.load(sys.stdin.buffer)
        _end_in(SECONDS)
        answer = measured(pycxxfilt.demangle, name)
        _end_in(0)


if __name__ == "__main__":
    _serve()
