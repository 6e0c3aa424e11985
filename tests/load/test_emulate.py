"""Loaded code gives the right answers, in every format."""

import ctypes
import math
import zlib

import numpy as np
import pytest

import bfdpy
from tests.load.images import compiled, library
from tests.toolchain import need

SECOND = """
EXPORT int shared[3] = {100, 200, 300};
static int calls;
EXPORT int twice(int n) { return 2 * n + calls++; }
"""
FIRST = """
IMPORT int shared[3];
IMPORT int twice(int);
static int numbers[] = {1, 20, 3000};
int *pointers[] = {numbers + 2, numbers};
static int zeros[5000];
static int own(int n) { return n + 7; }
int (*indirect)(int) = own;
EXPORT int answer(int n) {
    zeros[n] += 4;
    return twice(indirect(n)) + *pointers[0] + pointers[1][1] + shared[2] + zeros[5] + zeros[4999];
}
EXPORT double mixed(int a, double b, long long c, float d, long long e, long long f, long long g,
                    long long h, long long i, long long j, long long k, double l) {
    return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h + 9 * i + 10 * j + 11 * k + l;
}
EXPORT void fill(int *cells, int count) { for (int i = 0; i < count; i++) cells[i] += i; }
EXPORT void spin(void) { for (volatile int i = 1; i;) ; }
int _fltused;
"""
ANSWER = 2 * (5 + 7) + 3000 + 20 + 300 + 4
EVERY_KIND = pytest.mark.parametrize("format", ["elf", "pe", "macho", "chained"])
EVERY_CPU = pytest.mark.parametrize("cpu", ["x86_64", "aarch64"])


def pair(folder, format, cpu="x86_64"):
    second = library(folder, format, "second", SECOND, cpu=cpu)
    return library(folder, format, "first", FIRST, second, cpu=cpu), second


@EVERY_KIND
@EVERY_CPU
def test_calls(format, cpu, tmp_path):
    first, second = pair(tmp_path, format, cpu)
    for base, lazy in ((0x1000_0000, False), (0x7F12_3456_0000, True)):
        space = bfdpy.load(first, base, lazy=lazy)
        assert space.regions[0].address <= base == space.main.base
        machine = bfdpy.emulate(space)
        assert [machine.call("answer", 5), machine.call("answer", 5)] == [ANSWER, ANSWER + 5]
    arguments = (-1, 0.5, 2, ctypes.c_float(0.25), 3, 4, 5, 6, 7, 8, 9, 0.125)
    assert machine.call("mixed", *arguments, returns=float) == 371.125

    machine = bfdpy.emulate(bfdpy.load(first), {"twice": lambda n: 1000 * n})
    assert machine.call("answer", 5) == ANSWER - 24 + 12_000
    second.unlink()
    space = bfdpy.load(first)
    assert {each.name.lstrip("_") for each in space.unresolved} >= {"twice", "shared"}
    with pytest.raises(bfdpy.EmulationError, match="twice -> unresolved"):
        bfdpy.emulate(space).call("answer", 5)
    with pytest.raises(bfdpy.EmulationError, match=r"unresolved variable '_?shared'"):
        bfdpy.emulate(space, {"twice": lambda: 0}).call("answer", 5)


@pytest.mark.parametrize("format", ["elf", "pe", "macho"])
@EVERY_CPU
def test_objects(format, cpu):
    objects = [
        compiled(source.replace("IMPORT", "extern"), format, cpu) for source in (FIRST, SECOND)
    ]
    for base in (None, 0x7F12_3456_0000):
        assert bfdpy.emulate(bfdpy.load(objects, base)).call("answer", 5) == ANSWER

    caller = compiled("int ask(int); int f(int n) { return ask(n + 1) + 1; }", format, cpu)
    space = bfdpy.load([caller], 0x7F12_3456_0000)
    assert [each.name for each in space.unresolved] == [space.name_prefix + "ask"]
    assert bfdpy.emulate(space, {"ask": lambda n: 10 * n}).call("f", 3) == 41


@EVERY_CPU
def test_an_object_calls_a_distant_address(cpu):
    caller = compiled("int twice(int); int f(int n) { return twice(n) + 1; }", "elf", cpu)
    other = bfdpy.load([compiled(SECOND, "elf", cpu)], 0x7000_0000_0000)
    machine = bfdpy.emulate(bfdpy.load([caller], symbols={"twice": other.address_of("twice")}))
    for address, data, _ in other.regions:
        machine.unicorn.mem_map(address, len(data))
        machine.write(address, data)
    assert machine.call("f", 20) == 41


