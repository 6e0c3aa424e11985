"""Archives, with no other tool than a compiler."""

import gc
import pickle
import weakref

import pytest
from hypothesis import given
from hypothesis import strategies as st

import bfdpy
from bfdpy.backends.archive.index import Listing
from bfdpy.backends.archive.writer import Item, Symbols, write_archive
from bfdpy.codec.patchwork import Patchwork
from tests.containers.inputs import FIRST, LONG_NAME, SECOND, compiled, crafted, entry, index_of

FLAVORS = ["gnu", "gnu64", "bsd", "darwin", "darwin64", "windows"]
BITCODE = b"BC\xc0\xde" + bytes(20)


def library(format="elf", flavor=None):
    archive = bfdpy.Archive.new(flavor)
    archive.add("first.o", compiled(FIRST, format))
    archive.add(LONG_NAME, bfdpy.open(compiled(SECOND, format)))
    archive.add("notes.txt", b"odd")
    return bfdpy.open(archive.to_bytes())


def with_bitcode():
    index = (1).to_bytes(4, "big") + (80).to_bytes(4, "big") + b"lto\0"
    return bfdpy.open(crafted(entry("/", index), entry("lto.o/", BITCODE)))


@pytest.mark.parametrize(
    ("format", "flavor", "prefix"),
    [("elf", "gnu", ""), ("coff", "windows", ""), ("macho", "darwin", "_")],
)
def test_the_flavor_follows_the_members(format, flavor, prefix):
    archive = library(format)
    assert archive.flavor == flavor
    assert archive.members.names() == ["first.o", LONG_NAME, "notes.txt"]
    assert [binary.format for binary in archive.binaries()] == [format, format]
    assert archive.members["notes.txt"].binary is None
    expected = {"first": "first.o", "table": "first.o", "use": "first.o", "second": LONG_NAME}
    assert index_of(archive) == {prefix + name: member for name, member in expected.items()}


@pytest.mark.parametrize("flavor", FLAVORS)
def test_every_flavor_is_recognised_and_rebuilt(flavor):
    archive = library(flavor=flavor)
    data = archive.to_bytes()
    assert (archive.flavor, archive.edited) == (flavor, False)
    assert index_of(archive)["second"] == LONG_NAME
    assert archive.to_bytes(rebuild=True) == data
    archive.remove(archive.add("passing", b"through"))
    assert archive.edited
    assert archive.to_bytes() == data


def test_rebuilding_encodes_the_headers_from_the_model():
    archive = bfdpy.open(crafted(entry("a/", b"1")))
    archive.native.entries[0].header.ar_uid = b"77    "
    assert b"77" in archive.to_bytes(rebuild=True)


NAMES = st.text("ab /#1.é\udcff", min_size=1, max_size=20)
CONTENTS = st.binary(max_size=9).map(lambda data: data and b"t" + data)


@given(st.sampled_from(FLAVORS), st.lists(st.tuples(NAMES, CONTENTS), max_size=5))
def test_any_names_and_contents_come_back(flavor, members):
    archive = bfdpy.Archive.new(flavor)
    for name, data in members:
        archive.members.add(name, data)
    data = archive.to_bytes()
    assert [(member.name, member.data) for member in bfdpy.open(data).members] == members
    assert bfdpy.open(data).to_bytes(rebuild=True) == data


def test_an_empty_archive():
    assert bfdpy.Archive.new().to_bytes() == b"!<arch>\n"
    archive = bfdpy.open(b"!<arch>\n")
    assert (list(archive.members), archive.symbol_index()) == ([], {})
    assert archive.to_bytes(rebuild=True) == b"!<arch>\n"


def test_two_members_of_one_name():
    archive = bfdpy.Archive.new()
    one, two = archive.add("a.o", compiled(FIRST)), archive.add("a.o", compiled(SECOND))
    with pytest.raises(bfdpy.AmbiguousNameError):
        archive.members["a.o"]
    assert archive.members.all("a.o") == [one, two]
    reopened = bfdpy.open(archive.to_bytes())
    assert reopened.symbol_index()["second"] is reopened.members[1]
    one.name = "b.o"
    assert (archive.members["a.o"], archive.members["b.o"]) == (two, one)
    archive.remove(two)
    assert "a.o" not in archive.members
    with pytest.raises(bfdpy.NotFoundError):
        archive.remove(two)


