"""Whole scripts: one in the style of microcontroller vendors, and GNU ld's own."""

from pathlib import Path

import lief
import pytest
import unicorn

import bfdpy
from tests.link.test_command import LINKER, link_with_gcc
from tests.link.test_script_layout import placed, symbols
from tests.toolchain import compile_object, run

FLASH, RAM = 0x0800_0000, 0x2000_0000
BOARD = """/* Board support © 2020 */
OUTPUT_FORMAT("elf32-littlearm", "elf32-bigarm", "elf32-littlearm")
OUTPUT_ARCH(arm)
ENTRY(reset)
_estack = ORIGIN(RAM) + LENGTH(RAM);
_heap_size = DEFINED(_heap_size) ? _heap_size : 0x200;

MEMORY
{
  RAM   (xrw) : ORIGIN = 0x20000000, LENGTH = 20K
  FLASH (rx)  : ORIGIN = 0x8000000,  LENGTH = 64K
}

SECTIONS
{
  .isr_vector : { . = ALIGN(4); KEEP(*(.isr_vector)) . = ALIGN(4); } >FLASH
  .text :
  {
    . = ALIGN(4);
    *(.text) *(.text*) *(.glue_7) *(.eh_frame)
    KEEP (*(.init))
    . = ALIGN(4);
    _etext = .;
  } >FLASH
  .rodata : { . = ALIGN(4); *(.rodata) *(.rodata*) . = ALIGN(4); } >FLASH
  .ARM.extab (READONLY) : { . = ALIGN(4); *(.ARM.extab*) . = ALIGN(4); } >FLASH
  .ARM : { . = ALIGN(4); __exidx_start = .; *(.ARM.exidx*) __exidx_end = .; } >FLASH
  .init_array :
  {
    PROVIDE_HIDDEN (__init_array_start = .);
    KEEP (*(SORT(.init_array.*)))
    KEEP (*(.init_array*))
    PROVIDE_HIDDEN (__init_array_end = .);
  } >FLASH
  _sidata = LOADADDR(.data);
  .data : { . = ALIGN(4); _sdata = .; *(.data*) *(.RamFunc) . = ALIGN(4); _edata = .; }
    >RAM AT> FLASH
  . = ALIGN(4);
  .bss : { _sbss = .; *(.bss*) *(COMMON) . = ALIGN(4); _ebss = .; } >RAM
  .noinit (NOLOAD) : { KEEP(*(.noinit)) } >RAM
  ._heap : { . = ALIGN(8); PROVIDE (end = .); . = . + _heap_size; . = ALIGN(8); } >RAM
  /DISCARD/ : { *(.comment) }
  .ARM.attributes 0 : { *(.ARM.attributes) }
  PROVIDE(timer_handler = default_handler);
  ASSERT(_estack - _ebss >= 0x400, "no room for the stack")
}
"""
FIRMWARE = """
extern char _estack[];
extern int _sidata[], _sdata[], _edata[], _sbss[], _ebss[];
extern void (*__init_array_start[])(void), (*__init_array_end[])(void), timer_handler(void);
volatile int seed = 4, result;
__attribute__((section(".noinit"))) int boots;
const volatile int factor = 10;
void __aeabi_unwind_cpp_pr0(void) {}
void __aeabi_unwind_cpp_pr1(void) {}
int unused(void) { return 1; }
void default_handler(void) { result += 2; }
__attribute__((constructor(200))) static void early(void) { result += seed * factor; }
void reset(void);
__attribute__((section(".isr_vector"))) void *const volatile
    vectors[] = {_estack, reset, timer_handler};
void reset(void) {
    for (volatile int *from = _sidata, *to = _sdata; to < _edata;) *to++ = *from++;
    for (volatile int *to = _sbss; to < _ebss;) *to++ = 0;
    for (void (**each)(void) = __init_array_start; each < __init_array_end; each++) (*each)();
    ((void (*)(void))vectors[2])();
    for (;;) {}
}
"""


