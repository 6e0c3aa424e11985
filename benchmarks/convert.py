"""Converting a large object, against GNU objcopy.

    ld -r --whole-archive libpython3.11.a -o python.o
    python -m benchmarks.convert python.o

Each time covers reading the file and writing the result. objcopy has no Mach-O, so its COFF
time stands for both.
"""

import argparse
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import bfdpy
from benchmarks.measure import best_time, milliseconds, print_setting, print_table, ratio

_OBJCOPY_TARGETS = {"x86_64": "pe-x86-64", "i386": "pe-i386", "aarch64": "pe-aarch64-little"}
_SCRIPT = "import sys, bfdpy; bfdpy.convert(sys.argv[1], sys.argv[2], True).save(sys.argv[3])"


def convert(path: Path, format: str, out: Path) -> None:
    bfdpy.convert(path, format, allow_foreign_abi=True).save(out)


def process_time(*command: object) -> float:
    return best_time(partial(subprocess.run, list(map(str, command)), check=True), budget=3)


def objcopy_time(path: Path, target: str, out: Path) -> float:
    try:
        return process_time("objcopy", "-O", target, path, out)
    except subprocess.CalledProcessError:
        print(f"objcopy cannot convert {path.name}, so its time is that of a copy from ELF to ELF")
        return process_time("objcopy", path, out)


def measure(path: Path, out: Path) -> list[list[str]]:
    binary = bfdpy.open_binary(path)
    print(f"{path.name}: {len(binary.symbols):,} symbols, {len(binary.relocations):,} relocations")
    peer = objcopy_time(path, _OBJCOPY_TARGETS[binary.arch.name], out)
    rows = []
    for format in ("coff", "macho"):
        call = best_time(partial(convert, path, format, out), budget=3)
        whole = process_time(sys.executable, "-c", _SCRIPT, path, format, out)
        times = map(milliseconds, (peer, call, whole))
        rows.append([path.name, format, *times, ratio(call / peer), ratio(whole / peer)])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("objects", nargs="+", type=Path, help="ELF objects")
    paths = parser.parse_args().objects
    print_setting("numpy")
    with tempfile.TemporaryDirectory() as folder:
        rows = [row for path in paths for row in measure(path, Path(folder, "out.o"))]
    times = ("objcopy ms", "call ms", "process ms", "call / objcopy", "process / objcopy")
    print_table(("object", "to", *times), rows)


if __name__ == "__main__":
    main()
