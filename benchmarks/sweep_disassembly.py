"""Compare the disassembly of real files with llvm-objdump's.

    python -m benchmarks.sweep_disassembly PATHS [--kb 32]

Of each file, or of the first members of a container, it takes a stretch from the middle of the
largest section of code, and compares it function by function. Data that the file does not mark
puts a disassembler out of step, so a function in which either side meets bytes that it cannot
decode is counted apart. Any other difference is a failure.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import bfdpy
from benchmarks import corpus
from benchmarks.measure import print_table
from benchmarks.oracles import disassembly as oracle
from bfdpy.disasm.instruction import Instruction

OBJDUMP = shutil.which("llvm-objdump-19") or "llvm-objdump"
COLUMNS = ("functions", "instructions", "branches", "undecoded", "out of step", "differing")
MEMBERS = 3
_FEATURES = {"s390x": ["--mcpu=z16"], "ppc64": ["--mcpu=pwr10"]}


def stretch(section: bfdpy.Section, size: int) -> list[Instruction]:
    """It starts with a function, or else with the section."""
    middle = section.address + max(section.size - size, 0) // 2
    near = bfdpy.disassemble(section, middle, middle + size // 2)
    start = next((line.address for line in near if line.labels), section.address)
    return list(bfdpy.disassemble(section, start, start + size))[:-4]


def functions(lines: list[Instruction]) -> Iterator[list[Instruction]]:
    starts = [index for index, line in enumerate(lines) if line.labels or not index]
    return (lines[a:b] for a, b in zip(starts, [*starts[1:], len(lines)], strict=True))


def objdump(path: Path, section: str, lines: list[Instruction], options: list[str]) -> dict:
    start, stop = lines[0].address, lines[-1].address + lines[-1].size
    place = [f"--section={section}", f"--start-address={start}", f"--stop-address={stop}"]
    command = [OBJDUMP, *oracle.OPTIONS, *place, *options, path]
    return oracle.parse(subprocess.check_output(command, text=True, errors="replace"))


def compare(binary: bfdpy.Binary, path: Path, size: int, counts: Counter) -> Iterator[str]:
    names = Counter(binary.sections.names())
    code = [x for x in binary.sections if x.kind == "code" and x.size and names[x.name] == 1]
    section = max(code, key=lambda section: section.size, default=None)
    if not (section and (lines := stretch(section, size))):
        return
    options = _FEATURES.get(binary.arch.name, [])
    if binary.arch.name == "arm":  # Without mapping symbols, LLVM has to be told.
        is_thumb = any(line.size == 2 and not line.is_data for line in lines)
        options = [f"--triple={'thumbv7' if is_thumb else 'armv7'}"]
    theirs = objdump(path, section.name, lines, options)
    for function in functions(lines):
        faults = list(oracle.differences(function, theirs))
        if faults:  # LLVM knows fewer starts of functions, and may have come here out of step.
            again = objdump(path, section.name, function, options)
            faults = list(oracle.differences(function, again))
        span = range(function[0].address, function[-1].address + 1)
        has_data = faults and (
            any(line.is_data for line in function)
            or any(again[at].is_data for at in span if at in again)
        )
        counts["functions"] += 1
        counts["instructions"] += len(function)
        counts["branches"] += sum(theirs[at].target is not None for at in span if at in theirs)
        counts["undecoded"] += len(oracle.undecoded(function, theirs))
        counts["out of step" if has_data else "differing"] += bool(faults)
        yield from (f"{'out of step' if has_data else 'DIFFERS'}: {x}" for x in faults[:1])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    corpus.add_arguments(parser)
    parser.add_argument("--kb", type=int, default=32, help="how much of each file to compare")
    options = parser.parse_args()
    totals: dict[str, Counter] = defaultdict(Counter)
    with tempfile.TemporaryDirectory() as folder:
        for path in corpus.selected(options):
            document = bfdpy.open(path)
            for binary in islice(document.binaries(), MEMBERS):
                alone = path if binary is document else Path(folder, "member")
                if binary is not document:
                    binary.save(alone)
                counts = totals[f"{binary.format} {binary.arch}"]
                try:
                    for fault in compare(binary, alone, options.kb << 10, counts):
                        print(f"{binary.name}: {fault}", flush=True)
                except subprocess.CalledProcessError:
                    print(f"{binary.name}: not compared, since llvm-objdump refuses it")
    rows = [[name, *(f"{totals[name][c]:,}" for c in COLUMNS)] for name in sorted(totals)]
    print_table(["files", *COLUMNS], rows)
    return int(any(counts["differing"] for counts in totals.values()))


if __name__ == "__main__":
    sys.exit(main())
