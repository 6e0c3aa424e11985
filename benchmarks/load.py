"""Load libraries with their dependencies, against CLE: python -m benchmarks.load FILE...

CLE pins its own versions of pyelftools and pefile, so it has an environment to itself:
`python -m venv cle && cle/bin/pip install cle 'bitstring<4.4'`, and then `--cle cle/bin/python`.
Each load is the first in a new process. The time is CPU time, without the package's import.
"""

import argparse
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


def timed(python: str, program: str, arguments: list[str], runs: int) -> tuple[measure.Cost, str]:
    """The cost of the load alone, and the number of modules."""
    cost = measure.process_cost([python, "-c", program, *arguments], runs, keep_output=True)
    seconds, modules = cost.output.split()
    return cost._replace(cpu=float(seconds)), modules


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
        speed = measure.ratio(theirs.cpu / ours.cpu)
        name = path.rpartition("/")[2]
        rows.append((name, f"{modules} / {their_modules}", ours, theirs, speed))
    measure.print_table(("file", "modules", "bfdpy", "CLE", "speed"), rows)


if __name__ == "__main__":
    main()