@pytest.fixture
def board(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = ("-mcpu=cortex_m4", "-O1", "-ffunction-sections", "-fdata-sections")
    Path("main.o").write_bytes(compile_object(FIRMWARE, "thumb-freestanding-eabi", *flags))
    Path("board.ld").write_bytes(BOARD.replace("\n", "\r\n").encode("cp1252"))


@pytest.mark.parametrize("flags", [[], ["--gc-sections", "--defsym=_heap_size=64"]])
def test_firmware_is_laid_out_as_by_gnu_ld(board, flags):
    run("arm-linux-gnueabihf-ld", *flags, "-Tboard.ld", "main.o", "-o", "theirs")
    run(LINKER, *flags, "-Tboard.ld", "main.o", "-o", "ours")
    ours, theirs = lief.ELF.parse("ours"), lief.ELF.parse("theirs")
    assert placed(ours) == placed(theirs)
    assert symbols(ours) == symbols(theirs)


def test_memory_usage_is_reported_as_by_gnu_ld(board):
    flags = ("--print-memory-usage", "--no-warn-rwx-segments", "-Tboard.ld", "main.o")
    assert run(LINKER, *flags) == run("arm-linux-gnueabihf-ld", *flags)


def test_firmware_boots_from_its_flat_image(board):
    result = bfdpy.link(["main.o"], script="board.ld", gc=True).symbols["result"].address
    run(LINKER, "-T", "board.ld", "--gc-sections", "--oformat=binary", "main.o", "-o", "flash.bin")
    flash = Path("flash.bin").read_bytes()
    cpu = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB | unicorn.UC_MODE_MCLASS)
    for address, contents in ((FLASH, flash), (RAM, b"\xaa" * 20 * 1024)):
        cpu.mem_map(address, 0x10000)
        cpu.mem_write(address, contents)
    cpu.reg_write(unicorn.arm_const.UC_ARM_REG_SP, int.from_bytes(flash[:4], "little"))
    cpu.emu_start(int.from_bytes(flash[4:8], "little"), 0, count=1000)
    assert int.from_bytes(cpu.mem_read(result, 4), "little") == 42


def test_clang_links_bare_metal_firmware(board):
    flags = ("--target=thumbv7em-none-eabi", f"--ld-path={LINKER}", "-nostdlib", "-Tboard.ld")
    assert run("clang", *flags, "main.o", "-o", "ours") == ""
    assert lief.ELF.parse("ours").get_section(".isr_vector").virtual_address == FLASH


def own_script_of_gnu_ld(folder):
    path = folder / "default.ld"
    path.write_text(run("ld.bfd", "--verbose").split("=" * 50)[1])
    return path


FREESTANDING = """
__thread int local = 1, zeroed;
int counter = 2, spare[100];
const int table[] = {1, 2, 3};
__attribute__((section("mine"))) int orphan = 3;
__attribute__((constructor(300))) static void first(void) { counter += spare[counter]; }
int _start(int i) { return local + zeroed + table[i]; }
"""


@pytest.mark.parametrize("relro", ["relro", "norelro"])
def test_the_script_of_gnu_ld_gives_its_addresses(tmp_path, relro):
    source, ours, theirs = (tmp_path / name for name in ("a.o", "ours", "theirs"))
    source.write_bytes(compile_object(FREESTANDING, "x86_64-linux", "-O1", "-fno-pic"))
    flags = ("-T", own_script_of_gnu_ld(tmp_path), "-z", relro, source)
    run("ld.bfd", *flags, "-o", theirs)
    run(LINKER, *flags, "-o", ours)
    assert placed(lief.ELF.parse(ours)) == placed(lief.ELF.parse(theirs))


def test_the_script_of_gnu_ld_links_a_program_with_glibc(tmp_path):
    program = link_with_gcc(tmp_path, "-static", "-T", own_script_of_gnu_ld(tmp_path))
    assert run(program) == "1.414 ready\n"
    assert lief.ELF.parse(program).has(lief.ELF.Segment.TYPE.GNU_RELRO)
