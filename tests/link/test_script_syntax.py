"""Reading scripts, before any link."""

import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

import bfdpy
from bfdpy.link.script.parser import Reader
from bfdpy.link.script.stub import read_stub
from bfdpy.link.script.text import read_text
from bfdpy.link.script.versions import VersionMatcher

STUBS = [
    "/* GNU ld script\n*/\nOUTPUT_FORMAT(elf64-x86-64)\nGROUP ( /lib/libm-2.36.a /lib/mvec.a )\n",
    'OUTPUT_FORMAT("elf32-littlearm", "elf32-bigarm",\n "elf32-littlearm")\nINPUT(a.o,b.o)',
    "GROUP ( /lib/libc.so.6 =/lib/libc_nonshared.a  AS_NEEDED ( /lib64/ld.so.2 ) )",
    "/* A */\r\nGROUP ( libgcc_s.so.1 -lgcc )\r\n",
]


def read(text):
    return Reader().read(text, "a.ld")


@pytest.mark.parametrize("text", STUBS)
def test_library_stubs_are_read_as_the_parser_reads_them(text):
    assert len(read(text).inputs) >= 2
    assert read_stub(text, "a.ld") == read(text).inputs


@pytest.mark.parametrize(
    "text", ["GROUP(a /* b */ c)", 'INPUT("a b")', "INPUT(a) INPUT(b)", "INPUT(AS_NEEDED(a) b)"]
)
def test_other_input_scripts_are_left_to_the_parser(text):
    assert read_stub(text, "a.ld") is None
    assert read(text).inputs


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a = 1\nb = 2;", r"a.ld:2: syntax error at 'b = 2;'; is ';' missing"),
        ("SECTIONS {\n .a : { *(.a) }\n", r"a.ld:2: syntax error at the end of the file"),
        ("a = 1;\r\n\r\n/* b", r"a.ld:3: this comment is never closed"),
        ("\na = 0x1g;", r"a.ld:2: 0x1g is not a number"),
        ("a = " + "9" * 5000 + ";", r"a.ld:1: 9+ is not a number"),
        ("a = SQRT(4);", r"unknown function SQRT"),
        ("a = MAX(4);", r"wrong number of arguments to MAX"),
        ("NOCROSSREFS(.a .b)", r"unsupported command NOCROSSREFS"),
        ("MEMORY { a (rq) : o = 0, l = 1 }", r"unknown memory attribute q"),
        ("SECTIONS { PROVIDE(. = 1); }", r"cannot set the location counter"),
        ("SECTIONS { .a : AT(1) { } AT> b }", r"both a load address and a load region"),
        ("SECTIONS { .a : { } } INSERT AFTER .text", r"earlier SECTIONS that describes .text"),
        ("INCLUDE nowhere.ld", r"a.ld:1: cannot find nowhere.ld"),
        ("a = 1;".encode("utf-16").decode("latin-1"), r"must be UTF-8"),
    ],
    ids=lambda text: ascii(text[:20]),
)
def test_faults_are_reported_with_their_line(text, message):
    with pytest.raises(bfdpy.LinkError, match=message):
        read(text)


def test_scripts_as_vendors_save_them(tmp_path):
    plain = "/* é */\nENTRY(go)\nSECTIONS {\n .a : { *(.a) } /* © */\n}\nb = 4K;\n"
    path = tmp_path / "a.ld"
    for data in (plain.encode("utf-8-sig"), plain.replace("\n", "\r\n").encode("cp1252")):
        path.write_bytes(data)
        script = read(read_text(str(path)))
        assert script.entry == "go"
        assert [(each.name, each.place.line) for each in script.commands] == [(".a", 4), ("b", 6)]


def test_include_works_in_every_kind_of_block(tmp_path):
    parts = {"top": "ENTRY(go)", "ram": "RAM : o = 1, l = 2", "data": ".d : { INCLUDE in }"}
    for name, text in (parts | {"in": "*(.d) end = .;"}).items():
        (tmp_path / name).write_text(text)
    text = (
        f'SEARCH_DIR("{tmp_path}") INCLUDE top MEMORY {{ INCLUDE ram }} SECTIONS {{ INCLUDE data }}'
    )
    script = read(text)
    assert (script.entry, script.regions[0].name) == ("go", "RAM")
    assert script.commands[0].contents[1].place == (str(tmp_path / "in"), 1)


@pytest.mark.parametrize(
    ("body", "count", "message"),
    [
        ("INCLUDE 0", 1, "0 includes itself"),
        ("INCLUDE {next}", 30, "limits.depth"),
        ("INCLUDE {next} " * 9, 9, "more than 1000 files"),
    ],
)
def test_includes_are_bounded(tmp_path, body, count, message):
    for number in range(count):
        (tmp_path / str(number)).write_text(body.format(next=number + 1))
    (tmp_path / str(count)).write_text("")
    with pytest.raises(bfdpy.LinkError, match=message):
        Reader([str(tmp_path)]).read("INCLUDE 0", "a.ld")


WORDS = """SECTIONS MEMORY PHDRS OVERLAY VERSION INSERT AFTER KEEP SORT AT ALIGN PROVIDE ASSERT
{ } { } ( ) ( ) : ; = , > * . .a a 1 "b" /* */"""


@given(
    st.sampled_from(["", "SECTIONS {", "SECTIONS { .a : {"]),
    st.lists(st.sampled_from(WORDS.split())),
)
def test_nonsense_is_read_or_refused(start, words):
    with contextlib.suppress(bfdpy.LinkError):
        assert read(" ".join([start, *words, "}" * start.count("{")])).commands is not None


VERSIONS = """
# The first release.
V1 { global: open; read_*; extern "C++" { "ns::f(int)"; ns::g* }; local: read_secret; *; };
V2 { read_more*; "odd*"; local: read_[x-z]; } V1;
"""


@pytest.mark.parametrize(
    ("name", "verdict"),
    [
        ("open", ("V1", False)),
        ("read_all", ("V1", False)),
        ("read_secret", ("V1", True)),
        ("read_more_still", ("V2", False)),
        ("read_x", ("V1", False)),
        ("odd*", ("V2", False)),
        ("oddly", ("V1", True)),
        ("_ZN2ns1fEi", ("V1", False)),
        ("_ZN2ns1fEl", ("V1", True)),
        ("_ZN2ns2goEv", ("V1", False)),
    ],
)
def test_version_scripts_give_each_name_its_version(name, verdict):
    versions = Reader().read_versions(VERSIONS, "a.map")
    assert versions[1].parents == ("V1",)
    assert VersionMatcher(versions).match(name) == verdict


def test_a_version_script_may_only_list_exports():
    matcher = VersionMatcher(read("VERSION { { a; }; }").versions)
    assert (matcher.match("a"), matcher.match("b")) == ((None, False), None)


@pytest.mark.parametrize(
    ("text", "message"),
    [("A {}; A {};", "twice"), ("A {} B;", "unknown version B"), ("{}; A {};", "the only one")],
)
def test_versions_must_fit_together(text, message):
    with pytest.raises(bfdpy.LinkError, match=message):
        Reader().read_versions(text, "a.map")
