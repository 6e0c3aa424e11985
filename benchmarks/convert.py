"""Converting large objects, against GNU objcopy.

    ld -r --whole-archive libpython3.11.a -o python.o
    python -m benchmarks.convert python.o

Each time covers reading the file and writing the result. objcopy has no Mach-O, so its COFF
time stands for both. Its copy from ELF to ELF is timed too, since that can be much faster.

Three generated objects follow those that are given: one with little but symbols, the same with
debug data, and one with a COMDAT section for each function.
"""

import argparse
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import bfdpy
from benchmarks.measure import (
    Cost,
    best_time,
    milliseconds,
    print_setting,
    print_table,
    process_cost,
    ratio,
)

_OBJCOPY_TARGETS = {"x86_64": "pe-x86-64", "i386": "pe-i386", "aarch64": "pe-aarch64-little"}
_SCRIPT = "import sys, bfdpy; bfdpy.convert(sys.argv[1], sys.argv[2], True).save(sys.argv[3])"
_COUNTED = ("sections", "symbols", "relocations")
_FUNCTIONS, _COMDATS = 12_000, 16_000
_FUNCTION = """
int count_{0} = {0}, work_{1}(int), report(int, const char *);
int work_{0}(int x) {{ return report(x + count_{0}, "work {0}") + work_{1}(x - 1); }}
struct {{ const char *name; int (*run)(int); }} entry_{0} = {{"entry {0}", work_{0}}};
"""
_INLINE = """
.section .text._Z5work{0}v, "axG", @progbits, _Z5work{0}v, comdat
.weak _Z5work{0}v
_Z5work{0}v: .cfi_startproc; call _Z5work{1}v; ret; .cfi_endproc
"""


def generated_objects(folder: Path) -> list[Path]:
    def build(name: str, template: str, count: int, *flags: str) -> Path:
        source = "".join(template.format(index, index // 2) for index in range(count))
        command = ["gcc", *flags, "-c", "-", "-o", str(folder / name)]
        subprocess.run(command, input=source, text=True, check=True)
        return folder / name

    debug = build("debug.o", _FUNCTION, _FUNCTIONS, "-g", "-fPIE", "-fno-stack-protector", "-xc")
    subprocess.run(["objcopy", "--strip-debug", debug, folder / "plain.o"], check=True)
    return [folder / "plain.o", debug, build("comdats.o", _INLINE, _COMDATS, "-xassembler")]


def convert(path: Path, format: str, out: Path) -> None:
    bfdpy.convert(path, format, allow_foreign_abi=True).save(out)


def objcopy_cost(path: Path, target: str, out: Path) -> Cost:
    """objcopy fails on an object with many file symbols, so it gets a copy without them."""
    with bfdpy.open_binary(path) as binary:
        for symbol in [each for each in binary.symbols if each.kind == "file"]:
            binary.symbols.remove(symbol)
        binary.save(plain := out.with_name("for-objcopy.o"))
    return process_cost(["objcopy", "-O", target, plain, out])


def measure(path: Path, out: Path) -> list[list[object]]:
    binary = bfdpy.open_binary(path)
    counts = (f"{len(getattr(binary, name)):,} {name}" for name in _COUNTED)
    print(f"{path.name}: {', '.join(counts)}")
    peer = objcopy_cost(path, _OBJCOPY_TARGETS[binary.arch.name], out)
    copy, rows = process_cost(["objcopy", path, out]), []
    for format in ("coff", "macho"):
        call = best_time(partial(convert, path, format, out), budget=3)
        whole = process_cost([sys.executable, "-c", _SCRIPT, path, format, out])
        ratios = map(ratio, (call / peer.cpu, call / copy.cpu, whole.cpu / peer.cpu))
        rows.append([path.name, format, peer, copy, milliseconds(call), whole, *ratios])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("objects", nargs="*", type=Path, help="ELF objects")
    paths = parser.parse_args().objects
    print_setting("numpy")
    with tempfile.TemporaryDirectory() as folder:
        paths += generated_objects(Path(folder))
        rows = [row for path in paths for row in measure(path, Path(folder, "out.o"))]
    times = ("objcopy", "its copy", "call ms", "process")
    ratios = ("call / objcopy", "call / copy", "process / objcopy")
    print()
    print_table(("object", "to", *times, *ratios), rows)


if __name__ == "__main__":
    main()
