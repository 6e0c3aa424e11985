"""Linked images for the tests: a library, and a library or program that uses it."""

import bfdpy
from tests.macho.tools import clang, link

LIBRARY = """
int base = 30;
int numbers[] = {1, 2, 3};
int twice(int n) { return 2 * n; }
int spare(void) { return 7; }
"""
USER = """
extern int base, numbers[], twice(int), puts(const char *);
__attribute__((weak)) int overridable(void) { return 4; }
__attribute__((weak)) int weak_number = 1;
static int own = 1;
int *pointers[] = {&own, &numbers[2], &weak_number};
int (*function)(void) = overridable;
__attribute__((noinline))
static int sum(void) { return *pointers[0] + *pointers[1] + *pointers[2]; }
int answer(void) { return base + twice(sum()) + function() + overridable() - 6; }
int main(void) { return puts("hello") + answer(); }
"""
ANSWER = 42
NAME = "@rpath/libone.dylib"
_OLD_STARTUP = """
.private_extern dyld_stub_binding_helper
dyld_stub_binding_helper: ret
"""
ROOMY = ("-headerpad", "0x2000")

# The linker, the CPU and the oldest macOS, which decides how fixups are encoded.
VARIANTS = {
    "x86_64-opcodes": ("ld64", "x86_64", "10.14"),
    "x86_64-chains": ("lld", "x86_64", "13.0", "-fixup_chains"),
    "arm64-opcodes": ("lld", "aarch64", "11.0", "-no_fixup_chains"),
    "arm64-chains": ("ld64", "aarch64", "13.0", "-fixup_chains"),
    "i386-opcodes": ("ld64", "i386", "10.13"),
    "i386-classic": ("ld64", "i386", "10.5"),
}
SIGNED = "arm64-opcodes"
MODERN = [name for name in VARIANTS if "classic" not in name]


def library(variant, source=LIBRARY, name=NAME, *inputs):
    return _image(variant, source, inputs, "-dylib", "-install_name", name, *ROOMY)


def user(variant, *flags):
    kind = flags or ("-dylib", "-install_name", "@rpath/libuser.dylib", *ROOMY)
    return _image(variant, USER, (library(variant),), *kind)


def program(variant):
    return user(variant, "-execute", *ROOMY)


def _image(variant, source, inputs, *flags):
    linker, cpu, version, *encoding = VARIANTS[variant]
    objects = (clang(source, cpu, "-O1", "-g"), *inputs)
    if "classic" in variant:
        objects += (clang(_OLD_STARTUP, cpu, language="assembler"),)
    return link(linker, cpu, objects, *encoding, *flags, version=version)


def opened(variant):
    return bfdpy.open_binary(user(variant))
