"""Binding rules, later loads, and what is refused."""

import contextlib
import random

import pytest

import bfdpy
from tests.load.images import compiled, library, word
from tests.toolchain import zig

ROUNDS = 150
EVERY_FORMAT = pytest.mark.parametrize("format", ["elf", "pe", "macho"])


def defining(folder, format, stem, value, *needs, **options):
    return library(
        folder, format, stem, f"EXPORT int f(void) {{ return {value}; }}", *needs, **options
    )


CALLER = "IMPORT int f(void); EXPORT int call(void) { return f(); }"


def result(space, name="call", module=None):
    return bfdpy.emulate(space).call(name, module=module)


@pytest.mark.parametrize(("format", "expected"), [("elf", 1), ("pe", 2), ("macho", 2)])
def test_only_elf_interposes(format, expected, tmp_path):
    inner = library(tmp_path, format, "inner", CALLER, defining(tmp_path, format, "two", 2))
    source = "IMPORT int call(void); EXPORT int top(void) { return call(); }"
    space = bfdpy.load(
        library(tmp_path, format, "top", source + "EXPORT int f(void) { return 1; }", inner)
    )
    assert result(space, "top") == expected
    (binding,), (other,) = space.origin("f", space.modules[1])
    assert word(space, binding.slots[0].address) == binding.address != other.address


@pytest.mark.parametrize("format", ["macho", "chained"])
def test_reexports_flat_lookup_and_weak_definitions(format, tmp_path):
    real = defining(tmp_path, format, "real", 1)
    umbrella = library(tmp_path, format, "umbrella", "int u;", options=["-reexport_library", real])
    space = bfdpy.load(library(tmp_path, format, "user", CALLER, umbrella))
    assert (result(space), space.origin("f").bindings[0].definition.module.path) == (1, str(real))

    flat = library(tmp_path, format, "flat", CALLER, options=["-undefined", "dynamic_lookup"])
    assert "_f" in [each.name for each in bfdpy.load(flat).unresolved]
    assert result(bfdpy.load(flat, preload=[real])) == 1

    weak = "__attribute__((weak)) int f(void) { return %d; }"
    low = library(
        tmp_path,
        format,
        "low",
        weak % 2 + "int (*p)(void) = f; int call(void) { return 10 * p() + f(); }",
    )
    assert result(bfdpy.load(low)) == 22
    assert result(bfdpy.load(library(tmp_path, format, "high", weak % 3, low))) == 33


@EVERY_FORMAT
def test_supplied_symbols(format, tmp_path):
    low = defining(tmp_path, format, "low", 1)
    user = library(tmp_path, format, "user", CALLER, low)

    def slot(space):
        return word(space, space.origin("f").bindings[0].slots[0].address)

    assert slot(bfdpy.load(user, symbols={"f": 0x1234})) == 0x1234
    assert slot(bfdpy.load(user, symbols=lambda name: 0x1234)) != 0x1234
    space = bfdpy.load(user, symbols={"f": 0x1234})
    assert space.address_of("f") == 0x1234 != space.address_of("f", space.main)
    low.unlink()
    assert slot(bfdpy.load(user, symbols=lambda name: 0x1234)) == 0x1234
    assert bfdpy.load(user, symbols=lambda name: 0x1234).address_of("f") == 0x1234
    space = bfdpy.load(user)
    assert (slot(space), len(space.missing)) == (0, 1)
    with pytest.raises(bfdpy.NotFoundError, match="no module defines 'f'"):
        space.address_of("f")


def test_later_loads_have_scopes(tmp_path):
    one, _ = defining(tmp_path, "elf", "one", 1), defining(tmp_path, "elf", "two", 2)
    library(tmp_path, "elf", "user", CALLER)
    main = library(tmp_path, "elf", "main", "int m;")
    space = bfdpy.load(main)
    assert space.open(one, 0x5000_0000).base == 0x5000_0000
    assert space.open("one.so") is space.modules[1]
    space.open("user.so")
    assert [each.name for each in space.unresolved] == ["f"]

    space = bfdpy.load(main)
    space.open("one.so")
    two = space.open("two.so", shared=True)
    assert result(space, module=space.open("user.so")) == 2
    assert space.address_of("f") == space.address_of("f", two) != space.address_of("f", "one.so")

    space, regions = bfdpy.load(main), bfdpy.load(main).regions
    with pytest.raises(bfdpy.NotFoundError, match=r"gone\.so => not found\n  tried"):
        space.open("gone.so")
    with pytest.raises(bfdpy.LayoutError, match="overlaps"):
        space.open("one.so", space.main.base)
    assert space.regions == regions