@pytest.mark.parametrize("flavor", ["gnu", "windows", "darwin"])
def test_a_second_definition_takes_over_when_the_first_is_removed(flavor):
    archive = library(flavor=flavor)
    archive.add("spare.o", compiled(FIRST))
    archive = bfdpy.open(archive.to_bytes())
    assert index_of(archive)["first"] == "first.o"
    archive.remove("first.o")
    assert index_of(bfdpy.open(archive.to_bytes()))["first"] == "spare.o"


@pytest.mark.parametrize("format", ["elf", "coff", "macho"])
def test_edits_through_binaries_are_saved(format, tmp_path):
    library(format).save(path := tmp_path / "lib.a")
    archive = bfdpy.open(path)
    next(archive.binaries()).symbols["_table" if format == "macho" else "table"].name = "renamed"
    assert "renamed" in archive.symbol_index()
    archive.save(path)
    saved = bfdpy.open(path)
    assert index_of(saved)["renamed"] == "first.o"
    assert not {"table", "_table"} & saved.symbol_index().keys()
    assert "renamed" in saved.members["first.o"].binary.symbols


def test_an_added_binary_is_copied():
    archive, binary = bfdpy.Archive.new(), bfdpy.open(compiled(FIRST))
    member = archive.add("a.o", binary)
    binary.symbols["first"].name = "later"
    assert member.data == compiled(FIRST)


def test_assigning_data():
    archive = library()
    archive.members["first.o"].data = compiled(FIRST)
    assert not archive.edited
    archive.members["first.o"].data = b"gone"
    assert index_of(bfdpy.open(archive.to_bytes())) == {"second": LONG_NAME}


def test_the_index_is_read_without_opening_members():
    archive = bfdpy.open(library().to_bytes().replace(b"\x7fELF\x02", b"\x7fELF\x09"))
    assert index_of(archive)["first"] == "first.o"
    with pytest.raises(bfdpy.FormatError, match=r"\(first\.o\)"):
        next(archive.binaries())
    archive.remove("notes.txt")
    assert index_of(bfdpy.open(archive.to_bytes()))["first"] == "first.o"


def test_bitcode_keeps_its_index_entries():
    archive = with_bitcode()
    archive.members["lto.o"].name = LONG_NAME
    archive.add("second.o", compiled(SECOND))
    assert index_of(bfdpy.open(archive.to_bytes())) == {"lto": LONG_NAME, "second": "second.o"}


@pytest.mark.parametrize("data", [BITCODE, b"\0\0\xff\xff\x01\0\x64\x86" + bytes(60), b"\x7fELF\2"])
def test_an_object_that_cannot_be_indexed_is_refused(data):
    archive = with_bitcode()
    with pytest.raises(bfdpy.Error):
        archive.add("more.o", data)
    with pytest.raises(bfdpy.Error):
        archive.members[0].data = data + b"!"
    assert not archive.edited
    archive.add("more.o", data, symbols=["more"])
    assert index_of(bfdpy.open(archive.to_bytes())) == {"lto": "lto.o", "more": "more.o"}


@pytest.mark.parametrize("name", ["", "two\nlines", "nul\0", None])
def test_bad_names_are_refused(name):
    with pytest.raises(bfdpy.InvalidValueError):
        bfdpy.Archive.new().add(name, b"")


def test_a_debian_package_keeps_its_plain_names_and_gains_no_index():
    first = entry("debian-binary", b"2.0\n")
    archive = bfdpy.open(crafted(first, entry("data.tar", b"old")))
    archive.members["data.tar"].data = b"new!"
    assert archive.to_bytes() == crafted(first, entry("data.tar", b"new!"))


