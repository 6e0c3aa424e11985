"""Links with bfdpy and with Apple's ld64, and describes images without their addresses."""

import bisect
import re
from pathlib import Path

from bfdpy.cli.ld import run as run_bfdpy
from tests.link.dyld import dump, tables
from tests.toolchain import APPLE, compile_object, run

CPUS = ["x86_64", "arm64"]
LIBSYSTEM = """--- !tapi-tbd
tbd-version: 4
targets: [ x86_64-macos, arm64-macos ]
install-name: /usr/lib/libSystem.B.dylib
current-version: 1311.10
exports:
  - targets: [ x86_64-macos, arm64-macos ]
    symbols: [ _puts, _absent, dyld_stub_binder, __tlv_bootstrap, ___gxx_personality_v0,
               __Unwind_Resume, ___cxa_begin_catch, ___cxa_end_catch, __ZTIi ]
    weak-symbols: [ __Znwm, __ZdlPv ]
...
"""


class Folder:
    """The current one, with a libSystem in it."""

    def __init__(self, cpu):
        self.cpu = cpu
        self.flags = ["-arch", cpu, "-platform_version", "macos", "11.0", "11.0", "-L."]
        Path("libSystem.tbd").write_text(LIBSYSTEM)

    def compile(self, name, source, *flags):
        stem, suffix = name.split(".")
        target = f"{self.cpu.replace('arm64', 'aarch64')}-macos.11.0"
        flags = flags if suffix == "s" else ("-O1", *flags)
        Path(f"{stem}.o").write_bytes(compile_object(source, target, *flags, suffix=f".{suffix}"))

    def ours(self, output, line, status=0):
        assert run_bfdpy([*self.flags, *line.split(), "-lSystem", "-o", output]) == status
        return Path(output)

    def apples(self, output, line):
        run(f"{APPLE}ld", *self.flags, *line.split(), "-lSystem", "-o", output)
        return Path(output)

    def both(self, output, line):
        """Ours, once it has been found to match Apple's and to pass Apple's tools."""
        theirs = described(self.apples(output, line))
        for key, ours in described(self.ours(output, line)).items():
            assert ours == theirs[key], f"{key}: {ours} is not {theirs[key]}"
        check_with_tools(output)
        return Path(output)


def check_with_tools(path):
    assert "malformed" not in run(f"{APPLE}otool", "-lLIv", path) + run(f"{APPLE}nm", "-m", path)
    run(f"{APPLE}strip", "-x", path, "-o", "stripped")
    cpu = "arm64" if "ARM64" in dump(path, "--private-header") else "x86_64"
    run(f"{APPLE}codesign_allocate", "-i", path, "-a", cpu, "65536", "-o", "allocated")
    dump(path, "-d", "--function-starts", "--data-in-code", "--indirect-symbols")


def symbols(path):
    rows = re.findall(r"^([0-9a-f]{16}) . (.+)", run("llvm-nm", path), re.M)
    return {name: int(address, 16) for address, name in rows}


def described(path):
    """Places are given by symbol or, in a table of slots, by what the slot is for."""
    found, named = tables(path), sorted((at, name) for name, at in symbols(path).items())
    slots = dict(re.findall(r"^0x0*(\w+) +(?:\d+ )?(.+)", dump(path, "--indirect-symbols"), re.M))

    def place(section, text):
        at = int(text, 16)
        if f"{at:x}" in slots or section in ("__mod_init_func", "__cfstring") or not named:
            return slots.get(f"{at:x}", "")
        start, name = named[bisect.bisect(named, (at, "~")) - 1]
        return f"{name}+{at - start}"

    result = {
        title: sorted(
            [*row[:2], place(*row[1:3]), *row[3:]] if len(row) > 2 else row
            for row in {tuple(row) for row in rows}
            if len(row) > 2
        )
        for title, rows in found.items()
        if title != "exports"
    }
    return result | {
        "overrides": [row for row in found["weak bind"] if row[0] == "strong"],
        "exports": sorted(row[row[0].startswith("0x") :] for row in found["exports"]),
        "externals": sorted(line[17:] for line in run("llvm-nm", "-gm", path).splitlines()),
        "libraries": dump(path, "--dylibs-used").splitlines()[1:],
        "flags": dump(path, "--private-header").splitlines()[-1].partition("NOUNDEFS")[2],
    }


def unwinding(path):
    """For each function: its encoding or FDE, its personality routine, and its LSDA's bytes."""
    text, names = dump(path, "--unwind-info"), symbols(path)
    base, data = names.get("__mh_execute_header", 0), Path(path).read_bytes()
    pairs = r"function offset=(\w+), {}=(\w+)"
    entries, lsdas = (
        {int(at, 16): int(value, 16) for at, value in re.findall(pairs.format(field), text)}
        for field in (r"encoding(?:\[\d+\])?", r"(?<!\d, 2nd level page )LSDA offset")
    )
    slots = dict(re.findall(r"^0x0*(\w+) +(?:\d+ )?(.+)", dump(path, "--indirect-symbols"), re.M))
    routines = [
        slots[f"{int(at, 16) + base:x}"] for at in re.findall(r"personality\[\d\]: (\w+)", text)
    ]
    frames = re.findall(
        r"^(\w+) \w+ \w+ FDE cie=\w+ pc=(\w+)\.\.\.(\w+)", dump(path, "--dwarf=frames"), re.M
    )
    fdes = {int(at, 16): (int(low, 16), int(high, 16)) for at, low, high in frames}
    is_arm, result = "ARM64" in dump(path, "--private-header"), {}
    for name in re.findall(r"__text\) .* (\S+)", run("llvm-nm", "-m", path)):
        at = names[name] - base
        encoding = entries.get(max((start for start in entries if start <= at), default=None), 0)
        if encoding >> 24 & 15 == (3 if is_arm else 4):
            low, high = fdes[encoding & 0xFFFFFF]
            result[name] = ("FDE", low - names[name], high - low)
        else:
            lsda = data[lsdas[at] : lsdas[at] + 8] if at in lsdas else None
            result[name] = (encoding & ~(3 << 28), [None, *routines][encoding >> 28 & 3], lsda)
    return result
