"""Reading images: each encoding of fixups and exports, old and odd files, and damaged ones."""

import contextlib
import random
import re
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bfdpy
from benchmarks.oracles.macho import differences
from bfdpy.backends.macho import opcodes
from bfdpy.backends.macho.chains import Chains, decode_chains, encode_chains
from bfdpy.backends.macho.trie import Trie, decode_trie, encode_trie
from bfdpy.codec.leb128 import Cursor
from bfdpy.codec.source import Source
from tests.macho import images
from tests.macho.tools import call, clang, link, saved
from tests.toolchain import APPLE, compile_object, run, zig

BASE, DATA = 0x4000, 0x5000


def name16(name):
    return name.encode().ljust(16, b"\0")


def crafted(commands, data=b"", tables=b"", order="<", cputype=0x0100000C):
    """A 64-bit program with a page each of __TEXT, __DATA and __LINKEDIT."""
    segments = [("__TEXT", 5, 0x1000), ("__DATA", 3, 0x1000), ("__LINKEDIT", 1, len(tables))]
    commands = [
        struct.pack(
            f"{order}2L16s4Q4L",
            *(0x19, 72, name16(name), BASE + (n << 12), 0x1000, n << 12, size, prot, prot, 0, 0),
        )
        for n, (name, prot, size) in enumerate(segments)
    ] + commands
    size = sum(map(len, commands))
    header = struct.pack(f"{order}8L", 0xFEEDFACF, cputype, 0, 2, len(commands), size, 0x80, 0)
    return (header + b"".join(commands)).ljust(0x1000, b"\0") + data.ljust(0x1000, b"\0") + tables


def chained(format, data, pages=(0,), highest=0):
    starts = struct.pack(
        f"<LHHQLH{len(pages)}H", 22 + 2 * len(pages), 0x1000, format, 0x1000, highest, 1, *pages
    )
    table = struct.pack("<4L", 3, 0, 16, 0) + starts.ljust(32, b"\0")
    header = struct.pack("<8L", 0, 32, 80, 88, 2, 1, 0, 0)
    imports = struct.pack("<2L", 0xFE, 0xFE | 1 << 8 | 3 << 9)
    tables = header + table + imports + b"_a\0_b\0\0\0"
    return crafted([struct.pack("<4L", 0x80000034, 16, 0x2000, len(tables))], data, tables)


def fixups(data):
    found = bfdpy.open_binary(data).fixups
    return [(one.address - DATA, one.symbol and one.symbol.name, one.addend) for one in found]


def arm64e(stride, is_offset):
    step = 8 // stride << 51
    words = [
        0x123 | 0xAB << 43 | step,
        1 << 63 | 0x456 | 0x7777 << 32 | step,
        1 << 62 | 1 | (-8 & 0x7FFFF) << 32 | step,
        3 << 62 | 0x7777 << 32,
    ]
    plain = (0xAB << 56) + 0x123 + BASE * is_offset - (1 << 64)
    return "Q", words, [(0, None, plain), (8, None, BASE + 0x456), (16, "_b", -8), (24, "_a", 0)]


def plain64(is_offset):
    words = [0x123 | 0x12 << 36 | 4 << 51, 0, 1 << 63 | 1 | 200 << 24]
    return "Q", words, [(0, None, (0x12 << 56) + 0x123 + BASE * is_offset), (16, "_b", 200)]


def rebases(code, first, step, second, targets):
    size = struct.calcsize(f"<{code}")
    return code, [first | step, second], [(0, None, targets[0]), (size, None, targets[1])]


OFFSETS = (BASE + 0x10, BASE + 0x20)
CHAINS = {
    1: arm64e(8, False),
    2: plain64(False),
    3: ("L", [0x123 | 1 << 26, 1 << 31 | 1 | 9 << 20], [(0, None, 0x123), (4, "_b", 9)]),
    4: rebases("L", 0x10, 1 << 30, 0x20, OFFSETS),
    5: rebases("L", 0x10, 1 << 26, 0x20, (0x10, 0x20)),
    6: plain64(True),
    7: arm64e(4, True),
    8: rebases("Q", 0x10, 2 << 51, 1 << 63 | 0x77 << 32 | 0x20, OFFSETS),
    9: arm64e(8, True),
    10: arm64e(4, False),
    11: rebases("Q", 0x10, 8 << 51, 0x20, OFFSETS),
    12: arm64e(8, True),
    13: rebases("Q", 0x10, 1 << 52, 1 << 63 | 0x77 << 34 | 0x20, OFFSETS),
    14: rebases("Q", 0x10, 2 << 51, 1 << 63 | 1 << 28 | 0x20, (BASE + 0x10, DATA + 0x20)),
    15: rebases("Q", 0x10, 1 << 51, 1 << 63 | 0x77 << 32 | 0x20, (0x10, BASE + 0x20)),
    16: rebases("Q", 0x10, 2 << 40, 0x20, OFFSETS),
}


