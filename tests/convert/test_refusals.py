import pickle

import pytest

import bfdpy
from tests.convert.targets import compile_with
from tests.toolchain import compile_object, run, zig_target

CODE = "int f(int x) { return x + 1; }"
THROWS = "void g(); int f() { try { g(); } catch (...) { return 1; } return 0; }"


def built(text, format="elf", arch="x86_64", flags="-O1", suffix=".c"):
    return compile_object(text, zig_target(format, arch), *flags.split(), suffix=suffix)


@pytest.mark.parametrize(
    ("arch", "source", "target", "hazard"),
    [
        ("x86_64", "elf", "coff", "red zone"),
        ("x86_64", "coff", "macho", "ms_abi"),
        ("aarch64", "elf", "macho", "x18"),
        ("i386", "coff", "elf", "structures"),
    ],
)
def test_foreign_code_needs_consent_and_data_does_not(arch, source, target, hazard):
    with pytest.raises(bfdpy.ConversionError, match=f"(?s){hazard}.*allow_foreign_abi"):
        bfdpy.convert(built(CODE, source, arch), target)
    assert bfdpy.convert(built(CODE, source, arch), target, allow_foreign_abi=True).format == target
    assert bfdpy.convert(built("int x = 1, *p = &x;", source, arch), target).format == target


@pytest.mark.parametrize(("source", "target"), [("elf", "macho"), ("macho", "elf")])
def test_x86_64_code_goes_between_elf_and_macho_with_its_unwind_tables(source, target):
    converted = bfdpy.convert(built(CODE, source), target)
    assert [each.name[-8:] for each in converted.sections if each.kind == "unwind"] == ["eh_frame"]


@pytest.mark.parametrize(
    ("source", "target"), [("elf", "coff"), ("coff", "macho"), ("macho", "elf")]
)
@pytest.mark.parametrize(
    ("text", "suffix", "cause"),
    [
        ("_Thread_local int t; int f(void) { return t++; }", ".c", "thread-local"),
        ("extern _Thread_local int t; int f(void) { return t; }", ".c", "thread-local"),
        (THROWS, ".cpp", "exception"),
    ],
)
def test_consent_does_not_excuse_what_cannot_be_expressed(source, target, text, suffix, cause):
    with pytest.raises(bfdpy.ConversionError, match=cause):
        bfdpy.convert(built(text, source, suffix=suffix), target, allow_foreign_abi=True)


@pytest.mark.parametrize("target", ["coff", "macho"])
def test_every_obstacle_is_listed_with_a_remedy(target):
    text = """
        movl $table, %eax
        movl %fs:local@tpoff, %eax
        call __stack_chk_fail
        lea __start_things(%rip), %rax
        .globl chosen; .type chosen, @gnu_indirect_function
        chosen: ret
    """
    source = bfdpy.open(built(text, flags="", suffix=".s"))
    source.native.executable_stack = True
    with pytest.raises(bfdpy.ConversionError) as caught:
        bfdpy.convert(source, target, allow_foreign_abi=True)
    causes = [
        "32-bit absolute",
        "(TLS)",
        "stack protector",
        "__start_things",
        "ifunc",
        "executable",
    ]
    assert len(caught.value.obstacles) == len(causes)
    assert all(cause in str(caught.value) for cause in causes)
    assert "-fPIC" in str(pickle.loads(pickle.dumps(caught.value)))


def test_an_addend_that_no_label_can_take_over():
    data = built("adrp x0, elsewhere + 0x2000000", arch="aarch64", flags="", suffix=".s")
    with pytest.raises(bfdpy.ConversionError, match=r"addend is too large.*elsewhere"):
        bfdpy.convert(data, "macho", allow_foreign_abi=True)


@pytest.mark.parametrize("compiler", ["gcc", "clang", "x86_64-w64-mingw32-gcc"])
def test_lto_objects(compiler, tmp_path):
    (tmp_path / "a.c").write_text(CODE)
    run(compiler, "-flto", "-c", "a.c", cwd=tmp_path)
    with pytest.raises(bfdpy.ConversionError, match="-fno-lto"):
        bfdpy.convert(tmp_path / "a.o", "macho")


def test_exception_handlers_that_have_no_unwind_table(tmp_path):
    data = compile_with("clang", "coff", "i386", THROWS, [], tmp_path, ".cpp")
    with pytest.raises(bfdpy.ConversionError, match="exception"):
        bfdpy.convert(data, "elf", allow_foreign_abi=True)


def test_a_wrapper_would_call_itself():
    text = 'int g(int) __asm("_f"); __stdcall int f(int x) { return g(x) + 1; }'
    with pytest.raises(bfdpy.ConversionError, match="one name: 'f'"):
        bfdpy.convert(built(text, "coff", "i386"), "elf", allow_foreign_abi=True)


def test_an_archive_names_each_member_at_fault():
    archive = bfdpy.Archive.new()
    for name, data in (("a.o", built(CODE)), ("fine.o", built("int x;")), ("notes", b"text")):
        archive.add(name, data)
    with pytest.raises(bfdpy.ConversionError) as caught:
        bfdpy.convert(archive, "coff")
    assert [each.problem.partition(":")[0] for each in caught.value.obstacles] == ["a.o", "notes"]


def test_a_cpu_that_the_target_lacks():
    with pytest.raises(bfdpy.ConversionError, match="riscv64"):
        bfdpy.convert(bfdpy.new("elf", "riscv64"), "macho")


def test_what_is_left_out_is_listed():
    converted = bfdpy.convert(built(CODE, "coff", flags="-g -gcodeview"), "elf", True)
    assert ".debug$S" in converted.left_out
    assert not any(name.startswith(".debug") for name in converted.sections.names())


@pytest.mark.filterwarnings("error")
def test_frames_for_code_whose_end_overflows_a_signed_address(tmp_path):
    data = bytearray(compile_with("clang", "macho", "x86_64", "void f(void) {}", [], tmp_path))
    at = data.index(b"__text") + 32
    data[at : at + 8] = ((1 << 63) - 1).to_bytes(8, "little")
    with pytest.raises(bfdpy.ConversionError, match="something other than code"):
        bfdpy.convert(data, "elf")
