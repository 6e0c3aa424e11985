"""Linking Mach-O files, and running their code in an emulator."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import unicorn
from unicorn import arm64_const, x86_const

import bfdpy
from tests.toolchain import APPLE, run

CPUS = {"x86_64": "x86_64", "aarch64": "arm64", "i386": "i386"}
LIBSYSTEM = """--- !tapi-tbd
tbd-version: 4
targets: [ x86_64-macos, arm64-macos, i386-macos ]
install-name: /usr/lib/libSystem.B.dylib
exports:
  - targets: [ x86_64-macos, arm64-macos, i386-macos ]
    symbols: [ _puts, dyld_stub_binder, __tlv_bootstrap, ___gxx_personality_v0, __Unwind_Resume ]
...
"""
_STACK, _STOP, _SPACING = 0x7000_0000, 0x7100_0000, 0x100_0000


@cache
def clang(source, cpu, *flags, language="c"):
    """The bytes of an object."""
    target = f"{CPUS.get(cpu, cpu)}-apple-macos{'11' if cpu == 'aarch64' else '10.9'}"
    with TemporaryDirectory() as folder:
        Path(folder, "input").write_text(source)
        command = ("-target", target, "-x", language, *flags, "-c", "input", "-o", "out.o")
        run("clang", *command, cwd=folder)
        return Path(folder, "out.o").read_bytes()


@cache
def link(linker, cpu, inputs, *flags, version="11.0"):
    """The bytes of an image, from "ld64" or "lld". `inputs` are objects and libraries."""
    with TemporaryDirectory() as folder:
        Path(folder, "libSystem.tbd").write_text(LIBSYSTEM)
        names = [f"input{number}" for number in range(len(inputs))]
        for name, data in zip(names, inputs, strict=True):
            Path(folder, name).write_bytes(data)
        program = f"{APPLE}ld" if linker == "ld64" else "ld64.lld"
        platform = ("-platform_version", "macos", version, version)
        system = () if {"-static", "-kext", "-r"} & set(flags) else ("-L.", "-lSystem")
        run(
            program, "-arch", CPUS[cpu], *platform, *names, *system, *flags, "-o", "out", cwd=folder
        )
        return Path(folder, "out").read_bytes()


def saved(binary, **options):
    return bfdpy.open_binary(binary.to_bytes(**options))


def call(address_or_name, *images):
    """Load images as dyld would, each at a new address, and call a function of the first."""
    images = [bfdpy.open_binary(image) if isinstance(image, bytes) else image for image in images]
    slides = {
        image: _SPACING * (number + 1) - image.base_address for number, image in enumerate(images)
    }
    cpu = images[0].arch.name
    mode = {"x86_64": unicorn.UC_MODE_64, "i386": unicorn.UC_MODE_32, "aarch64": 0}[cpu]
    machine = unicorn.Uc(unicorn.UC_ARCH_ARM64 if cpu == "aarch64" else unicorn.UC_ARCH_X86, mode)
    for image, slide in slides.items():
        _load(machine, image, slide, slides)
    machine.mem_map(_STACK - 0x10000, 0x20000)
    if cpu == "aarch64":
        machine.reg_write(arm64_const.UC_ARM64_REG_CPACR_EL1, 3 << 20)
        machine.reg_write(arm64_const.UC_ARM64_REG_SP, _STACK)
        machine.reg_write(arm64_const.UC_ARM64_REG_LR, _STOP)
    else:
        size = images[0].arch.bits // 8
        machine.mem_write(_STACK - size, _STOP.to_bytes(size, "little"))
        machine.reg_write(
            x86_const.UC_X86_REG_RSP if size == 8 else x86_const.UC_X86_REG_ESP, _STACK - size
        )
    start = address_or_name
    if isinstance(start, str):
        start = images[0].exports[start].address
    machine.emu_start(start + slides[images[0]], _STOP, count=100_000)
    return machine.reg_read(
        arm64_const.UC_ARM64_REG_W0 if cpu == "aarch64" else x86_const.UC_X86_REG_EAX
    )


def _load(machine, image, slide, slides):
    for segment in image.segments:
        if segment.permissions != "---":
            machine.mem_map(segment.address + slide, -segment.size // 0x1000 * -0x1000)
            machine.mem_write(segment.address + slide, image.read(segment.address, segment.size))
    for fixup in image.fixups:
        base = _resolve(fixup.symbol, slides) if fixup.symbol else slide
        value = (base + fixup.addend) % (1 << image.arch.bits)
        machine.mem_write(fixup.address + slide, value.to_bytes(image.arch.bits // 8, "little"))


def _resolve(symbol, slides):
    for image, slide in slides.items():
        if symbol.library in (None, image.soname) and symbol.name in image.exports:
            return image.exports[symbol.name].address + slide
    assert symbol.binding == "weak" or "libSystem" in (symbol.library or ""), f"no {symbol}"
    return 0
