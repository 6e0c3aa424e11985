"""Compiling for each platform, linking with its own linkers, and running the result.

A program under test defines `check`, and may use what DRIVER defines. Both pass the boundary in
one agreed convention, as code that is safe to convert does.
"""

import re
from pathlib import Path

import lief
import unicorn
from unicorn import arm64_const, x86_const

import bfdpy
from tests.toolchain import APPLE, compile_object, need, run, zig_target

PRELUDE = """
#ifdef __x86_64__
#define API __attribute__((ms_abi))
#else
#define API
#endif
API unsigned check(void);
API unsigned outside(unsigned);
API void farewell(unsigned);
extern unsigned outside_table[];
"""
DRIVER = (
    PRELUDE
    + r"""
unsigned outside_table[4] = {11, 22, 33, 44};
API unsigned outside(unsigned x) { return x * 3 + 1; }
#if __STDC_HOSTED__
int printf(const char *, ...), fflush(void *);
API void farewell(unsigned x) { printf(" %u", x); fflush(0); }
int main(void) { printf("%u", check()); }
#else
typedef void (*call)(void);
API void farewell(unsigned x) {}
#if defined __APPLE__
extern call first[] __asm("section$start$__DATA$__mod_init_func");
extern call last[] __asm("section$end$__DATA$__mod_init_func");
#elif defined _WIN32
__attribute__((section(".CRT$XCA"))) const call first[1] = {0};
__attribute__((section(".CRT$XCZ"))) const call last[1] = {0};
#else
extern call first[] __asm("__init_array_start"), last[] __asm("__init_array_end");
#endif
unsigned start(void) {
    for (const call *volatile each = first; each != last; each++) if (*each) (*each)();
    return check();
}
#endif
"""
)
_SAFE = {"x86_64": ["-mno-red-zone"], "aarch64": ["-ffixed-x18"], "i386": []}
_CLANG_SYSTEMS = {"elf": "linux-gnu", "coff": "windows-msvc", "macho": "apple-macos11"}
GCC = {
    ("elf", "x86_64"): ["gcc"],
    ("elf", "i386"): ["gcc", "-m32"],
    ("coff", "x86_64"): ["x86_64-w64-mingw32-gcc"],
    ("coff", "i386"): ["i686-w64-mingw32-gcc"],
}


def compile_with(compiler, format, arch, source, flags, folder, suffix=".c"):
    """`compiler` is "zig", "gcc" or "clang". Clang stands in for MSVC on Windows."""
    flags = [*_SAFE[arch], "-fno-stack-protector", *flags]
    if format == "coff":
        flags = [flag for flag in flags if flag.lower() not in ("-fpic", "-fpie")]
    if compiler == "zig":
        return compile_object(source, zig_target(format, arch), *flags, suffix=suffix)
    command = ["clang", f"--target={arch}-{_CLANG_SYSTEMS[format]}"]
    path = folder / f"input{len(source)}{suffix}"  # ld64 tells units apart by their names.
    path.write_text(source)
    run(
        *(GCC[format, arch] if compiler == "gcc" else command),
        *flags,
        "-c",
        path,
        "-o",
        folder / "input.o",
    )
    return (folder / "input.o").read_bytes()


def _driver(format, arch, folder, *flags):
    path = folder / "driver.o"
    path.write_bytes(compile_object(DRIVER, zig_target(format, arch), "-O1", "-fPIC", *flags))
    return path


def _gnu_ld(arch, objects, out):
    if arch == "aarch64":
        driver = _driver("elf", arch, out.parent, "-ffreestanding")
        run("aarch64-linux-gnu-ld", "--fatal-warnings", "-e", "start", driver, *objects, "-o", out)
        return emulate(out, arch)
    if arch == "i386":
        driver = _driver("elf", arch, out.parent, "-ffreestanding")
        run("ld", "-melf_i386", "--fatal-warnings", "-e", "start", driver, *objects, "-o", out)
        return emulate(out, arch)
    run("gcc", "-Wl,--fatal-warnings", _driver("elf", arch, out.parent), *objects, "-o", out)
    return run(out)


def _lld(arch, objects, out):
    triple = f"{arch.replace('i386', 'i686')}-linux-gnu"
    options = [f"--target={triple}", "-fuse-ld=lld", "-Wl,--fatal-warnings", "-Wl,--gc-sections"]
    run(
        "clang",
        *options,
        *["-no-pie"] * (arch == "i386"),
        _driver("elf", arch, out.parent),
        *objects,
        "-o",
        out,
    )
    return run(out) if arch == "x86_64" else run(f"qemu-{arch}", "-L", need(f"/usr/{triple}"), out)


def _mingw(arch, objects, out):
    (gcc,) = GCC["coff", arch]
    if arch == "i386":
        driver = _driver("coff", arch, out.parent, "-ffreestanding")
        run(gcc, "-nostdlib", "-e", "_start", driver, *objects, "-o", out)
        return emulate(out, arch)
    run(gcc, "-Wl,--fatal-warnings", _driver("coff", arch, out.parent), *objects, "-o", out)
    return run("wine", out)


