"""Making, linking and running Windows code."""

import io
import tempfile
from functools import cache
from pathlib import Path

import lief
import unicorn
from unicorn import arm64_const, x86_const

import bfdpy
from benchmarks.oracles.pe import differences
from tests.toolchain import run, zig

ARCHES = ("x86_64", "i386", "aarch64")
_MACHINES = {"x86_64": "i386:x86-64", "i386": "i386", "aarch64": "arm64"}
_STACK, _STOP = 0x100000, 0x1000


def build(command, files, output):
    """What a Zig tool writes, given files by name."""
    with tempfile.TemporaryDirectory() as folder:
        for name, data in files.items():
            Path(folder, name).write_bytes(data.encode() if isinstance(data, str) else data)
        zig(*command, cwd=folder)
        return Path(folder, output).read_bytes()


@cache
def clang(source, arch="x86_64", *flags, suffix=".c", abi="gnu"):
    target = f"--target={arch.replace('i386', 'i686')}-windows-{abi}"
    command = ("clang", target, *flags, "-c", "in" + suffix, "-o", "out.o")
    return build(command, {"in" + suffix: source}, "out.o")


@cache
def dlltool(definitions, arch="x86_64"):
    command = ("dlltool", "-m", _MACHINES[arch], "-d", "in.def", "-l", "out.lib")
    return build(command, {"in.def": definitions}, "out.lib")


@cache
def link(*inputs, flags=("-entry:start",), name="out.exe"):
    files = {f"{index}.obj": data for index, data in enumerate(inputs)}
    options = ("-lldmingw", "-nodefaultlib", "-subsystem:console", "-timestamp:0", f"-out:{name}")
    return build(("lld-link", *options, *flags, *files), files, name)


def gnu_link(folder, *inputs, arch="x86_64", flags=()):
    paths = [folder / f"{index}.o" for index in range(len(inputs))]
    for path, data in zip(paths, inputs, strict=True):
        path.write_bytes(data)
    linker, entry = ("i686", "_start") if arch == "i386" else (arch, "start")
    run(f"{linker}-w64-mingw32-ld", "-e", entry, *flags, "-o", folder / "gnu.exe", *paths)
    return (folder / "gnu.exe").read_bytes()


def emulate(image):
    """What the entry point of a program without imports returns. LIEF does the loading."""
    parsed = lief.PE.parse(io.BytesIO(image))
    header, machine = parsed.optional_header, parsed.header.machine.name
    if machine == "ARM64":
        cpu = unicorn.Uc(unicorn.UC_ARCH_ARM64, unicorn.UC_MODE_ARM)
        stack, result = arm64_const.UC_ARM64_REG_SP, arm64_const.UC_ARM64_REG_W0
        cpu.reg_write(arm64_const.UC_ARM64_REG_LR, _STOP)
    else:
        is_wide = machine == "AMD64"
        cpu = unicorn.Uc(unicorn.UC_ARCH_X86, unicorn.UC_MODE_64 if is_wide else unicorn.UC_MODE_32)
        stack = x86_const.UC_X86_REG_RSP if is_wide else x86_const.UC_X86_REG_ESP
        result = x86_const.UC_X86_REG_EAX
    cpu.mem_map(0, 2 * _STACK)
    cpu.mem_write(_STACK - 8, _STOP.to_bytes(8, "little"))
    cpu.reg_write(stack, _STACK - (16 if machine == "ARM64" else 8))
    cpu.mem_map(header.imagebase, header.sizeof_image)
    for section in parsed.sections:
        cpu.mem_write(header.imagebase + section.virtual_address, bytes(section.content))
    cpu.emu_start(header.imagebase + header.addressof_entrypoint, _STOP, count=100_000)
    return cpu.reg_read(result)


def wine(folder, files, status):
    """Run the first of the files, and check its exit status."""
    for name, data in files.items():
        (folder / name).write_bytes(data if isinstance(data, bytes) else data.to_bytes())
    return run("wine", folder / next(iter(files)), status=status)


def reopened(binary, **options):
    """The saved file, once LIEF has agreed with it and it has been rebuilt exactly."""
    data = binary.to_bytes(**options)
    again = bfdpy.open_binary(data)
    assert not (found := differences(again, data)), found
    assert again.to_bytes(rebuild=True) == data
    return again


def patched(data, offset, new):
    return data[:offset] + new + data[offset + len(new) :]


LIBRARY = """
int counter = 5;
int *pointer = &counter;
int one(void) { return 1; }
int two(void) { return 2; }
int three(void) { return *pointer - 2; }
"""
EXPORTS = ("one", "two,@7", "three,@9,NONAME", "counter,DATA", "pid=kernel32.GetCurrentProcessId")
DEFINITIONS = "LIBRARY Parts.dll\nEXPORTS\none\ntwo\nthree @9 NONAME\ncounter DATA\npid\n"
PROGRAM = """
__declspec(dllimport) int one(void), two(void), three(void), pid(void), counter;
static int other(void) { return 99; }
int (*volatile spare)(void) = other;
int start(void) { return 10 * one() + two() + three() + counter + !pid(); }
"""
ANSWER = 20


def library(arch="x86_64"):
    flags = ("-dll", "-noentry", "-debug:dwarf", "-build-id", *(f"-export:{x}" for x in EXPORTS))
    return link(clang(LIBRARY, arch, "-g"), flags=flags, name="Parts.dll")


def program(arch="x86_64", *flags):
    return link(clang(PROGRAM, arch), dlltool(DEFINITIONS, arch), flags=("-entry:start", *flags))


def pair():
    return bfdpy.open_binary(program()), bfdpy.open_binary(library())