THREAD_LOCAL = """
__thread int first = 40;
static __thread _Alignas(64) long long second[2] = {1, 2};
static __thread int zero;
EXPORT int next(int n) { return first++ + second[n]++ + zero++ + (long long)second % 64; }
#ifdef _WIN32
unsigned _tls_index;
__attribute__((section(".tls"))) _Alignas(64) char start = 0;
__attribute__((section(".tls$ZZZ"))) char end = 0;
const struct { void *start, *end, *index, *callbacks; int fill, flags; }
    _tls_used = {&start, &end, &_tls_index};
#endif
"""


@pytest.mark.parametrize(
    ("format", "flags"),
    [("elf", ()), ("elf", ("-ftls-model=initial-exec",)), ("pe", ()), ("macho", ())],
)
@EVERY_CPU
def test_thread_local_variables(format, flags, cpu, tmp_path):
    other = library(
        tmp_path,
        format,
        "other",
        THREAD_LOCAL.replace("first", "one").replace("next", "last"),
        cpu=cpu,
        flags=flags,
    )
    source = (
        THREAD_LOCAL
        + "IMPORT int last(int); EXPORT int both(void) { return 100 * next(1) + last(0); }"
    )
    machine = bfdpy.emulate(
        bfdpy.load(library(tmp_path, format, "main", source, other, cpu=cpu, flags=flags))
    )
    assert [machine.call("both"), machine.call("both")] == [4241, 4544]


@pytest.mark.parametrize("format", ["elf", "macho", "chained"])
def test_initializers_run_in_order(format, tmp_path):
    step = "__attribute__((constructor)) static void start(void) { trace = 10 * trace + %d; }"
    low = library(tmp_path, format, "low", "volatile int trace;" + step % 1)
    source = "extern volatile int trace; int result(void) { return trace; }" + step % 2
    machine = bfdpy.emulate(bfdpy.load(library(tmp_path, format, "high", source, low)))
    assert machine.call("result") == 0
    machine.initialize()
    assert machine.call("result") == 12


def test_buffers_callbacks_and_faults(tmp_path):
    space = bfdpy.load(pair(tmp_path, "elf")[0])
    machine = bfdpy.emulate(space)
    cells = np.full(3, 10, np.int32)
    assert machine.call("fill", cells, 3, returns=None) is None
    assert cells.tolist() == [10, 11, 12]
    with pytest.raises(bfdpy.EmulationError, match=r"no access to 0x0 from .*fill in first\.so"):
        machine.call("fill", None, 3)
    machine.timeout = 0.05
    with pytest.raises(bfdpy.EmulationError, match="still running"):
        machine.call("spin")
    with pytest.raises(bfdpy.InvalidValueError, match="pass other data as bytes"):
        machine.call("fill", "text", 3)
    with pytest.raises(bfdpy.NotFoundError, match="no module imports 'trice'"):
        bfdpy.emulate(space, {"trice": abs})
    with pytest.raises(ZeroDivisionError):
        bfdpy.emulate(space, {"twice": lambda n: n / 0}).call("answer", 5)

    def nested(n: ctypes.c_int):
        return machine.call("twice", -n)

    machine = bfdpy.emulate(space, {"twice": nested})
    assert machine.call("answer", 5) == ANSWER - 48


def test_the_systems_own_libraries():
    machine = bfdpy.emulate(bfdpy.load(need("/lib/x86_64-linux-gnu/libz.so.1")))
    assert machine.call("crc32", 0, b"hello", 5, returns=int) == zlib.crc32(b"hello")
    text = bytearray(20)
    length = machine.call("snprintf", text, len(text), b"%d %s %.2f", 5, b"x", 2.5)
    assert text[:length] == b"5 x 2.50"
    with pytest.raises(bfdpy.EmulationError, match="system call"):
        machine.call("getpid")


def test_an_aarch64_sysroot():
    root = need("/usr/aarch64-linux-gnu/lib/libm.so.6").parents[1]
    machine = bfdpy.emulate(bfdpy.load("/lib/libm.so.6", root=root))
    assert machine.call("cos", 1.0, returns=float) == pytest.approx(math.cos(1.0))
    assert machine.call("strchr", b"a=b", ord("="), returns=bytes) == b"=b"
