"""Time links as whole processes, beside GNU ld, lld and mold.

    python -m benchmarks.link PREFIX/lib/python3.11/config-3.11-x86_64-linux-gnu

The folder holds python.o and libpython3.11.a, and on Debian libpython3.11-pic.a. Each interpreter
that bfdpy links from them has to pass a sample of CPython's own tests.
"""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import costs_in_turn, print_setting, print_table, ratio

PEERS = {"GNU ld": ["ld.bfd"], "lld": ["ld.lld"], "mold": ["mold", "--no-fork"]}
BFDPY = [str(Path(sys.executable).with_name("ld.bfdpy"))]

# A static interpreter cannot load extension modules, so these need only the built-in ones.
SAMPLE = """
    augassign binop class contains decorators dictcomps exception_variations generator_stop genexps
    grammar index int_literal isinstance keywordonlyarg listcomps named_expressions property raise
    scope string subclassinit super typechecks unary with yield_from
"""

UNIT = """
extern int work_NEXT00(int);
static __thread int calls;
const char *name_THIS00 = "unit THIS00", *shared_THIS00 = "the same in every unit";
int work_THIS00(int depth) { return depth ? work_NEXT00(depth - 1) + ++calls : *name_THIS00; }
"""


def system_files(*names: str) -> list[str]:
    commands = (["gcc", f"-print-file-name={name}"] for name in names)
    return [subprocess.check_output(command, text=True).strip() for command in commands]


def cpython_arguments(folder: Path) -> list[str]:
    (library,) = folder.glob("libpython3*[0-9].a")
    return [
        *("-static", *system_files("crt1.o", "crti.o", "crtbeginT.o")),
        *(str(folder / "python.o"), str(library), "--start-group"),
        *filter(os.path.exists, system_files("libz.a", "libexpat.a")),
        *system_files("libm.a", "libgcc.a", "libgcc_eh.a", "libc.a"),
        *("--end-group", *system_files("crtend.o", "crtn.o")),
    ]


def dynamic_arguments(*words: str | Path) -> list[str]:
    """What Clang would give its linker."""
    command = ["clang", "-###", *map(str, words), "-lm", "-Wl,--as-needed"]
    command += filter(os.path.exists, system_files("libz.so", "libexpat.so"))
    plan = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    arguments = shlex.split(plan.splitlines()[-1])[1:]
    return arguments[: (at := arguments.index("-o"))] + arguments[at + 2 :]


def dynamic_rows(folder: Path, scratch: Path, peers: list[str]) -> list[list[object]]:
    main, (library,) = folder / "python.o", folder.glob("libpython3*[0-9].a")
    arguments = dynamic_arguments("-no-pie", "-rdynamic", main, library)
    rows = [measure("CPython, dynamic", arguments, scratch / "python-dynamic", peers)]
    # A build with a shared library compiles the usual archive as position-independent code too.
    has_shared = any(folder.parents[1].glob("libpython3*.so"))
    for archive in list(folder.glob("libpython3*-pic.a")) or [library] * has_shared:
        whole = f"-Wl,--whole-archive,{archive},--no-whole-archive"
        shared = scratch / "libpython.so"
        rows.append(measure(shared.name, dynamic_arguments("-shared", whole), shared, peers))
        arguments = dynamic_arguments("-no-pie", main, shared)
        subprocess.run([*BFDPY, *arguments, "-o", scratch / "python-shared"], check=True)
    return rows


def chain_arguments(scratch: Path, count: int) -> list[str]:
    """Copies of one object, renamed so that each calls the next."""
    command = ["gcc", "-g", "-O1", "-c", "-x", "c", "-", "-o", str(scratch / "unit.o")]
    subprocess.run(command, input=UNIT, text=True, check=True)
    unit, paths = (scratch / "unit.o").read_bytes(), []
    for index in range(count):
        renamed = unit.replace(b"THIS00", b"%06d" % index)
        paths.append(scratch / f"{index}.o")
        paths[-1].write_bytes(renamed.replace(b"NEXT00", b"%06d" % ((index + 1) % count)))
    (scratch / f"list{count}").write_text("\n".join(map(str, paths)))
    return ["-static", "-e", "work_000000", f"@{scratch}/list{count}"]


def measure(job: str, arguments: list[str], output: Path, peers: list[str]) -> list[object]:
    linkers = [*map(PEERS.get, peers), BFDPY]  # Ours is last, so that its output is what stays.
    *theirs, ours = costs_in_turn([[*linker, "-o", output, *arguments] for linker in linkers])
    return [job, ours, *theirs, ratio(ours.cpu / theirs[0].cpu)]


def run_sample(interpreter: Path, prefix: Path) -> str:
    tests = [f"test.test_{name}" for name in SAMPLE.split()]
    result = subprocess.run(
        [interpreter, "-B", "-m", "unittest", *tests],
        env=os.environ | {"PYTHONHOME": str(prefix)},
        cwd=interpreter.parent,
        capture_output=True,
        text=True,
        check=False,
    )
    if result.returncode:
        sys.exit(result.stderr)
    return " ".join(result.stderr.split("\n")[-4:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="CPython's config folder")
    parser.add_argument("--objects", type=int, default=1000, help="the smaller generated job")
    options = parser.parse_args()
    folder = options.folder.resolve()
    peers = [name for name, command in PEERS.items() if shutil.which(command[0])]
    print_setting("numpy")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        rows = [measure("CPython", cpython_arguments(folder), scratch / "python", peers)]
        rows += dynamic_rows(folder, scratch, peers)
        for count in (options.objects, 10 * options.objects):
            arguments = chain_arguments(scratch, count)
            rows.append(measure(f"{count:,} objects", arguments, scratch / "chain", peers))
        print_table(["ELF", "bfdpy", *peers, f"bfdpy / {peers[0]}"], rows)
        for interpreter in sorted(scratch.glob("python*")):
            print(f"{interpreter.name}:", run_sample(interpreter, folder.parents[2]))


if __name__ == "__main__":
    main()
