"""What ends up in the output, for each kind of it."""

import hashlib

import pytest

import bfdpy
from tests.link.objects import EXIT_WITH_ANSWER, assembled, compiled, defining, failure, value_of
from tests.link.programs import execute
from tests.toolchain import run

ANSWER = "int answer(void) { return 42; }"


def program(**options):
    debug = assembled(".section .debug_info\n.quad answer")
    return bfdpy.link([assembled(EXIT_WITH_ANSWER), compiled(ANSWER), debug], **options)


def test_strings_and_constants_are_stored_once():
    source = """
        .section .rodata.str1.1,"aMS",@progbits,1
        .Lown: .asciz "{0}"
        .Lshared: .asciz "shared"
        .section .rodata.cst8,"aM",@progbits,8
        .Lconstant: .quad 77
        .data
        {0}: .quad .Lown, .Lshared + 2, .Lconstant, .rodata.str1.1 + 4
    """
    image = bfdpy.link([assembled(source.format(name)) for name in ("one", "two")], entry=0)
    one, two = ([value_of(image, name, 8, 8 * n) for n in range(4)] for name in ("one", "two"))
    assert one[1:] == two[1:]
    assert [image.read(at, 3) for at in (one[0], *two)] == [
        b"one",
        b"two",
        b"are",
        b"M\0\0",
        b"sha",
    ]
    assert image.sections[".rodata"].data.count(b"shared") == 1


def test_old_constructor_tables_join_the_new_in_order():
    source = """
        .section .ctors,"aw"
        .quad d, c
        .section .init_array.7,"aw"
        .quad b
        .section .ctors.65530,"aw"
        .quad a
    """
    image = bfdpy.link([assembled(source)], entry=0, symbols={"a": 1, "b": 2, "c": 3, "d": 4})
    assert image.sections[".init_array"].data[::8] == b"\1\2\3\4"


def test_output_is_deterministic_and_its_id_is_its_hash():
    image = program(build_id=True)
    assert image.to_bytes() == program(build_id=True).to_bytes()
    blank = image.to_bytes().replace(image.build_id, bytes(20))
    assert image.build_id == hashlib.sha1(blank).digest()
    assert program(build_id=b"four").build_id == b"four"


def test_strip():
    assert ".debug_info" in program().sections
    assert ".debug_info" not in program(strip="debug").sections
    assert "answer" in program(strip="debug").symbols
    assert not program(strip="all").symbols


def test_the_stack_is_executable_only_on_request():
    asks = defining()
    asks.native.executable_stack = True
    assert program().native.executable_stack is False
    assert bfdpy.link([asks], entry=0).native.executable_stack is True
    assert bfdpy.link([asks], entry=0, executable_stack=False).native.executable_stack is False


def test_map_file(tmp_path):
    address = program(map_file=tmp_path / "map").symbols["answer"].address
    rows = [line.split() for line in (tmp_path / "map").read_text().splitlines()]
    assert [row[0] for row in rows if row[-1] == "answer"] == [f"{address:x}"]


def test_section_starts(tmp_path):
    image = program(section_starts={".text": 0x7000000})
    assert image.entry == 0x7000000
    execute(image, tmp_path, status=42)
    starts = {".text": 0x1000, ".data": 0x1004}
    inputs = [compiled(ANSWER), defining()]
    assert "overlaps .data" in failure(inputs, section_starts=starts)


def test_a_flat_patch_calls_into_the_image_it_is_for(tmp_path):
    host = assembled(".globl answer, base\nanswer: .fill 64, 1, 0xcc\nbase: mov $40, %eax\nret")
    image = bfdpy.link([assembled(EXIT_WITH_ANSWER), host])
    code = assembled("call base\nadd two(%rip), %eax\nret\n.section .rodata\ntwo: .long 2")
    address = image.symbols["answer"].address
    patch = bfdpy.link([code], kind="flat", address=address, symbols=image).to_bytes()
    assert len(patch) == 16
    image.write(address, patch)
    execute(image, tmp_path, status=42)


def mixed_inputs():
    coff = "extern int forty; int two(void); int answer(void) { return forty + two(); }"
    macho = 'const char *text = "\\2"; int forty = 40; int two(void) { return *text; }'
    return [compiled(coff, format="coff"), compiled(macho, format="macho")]


def test_three_formats_in_one_program(tmp_path):
    inputs = [assembled(EXIT_WITH_ANSWER), *mixed_inputs()]
    assert "format=" in failure(inputs)
    execute(bfdpy.link(inputs, format="elf", gc=True), tmp_path, status=42)


@pytest.mark.parametrize("format", ["elf", "coff", "macho"])
def test_relocatable_output_in_each_format(format, tmp_path):
    sources = (
        "int part(void); static volatile int own = 2; int answer(void) { return own + part(); }",
        "static volatile int own = 40; int part(void) { return own; }",
    )
    combined = bfdpy.link([compiled(source, format=format) for source in sources], kind="object")
    assert (combined.format, combined.kind) == (format, "object")
    execute(bfdpy.link([assembled(EXIT_WITH_ANSWER), combined], format="elf"), tmp_path, status=42)
    combined.save(tmp_path / "all.o")
    linker = {
        "elf": ["ld.lld", "-e", "answer", "-o", "out"],
        "coff": ["lld-link", "/entry:answer", "/subsystem:console", "/out:out"],
        "macho": [
            "ld64.lld",
            "-arch",
            "x86_64",
            "-platform_version",
            "macos",
            "13",
            "13",
            "-dylib",
        ],
    }
    run(*linker[format], "all.o", cwd=tmp_path)
