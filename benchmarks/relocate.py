"""Relocate the debug sections of every ELF object in an archive, with bfdpy and pyelftools.

    python -m benchmarks.relocate libpython3.11.a

Both start from the members' bytes in memory, and must give the same sections.
"""

import argparse
import io
import sys
import time

from elftools.elf.elffile import ELFFile
from elftools.elf.relocation import RelocationHandler

import bfdpy
from benchmarks.measure import best_time, milliseconds, print_setting, print_table, ratio

GOAL = 300
PREFIX = ".debug_"


def with_bfdpy(data: bytes) -> list[bytes]:
    binary = bfdpy.open_binary(data)
    return binary.relocated(s for s in binary.sections if s.name.startswith(PREFIX))


def with_pyelftools(data: bytes) -> list[bytes]:
    elf = ELFFile(io.BytesIO(data))
    handler, contents = RelocationHandler(elf), []
    for section in elf.iter_sections():
        if section.name.startswith(PREFIX):
            stream = io.BytesIO(section.data())
            if relocations := handler.find_relocations_for_section(section):
                handler.apply_section_relocations(stream, relocations)
            contents.append(stream.getvalue())
    return contents


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("archive")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="only every Nth object")
    options = parser.parse_args()
    binaries = list(bfdpy.open(options.archive).binaries())[:: options.every]
    objects = [binary.to_bytes() for binary in binaries]
    count = sum(
        len(s.relocations) for b in binaries for s in b.sections if s.name.startswith(PREFIX)
    )
    del binaries

    ours = best_time(lambda: [with_bfdpy(data) for data in objects], budget=5)
    start = time.process_time()
    expected = [with_pyelftools(data) for data in objects]
    theirs = time.process_time() - start
    differing = sum(with_bfdpy(data) != one for data, one in zip(objects, expected, strict=True))

    print_setting("pyelftools")
    print_table(
        ("objects", "differing", "relocations", "bfdpy, ms", "pyelftools, ms", "ratio"),
        [
            (
                len(objects),
                differing,
                f"{count:,}",
                *map(milliseconds, (ours, theirs)),
                ratio(theirs / ours),
            )
        ],
    )
    return int(differing > 0 or theirs / ours < GOAL)


if __name__ == "__main__":
    sys.exit(main())
