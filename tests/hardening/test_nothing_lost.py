"""Killed saves and other processes. tests/core/test_files.py has full disks and threads."""

import multiprocessing
import os
import signal
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import pytest

import bfdpy
from tests.core.test_files import BULK, edited, large, posix
from tests.toolchain import run

__all__ = ["large"]

KILLED_SAVE = """
import os, signal, sys, bfdpy
from bfdpy.codec.patchwork import Patchwork

def some_chunks(content, chunks=Patchwork.chunks):
    for chunk in chunks(content):
        yield chunk
        if len(chunk) > 100_000:
            os.kill(os.getpid(), signal.SIGKILL)

Patchwork.chunks = some_chunks
binary = bfdpy.open(sys.argv[1])
binary.sections.add(".added", b"new")
binary.save(sys.argv[1])
"""


def bulk_of(binary):
    return binary.sections[".bulk"].data


@posix
def test_a_killed_save_leaves_the_old_file(large):
    before = large.read_bytes()
    run(Path(sys.executable), "-c", KILLED_SAVE, large, status=-signal.SIGKILL)
    (unfinished,) = large.parent.glob(".bfdpy-*")
    assert 0 < unfinished.stat().st_size < len(before)
    assert large.read_bytes() == before


def test_a_source_that_changes_under_an_edit_never_replaces_a_file(large):
    os.utime(large, (0, 0))  # So that the change shows however coarse the clock.
    binary = edited(large)
    with large.open("r+b") as file:
        file.seek(len(BULK) // 2)
        file.write(b"changed")
    changed = large.read_bytes()
    with pytest.raises(bfdpy.SourceChangedError):
        binary.save(large)
    assert large.read_bytes() == changed


def test_threads_share_a_large_file(large):
    binary, step = bfdpy.open(large), 4099
    start, places = binary.sections[".bulk"].address, range(0, len(BULK) - 8, step * 16)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda at: binary.read(start + at, 8), places))
    assert found == [BULK[at : at + 8] for at in places]


def test_binaries_and_errors_cross_processes(large):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(bulk_of, edited(large)).result() == BULK
        assert bulk_of(pool.submit(bfdpy.open, large).result()) == BULK
        with pytest.raises(bfdpy.FormatError, match="do not lie within"):
            pool.submit(bfdpy.open, b"\x7fELF\2\1").result()
