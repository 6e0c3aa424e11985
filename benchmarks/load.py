"""Load libraries with their dependencies, against CLE: python -m benchmarks.load FILE...

CLE pins its own versions of pyelftools and pefile, so it has an environment to itself:
`python -m venv cle && cle/bin/pip install cle 'bitstring<4.4'`, and then `--cle cle/bin/python`.
Each load is the first in a new process. The time is CPU time, without the package's import.
"""

import argparse
import subprocess
import sys

from benchmarks import measure

_TIMED = """
import sys, time, {package}
path, folders = sys.argv[1], sys.argv[2:]
start = time.process_time()
{load}
print(time.process_time() - start, {count})
"""
_OURS = _TIMED.format(
    package="bfdpy",
    load="space = bfdpy.load(path, library_paths=folders)\nspace.regions",
    count="len(space.modules)",
)
_CLE = _TIMED.format(
    package="cle",
    load="loader = cle.Loader(path, auto_load_libs=True, ld_path=folders)",
    count="sum('cle##' not in str(each.binary) for each in loader.all_objects)",
)


def timed(python: str, program: str, arguments: list[str], runs: int) -> tuple[float, int]:
    command = [python, "-c", program, *arguments]
    results = []
    for _ in range(runs):
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
        results.append((float(output[0]), int(output[1])))
    return min(results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+")
    parser.add_argument("--cle", default=sys.executable, help="a Python that has CLE")
    parser.add_argument("--library-path", action="append", default=[])
    parser.add_argument("--runs", type=int, default=3)
    options, rows = parser.parse_args(), []
    measure.print_setting("numpy")
    for path in options.files:
        arguments = [path, *options.library_path]
        ours, modules = timed(sys.executable, _OURS, arguments, options.runs)
        theirs, their_modules = timed(options.cle, _CLE, arguments, options.runs)
        times = map(measure.milliseconds, (ours, theirs))
        name = path.rpartition("/")[2]
        rows.append((name, f"{modules} / {their_modules}", *times, measure.ratio(theirs / ours)))
    measure.print_table(("file", "modules", "bfdpy, ms", "CLE, ms", "speed"), rows)


if __name__ == "__main__":
    main()