@pytest.mark.parametrize("format", CHAINS)
def test_each_chained_pointer_format(format):
    code, words, expected = CHAINS[format]
    assert fixups(chained(format, struct.pack(f"<{len(words)}{code}", *words))) == expected


def test_32_bit_chains_with_several_starts_and_plain_numbers():
    words = struct.pack("<4L", 0x10 | 1 << 26, 0x3000000 | 1 << 26, 0x20, 0x30)
    data = chained(3, words, pages=(0x8001, 0, 0x8000 | 12), highest=0x100000)
    assert fixups(data) == [(0, None, 0x10), (8, None, 0x20), (12, None, 0x30)]


def test_a_chain_that_leaves_its_segment_spares_the_other_tables():
    binary = bfdpy.open_binary(chained(6, struct.pack("<Q", 0xFFF << 51)))
    with pytest.raises(bfdpy.FormatError, match="leaves its segment"):
        len(binary.fixups)
    assert [(one.name, one.weak) for one in binary.imports] == [("_a", False), ("_b", True)]


def dyld_info(rebase=b"", bind=b"", export=b""):
    offsets = np.cumsum([0x2000, len(rebase), len(bind)]).tolist()
    fields = (offsets[0], len(rebase), offsets[1], len(bind), 0, 0, 0, 0, offsets[2], len(export))
    return [struct.pack("<12L", 0x80000022, 48, *fields)], rebase + bind + export


def test_threaded_binds():
    commands, tables = dyld_info(bind=b"\xd0\x02\x3e\x40_a\0\x51\x90\x40_b\0\x90\x71\x00\xd1\0")
    _, words, expected = arm64e(8, False)
    assert fixups(crafted(commands, struct.pack("<4Q", *words), tables)) == expected


@pytest.mark.parametrize(
    ("streams", "table", "error"),
    [
        ({"rebase": b"\x11\x21\x00\x60\xff\xff\xff\xff\xff\x7f"}, "fixups", bfdpy.LimitError),
        ({"rebase": b"\x11\x29\x00\x51"}, "fixups", bfdpy.FormatError),
        ({"bind": b"\x71\x00\x90"}, "fixups", bfdpy.FormatError),
        ({"export": b"\x00\x01a\x00\x00"}, "exports", bfdpy.FormatError),
    ],
)
def test_endless_or_senseless_streams_are_refused(streams, table, error):
    commands, tables = dyld_info(**streams)
    with pytest.raises(error):
        len(getattr(bfdpy.open_binary(crafted(commands, b"", tables)), table))


def test_big_endian_program_with_a_thread_and_an_unknown_command():
    thread = struct.pack(">4LQ", 5, 24 + 8, 5, 4, BASE + 0x800) + bytes(8)
    unknown = struct.pack(">4L", 0x77, 16, 1, 2)
    data = crafted([thread, unknown], order=">", cputype=0x01000012)
    binary = bfdpy.open_binary(data)
    assert (binary.arch.name, binary.arch.byteorder, binary.entry) == ("ppc64", "big", BASE + 0x800)
    assert binary.to_bytes(rebuild=True) == data
    binary.entry = BASE + 0x900
    again = saved(binary)
    assert again.entry == BASE + 0x900 and again.native.commands[-1].data == unknown


def test_tables_do_not_move_under_an_unknown_command_that_may_point_to_them():
    data = crafted([struct.pack("<4L", 0x77, 16, 0x2000, 8)], tables=b"whatever")
    with pytest.raises(bfdpy.UnsupportedError, match="unknown-0x77"):
        bfdpy.open_binary(data).sections.add("__NEW,__new", b"x")


