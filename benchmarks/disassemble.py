"""Disassemble as whole processes, with bfdpy, llvm-objdump and GNU objdump.

    python -m benchmarks.disassemble FILE[:SYMBOL]...

With a symbol, only that function is shown. The output is thrown away. Times are CPU times.
"""

import argparse
import os
import shutil
import sys
from pathlib import Path

from benchmarks.measure import print_setting, print_table, process_cost


def commands(path: str, symbol: str) -> list[list]:
    llvm = shutil.which("llvm-objdump-19") or "llvm-objdump"
    return [
        [
            Path(sys.executable).with_name("bfdpy"),
            "disasm",
            path,
            *[f"--symbol={symbol}"] * bool(symbol),
        ],
        [llvm, "-r", path, f"--disassemble-symbols={symbol}" if symbol else "-d"],
        ["objdump", "-r", path, f"--disassemble={symbol}" if symbol else "-d"],
    ]


def measured(command: list) -> str:
    try:
        return str(process_cost(command, runs=3))
    except ChildProcessError:
        return "fails"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("jobs", nargs="+", metavar="FILE[:SYMBOL]")
    rows = []
    for job in parser.parse_args().jobs:
        path, _, symbol = job.partition(":")
        name = f"{Path(path).name}, {os.path.getsize(path) / 1e6:.2f} MB"
        rows.append([name, symbol or "all", *map(measured, commands(path, symbol))])
    print_setting("capstone")
    print_table(["file", "code", "bfdpy", "llvm-objdump", "objdump"], rows)
    return int(any(row[2] == "fails" for row in rows))


if __name__ == "__main__":
    sys.exit(main())
