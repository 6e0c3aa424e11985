"""Time a dynamic Mach-O link as a whole process, beside Apple's ld64 and lld.

    python -m benchmarks.link_macho

The job is generated, with about as many objects, functions, relocations and bytes of code as
CPython has. It is linked against the stub of libSystem that Zig comes with.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from importlib.resources import files
from pathlib import Path

from benchmarks.link import BFDPY
from benchmarks.measure import print_setting, print_table, process_cost, ratio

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
    # This ld64 is older than the stub, and knows only some of its targets.
    stub = (files("ziglang") / "lib/libc/darwin/libSystem.tbd").read_text()
    (scratch / "libSystem.tbd").write_text(re.sub(r"arm64e\.x1", "arm64", stub))
    platform = ["-platform_version", "macos", "11.0", "11.0"]
    return ["-arch", cpu, *platform, "-dylib", *map(str, paths), f"-L{scratch}", "-lSystem"]


def main() -> None:
    peers = [name for name, command in PEERS.items() if shutil.which(command[0])]
    if not peers:
        sys.exit("neither ld64 nor lld is installed")
    print_setting("numpy")
    rows = []
    with tempfile.TemporaryDirectory() as name:
        for cpu in ("x86_64", "arm64"):
            arguments = [*job_arguments(Path(name), cpu), "-o", f"{name}/out.dylib"]
            linkers = (BFDPY, *map(PEERS.get, peers))
            costs = [process_cost([*linker, *arguments]) for linker in linkers]
            rows.append([cpu, *costs, ratio(costs[0].cpu / costs[1].cpu)])
    print_table(["Mach-O dylib", "bfdpy", *peers, f"bfdpy / {peers[0]}"], rows)


if __name__ == "__main__":
    main()