def test_an_unknown_cpu_reads_and_copies():
    data = bytearray(compile_object("extern int x; int *p = &x;", "x86_64-macos"))
    data[4:8] = (0x01000063).to_bytes(4, "little")
    binary = bfdpy.open_binary(data)
    assert binary.arch.name == f"unknown-{0x01000063}"
    assert [(one.kind, one.symbol.name) for one in binary.relocations] == [("unknown", "_x")]
    assert binary.to_bytes(rebuild=True) == data


@pytest.mark.parametrize("variant", images.VARIANTS)
def test_linked_images(variant, tmp_path):
    data = images.user(variant)
    binary = bfdpy.open_binary(data)
    assert not differences(binary, data) and binary.to_bytes(rebuild=True) == data
    assert binary.native.is_classic == ("classic" in variant)
    assert binary.imports["_twice"].library == images.NAME and binary.exports["_overridable"].weak
    assert binary.symbols["_answer"].kind == "function"
    assert "debug" in [symbol.kind for symbol in binary.symbols.all("_answer")]
    assert call("_answer", binary, images.library(variant)) == images.ANSWER
    (tmp_path / "image").write_bytes(data)
    listed = re.findall(
        r"^0x(\w+) +\d+ (\S+)", run(f"{APPLE}otool", "-Iv", tmp_path / "image"), re.M
    )
    named = {at: name for at, name in binary.native.indirect_symbols.items() if name}
    assert named == {int(address, 16): name for address, name in listed}


@pytest.mark.parametrize("cpu", ["x86_64", "aarch64", "i386"])
def test_static_programs_start_from_a_thread(cpu):
    code = clang("int other(void) { return 1; } int start(void) { return 2; }", cpu, "-O1")
    binary = bfdpy.open_binary(
        link("ld64", cpu, (code,), "-static", "-e", "_start", version="10.13")
    )
    assert binary.entry == binary.symbols["_start"].address and not binary.native.is_movable
    binary.entry = binary.symbols["_other"].address
    assert call(saved(binary).entry, saved(binary)) == 1


def test_kernel_extensions_have_classic_relocations():
    source = ".text\n_f: call _g\n.data\n.quad _h + 4, _f"
    code = clang(source, "x86_64", language="assembler")
    binary = bfdpy.open_binary(link("ld64", "x86_64", (code,), "-kext"))
    start, data = binary.symbols["_f"].address, binary.sections["__data"].address
    assert sorted((one.address, one.kind, one.addend) for one in binary.fixups) == [
        (start + 1, "pcrel32", -4),
        (data, "abs64", 4),
        (data + 8, "relative", start),
    ]
    binary.strip()
    bound = {one.address: one.symbol.name for one in saved(binary).fixups if one.symbol}
    assert bound == {start + 1: "_g", data: "_h"}


def test_reexports_and_objective_c_classes(tmp_path):
    classes = '.globl "_OBJC_CLASS_$_Thing"\n.data\n"_OBJC_CLASS_$_Thing": .quad 0\n'
    inputs = (clang(classes, "x86_64", language="assembler"), images.library("x86_64-opcodes"))
    (tmp_path / "list").write_text("_twice\n")
    data = link("ld64", "x86_64", inputs, "-dylib", "-reexported_symbols_list", tmp_path / "list")
    binary = bfdpy.open_binary(data)
    assert (binary.exports["_twice"].forward, binary.exports["_twice"].address) == (
        f"{images.NAME}._twice",
        None,
    )
    assert binary.native.objc_classes == ["Thing"] and not differences(binary, data)


def test_zigs_libraries(tmp_path):
    (tmp_path / "a.c").write_text(images.LIBRARY + "int *pointer = &base;")
    zig(
        "build-lib",
        "-dynamic",
        "-target",
        "aarch64-macos",
        "-fno-compiler-rt",
        "-OReleaseFast",
        "-headerpad",
        "1000",
        "a.c",
        cwd=tmp_path,
    )
    binary = bfdpy.open_binary(tmp_path / "liba.dylib")
    assert (
        not differences(binary, binary.to_bytes()) and binary.native.signature.certificate is None
    )
    binary.exports["_spare"].name = "_seven"
    assert call("_seven", saved(binary)) == 7