def test_an_unknown_table_is_copied_but_blocks_edits():
    data = crafted(entry("/<XFGHASHMAP>/", b"hashes"), entry("a/", b"1"))
    archive = bfdpy.open(data)
    assert (archive.members.names(), archive.to_bytes(rebuild=True)) == (["a"], data)
    archive.remove("a")
    with pytest.raises(bfdpy.UnsupportedError, match="XFGHASHMAP"):
        archive.to_bytes()


@pytest.mark.parametrize("end", [b"", b"\0", b"\n\n\n"])
def test_the_last_padding_may_be_anything(end):
    data = crafted(entry("a/", b"1"))[:-1] + end
    assert bfdpy.open(data).members["a"].data == b"1"
    assert bfdpy.open(data).to_bytes(rebuild=True) == data


@pytest.mark.parametrize(
    ("damaged", "field"),
    [
        (entry("a/", b"12", size=999), "ar_size"),
        (entry("a/", size="-1"), "ar_size"),
        (entry("/40"), "ar_name"),
        (entry("#1/9", b"ab"), "ar_name"),
        (entry("a/").replace(b"`", b"'"), "ar_fmag"),
        (entry("a/")[:30], "ar_hdr"),
    ],
)
def test_damage_names_its_field(damaged, field):
    with pytest.raises(bfdpy.FormatError) as caught:
        list(bfdpy.open(crafted(damaged)).members)
    assert caught.value.field == field


@pytest.mark.parametrize("index", [b"\xff" * 8, b"\0\0\0\1\0\0\0\3a\0", b""])
def test_a_damaged_index_leaves_the_members_readable(index):
    archive = bfdpy.open(crafted(entry("/", index), entry("a/", b"1")))
    with pytest.raises(bfdpy.FormatError, match="symbol index"):
        archive.symbol_index()
    assert archive.members["a"].data == b"1"


@given(st.sampled_from(FLAVORS), st.data())
def test_damage_raises_only_our_errors(flavor, data):
    archive = bfdpy.Archive.new(flavor)
    archive.add(LONG_NAME, BITCODE, symbols=["one", "two"])
    damaged = bytearray(archive.to_bytes())
    for _ in range(3):
        damaged[data.draw(st.integers(8, len(damaged) - 1))] = data.draw(
            st.sampled_from(b"\0\1/9 \xff")
        )
    archive = bfdpy.open(damaged)
    try:
        assert archive.to_bytes(rebuild=True) == damaged
        archive.symbol_index()
        archive.add("a", b"")
        assert bfdpy.open(archive.to_bytes()).members[-1].name == "a"
    except bfdpy.Error:
        pass


def past_4_gib(flavor):
    zeros = Patchwork()
    zeros.resize(1 << 32)
    items = [Item("large", zeros, is_object=False), Item("a.o", Patchwork(), is_object=True)]
    return write_archive(flavor, items, Symbols(Listing([("a", 1)]), Listing([]), "<"))


def test_past_4_gib_the_index_widens():
    assert b"/SYM64/" in past_4_gib("gnu").read(0, 100)
    assert b"__.SYMDEF_64" in past_4_gib("darwin").read(0, 100)
    with pytest.raises(bfdpy.LayoutError, match="4 GiB"):
        past_4_gib("windows")


def test_archives_nest_but_not_without_end():
    data = compiled(FIRST)
    for depth in range(1, bfdpy.limits.depth + 2):
        data = crafted(entry("inner/", data))
        if depth == 3:
            archive = bfdpy.open(data)
            next(archive.binaries()).symbols["first"].name = "deep"
            assert "deep" in next(bfdpy.open(archive.to_bytes()).binaries()).symbols
    with pytest.raises(bfdpy.LimitError):
        list(bfdpy.open(data).binaries())


def test_dropping_an_archive_frees_it_at_once():
    archive = library()
    list(archive.binaries()), archive.symbol_index()
    references = [weakref.ref(each) for each in (archive.native, *archive.members)]
    gc.disable()
    try:
        del archive
        assert not any(reference() for reference in references)
    finally:
        gc.enable()


def test_pickling_keeps_edits():
    archive = library()
    archive.remove("first.o")
    assert pickle.loads(pickle.dumps(archive)).members.names() == [LONG_NAME, "notes.txt"]
