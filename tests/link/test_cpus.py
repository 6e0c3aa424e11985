"""Code that the linker writes or changes, run under qemu."""

import pytest

import bfdpy
from tests.link.objects import EXIT_WITH_ANSWER, assembled
from tests.link.programs import execute

FAR = {".far": 0x30000000}


def test_aarch64_thunks(tmp_path):
    source = """
        .weak absent
        .globl _start
        _start: bl absent
            bl far
            mov x8, #93
            svc #0
        near: add x0, x0, #2
            ret
        .section .far,"ax"
            brk #0
        far: mov x0, #40
            b near
    """
    image = bfdpy.link([assembled(source, "aarch64")], section_starts=FAR)
    execute(image, tmp_path, status=42)


@pytest.mark.parametrize("starts", [{}, FAR])
@pytest.mark.parametrize(
    ("here", "there"), [("arm", "thumb"), ("thumb", "arm"), ("thumb", "thumb")]
)
def test_arm_thunks_and_interworking(here, there, starts, tmp_path):
    source = f"""
        .syntax unified
        .globl _start, near, far
        .type _start, %function; .type near, %function; .type far, %function
        .{here}
        _start: mov r0, #30
            mov r1, #10
            bl far
            mov r7, #1
            svc #0
        near: add r0, r0, #2
            bx lr
        .section .far,"ax"
        .{there}
        .balign 4
        far: add r0, r0, r1
            b near
    """
    execute(bfdpy.link([assembled(source, "arm")], section_starts=starts), tmp_path, status=42)


def test_riscv_padding_shrinks_to_what_alignment_needs(tmp_path):
    source = """
        .option relax
        .globl _start
        _start: li a0, 40
            call add_two
            li a7, 93
            ecall
        .balign 64
        add_two: addi a0, a0, 2
        .balign 16
        last: ret
        .size add_two, . - add_two
    """
    image = bfdpy.link([assembled(source, "riscv64")])
    start, function, last = (image.symbols[name] for name in ("_start", "add_two", "last"))
    assert (start.address % 64, function.address - start.address) == (0, 64)
    assert (last.address - function.address, function.size) == (16, 18)
    execute(image, tmp_path, status=42)


def test_x86_64_needs_no_got_for_its_own_symbols(tmp_path):
    source = """
        .globl answer
        answer: mov value@GOTPCREL(%rip), %rax
            jmp *load@GOTPCREL(%rip)
        .globl load, value
        load: mov (%rax), %eax
            ret
        .data
        value: .long 42
    """
    image = bfdpy.link([assembled(EXIT_WITH_ANSWER), assembled(source)])
    assert ".got" not in image.sections
    execute(image, tmp_path, status=42)
