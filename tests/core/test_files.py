"""Opening, saving, and the life of a binary."""

import errno
import gc
import io
import os
import pickle
import stat
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import bfdpy
from bfdpy.codec.source import SMALL_FILE
from tests.containers.inputs import FIRST, compiled

BULK = bytes(range(256)) * (SMALL_FILE // 256 + 1)
COLLECTIONS = ["sections", "segments", "groups", "symbols", "relocations", "imports", "exports"]

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")
each_format = pytest.mark.parametrize("format", ["elf", "coff", "macho"])


@pytest.fixture
def large(tmp_path):
    binary = bfdpy.new("elf", "x86_64")
    binary.sections.add(".bulk", BULK)
    binary.save(tmp_path / "large.o")
    return tmp_path / "large.o"


def edited(path):
    binary = bfdpy.open(path)
    binary.sections.add(".added", b"new")
    return binary


def everything(binary):
    return [list(map(repr, getattr(binary, name))) for name in COLLECTIONS]


def descriptors():
    return len(os.listdir("/dev/fd"))


@pytest.mark.parametrize("wrap", [bytes, bytearray, memoryview, io.BytesIO])
def test_opening_buffers_and_streams(wrap):
    assert bfdpy.open(wrap(compiled(FIRST))).to_bytes() == compiled(FIRST)


@pytest.mark.parametrize("source", [b"", b"text", io.StringIO("text"), 7, None, b"!<arch>\n"])
def test_opening_anything_else_is_refused(source):
    with pytest.raises(bfdpy.Error):
        bfdpy.open_binary(source)


def test_saving_over_the_open_file_twice(large):
    binary = edited(large)
    binary.save(large)
    binary.sections.add(".again", b"newer")
    binary.save(large)
    saved = bfdpy.open(large).sections
    assert [saved[name].data for name in (".bulk", ".added", ".again")] == [BULK, b"new", b"newer"]
    assert os.listdir(large.parent) == [large.name]


@posix
def test_modes_are_kept(large):
    large.chmod(0o740)
    edited(large).save(copy := large.with_name("copy"))
    assert stat.S_IMODE(copy.stat().st_mode) & 0o707 == 0o700
    copy.chmod(0o604)
    bfdpy.open(large).save(copy)
    assert stat.S_IMODE(copy.stat().st_mode) == 0o604


@posix
def test_symbolic_links_are_followed_and_hard_links_left_alone(large):
    before = large.read_bytes()
    (soft := large.with_name("soft")).symlink_to(large.name)
    (hard := large.with_name("hard")).hardlink_to(large)
    edited(soft).save(soft)
    assert soft.is_symlink()
    assert ".added" in bfdpy.open(large).sections
    assert hard.read_bytes() == before


@posix
def test_running_out_of_room_leaves_the_old_file(large):
    import resource

    before, binary = large.read_bytes(), edited(large)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (SMALL_FILE // 2, limits[1]))
    try:
        with pytest.raises(OSError) as caught:
            binary.save(large)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (caught.value.errno, caught.value.filename) == (errno.EFBIG, str(large))
    assert (large.read_bytes(), os.listdir(large.parent)) == (before, [large.name])


@pytest.mark.parametrize("change", [lambda file: file.truncate(100), lambda file: file.write(b"x")])
def test_a_source_that_changes_is_an_error(large, change):
    os.utime(large, (0, 0))  # So that the change shows however coarse the clock.
    binary = bfdpy.open(large)
    with large.open("r+b") as file:
        change(file)
    with pytest.raises(bfdpy.SourceChangedError):
        binary.save(large.with_name("copy"))
    assert os.listdir(large.parent) == [large.name]


def test_reading_after_closing_is_an_error(large):
    with bfdpy.open(large) as binary:
        section = binary.sections[".bulk"]
    with pytest.raises(bfdpy.SourceChangedError, match="closed"):
        len(section.data)


@posix
def test_many_open_binaries_hold_few_descriptors(large):
    Path(small := large.with_name("small.o")).write_bytes(compiled(FIRST))
    gc.collect()
    before = descriptors()
    binaries = [bfdpy.open(small) for _ in range(10_000)]
    assert descriptors() <= before
    binaries = [edited(large) for _ in range(400)]
    assert descriptors() < before + 200
    binaries[-1].save(large)
    assert binaries[-1].sections[".bulk"].data == BULK
    del binaries
    assert descriptors() <= before


@each_format
def test_dropping_a_binary_frees_it_without_the_cycle_collector(format):
    gc.disable()
    try:
        binary = bfdpy.open(compiled(FIRST, format))
        everything(binary)
        binary.symbols.add("extra")
        binary.to_bytes()
        reference = weakref.ref(binary.native)
        del binary
        assert reference() is None
    finally:
        gc.enable()


@each_format
def test_an_item_keeps_its_binary_alive(format):
    relocation = bfdpy.open(compiled(FIRST, format)).relocations[0]
    gc.collect()
    assert relocation.section.data


@each_format
def test_threads_may_race_to_read(format):
    expected, interval = everything(bfdpy.open(compiled(FIRST, format))), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            for _ in range(20):
                shared = bfdpy.open(compiled(FIRST, format))
                assert list(pool.map(everything, [shared] * 4)) == [expected] * 4
    finally:
        sys.setswitchinterval(interval)


def test_pickling_a_binary_and_an_error(large):
    copy = pickle.loads(pickle.dumps(edited(large)))
    assert (copy.name, copy.sections[".added"].data) == (str(large), b"new")
    error = bfdpy.FormatError("is wrong", "file", 16, "field", 255)
    assert str(pickle.loads(pickle.dumps(error))) == "file: field = 0xff (offset 0x10): is wrong"
