"""Starts and ends the commands' processes. It is outside the package so as to run before numpy."""

import contextlib
import gc
import os
import sys
from typing import NoReturn

_BLOCK = 30 << 20


def bfdpy() -> NoReturn:
    _prepare()
    from bfdpy.cli.main import main

    gc.freeze()  # The modules stay to the end, so the collector need never look through them.
    gc.enable()
    _end(main())


def ld() -> NoReturn:
    _prepare()  # A link frees almost nothing before it ends, so the collector stays off.
    _anchor = _use_huge_pages()
    from bfdpy.cli.ld import run

    _end(run(sys.argv[1:], on_saved=lambda: _end(0)))


def _prepare() -> None:
    gc.disable()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Or numpy starts a busy, unused thread per core.
    bytes(_BLOCK)  # Once glibc has freed a block this large, it reuses memory, not remaps it.


def _use_huge_pages() -> object:
    """numpy asks Linux for them under a large array, and the heap keeps them once it is freed.

    They spare a link most of its page faults. Hold the result, or the heap shrinks again.
    """
    if sys.platform != "linux":
        return None
    import resource

    import numpy as np

    rationed = (resource.RLIMIT_AS, resource.RLIMIT_DATA)
    if any(resource.getrlimit(each)[0] != resource.RLIM_INFINITY for each in rationed):
        return None
    return [np.empty(_BLOCK - (1 << 20), np.uint8) for _ in range(4)][-1]


def _end(status: int) -> NoReturn:
    if sys.stdout:
        with contextlib.suppress(OSError):
            sys.stdout.flush()
    os._exit(status)  # Taking every object apart one by one would only cost time.
