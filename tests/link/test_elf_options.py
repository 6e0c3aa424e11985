"""Options and marks that only ELF has."""

import pytest

import bfdpy
from bfdpy.cli import ld
from tests.link.objects import EXIT_WITH_ANSWER, archive, assembled, compiled
from tests.link.programs import compile_for, execute
from tests.toolchain import run

ANSWER = "int answer(void) { return 42; }"


@pytest.mark.parametrize(
    "options", [{"entry": "f"}, {"kind": "object"}, {"kind": "library"}], ids=str
)
def test_symbols_keep_their_own_marks(options, tmp_path):
    source = """
        .globl f
        .variant_pcs f
        f: ret
        .data
        .type once, %gnu_unique_object
        once: .word 1
    """
    bfdpy.link([assembled(source, "aarch64")], **options).save(tmp_path / "out")
    listing = run("readelf", "-hsW", tmp_path / "out")
    tables = 2 if options.get("kind") == "library" else 1
    assert listing.count("UNIQUE") == listing.count("[VARIANT_PCS]") == tables
    assert "UNIX - GNU" in listing


def test_a_relocatable_output_keeps_the_flags_of_the_cpu():
    large = assembled('.section .ldata,"awl",@progbits\n.byte 1')
    section = bfdpy.link([large, large], kind="object").sections[".ldata"]
    assert section.native.sh_flags == 0x10000003


@pytest.mark.parametrize("method", ["zlib", "zstd"])
@pytest.mark.parametrize("arch", ["x86_64", "i386"])
@pytest.mark.parametrize("kind", ["executable", "object"])
def test_debug_data_is_compressed(kind, arch, method, tmp_path):
    source = "".join(f"int function{n}(int x) {{ return x + {n}; }}\n" for n in range(50))
    inputs = [compile_for(arch, source, tmp_path / "a.c", "-fno-function-sections")]
    plain, packed = tmp_path / "plain", tmp_path / "packed"
    bfdpy.link(inputs, kind, entry=0).save(plain)
    bfdpy.link(inputs, kind, entry=0, compress_debug=method).save(packed)
    assert packed.stat().st_size < plain.stat().st_size
    assert method.upper() in run("readelf", "-t", packed)
    before, after = (run("readelf", "--debug-dump=info", path) for path in (plain, packed))
    assert after == before and "function49" in after


def test_omagic_lets_code_write_to_itself(tmp_path, monkeypatch):
    source = """
        answer: movb $40, 1f + 1
        1:  mov $0, %eax
            add two, %eax
            ret
        .data
        two: .long 2
    """
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.o").write_bytes(assembled(EXIT_WITH_ANSWER + source))
    assert ld.run(["-N", "--fatal-warnings", "a.o"]) == 0
    execute(bfdpy.open_binary("a.out"), tmp_path, status=42)


@pytest.mark.parametrize(
    ("at", "between", "is_affected"),
    [
        (0xFF8, "str x1, [sp]", True),
        (0xFFC, "ldr x1, [sp]; add x2, x2, #1", True),
        (0xFF4, "str x1, [sp]", False),
        (0xFFC, "add x2, x2, #1", False),
        (0xFF8, "str x1, [sp]; b 1f", False),
    ],
)
def test_erratum_843419(at, between, is_affected, tmp_path):
    source = f"""
        .globl _start
        .balign 4096
        .space {at}
        _start: adrp x0, value
            {between}
        1: load: ldr x0, [x0, :lo12:value]
            mov x8, #93
            svc #0
        .data
        .balign 8
        .quad 0
        value: .quad 42
    """
    (tmp_path / "a.o").write_bytes(assembled(source, "aarch64"))
    image = bfdpy.link([tmp_path / "a.o"], fix_cortex_a53_843419=True)
    execute(image, tmp_path, status=42)
    run("ld.lld", "--fix-cortex-a53-843419", tmp_path / "a.o", "-o", tmp_path / "theirs")
    for each in (image, bfdpy.open_binary(tmp_path / "theirs")):
        is_branch = each.read(each.symbols["load"].address + 3, 1) == b"\x14"
        assert is_branch == is_affected


def test_a_member_is_an_input(tmp_path):
    member = archive(answer=compiled(ANSWER)).members[0]
    execute(bfdpy.link([assembled(EXIT_WITH_ANSWER), member]), tmp_path, status=42)


@pytest.mark.parametrize(
    "options",
    [
        {"script": 5},
        {"script": b"SECTIONS {}"},
        {"wrap": 3},
        {"undefined": [3]},
        {"section_starts": 3},
        {"symbols": bfdpy.new("elf", "x86_64")},
        {"fix_cortex_a53_843419": True},
    ],
    ids=lambda options: next(iter(options)),
)
def test_bad_options_are_refused(options):
    with pytest.raises(bfdpy.errors.InvalidValueError):
        bfdpy.link([compiled(ANSWER)], entry="answer", **options)