def read_everything(binary):
    for name in ("sections", "segments", "symbols", "relocations", "fixups", "imports", "exports"):
        with contextlib.suppress(bfdpy.Error):
            dict(getattr(binary, name).columns())
    for name in (
        "entry",
        "soname",
        "libraries",
        "rpaths",
        "build_id",
        "signature",
        "minimum_os",
        "indirect_symbols",
        "optimization_hints",
    ):
        with contextlib.suppress(bfdpy.Error):
            getattr(binary.native, name)


def edit_everything(binary):
    for edit in (
        lambda: None,
        lambda: binary.sections.add("__NEW,__new", b"x"),
        lambda: binary.libraries.insert(0, "/first"),
        lambda: [
            setattr(one, "name", "_renamed" * 9)
            for one in (*binary.imports[:1], *binary.exports[:1])
        ],
        lambda: binary.exports.remove(*binary.exports[-2:]),
        lambda: binary.sections.reorder(binary.sections[::-1]),
        binary.strip,
    ):
        with contextlib.suppress(bfdpy.Error):
            edit()
            binary.to_bytes(rebuild=True)


def damaged(data, rng):
    data = bytearray(data)
    busy = np.flatnonzero(np.frombuffer(data, np.uint8))
    for _ in range(rng.randint(1, 3)):
        data[min(int(rng.choice(busy)) + rng.randrange(4), len(data) - 1)] = rng.choice(
            [0, 1, 0x7F, 0x80, 0xFF, rng.randrange(256)]
        )
    return bytes(data)


def samples():
    yield from (images.user(name) for name in ("arm64-chains", "x86_64-opcodes", "i386-classic"))
    yield from (clang(images.USER, cpu, "-O1") for cpu in ("x86_64", "aarch64", "i386"))


@pytest.mark.filterwarnings("error")
def test_damage_raises_only_our_errors():
    rng = random.Random(1)
    for data in samples():
        for _ in range(25):
            with contextlib.suppress(bfdpy.Error):
                binary = bfdpy.open_binary(damaged(data, rng))
                read_everything(binary)
                edit_everything(binary)


NAMES = st.text("ab_é\udcff", max_size=6)
TARGETS = st.builds(opcodes.Target, NAMES, st.integers(-3, 300), st.integers(0, 1))
OFFSET = st.integers(0, 40).map(lambda n: 8 * n) | st.integers(0, 1 << 40)


@given(
    st.dictionaries(
        NAMES, st.tuples(st.sampled_from([0, 1, 4, 8, 16]), st.integers(0, (1 << 64) - 1))
    )
)
def test_tries_decode_to_what_was_encoded(exports):
    names = sorted(exports, key=lambda name: name.encode(errors="surrogateescape"))
    flags, values = ([exports[name][part] for name in names] for part in range(2))
    extras = {row: "é" * 99 if bits == 8 else 77 for row, bits in enumerate(flags) if bits >= 8}
    data = encode_trie(trie := Trie(names, flags, values, extras))
    assert decode_trie(Source(data), 0, len(data)) == trie


@given(
    st.lists(
        st.tuples(
            st.integers(0, 2), OFFSET, st.integers(1, 2), TARGETS, st.integers(-(1 << 63), 1 << 62)
        )
    )
)
def test_opcodes_decode_to_what_was_encoded(rows):
    def cursor(data):
        return Cursor(Source(data), 0, len(data), "opcodes")

    places = [np.array([row[part] for row in rows], np.int64) for part in range(3)]
    data = opcodes.encode_rebases(opcodes.Rebases(*places), 8)
    assert [column.tolist() for column in opcodes.decode_rebases(cursor(data), 8)] == [
        column.tolist() for column in places
    ]
    numbers, addends = np.arange(len(rows)), np.array([row[4] for row in rows], np.int64)
    data = opcodes.encode_binds(
        opcodes.Binds(*places, numbers, addends, numbers), [row[3] for row in rows], 8
    )
    found = opcodes.decode_binds(cursor(data), 8, targets := {}, "bind")
    named = [list(targets)[index] for index in found.target]
    assert list(zip(*found[:3], named, found.addend, strict=True)) == rows


@given(st.lists(st.tuples(TARGETS, st.sampled_from([0, 0, -5, 1 << 31, -(1 << 63)]))))
def test_chained_imports_decode_to_what_was_encoded(rows):
    chains = Chains([None, None], [row[0] for row in rows], [row[1] for row in rows])
    assert decode_chains(Source(encode_chains(chains)), 2) == chains
