"""Compare the loader with the system's own: python -m benchmarks.load_sweep /usr/bin /usr/sbin

ldd runs each file's loader on it, so give this only files that you trust. `--bindings` also has
that loader relocate them, and compares every binding. Other formats and CPUs are just loaded.
"""

import argparse
import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import bfdpy
from benchmarks import corpus
from bfdpy.load.space import AddressSpace

Bound = tuple[str, str, str | None, str]
"""The file that uses a symbol, its name and version, and the file that defines it."""

_LISTED = re.compile(r"\t(?:(\S+) => )?(not found|\S+(?= \(0x))")
_BOUND = re.compile(r"binding file (\S+) \[0\] to (\S+) \[0\]: \w+ symbol `(.*)'(?: \[(.*)\])?")
# The loader looks these up for its own use, in the program's name.
_LOADERS_OWN = {"malloc", "calloc", "realloc", "free", "pthread_mutex_lock", "pthread_mutex_unlock"}


def output_of(*command: object, **environment: str) -> str:
    env = {"PATH": os.environ["PATH"], "LC_ALL": "C"} | environment
    arguments = list(map(str, command))
    result = subprocess.run(arguments, capture_output=True, text=True, env=env, check=False)
    return result.stdout + result.stderr


def listed_libraries(output: str) -> list[tuple[str, str | None]]:
    """Names and real paths. ldd repeats a missing library for each file that needs it."""
    return list(
        dict.fromkeys(
            (
                os.path.basename(name or path),
                None if path == "not found" else os.path.realpath(path),
            )
            for name, path in _LISTED.findall(output)
            if name or "/" in path
        )
    )


def found_libraries(path: Path, **options: object) -> list[tuple[str, str | None]]:
    return [
        (os.path.basename(each.name), each.path and os.path.realpath(each.path))
        for each in bfdpy.dependencies(path, **options)
    ]


def logged_bindings(output: str) -> set[Bound]:
    """From LD_DEBUG=bindings."""
    real = {path: os.path.realpath(path) for path in set(re.findall(r"(/\S+) \[0\]", output))}
    return {
        (real[user], name, version or None, real[owner])
        for user, owner, name, version in _BOUND.findall(output)
        if user in real and owner in real
    }


def binding_differences(space: AddressSpace, logged: set[Bound]) -> set[Bound]:
    real = {module: os.path.realpath(module.path) for module in space.modules}
    # The loader binds its own symbols before it can log, and a protected one needs no lookup.
    skipped = {real[each] for each in space.modules if each.name.startswith("ld-")}
    own = {(real[each.module], each.name) for each in space.bindings if each.reference.own}
    ours = {
        (real[each.module], each.name, each.version, real[each.definition.module])
        for each in space.bindings
        if each.definition
    }
    extra = {
        each for each in logged - ours if each[0] == real[space.main] and each[1] in _LOADERS_OWN
    }
    return {
        each for each in (ours ^ logged) - extra if each[0] not in skipped and each[:2] not in own
    }


def check(path: Path, with_bindings: bool) -> tuple[str, object]:
    binary = next(bfdpy.open(path).binaries(), None)
    if binary is None or binary.kind not in ("executable", "library"):
        return "not an image", None
    host = bfdpy.open_binary(sys.executable)
    if (binary.format, binary.arch) != (
        host.format,
        host.arch,
    ) or binary.native.loading.system != "glibc":
        bfdpy.load(path).initializers  # noqa: B018
        return "loaded", None
    if not binary.libraries:
        return "needs no library", None
    ours, theirs = found_libraries(path), listed_libraries(output_of("ldd", path))
    if ours != theirs:
        return "FAILED", f"bfdpy has {ours}\n  ldd has {theirs}"
    if not with_bindings:
        return "libraries equal ldd's", None
    # As ldd -r does, but without logging the shell that runs ldd.
    asked = {"LD_TRACE_LOADED_OBJECTS": "1", "LD_WARN": "yes", "LD_BIND_NOW": "yes"}
    log = output_of(host.interpreter, path, LD_DEBUG="bindings", **asked)
    if differences := binding_differences(bfdpy.load(path), logged_bindings(log)):
        return (
            "FAILED",
            f"{len(differences)} bindings differ, as {sorted(differences, key=str)[:4]}",
        )
    return "libraries and bindings equal ld.so's", None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    corpus.add_arguments(parser)
    parser.add_argument("--bindings", action="store_true")
    options, counts = parser.parse_args(), Counter[str]()
    for path in corpus.selected(options):
        try:
            outcome, detail = check(path.resolve(), options.bindings)
        except bfdpy.Error as error:
            outcome, detail = "refused", error
        counts[outcome] += 1
        if detail:
            print(f"{outcome} {path}: {detail}", flush=True)
    print("; ".join(f"{count} {outcome}" for outcome, count in counts.most_common()))
    sys.exit("FAILED" in counts)


if __name__ == "__main__":
    main()
