"""Small inputs that need no C library."""

import pytest

import bfdpy
from tests.toolchain import compile_object, zig_target

EXIT_WITH_ANSWER = """
.globl _start
_start: call answer
    mov %eax, %edi
    mov $60, %eax
    syscall
"""


def assembled(source, arch="x86_64", *flags):
    target = "arm-linux-gnueabihf" if arch == "arm" else zig_target("elf", arch)
    return compile_object(source + "\n", target, *flags, suffix=".s")


def compiled(source, *flags, format="elf", suffix=".c"):
    return compile_object(source, zig_target(format, "x86_64"), "-O1", *flags, suffix=suffix)


def defining(data=b"\0", *, uses=(), binding="global", **offsets):
    """An object with symbols in its data, followed by a pointer to each that it `uses`."""
    binary = bfdpy.new("elf", "x86_64")
    section = binary.sections.add(".data", data + bytes(8 * len(uses)), kind="data")
    for name, offset in offsets.items():
        binary.symbols.add(name, section=section, offset=offset, binding=binding)
    for index, name in enumerate(uses):
        section.relocations.add(len(data) + 8 * index, binary.symbols.add(name), "abs64")
    return binary


def archive(**members):
    library = bfdpy.Archive.new()
    for name, member in members.items():
        library.add(f"{name}.o", member)
    return library


def value_of(image, name, size=1, offset=0):
    return int.from_bytes(image.read(image.symbols[name].address + offset, size), "little")


def failure(inputs, **options):
    with pytest.raises(bfdpy.LinkError) as caught:
        bfdpy.link(inputs, **options)
    return str(caught.value)
