"""What each name comes to mean, and what is said when it means nothing or two things."""

import random

import pytest

import bfdpy
from tests.link.objects import (
    EXIT_WITH_ANSWER,
    archive,
    assembled,
    compiled,
    defining,
    failure,
    value_of,
)


def linked(*inputs, **options):
    return bfdpy.link(inputs, entry=0, **options)


def test_strong_beats_common_beats_weak():
    weak, other_weak = (defining(data, binding="weak", x=0) for data in (b"\1", b"\2"))
    small, large = assembled(".comm x, 4, 256"), assembled(".comm x, 40, 4")
    assert value_of(linked(weak, other_weak), "x") == 1
    assert value_of(linked(weak, small, defining(b"\3", x=0), large), "x") == 3
    common = linked(weak, small, large).symbols["x"]
    assert (common.section.name, common.size, common.address % 256) == (".bss", 40, 0)


def test_one_hidden_mention_makes_a_symbol_local():
    image = linked(defining(x=0, y=0), assembled(".hidden x\n.data\n.quad x"))
    assert [image.symbols[name].binding for name in "xy"] == ["local", "global"]


def test_the_first_comdat_stays():
    group = '.section .data.x,"awG",@progbits,x,comdat\n.globl x\nx: .byte {}'
    image = linked(assembled(group.format(1)), assembled(group.format(2)))
    assert image.sections[".data"].data == b"\1"


def test_archives_give_only_what_is_needed_in_any_order():
    early = archive(c=defining(c=0), unused=defining(unused=0))
    late = archive(b=defining(b=0, uses=["c"]))
    weak_user = assembled(".weak unused\n.data\n.globl p\np: .quad unused")
    image = linked(early, late, defining(uses=["b"]), weak_user)
    assert image.symbols["c"].is_defined
    assert value_of(image, "p", 8) == 0
    assert linked(weak_user, early, undefined=["unused"]).symbols["unused"].is_defined


def test_an_edited_archive_is_not_taken_for_its_file(tmp_path):
    path = tmp_path / "lib.a"
    archive(a=defining(b"\1", a=0)).save(path)
    edited = bfdpy.open(path)
    edited.members.remove("a.o")
    edited.add("b.o", defining(b"\2", b=0))
    for archives in ([path, edited], [edited, path]):
        image = bfdpy.link([defining(uses=["a", "b"]), *archives], entry=0)
        assert [value_of(image, name) for name in "ab"] == [1, 2]


def test_the_archive_at_hand_serves_its_own_members():
    first = archive(b=defining(b"\1", b=0))
    second = archive(a=defining(a=0, uses=["b"]), b=defining(b"\2", b=0))
    assert value_of(linked(defining(uses=["a"]), first, second), "b") == 2


def test_symbols_from_the_caller_or_an_image():
    user = defining(b"", p=0, uses=["x"])
    assert value_of(linked(user, symbols={"x": 2**64 - 8}), "p", 8) == 2**64 - 8
    image = linked(defining(x=0))
    patch = linked(user, archive(x=defining(x=0)), symbols=image, address=0x900000)
    assert value_of(patch, "p", 8) == image.symbols["x"].address


def test_wrap():
    wrapper = defining(b"", __wrap_x=0, uses=["__real_x"])
    image = linked(defining(b"", p=0, uses=["x"]), wrapper, defining(x=0), wrap=["x"])
    assert value_of(image, "p", 8) == image.symbols["__wrap_x"].address
    assert value_of(image, "__wrap_x", 8) == image.symbols["x"].address


def test_every_fault_is_reported_at_once():
    user = compiled(
        'int plain(int); extern "C" int colour();int caller() { return plain(1) + colour(); }',
        suffix=".cpp",
    )
    twins = archive(one=defining(twin=0, plain=0), two=defining(twin=0, color=0))
    message = failure([user, *twins.binaries()])
    assert "duplicate symbol: twin\n  defined at <new archive>(one.o):(.data+0x0)\n" in message
    assert "defined at <new archive>(two.o):(.data+0x0)" in message
    assert "undefined symbol: plain(int)\n  referenced by <bytes>:(.text" in message
    assert "in caller(), from input.cpp" in message
    assert 'did you mean: extern "C" plain' in message
    assert "did you mean: color\n  defined in <new archive>(two.o)" in message
    assert "undefined entry symbol: _start" in message


def test_dead_code_may_refer_to_what_is_missing():
    dead = compiled("int gone(); int dead() { return gone(); }")
    inputs = [assembled(EXIT_WITH_ANSWER), compiled("int answer() { return 0; }"), dead]
    assert "undefined symbol: gone" in failure(inputs)
    assert "dead" not in bfdpy.link(inputs, gc=True).symbols


def test_every_overflow_is_reported_and_nothing_is_written(tmp_path):
    user = assembled(".globl _start\n_start: mov $far, %eax\ncall far")
    message = failure([user], symbols={"far": 1 << 40}, map_file=tmp_path / "map")
    assert "R_X86_64_32 at <bytes>:(.text+0x1) against 'far'" in message
    assert "R_X86_64_PLT32" in message
    assert not list(tmp_path.iterdir())


def test_refusals():
    thread_local = compiled("__thread int x = 1;")
    assert "x is thread-local" in failure([thread_local, defining(uses=["x"])], entry=0)
    assert "is for aarch64" in failure([defining(), bfdpy.new("elf", "aarch64")])
    assert "-flto" in failure([b"BC\xc0\xde\0\0\0\0"])
    assert "-flto" in failure([defining(__gnu_lto_slim=0)])
    assert "pass it as `symbols`" in failure([defining(), linked(defining())])
    assert failure(["missing.o", "lost.o"]).count("cannot open") == 2
    assert "no objects" in failure([])
    soft = assembled(".eabi_attribute 23, 3\n.eabi_attribute 28, 0", "arm")
    hard = assembled(".eabi_attribute 23, 3\n.eabi_attribute 28, 1", "arm")
    assert "float ABI" in failure([soft, hard], entry=0)
    with pytest.raises(bfdpy.UnsupportedError, match="s390x"):
        linked(bfdpy.new("elf", "s390x"))
    for options in ({"kind": "program"}, {"strip": True}, {"page_size": 3}, {"colour": 1}):
        with pytest.raises(bfdpy.InvalidValueError):
            linked(defining(), **options)


@pytest.mark.parametrize("kind", ["executable", "object"])
def test_damaged_objects_give_only_our_errors(kind):
    source = (
        'inline int f() { static __thread int n; return ++n + *"text"; } int g() { return f(); }'
    )
    sound, chance, outcomes = compiled(source, "-g", "-O0", suffix=".cpp"), random.Random(1), set()
    for _ in range(150):
        data = bytearray(sound)
        for _ in range(4):
            data[chance.randrange(len(data))] = chance.choice((0, 1, 7, 0x80, 0xFF))
        try:
            outcomes.add(linked(bytes(data), kind=kind, gc=kind != "object").kind)
        except bfdpy.Error:
            outcomes.add("refused")
    assert outcomes == {kind, "refused"}