def test_delay_loads(tmp_path):
    low = defining(tmp_path, "pe", "low", 6)
    source = CALLER + "void *__delayLoadHelper2(void) { return 0; }"
    user = library(tmp_path, "pe", "user", source, low, options=["-delayload:low.dll"])
    assert bfdpy.dependencies(user)["low.dll"].is_delayed
    eager, space = bfdpy.load(user, 0x5000_0000), bfdpy.load(user, 0x5000_0000, lazy=True)
    (binding,) = space.bindings
    assert (len(space.modules), binding.state, space.unresolved) == (1, "deferred", [])
    assert space.module_at(word(space, binding.slots[0].address)) is space.main
    space.bind([binding])
    assert space.regions == eager.regions
    assert result(space) == 6


def test_forwarders_that_go_round(tmp_path):
    library(tmp_path, "pe", "b", "int b;", options=["-export:f=a.f"])
    first = library(tmp_path, "pe", "a", "int a;", options=["-export:f=b.f"])
    space = bfdpy.load(library(tmp_path, "pe", "user", CALLER, first))
    assert [each.name for each in space.modules] == ["user.dll", "a.dll", "b.dll"]
    assert [each.name for each in space.unresolved] == ["f"]


def test_memory_and_refusals(tmp_path):
    (tmp_path / "a.o").write_bytes(compiled("char zeros[9000]; void _start(void) {}", "elf"))
    zig("ld.lld", "a.o", "-o", "fixed", cwd=tmp_path)
    space = bfdpy.load(tmp_path / "fixed")
    assert space.entry == space.address_of("_start")
    zeros = space.address_of("zeros")
    space.write(zeros + 8999, b"\1")
    assert space.read(zeros, 9000) == bytes(8999) + b"\1"
    assert 1 in space.regions[-1].data[-4096:]
    assert all(r.address % 4096 == len(r.data) % 4096 == 0 for r in space.regions)
    with pytest.raises(bfdpy.InvalidValueError, match="nothing is mapped"):
        space.read(zeros, 1 << 40)
    with pytest.raises(bfdpy.UnsupportedError, match="can only be loaded at"):
        bfdpy.load(tmp_path / "fixed", 0x5000_0000)
    movable = defining(tmp_path, "elf", "one", 1)
    for base in (0x1234, -4096, (1 << 64) - 4096):
        with pytest.raises(bfdpy.InvalidValueError):
            bfdpy.load(movable, base)
    with pytest.raises(bfdpy.InvalidValueError):
        bfdpy.load([])


@pytest.mark.parametrize("format", ["elf", "pe", "macho", "chained"])
def test_damage_gives_only_our_errors(format, tmp_path, monkeypatch):
    monkeypatch.setattr(bfdpy.limits, "memory_bytes", 1 << 22)
    source = CALLER + "static int n, *p = &n; EXPORT int **q = &p;"
    if format != "pe":
        source += "__thread int t; __attribute__((constructor)) void start(void) { t++; }"
    path = library(tmp_path, format, "user", source, defining(tmp_path, format, "low", 1))
    data, rng, loaded = path.read_bytes(), random.Random(6), 0
    places = [at for at in range(len(data)) if any(data[max(at - 3, 0) : at + 1])]
    for _ in range(ROUNDS):
        damaged = bytearray(data)
        for at in rng.sample(places, 3):
            damaged[at] = rng.choice([0, 1, 0x7F, 0x80, 0xFF, rng.randrange(256)])
        path.write_bytes(damaged)
        with contextlib.suppress(bfdpy.Error):
            space = bfdpy.load(path, lazy=rng.random() < 0.5)
            space.bind()
            loaded += bool(space.regions and repr([space.initializers, space.bindings]))
    assert 0 < loaded < ROUNDS
