"""Time links of DLLs with MinGW's runtime as whole processes, beside GNU ld and lld.

python -m benchmarks.link_pe
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import costs_in_turn, print_setting, print_table, ratio

GCC = "x86_64-w64-mingw32-gcc"
LINKERS = {
    "bfdpy": str(Path(sys.executable).with_name("ld.bfdpy")),
    "GNU ld": "x86_64-w64-mingw32-ld",
    "lld": "ld.lld",
}
LIBRARIES = ["-lmingw32", "-lgcc", "-lgcc_eh", "-lmoldname", "-lmingwex", "-lmsvcrt", "-lkernel32"]
OBJECTS, FUNCTIONS = 260, 120
"""About as many objects, and as many bytes, as libpython has."""

HEAD = """
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
"""
FUNCTION = """
struct node# { struct node# *next; const char *name; long count, weight; };
extern long work#_NEXT00(long);
static struct node# first# = {0, "node # of unit THIS00", #, 1};
EXPORT long work#_THIS00(long depth) {
    long total = 0;
    for (struct node# *node = &first#; node; node = node->next)
        total += node->count++ * strlen(node->name) + node->weight;
    if (depth < 0) first#.next = calloc(1, sizeof first#), puts(first#.name);
    return depth ? work#_NEXT00(depth - 1) + total : total;
}
"""


def system_file(name: str) -> str:
    return subprocess.check_output([GCC, f"-print-file-name={name}"], text=True).strip()


def generated_objects(scratch: Path, count: int) -> list[str]:
    """Copies of one object, renamed so that each calls the next."""
    source = HEAD + "".join(
        FUNCTION.replace("#", str(index)).replace("EXPORT", "__declspec(dllexport)" * (index < 6))
        for index in range(FUNCTIONS)
    )
    command = [GCC, "-g", "-O2", "-c", "-x", "c", "-", "-o", str(scratch / "unit.o")]
    subprocess.run(command, input=source, text=True, check=True)
    unit = (scratch / "unit.o").read_bytes()
    for index in range(count):
        renamed = unit.replace(b"THIS00", b"%06d" % index)
        following = b"%06d" % ((index + 1) % count)
        (scratch / f"{index}.o").write_bytes(renamed.replace(b"NEXT00", following))
    return [str(scratch / f"{index}.o") for index in range(count)]


def dll_arguments(inputs: list[str], output: Path) -> list[str]:
    folders = [Path(system_file(name)).parent for name in ("libgcc.a", "libmingw32.a")]
    return [
        *("-m", "i386pep", "--shared", "-e", "DllMainCRTStartup", "-o", str(output)),
        *(f"-L{folder}" for folder in folders),
        *map(system_file, ("dllcrt2.o", "crtbegin.o")),
        *inputs,
        *("--start-group", *LIBRARIES, "--end-group", system_file("crtend.o")),
    ]


def measure(job: str, inputs: list[str], output: Path) -> list[object]:
    arguments = dll_arguments(inputs, output)
    costs = costs_in_turn([[linker, *arguments] for linker in LINKERS.values()])
    return [job, *costs, ratio(costs[0].cpu / costs[1].cpu)]


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    print_setting("numpy")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        jobs = {
            f"{OBJECTS} generated objects": generated_objects(scratch, OBJECTS),
            "libstdc++": ["--whole-archive", system_file("libstdc++.a"), "--no-whole-archive"],
        }
        rows = [measure(job, inputs, scratch / "out.dll") for job, inputs in jobs.items()]
    print_table(["PE DLL", *LINKERS, "bfdpy / GNU ld"], rows)


if __name__ == "__main__":
    main()
