"""Starts and ends the `ld.bfdpy` process. It is outside the package so as to run before numpy."""

import contextlib
import gc
import os
import sys


def main() -> None:
    gc.disable()  # A link frees almost nothing before it ends.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Or numpy starts a busy, unused thread per core.
    from bfdpy.cli.ld import run

    status = run(sys.argv[1:])
    with contextlib.suppress(BrokenPipeError):
        sys.stdout.flush()
    os._exit(status)  # Taking the link's objects apart one by one would only cost time.
