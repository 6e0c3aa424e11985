"""The files that the manual's examples name. A page gets those that it mentions."""

import re
from functools import partial

import bfdpy
from tests.docs.pages import ROOT
from tests.toolchain import compile_object, zig_target

START = "int main(void); void _start(void) { main(); for (;;); }"
MAIN = 'int puts(const char *); static char text[] = "hi"; int main(void) { return puts(text); }'
PUTS = "int puts(const char *text) { return *text; }"
SHAPES = PUTS + "int area(int width, int height) { return width * height; }"
FOO = "int puts(const char *); int helper(void) { return 1; } int parse(void) { return puts(0); }"
PARTS = "int old(void) { return 1; } int private(void) { return 2; }"
HOOK = "int main(void); int hook(void) { return main(); }"
BOARD = b"""
MEMORY { FLASH (rx) : ORIGIN = 0x8000, LENGTH = 64K  RAM (rw) : ORIGIN = 0x20000, LENGTH = 8K }
SECTIONS { .text : { *(.text*) } > FLASH  .data : { *(.data*) } > RAM AT> FLASH }
"""
SYSTEM = b"""--- !tapi-tbd
tbd-version: 4
targets: [ x86_64-macos ]
install-name: /usr/lib/libSystem.B.dylib
exports:
  - targets: [ x86_64-macos ]
    symbols: [ dyld_stub_binder ]
...
"""
ICON = bytes.fromhex("000001000100 0101000001002000 30000000 16000000") + b"\x28".ljust(48, b"\0")


def compiled(source, format="elf", *flags, arch="x86_64"):
    return compile_object(source, zig_target(format, arch), "-O1", *flags)


def library(source, format, name, *needed, arch="x86_64"):
    inputs = [compiled(source, format, arch=arch), *needed]
    return bfdpy.link(inputs, kind="library", soname=name).to_bytes()


def foo(format, name, needed):
    """A library that needs another."""
    other = bfdpy.open_binary(library(PUTS, format, needed))
    return library(FOO, format, name, other)


def program(format):
    return bfdpy.link([compiled(SHAPES, format)], entry="area").to_bytes()


def archive(source):
    made = bfdpy.Archive.new()
    made.add("member.o", compiled(source))
    return made.to_bytes()


def example(name):
    return (ROOT / "examples" / name).read_bytes()


FILES = {
    "start.o": partial(compiled, START),
    "startup.o": partial(compiled, START + PUTS),
    "main.o": partial(compiled, MAIN, "elf", "-g"),
    "util.o": partial(compiled, PARTS),
    "shapes.o": partial(compiled, SHAPES),
    "module.o": partial(compiled, "void *PyInit_module(void) { return 0; }"),
    "patch.o": partial(compiled, HOOK),
    "say.o": partial(compiled, FOO.replace("parse", "say")),
    "fast.o": partial(compiled, "void fast_path(void) {}", "elf", "-flto"),
    "libutil.a": partial(archive, PUTS),
    "libexample.a": partial(archive, FOO),
    "say.so": partial(library, FOO.replace("parse", "say"), "elf", "say.so"),
    "libz.so.1": partial(library, FOO, "elf", "libz.so.1"),
    "libfoo.so": partial(foo, "elf", "libfoo.so", "libbar.so.1"),
    "app": partial(program, "elf"),
    "board.ld": lambda: BOARD,
    "a.obj": partial(compiled, FOO, "coff"),
    "b.obj": partial(compiled, PUTS, "coff"),
    "main.obj": partial(compiled, "int old(void); int start(void) { return old(); }", "coff"),
    "parts.obj": partial(compiled, PARTS, "coff"),
    "parts.def": lambda: b"LIBRARY parts.dll\nEXPORTS\nold\nprivate\n",
    "parts.dll": partial(library, PARTS, "coff", "parts.dll"),
    "kernel32.lib": lambda: bfdpy.import_library(library(PUTS, "coff", "kernel32.dll")).to_bytes(),
    "module.pyd": partial(foo, "coff", "module.pyd", "MSVCP140.dll"),
    "app.exe": partial(program, "coff"),
    "app.manifest": lambda: b'<assembly manifestVersion="1.0"/>',
    "app.ico": lambda: ICON,
    "libfoo.dylib": partial(foo, "macho", "libfoo.dylib", "/opt/lib/libbar.dylib"),
    "intel.dylib": partial(library, PUTS, "macho", "both.dylib"),
    "arm.dylib": partial(library, PUTS, "macho", "both.dylib", arch="aarch64"),
    "MacOSX.sdk/usr/lib/libSystem.tbd": lambda: SYSTEM,
}
BY_PAGE = {
    "linker-scripts": {"patch.o": partial(compiled, "int hook(void) { return 1; }")},
    "linking-macho": {
        "main.o": partial(compiled, MAIN, "macho"),
        "util.o": partial(compiled, PUTS, "macho"),
    },
    "tutorial": {name: partial(example, f"tutorial/{name}") for name in ("main.c", "shapes.c")},
}


def make_inputs(page, folder):
    mentioned = set(re.findall(r"[\w./]+", page.read_text(encoding="utf-8")))
    for name, make in (FILES | BY_PAGE.get(page.stem, {})).items():
        if name in mentioned:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(make())