def _lld_link(arch, objects, out):
    driver = _driver("coff", arch, out.parent, "-ffreestanding")
    options = ["/entry:start", "/subsystem:console", "/nodefaultlib", "/debug:dwarf", "/opt:ref"]
    run("lld-link", *options, driver, *objects, f"/out:{out}")
    return emulate(out, arch)


def _apple_style(*command):
    def link(arch, objects, out):
        driver = _driver("macho", arch, out.parent, "-ffreestanding")
        stub = out.with_name("libSystem.tbd")
        stub.write_text(_LIBSYSTEM)
        cpu = [
            "-arch",
            arch.replace("aarch64", "arm64"),
            "-platform_version",
            "macos",
            "11.0",
            "11.0",
        ]
        said = run(*command, *cpu, "-dead_strip", "-e", "_start", driver, *objects, stub, "-o", out)
        assert all(_HARMLESS.search(line) for line in said.splitlines()), said
        return emulate(out, arch)

    return link


_HARMLESS = re.compile("newer|deprecated|not found for|compact unwind|direct access")
_LIBSYSTEM = """--- !tapi-tbd
tbd-version: 4
targets: [ x86_64-macos, arm64-macos ]
install-name: /usr/lib/libSystem.B.dylib
exports:
  - targets: [ x86_64-macos, arm64-macos ]
    symbols: [ dyld_stub_binder ]
...
"""
LINKERS = {
    "elf": {"ld": _gnu_ld, "lld": _lld},
    "coff": {"mingw": _mingw, "lld-link": _lld_link},
    "macho": {"ld64": _apple_style(APPLE + "ld"), "ld64.lld": _apple_style("ld64.lld")},
}


def link_and_run(linker, objects, folder):
    """What `check` returns, then what destructors pass to `farewell` where a C library runs."""
    first = next(objects[0].binaries())
    paths = [
        folder / f"converted{index}.{'a' if each.format == 'archive' else 'o'}"
        for index, each in enumerate(objects)
    ]
    for each, path in zip(objects, paths, strict=True):
        each.save(path)
    said = LINKERS[first.format][linker](first.arch.name, paths, folder / "program.exe")
    return [int(word) for word in str(said).split()]


def convert(data, *formats):
    """Through each format in turn, by way of its bytes."""
    for format in formats:
        converted = bfdpy.convert(data, format, allow_foreign_abi=True)
        data = converted.to_bytes()
    return converted


_STACK, _STACK_SIZE, _PAGE = 0x7000_0000, 1 << 20, 0x1000


def emulate(path: Path, arch):
    """Load an image with LIEF, at the address that it was linked for, and call its entry point."""
    image = lief.parse(path)
    if isinstance(image, lief.PE.Binary):
        spans = [
            (image.imagebase + each.virtual_address, each.virtual_size, each.content)
            for each in image.sections
        ]
    else:
        spans = [(each.virtual_address, each.virtual_size, each.content) for each in image.segments]
        spans = [span for span in spans if span[0]]
    start = min(address for address, _, _ in spans) // _PAGE * _PAGE
    memory = bytearray(max(address + size for address, size, _ in spans) - start)
    for address, size, content in spans:
        data = bytes(content)[:size]
        memory[address - start : address - start + len(data)] = data
    return call(arch, start, memory, image.abstract.entrypoint)


def call(arch, address, memory, entry):
    if arch == "aarch64":
        cpu = unicorn.Uc(unicorn.UC_ARCH_ARM64, unicorn.UC_MODE_ARM)
        stack, result = arm64_const.UC_ARM64_REG_SP, arm64_const.UC_ARM64_REG_W0
        cpu.reg_write(arm64_const.UC_ARM64_REG_LR, _STACK)
    else:
        wide = arch == "x86_64"
        cpu = unicorn.Uc(unicorn.UC_ARCH_X86, unicorn.UC_MODE_64 if wide else unicorn.UC_MODE_32)
        stack = x86_const.UC_X86_REG_RSP if wide else x86_const.UC_X86_REG_ESP
        result = x86_const.UC_X86_REG_EAX
    cpu.mem_map(address, -(-len(memory) // _PAGE) * _PAGE)
    cpu.mem_write(address, bytes(memory))
    cpu.mem_map(_STACK, _STACK_SIZE)
    top = _STACK + _STACK_SIZE - _PAGE - {"x86_64": 8, "i386": 4, "aarch64": 0}[arch]
    cpu.mem_write(top, _STACK.to_bytes(8, "little"))
    cpu.reg_write(stack, top)
    cpu.emu_start(entry, _STACK, timeout=60 * unicorn.UC_SECOND_SCALE)
    return cpu.reg_read(result)
