"""What COFF objects ask of a link, and links with few options."""

import pytest

import bfdpy
from bfdpy.cli.main import main
from bfdpy.link.options import Input
from tests.link.test_pe_images import CALLEE, CALLER, directives, parsed
from tests.pe.inputs import clang, emulate

ALIAS = ".weak f\n.set f, g\n"


@pytest.fixture
def options(tmp_path):
    archive = bfdpy.Archive.new()
    archive.add("callee.obj", clang(CALLEE))
    archive.save(tmp_path / "seven.lib")
    return {"entry": "start", "library_paths": [tmp_path]}


def result(image, name="start"):
    return bfdpy.emulate(bfdpy.load(image)).call(name)


def test_a_search_goes_by_the_objects_format(options):
    image = bfdpy.link([clang(CALLER), Input("seven", search=True)], **options)
    assert emulate(image.to_bytes()) == 7


def test_default_libraries_come_last(options):
    source = directives("/defaultlib:absent", "/defaultlib:seven.lib") + CALLER
    caller = clang(source, abi="msvc")
    assert emulate(bfdpy.link([caller], **options).to_bytes()) == 7
    own = bfdpy.Archive.new()
    own.add("own.obj", clang(CALLEE.replace("7", "8")))
    assert emulate(bfdpy.link([caller, own], **options).to_bytes()) == 8
    with pytest.raises(bfdpy.LinkError, match="undefined symbol: f"):
        bfdpy.link([caller, clang(directives("/nodefaultlib:SEVEN"), abi="msvc")], **options)


def test_sections_are_merged():
    source = """__attribute__((section(".one$a"))) const int one = 1;
    __attribute__((section(".two"))) const int two = 2;
    int three = 3; int start(void) { return *(volatile int *)&one + three; }"""
    code = clang(directives("/merge:.one=.two", "/merge:.two=.data") + source, abi="msvc")
    image = bfdpy.link([code], entry="start")
    assert {image.symbols[name].section.name for name in ("one", "two", "three")} == {".data"}
    assert emulate(image.to_bytes()) == 4


def test_the_first_of_two_weak_definitions_wins():
    sources = [f"__attribute__((weak)) int f(void) {{ return {n}; }}" for n in (3, 4)]
    image = bfdpy.link([clang(CALLER), *map(clang, sources)], entry="start")
    assert emulate(image.to_bytes()) == 3


@pytest.mark.parametrize(
    ("format", "entry"), [("pe", "start"), ("elf", "start"), ("macho", "_start")]
)
def test_a_weak_alias_of_another_files_symbol(format, entry):
    inputs = [clang(CALLER), clang(ALIAS, suffix=".s")]
    target = clang("int g(void) { return 9; }")
    assert result(bfdpy.link([*inputs, target], format=format, entry=entry), entry) == 9
    with pytest.raises(bfdpy.LinkError, match=r"undefined symbol: _?g"):
        bfdpy.link(inputs, format=format, entry=entry)


def test_an_object_cannot_keep_such_an_alias():
    with pytest.raises(bfdpy.LinkError, match="weak alias f of g"):
        bfdpy.link([clang(ALIAS, suffix=".s")], kind="object")


def test_a_program_that_calls_a_given_address_stays_put():
    image = bfdpy.link([clang(CALLER)], entry="start", symbols={"f": 0x150000000})
    assert parsed(image).FILE_HEADER.IMAGE_FILE_RELOCS_STRIPPED
    (call,) = (
        each for each in bfdpy.disassemble(image.symbols["start"]) if "call" in each.mnemonic
    )
    assert call.target == 0x150000000


def test_the_command_names_a_dll_after_its_file(tmp_path):
    (tmp_path / "f.o").write_bytes(clang(CALLEE))
    main(["link", "--kind", "library", str(tmp_path / "f.o"), "-o", str(tmp_path / "f.dll")])
    assert bfdpy.open_binary(tmp_path / "f.dll").soname == "f.dll"


def test_constant_pointers_go_where_dyld_can_write():
    source = "int v = 5; int *const p = &v; int start(void) { return **(int *volatile *)&p; }"
    image = bfdpy.link([clang(source)], format="macho", entry="_start")
    assert image.symbols["_p"].section == image.sections["__DATA_CONST,__const"]
    assert result(image, "_start") == 5
