"""Converting a large object, against GNU objcopy.

    ld -r --whole-archive libpython3.11.a -o python.o
    python -m benchmarks.convert python.o

Each time covers reading the file and writing the result. objcopy has no Mach-O, so its COFF
time stands for both.
"""

import argparse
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


def convert(path: Path, format: str, out: Path) -> None:
    bfdpy.convert(path, format, allow_foreign_abi=True).save(out)


def objcopy_cost(path: Path, target: str, out: Path) -> Cost:
    try:
        return process_cost(["objcopy", "-O", target, path, out])
    except ChildProcessError:
        print(f"objcopy cannot convert {path.name}, so its time is that of a copy from ELF to ELF")
        return process_cost(["objcopy", path, out])


def measure(path: Path, out: Path) -> list[list[object]]:
    binary = bfdpy.open_binary(path)
    print(f"{path.name}: {len(binary.symbols):,} symbols, {len(binary.relocations):,} relocations")
    peer = objcopy_cost(path, _OBJCOPY_TARGETS[binary.arch.name], out)
    rows = []
    for format in ("coff", "macho"):
        call = best_time(partial(convert, path, format, out), budget=3)
        whole = process_cost([sys.executable, "-c", _SCRIPT, path, format, out])
        ratios = ratio(call / peer.cpu), ratio(whole.cpu / peer.cpu)
        rows.append([path.name, format, peer, milliseconds(call), whole, *ratios])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("objects", nargs="+", type=Path, help="ELF objects")
    paths = parser.parse_args().objects
    print_setting("numpy")
    with tempfile.TemporaryDirectory() as folder:
        rows = [row for path in paths for row in measure(path, Path(folder, "out.o"))]
    times = ("objcopy", "call ms", "process", "call / objcopy", "process / objcopy")
    print()
    print_table(("object", "to", *times), rows)


if __name__ == "__main__":
    main()
