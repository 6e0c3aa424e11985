"""Run every command on real files, and compare `nm` and `size` with the native tools."""

import argparse
import json
import sys
import tempfile
import traceback
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks import corpus
from benchmarks.measure import print_table
from benchmarks.oracles.commands import NM_FLAGS, nm_differences, output_of, size_differences
from bfdpy.cli.output import escaped

# These must succeed, with and without --json.
LOOKS = [
    *("info", "sections", "segments", "symbols", "symbols -DC", "relocs", "imports", "exports"),
    *("dump", "size", "size --by segment", "size --by section", "size --by symbol", "map"),
]
# These may refuse a file, but only with a message. What they write must pass `check`.
CHANGES = [
    "edit {file} --add-rpath /sweep --discard-certificate -o {out}",
    "strip {file} --discard-certificate -o {out}",
    "sign {file} --discard-certificate -o {out}",
    "convert {file} --to elf -o {out}",
    "ar add {out} {file}",
    "lipo create {file} -o {out}",
    "link {file} -o {out}",
]
OTHERS = ["deps {file}", "ar list {file}", "lipo list {file}", "map {file} -o {out}"]


def look_faults(path: Path) -> Iterator[str]:
    for command in LOOKS:
        for flags in ([], ["--json"]):
            status, output, errors = output_of(*command.split(), *flags, path)
            if status:
                yield f"{command}: {errors}"
            elif flags:
                json.loads(output)


def change_faults(path: Path) -> Iterator[str]:
    for command in (*CHANGES, *OTHERS):
        with tempfile.TemporaryDirectory() as folder:
            out = Path(folder, "out")
            status, _, errors = output_of(*(x.format(file=path, out=out) for x in command.split()))
            if status and not errors:
                yield f"{command}: failed without a word"
            elif not status and command in CHANGES:
                yield from (f"{command}: {fault}" for fault in check_faults(out))
                if (result := output_of("diff", path, out))[0] > 1:
                    yield f"diff after {command}: {result[2]}"


def check_faults(path: Path) -> Iterator[str]:
    yield from output_of("check", path)[2].splitlines()


CHECKS = {
    "nm": lambda path: (fault for flags in NM_FLAGS for fault in nm_differences(path, flags)),
    "size": size_differences,
    "check": check_faults,
    "look": look_faults,
    "change": change_faults,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    corpus.add_arguments(parser)
    parser.add_argument("--check", action="append", choices=CHECKS, help="only this check")
    options = parser.parse_args()
    checks, paths, passed = options.check or list(CHECKS), corpus.selected(options), Counter()
    for path in paths:
        for check in checks:
            try:
                faults = list(CHECKS[check](path))
            except Exception:
                faults = [traceback.format_exc(-2)]
            passed[check] += not faults
            for fault in faults[:3]:
                print(escaped(f"{path}: {fault}")[:600], flush=True)
    print_table(["check", "files passing"], [(x, f"{passed[x]}/{len(paths)}") for x in checks])
    return int(passed.total() < len(checks) * len(paths))


if __name__ == "__main__":
    sys.exit(main())
