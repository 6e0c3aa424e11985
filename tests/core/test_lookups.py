import pytest

import bfdpy


@pytest.mark.parametrize(
    ("name", "plain"),
    [
        ("_ZN2ns1fEi", "ns::f(int)"),
        ("__ZN2ns1fEi", "ns::f(int)"),
        ("?f@ns@@YAHH@Z", "int __cdecl ns::f(int)"),
        ("_RNvCs123_5crate4main", "crate::main"),
        ("_ZN10_$LT$T$GT$4a..b17h0123456789abcdefE", "<T>::a::b::h0123456789abcdef"),
        *((name, name) for name in ("main", "i", "", "_Z", "?", "_Z1\udcffv")),
    ],
)
def test_demangling(name, plain):
    assert bfdpy.demangle(name) == plain


@pytest.fixture
def binary():
    binary = bfdpy.new("elf", "x86_64")
    text = binary.sections.add(".text", bytes(64), "code")
    binary.symbols.add("outer", text, 0, 32)
    binary.symbols.add("inner", text, 8, 4, "local")
    binary.symbols.add("outer", text, 40, 0, "local")
    binary.symbols.add("inner", text, 48, 4, "local")
    return binary


def test_a_name_means_the_global_symbol_or_is_ambiguous(binary):
    symbols = binary.symbols
    assert symbols["outer"].binding == "global"
    assert [symbol.offset for symbol in symbols.all("inner")] == [8, 48]
    with pytest.raises(bfdpy.AmbiguousNameError, match="inner"):
        symbols.get("inner")
    assert ("inner" in symbols, "absent" in symbols, symbols.get("absent")) == (True, False, None)
    with pytest.raises(KeyError, match="absent"):
        symbols["absent"]


@pytest.mark.parametrize("format", ["elf", "macho"])
def test_the_first_lookups_in_a_long_table_decode_no_names(format):
    made = bfdpy.new(format, "x86_64")
    text = made.sections.add("__TEXT,__text", bytes(2000), "code")
    for offset in range(2000):
        made.symbols.add(f"f{offset % 1500}", text, offset, binding="local")
    symbols = bfdpy.open(made.to_bytes()).symbols
    assert [symbol.offset for symbol in symbols.all("f7")] == [7, 1507]
    assert (symbols["f900"].offset, "7" in symbols, symbols.all("")) == (900, False, [])
    assert "name" not in symbols.table.lists
    symbols["f900"].name = "renamed"
    assert (symbols["renamed"].offset, "f900" in symbols) == (900, False)


def test_items_and_lookups_follow_edits(binary):
    first, second = binary.symbols.all("inner")
    first.name = "renamed"
    assert binary.symbols["inner"] == second
    binary.symbols.remove(first)
    assert (second.offset, "renamed" in binary.symbols) == (48, False)
    with pytest.raises(bfdpy.NotFoundError):
        first.name = "too late"
    with pytest.raises(bfdpy.NotFoundError):
        bfdpy.new("elf", "x86_64").symbols.remove(second)


def test_columns_match_the_items(binary):
    binary.symbols.add("undefined")
    columns = binary.symbols.columns()
    assert columns["address"].tolist() == [symbol.address for symbol in binary.symbols]
    assert columns["name"].tolist() == binary.symbols.names()
    assert columns["section"].tolist()[-2:] == [binary.sections.names().index(".text"), -1]
    assert not columns["size"].flags.writeable


@pytest.mark.parametrize(
    ("offset", "start"),
    [(0, 0), (8, 8), (11, 8), (12, 0), (32, None), (47, 40), (52, None), (64, None)],
)
def test_the_symbol_at_an_address(binary, offset, start):
    symbol = binary.symbol_at(offset)
    assert (symbol and symbol.offset) == start


def test_the_section_at_an_address(binary):
    text = binary.sections[".text"]
    assert [binary.section_at(at) for at in (0, 63, 64)] == [text, text, None]
    binary.write(2, b"hi")
    assert binary.read(1, 4) == b"\0hi\0"
    with pytest.raises(bfdpy.InvalidValueError):
        binary.read(63, 2)
    binary.sections.add(".data", bytes(8))
    with pytest.raises(bfdpy.AmbiguousNameError):
        binary.section_at(0)
    assert binary.symbols.at(0, text).name == "outer"
