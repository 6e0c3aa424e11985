"""`nm` and `size` print what the native tools do."""

import pytest

import bfdpy
from benchmarks.oracles.commands import APPLE_SIZE, NM_FLAGS, nm_differences, size_differences
from tests.cli.inputs import IMAGES, archive_of, saved, succeed, universal
from tests.elf.inputs import assembled
from tests.macho import images
from tests.pe import inputs as pe
from tests.toolchain import run, tool, zig

SOURCE = """
int common, data = 1, zero = 0;
const int constant = 2;
static int own_zero, own_data = 3;
static const char text[] = "text";
__thread int per_thread = 4;
extern int missing, elsewhere(const char *);
__attribute__((weak)) extern int maybe_data, maybe_function(void);
__attribute__((weak)) int weak_data = 5;
__attribute__((weak)) int weak_function(void) { return 6; }
__attribute__((visibility("hidden"))) int hidden(void) { return 7; }
int mangled(void) __asm__(NAME);
int mangled(void) { return 8; }
static int own(void) { return own_zero++ + own_data++ + elsewhere(text); }
int use(void) { return own() + missing + maybe_data + maybe_function() + per_thread; }
"""
TARGETS = [
    *("x86_64-linux", "i386-linux", "aarch64-linux", "thumbv7-linux-gnueabihf", "riscv64-linux"),
    *("mips-linux", "s390x-linux", "x86_64-windows-gnu", "i686-windows-msvc"),
    *(
        "aarch64-windows-msvc",
        "x86_64-apple-macos11",
        "arm64-apple-macos11",
        "i386-apple-macos10.13",
    ),
]
ODD_ELF = """
.type resolver, @gnu_indirect_function; .globl resolver; resolver: ret
.data; .type once, @gnu_unique_object; once: .byte 1
.globl fixed; fixed = 42; own_fixed = 7
.weak object; .type object, @object; .quad object
.weak tls; .type tls, @tls_object; .quad tls@tpoff
.section .tbss,"awT",@nobits; .weak weak_tls; .type weak_tls, @tls_object; weak_tls: .zero 4
.section .debug_x; debugging: .byte 1
.section .remark; remark: .byte 1
.section .scratch,"w"; scratch: .byte 1
"""


def assert_agrees(path):
    tool("llvm-nm"), tool("size"), tool(APPLE_SIZE)
    assert succeed("nm", "-a", path)
    assert [fault for flags in NM_FLAGS for fault in nm_differences(path, flags)] == []
    assert list(size_differences(path)) == []


@pytest.mark.parametrize("target", TARGETS)
def test_objects(target):
    name = "?f@n@@YAHXZ" if "msvc" in target else "_" * ("apple" in target) + "_ZN1n1fEv"
    flags = (f"--target={target}", f'-DNAME="{name}"', "-g", "-fcommon", "-c")
    zig("clang", *flags, saved("a.c", SOURCE.encode()), "-o", "a.o")
    assert "n::f(" in succeed("nm", "-C", "a.o")
    assert_agrees("a.o")


def test_the_rarer_classes():
    assert_agrees(saved("a.o", assembled(ODD_ELF)))
    assert {line[17] for line in bfdpy.nm("a.o")} >= set("iuAavNn?")
    source = saved("a.s", b".globl _alias, _fixed\n_alias = _target\n_fixed = 5\n")
    zig("clang", "--target=arm64-apple-macos11", "-c", source, "-o", "b.o")
    assert_agrees("b.o")
    assert "I _alias (indirect for _target)" in succeed("nm", "b.o")


FILES = {
    **IMAGES,
    "stabs in 32 bits": lambda: images.user("i386-opcodes"),
    "import library": lambda: pe.dlltool(pe.DEFINITIONS),
    "ELF archive": archive_of,
    "Mach-O archive": lambda: archive_of("macho"),
    "universal": universal,
    "universal archive": lambda: universal(lambda arch: archive_of("macho", arch)),
    "foreign slices": lambda: bfdpy.Universal.new(
        [images.user("i386-opcodes"), images.user(images.SIGNED)]
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_images_and_containers(name):
    assert_agrees(saved("file", FILES[name]()))


def test_headings_of_several_files_and_slices():
    files = [saved("a.so", IMAGES["elf"]()), saved("a.a", archive_of()), saved("fat", universal())]
    assert succeed("nm", *files) == run("llvm-nm", *files)
    for arch in ("--arch=all", "--arch=arm64"):
        assert succeed("nm", arch, "fat") == run("llvm-nm", arch, "fat")
