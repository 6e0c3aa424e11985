"""Time a dynamic Mach-O link as a whole process, beside Apple's ld64 and lld.

    python -m benchmarks.link_macho [libpython3.11.a]

One job is generated, with about as many objects, relocations and bytes of code as CPython has, and
more symbols. The other is an x86-64 ELF libpython, converted. Both are linked against the stub of
libSystem that Zig comes with.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from importlib.resources import files
from pathlib import Path

import bfdpy
from benchmarks.link import BFDPY
from benchmarks.measure import costs_in_turn, print_setting, print_table, ratio

PEERS = {"ld64": ["arm64-apple-darwin20.0.0-ld"], "lld": ["ld64.lld"]}
OBJECTS, FUNCTIONS = 170, 60
FUNCTION = """
int work_NEXT00_{0}(int), puts(const char *), count_THIS00_{0};
static int helper_{0}(int x) {{ return puts("THIS00 helps {0}") + x; }}
int work_THIS00_{0}(int x) {{
    for (int i = 0; i < x; i++) {{
        count_THIS00_{0} += work_NEXT00_{0}(i) ? puts("THIS00 says {0}") : puts("the same");
        x -= work_NEXT00_{0}(x * i) % 7 + work_NEXT00_{0}(count_THIS00_{0}) / (i + 3);
    }}
    return x > 9 ? puts("THIS00 ends {0}") : work_NEXT00_{0}(x) + 1;
}}
void *table_THIS00_{0}[] = {{work_THIS00_{0}, helper_{0}, "name {0}", &count_THIS00_{0}}};
"""


def job_arguments(scratch: Path, cpu: str) -> list[str]:
    """Copies of one object, renamed so that each calls the next."""
    source = "".join(map(FUNCTION.format, range(FUNCTIONS)))
    command = ["clang", f"--target={cpu}-apple-macos11", "-O2", "-c", "-xc", "-", "-o", "unit.o"]
    subprocess.run(command, input=source, text=True, check=True, cwd=scratch)
    unit, paths = (scratch / "unit.o").read_bytes(), []
    for index in range(OBJECTS):
        renamed = unit.replace(b"THIS00", b"%06d" % index)
        paths.append(scratch / f"{cpu}-{index}.o")
        paths[-1].write_bytes(renamed.replace(b"NEXT00", b"%06d" % ((index + 1) % OBJECTS)))
    return dylib_arguments(scratch, cpu, *paths)


def cpython_arguments(scratch: Path, library: Path) -> list[str]:
    bfdpy.convert(library, "macho").save(converted := scratch / library.name)
    return dylib_arguments(
        scratch, "x86_64", "-all_load", converted, "-undefined", "dynamic_lookup"
    )


def dylib_arguments(scratch: Path, cpu: str, *inputs: str | Path) -> list[str]:
    # This ld64 is older than the stub, and knows only some of its targets.
    stub = (files("ziglang") / "lib/libc/darwin/libSystem.tbd").read_text()
    (scratch / "libSystem.tbd").write_text(re.sub(r"arm64e\.x1", "arm64", stub))
    platform = ["-platform_version", "macos", "11.0", "11.0"]
    return ["-arch", cpu, *platform, "-dylib", *map(str, inputs), f"-L{scratch}", "-lSystem"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("libpython", nargs="?", type=Path)
    library = parser.parse_args().libpython
    peers = [name for name, command in PEERS.items() if shutil.which(command[0])]
    if not peers:
        sys.exit("neither ld64 nor lld is installed")
    print_setting("numpy")
    rows = []
    with tempfile.TemporaryDirectory() as name:
        scratch, linkers = Path(name), (BFDPY, *map(PEERS.get, peers))
        jobs = {f"generated, {cpu}": job_arguments(scratch, cpu) for cpu in ("x86_64", "arm64")}
        if library:
            jobs["libpython, x86_64"] = cpython_arguments(scratch, library)
        jobs["one object, x86_64"] = dylib_arguments(
            scratch, "x86_64", scratch / "x86_64-0.o", "-undefined", "dynamic_lookup"
        )
        for job, arguments in jobs.items():
            costs = costs_in_turn([[*each, *arguments, "-o", scratch / "out"] for each in linkers])
            rows.append([job, *costs, ratio(costs[0].cpu / costs[1].cpu)])
    print_table(["Mach-O dylib", "bfdpy", *peers, f"bfdpy / {peers[0]}"], rows)


if __name__ == "__main__":
    main()
